#!/usr/bin/env bash
# Usage: test.sh SUITE [PYTEST_ARGUMENT...]
# Builds what a suite needs and runs it. The Makefile installs the system packages first.
set -euo pipefail
. "$(dirname "$0")/common.sh"
cd "$ROOT"

run_ctest() {
    ctest --output-on-failure --no-tests=error --parallel "$JOBS" --test-dir "$@"
}

# run_pytest ENVIRONMENT FOLDER ARGUMENT...
run_pytest() {
    local python
    python=$(scripts/python-env.sh "$1")
    shift
    # Each worker has a core; PyTorch's and OpenBLAS's own threads would only contend for it.
    OMP_NUM_THREADS=1 "$python" -m pytest -q --numprocesses "$JOBS" --maxprocesses 8 "$@"
}

suite=${1:-}
shift || true
case $suite in
release)
    CMAKE_ARGS="-DANEKIT_BUILD_TESTS=ON ${CMAKE_ARGS:-}" scripts/build.sh release all
    run_ctest build
    run_pytest test tests --ignore tests/conformance --ignore tests/double -m "not emulated" "$@"
    ;;
conformance)
    scripts/build.sh release anekit_products train_driver
    run_pytest judges tests/conformance "$@"
    # Exit code 5: this machine emulates none of them.
    run_pytest test tests/cli -m emulated || [ $? = 5 ]
    ;;
asan)
    scripts/build.sh asan all
    UBSAN_OPTIONS=print_stacktrace=1 ASAN_OPTIONS=allocator_may_return_null=1 run_ctest build/asan
    ANEKIT_BIN=build/asan/anekit run_pytest test tests/cli -m "not emulated" "$@"
    ;;
tsan)
    scripts/build.sh tsan thread_tests
    # Recent kernels randomize more address bits than TSan's memory layout allows.
    launcher=(setarch -R)
    "${launcher[@]}" true 2>/dev/null || launcher=(env)
    TSAN_OPTIONS=halt_on_error=1 "${launcher[@]}" ctest --output-on-failure --no-tests=error \
        --test-dir build/tsan -L thread
    ;;
double)
    scripts/build.sh double anekit_products double_tests
    run_ctest build/double -L double
    ANEKIT_BIN=build/double/anekit run_pytest test tests/double "$@"
    ;;
simde | aarch64)
    scripts/build.sh "$suite" isa_tests
    run_ctest "build/$suite" -L isa
    ;;
*) die "usage: $0 release|conformance|asan|tsan|double|simde|aarch64 [PYTEST_ARGUMENT...]" ;;
esac
