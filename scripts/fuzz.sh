#!/usr/bin/env bash
# Usage: fuzz.sh [SECONDS [TARGET...]]
# Runs each fuzzer in turn, and stops at the first finding. Inputs and findings stay in build/fuzz/.
set -euo pipefail
. "$(dirname "$0")/common.sh"
cd "$ROOT"

seconds=${1:-60}
shift || true
[ $# != 0 ] || set -- mil package blob npy
[[ $seconds =~ ^[1-9][0-9]*$ ]] || die "usage: $0 [SECONDS [mil|package|blob|npy]...]"

scripts/build.sh fuzz fuzzers
if [ ! -e build/fuzz/inputs/.complete ]; then
    scripts/build.sh release anekit_products
    python=$(scripts/python-env.sh judges)
    "$python" fuzz/seeds.py build/anekit build/fuzz/inputs
    touch build/fuzz/inputs/.complete
fi

# A large allocation fails, which also tests the way out.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=64
export UBSAN_OPTIONS=print_stacktrace=1
cd build/fuzz
for target in "$@"; do
    say "Fuzzing $target for $seconds s"
    "fuzz/fuzz_$target" "inputs/$target" -max_total_time="$seconds" -max_len=4096 -timeout=30 \
        -malloc_limit_mb=1000000 -verbosity=0 -print_final_stats=1 -artifact_prefix="$target-"
done
