#!/usr/bin/env bash
# Usage: lint.sh [--format] [FILE...]
# Runs every linter over those files (default: all), or with --format rewrites their layout.
set -euo pipefail
. "$(dirname "$0")/common.sh"
cd "$ROOT"

failed=()

# check NAME COMMAND...: a failure is kept for the end, so that one run shows every finding.
check() {
    local name=$1
    shift
    "$@" || failed+=("$name")
}

# Runs a command on the chosen files that match a pattern, if there are any.
on_files() {
    local file matching=() pattern=$1
    shift
    for file in "${files[@]}"; do
        if [[ -f $file && $file =~ $pattern ]]; then matching+=("$file"); fi
    done
    [ ${#matching[@]} = 0 ] || "$@" "${matching[@]}"
}

tidy_file() {
    local output build=(-p build/bench)
    if [[ $1 == tests/double/* || $1 == src/probe/tracer/* || $1 == fuzz/* ]]; then
        build=(-- -std=c11 -Iinclude -Isrc -Itests/double -Itests/unit -Ifuzz -D_GNU_SOURCE
            '-DFUZZ_ROOT="."')
    elif ! grep -qF "/$1\"" build/bench/compile_commands.json; then
        if [[ $1 != *_neon.c || ! -d /usr/aarch64-linux-gnu/include ]]; then
            echo "clang-tidy: skipped $1, which this machine does not build"
            return 0
        fi
        build=(-- --target=aarch64-linux-gnu -std=c11 -Iinclude -Isrc -D_GNU_SOURCE -DAK_HAVE_NEON)
    fi
    output=$(clang-tidy --quiet "$1" "${build[@]}" 2>&1) && return 0
    grep -v 'warnings\? generated' <<<"$output"
    return 1
}

tidy() {
    CMAKE_ARGS=-DANEKIT_BUILD_TESTS=ON scripts/build.sh bench || return
    export -f tidy_file
    # shellcheck disable=SC2016 # the inner shell expands it
    printf '%s\0' "$@" | xargs -0 -n 1 -P "$JOBS" bash -c 'tidy_file "$1"' tidy
}

# The whole project at once: a file's types depend on the files that it imports.
type_check() {
    "$python" -m mypy --no-error-summary
}

format=false
if [ "${1:-}" = --format ]; then
    format=true
    shift
fi
files=()
for file in "$@"; do
    [ -f "$file" ] || die "$file is not a file"
    file=${file#"$ROOT"/}
    files+=("${file#./}")
done
if [ $# = 0 ]; then
    while IFS= read -r -d '' file; do
        files+=("$file")
    done < <(git ls-files -z --cached --others --exclude-standard)
    [ ${#files[@]} != 0 ] || die "git lists no files here; name the files to check"
fi
python=$(scripts/python-env.sh lint)
c_files='\.(c|h|inc|m)$'

if $format; then
    on_files "$c_files" clang-format -i
    on_files '\.pyi?$' "$python" -m ruff check -q --select I --fix
    on_files '\.pyi?$' "$python" -m ruff format -q
    exit
fi

check clang-format on_files "$c_files" clang-format --dry-run --Werror
check "ruff check" on_files '\.pyi?$' "$python" -m ruff check -q
check "ruff format" on_files '\.pyi?$' "$python" -m ruff format -q --diff
check mypy on_files '\.pyi?$' type_check
check shellcheck on_files '\.sh$|^\.ci/run$' shellcheck --external-sources --source-path=scripts
check layers "$python" scripts/check_layers.py
check clang-tidy on_files '\.c$' tidy
[ ${#failed[@]} = 0 ] || die "findings from: ${failed[*]}"
