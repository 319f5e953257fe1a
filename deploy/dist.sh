#!/usr/bin/env bash
# Builds release archives and their checksums.
# Usage: deploy/dist.sh VERSION FOLDER OS/ARCH...
set -euo pipefail

if [ $# -lt 3 ]; then
  echo "usage: $0 VERSION FOLDER OS/ARCH..." >&2
  exit 2
fi
version=$1
mkdir -p "$2"
out=$(cd "$2" && pwd)
shift 2
cd "$(dirname "$0")/.."
export CGO_ENABLED=0

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

mkdir -p "$stage/common/completions" "$stage/common/deploy"
cp -R LICENSE README.md CHANGELOG.md docs "$stage/common"
cp deploy/winnow.service deploy/server.properties deploy/alerts.yml "$stage/common/deploy"
go build -trimpath -o "$stage/winnow" ./cmd/winnow
"$stage/winnow" completion bash >"$stage/common/completions/winnow.bash"
"$stage/winnow" completion zsh >"$stage/common/completions/_winnow"
"$stage/winnow" completion fish >"$stage/common/completions/winnow.fish"

# The binary holds its libraries, whose licences ask to travel with it.
go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/winnow | sort -u |
  { cat; echo "Go $(go env GOROOT)"; } |
  while read -r module folder; do
    for licence in "$folder"/LICEN[CS]E* "$folder"/NOTICE* "$folder"/COPYING*; do
      if [ -f "$licence" ]; then
        printf '==== %s: %s\n\n%s\n\n' "$module" "${licence##*/}" "$(cat "$licence")"
      fi
    done
  done >"$stage/common/THIRD_PARTY_LICENSES"

archives=()
for platform in "$@"; do
  name=winnow_${version}_${platform/\//_}
  cp -R "$stage/common" "$stage/$name"
  GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath -o "$stage/$name/winnow" \
    -ldflags "-s -w -X $(go list -m)/internal/cli.release=$version" ./cmd/winnow
  tar -czf "$out/$name.tar.gz" -C "$stage" "$name"
  archives+=("$name.tar.gz")
done

cd "$out"
if command -v sha256sum >/dev/null; then
  sha256sum "${archives[@]}"
else
  shasum -a 256 "${archives[@]}"
fi | tee SHA256SUMS
