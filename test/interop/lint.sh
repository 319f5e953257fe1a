#!/bin/sh
# Lints and type-checks the drivers that are not written in Go. javac checks
# the Java ones, with every warning an error, whenever the tests compile them.
set -eu
cd "$(dirname "$0")/drivers"

python_tools="mypy==2.5.0 ruff==0.17.8"
recipe=$(echo "$python_tools" | cat - python/requirements.txt node/package.json | cksum | cut -d' ' -f1)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/winnow-test/lint-$recipe

if [ ! -e "$tools/.complete" ]; then
	python3 -m venv --clear "$tools"
	# shellcheck disable=SC2086 # a list of words
	"$tools/bin/pip" install --quiet --disable-pip-version-check $python_tools --requirement python/requirements.txt
	cp node/package.json "$tools"
	npm install --prefix "$tools" --silent --ignore-scripts --no-audit --no-fund
	touch "$tools/.complete"
fi
PATH=$tools/bin:$tools/node_modules/.bin:$PATH

shellcheck ../lint.sh kcat/driver.sh
(cd python && ruff check --no-cache --quiet && ruff format --no-cache --quiet --diff && mypy --cache-dir "$tools/mypy" --no-error-summary .)
(cd node && biome check .)

# tsc looks for packages beside the file that imports them.
cp node/driver.js "$tools"
(cd "$tools" && tsc --noEmit --allowJs --checkJs --strict --skipLibCheck --module node20 --types node driver.js)
