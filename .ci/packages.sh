#!/usr/bin/env bash
# Installs from Debian whichever of the programs that lint and interop use are missing.
set -euo pipefail

missing=()
for need in make:make git:git javac:default-jdk-headless mvn:maven kcat:kcat pg_createcluster:postgresql \
  node:nodejs npm:npm python3:python3 shellcheck:shellcheck chromium:chromium promtool:prometheus shasum:perl; do
  command -v "${need%%:*}" >/dev/null || missing+=("${need#*:}")
done
python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
[ "${#missing[@]}" -gt 0 ] || exit 0

if ! command -v apt-get >/dev/null; then
  echo "There is no apt-get here. Install what Debian calls: ${missing[*]}" >&2
  exit 1
fi
echo "Installing ${missing[*]}"
as_root=()
[ "$(id -u)" -eq 0 ] || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
