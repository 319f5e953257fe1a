#!/bin/sh
# Lints and type-checks everything that is not written in Go.
#
#   Java        Checkstyle, with Google's rules   javac, every warning an error
#   JavaScript  Biome                             tsc --strict, on JSDoc types
#   Python      Ruff                              mypy --strict
#   Shell       ShellCheck
#
# The tools and the libraries that the code imports go into the user's cache.
set -eu
cd "$(dirname "$0")/../.."
lint=test/lint
drivers=test/interop/drivers

# cached prints the folder that a function has filled, now or in an earlier run.
# Its other arguments are the files that say what goes there.
cached() {
	fill=$1
	shift
	recipe=$(cat "$@" | cksum)
	dir=${XDG_CACHE_HOME:-$HOME/.cache}/winnow-test/lint-$fill-${recipe%% *}
	if [ ! -e "$dir/.complete" ]; then
		rm -rf "$dir"
		mkdir -p "$dir"
		"$fill" "$dir" "$@" >&2
		touch "$dir/.complete"
	fi
	echo "$dir"
}

pip_packages() {
	python3 -m venv "$1"
	"$1/bin/pip" install --quiet --disable-pip-version-check --no-compile --requirement "$2" --requirement "$3"
}

npm_packages() {
	mkdir "$1/driver"
	cp "$2" "$1"
	cp "$3" "$1/driver"
	npm install --prefix "$1" --loglevel error --ignore-scripts --no-audit --no-fund
	npm install --prefix "$1/driver" --loglevel error --ignore-scripts --no-audit --no-fund
}

maven_jars() {
	cp "$2" "$1"
	mvn --batch-mode --quiet --file "$1/pom.xml" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=jars
}

python=$(cached pip_packages $lint/requirements.txt $drivers/python/requirements.txt)
node=$(cached npm_packages $lint/package.json $drivers/node/package.json)
java=$(cached maven_jars $lint/pom.xml)
PATH=$python/bin:$node/node_modules/.bin:$PATH

# each runs a command on the project's files that match a pattern, wherever they are.
each() {
	pattern=$1
	shift
	git ls-files -z --cached --others --exclude-standard "$pattern" | xargs -0 "$@"
}

each '*.sh' shellcheck .ci/run

each '*.py' ruff check --no-cache --quiet --config $lint/pyproject.toml
each '*.py' ruff format --no-cache --quiet --config $lint/pyproject.toml --diff
each '*.py' mypy --config-file $lint/pyproject.toml --cache-dir "$python/mypy" --no-error-summary

each '*.js' biome check --config-path $lint --error-on-warnings
each '*.css' biome lint --config-path $lint --error-on-warnings
tsc="tsc --noEmit --allowJs --checkJs --strict --skipLibCheck"
# shellcheck disable=SC2086 # a command and its flags
each 'internal/*.js' $tsc --target es2022 --module es2022 --lib es2022,dom
# tsc looks for packages beside the file that imports them.
cp $drivers/node/driver.js "$node/driver"
(cd "$node/driver" && $tsc --module node20 --types node driver.js)

each '*.java' javac -Xlint:all,-path,-classfile -Werror -proc:none -cp "$java/jars/*" -d "$java/classes"
each '*.java' java -XX:TieredStopAtLevel=1 -Dorg.checkstyle.google.severity=error -cp "$java/jars/*" \
	com.puppycrawl.tools.checkstyle.Main -c /google_checks.xml
