#!/usr/bin/env bash
# Usage: wheel.sh [--test]
# Builds build/wheel/anekit-*.whl. With --test it also installs anekit from a git URL and from that
# wheel, each in a clean environment outside the checkout, and uses both. It compiles only once.
set -euo pipefail
. "$(dirname "$0")/common.sh"

python=$("$ROOT/scripts/python-env.sh" wheel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore CMAKE_BUILD_PARALLEL_LEVEL=$JOBS
export CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH:-$BREW_PREFIX}
unset ANEKIT_LIBRARY PYTHONPATH

# A repository of the files as they are now, committed or not. Prints its URL for pip.
snapshot() {
    local file
    git init -q "$work/source"
    git -C "$ROOT" ls-files -z --cached --others --exclude-standard |
        while IFS= read -r -d '' file; do
            if [ -e "$ROOT/$file" ]; then printf '%s\0' "$file"; fi
        done | tar -C "$ROOT" --null -T - -cf - | tar -C "$work/source" -xf -
    git -C "$work/source" add --all
    git -C "$work/source" -c user.name=anekit -c user.email= -c commit.gpgsign=false commit -qm snapshot
    echo "git+file://$work/source@$(git -C "$work/source" rev-parse HEAD)"
}

# install_and_use NAME REQUIREMENT [ARGUMENT...]: the arguments go to the check.
install_and_use() {
    local environment=$work/$1
    "${PYTHON:-python3}" -m venv --without-pip "$environment"
    "$python" -m pip --python "$environment/bin/python" install -q --no-compile \
        --cache-dir "$work/cache" "$2"
    (cd "$work" && "$environment/bin/python" source/tests/python/use_installed.py "${@:3}")
    say "$1: installed and used"
}

graft() {
    rm -rf "$ROOT/build/wheel"
    mkdir -p "$ROOT/build/wheel"
    PATH=$(dirname "$python"):$PATH
    # The plug-in for MPI must use the library of whichever mpirun starts it.
    if [ "$(uname)" = Darwin ]; then
        delocate-wheel --exclude libmpi -w "$ROOT/build/wheel" "$1"
    else
        auditwheel repair --exclude 'libmpi*' -w "$ROOT/build/wheel" "$1" 2>"$work/log" ||
            die "auditwheel failed: $(cat "$work/log")"
    fi
    ls "$ROOT"/build/wheel/*.whl
}

if [ "${1:-}" = --test ]; then
    url=$(snapshot)
    # With the folder, compiler and flags of `make`, ccache has each object already.
    SKBUILD_CMAKE_DEFINE=$(grep -s ^ANEKIT_WERROR: "$ROOT/build/CMakeCache.txt" | sed s/:BOOL//) || true
    export SKBUILD_BUILD_DIR=build SKBUILD_CMAKE_DEFINE CC=${CC:-cc}
    install_and_use git-url "$url"
    # pip keeps the wheel that it built from a commit.
    wheel=$(graft "$(find "$work/cache/wheels" -name 'anekit-*.whl')")
    install_and_use wheel "$wheel" --self-contained
else
    "$python" -m pip wheel -q --no-deps -w "$work" "$ROOT"
    graft "$work"/anekit-*.whl
fi
