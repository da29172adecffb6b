#!/usr/bin/env bash
# Usage: build.sh VARIANT [TARGET...]
# Configures a variant and builds those targets (none: only configures). The release variant
# lives in build/, each other one in build/VARIANT. CMAKE_ARGS adds options.
set -euo pipefail
. "$(dirname "$0")/common.sh"
cd "$ROOT"

variant=${1:-}
folder=build/$variant
checked=(-DANEKIT_BUILD_TESTS=ON -DANEKIT_BUILD_SHARED=OFF)
# These builds only run here, and kernels that this CPU cannot run are slow to compile.
if [[ $variant =~ ^(asan|tsan|double)$ ]] && ! grep -qsw avx512vl /proc/cpuinfo; then
    checked+=(-DANEKIT_AVX512=OFF)
fi
case $variant in
release) folder=build options=() ;;
bench) options=(-DANEKIT_BUILD_BENCH=ON) ;;
asan) options=("${checked[@]}" "-DANEKIT_SANITIZE=address,undefined") ;;
tsan) options=("${checked[@]}" -DANEKIT_SANITIZE=thread) ;;
simde) options=("${checked[@]}" -DANEKIT_SIMDE=ON) ;;
double) options=("${checked[@]}" -DANEKIT_DOUBLE=ON) ;;
fuzz)
    export CC=clang
    options=(-DANEKIT_BUILD_FUZZ=ON -DANEKIT_BUILD_TESTS=OFF -DANEKIT_BUILD_SHARED=OFF -DANEKIT_ANE=OFF
        "-DANEKIT_SANITIZE=fuzzer-no-link,address,undefined")
    ;;
aarch64) options=("${checked[@]}") ;;
macos) options=(-DANEKIT_WERROR=ON -DANEKIT_BUILD_TESTS=OFF) ;;
*) die "usage: $0 release|bench|asan|tsan|simde|double|fuzz|aarch64|macos [TARGET...]" ;;
esac
shift

if [ -f "cmake/$variant.cmake" ]; then
    sysroot=$(scripts/cross-sysroot.sh "$variant")
    # CMake remembers where it found the compiler and the libraries.
    grep -qsF "=$sysroot" "$folder/CMakeCache.txt" || rm -rf "$folder"
    options+=(--toolchain "$ROOT/cmake/$variant.cmake" "-DANEKIT_SYSROOT=$sysroot")
elif [ -n "$BREW_PREFIX" ]; then
    options+=("-DCMAKE_PREFIX_PATH=$BREW_PREFIX;$BREW_PREFIX/opt/openblas")
fi
[ -z "${CI:-}" ] || options+=(-DANEKIT_WERROR=ON)
if [ ! -f "$folder/CMakeCache.txt" ] && have ninja; then
    options+=(-G Ninja)
fi

have cmake || die "CMake is missing: 'make setup' installs what the build needs"
# shellcheck disable=SC2086 # CMAKE_ARGS is a list of words
cmake -S . -B "$folder" --no-warn-unused-cli ${options[@]+"${options[@]}"} ${CMAKE_ARGS:-} >/dev/null
[ $# = 0 ] || cmake --build "$folder" --parallel "$JOBS" --target "$@"
