#!/usr/bin/env bash
# Usage: fuzz.sh [SECONDS [TARGET...]]
# Runs each fuzzer in turn, and stops at the first finding. Inputs and findings stay in build/fuzz/.
set -euo pipefail
. "$(dirname "$0")/common.sh"
cd "$ROOT"

known=$(sed -n 's/^TARGET(\([a-z0-9]*\),.*/\1/p' fuzz/targets.inc | paste -sd '|')
seconds=${1:-60}
shift || true
# shellcheck disable=SC2086 # a list of words
[ $# != 0 ] || set -- ${known//|/ }
[[ "$seconds $*" =~ ^[1-9][0-9]*(\ ($known))+$ ]] || die "usage: $0 [SECONDS [$known]...]"

scripts/build.sh fuzz fuzzer
scripts/build.sh release anekit_products
python=$(scripts/python-env.sh judges)
"$python" fuzz/seeds.py build/anekit build/fuzz/inputs "$@"

# A large allocation fails, which also tests the way out.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=64
export UBSAN_OPTIONS=print_stacktrace=1
for target in "$@"; do
    say "Fuzzing $target for $seconds s"
    mkdir -p "$ROOT/build/fuzz/work/$target"
    cd "$ROOT/build/fuzz/work/$target"
    ../../fuzz/fuzzer "--target=$target" "../../inputs/$target" "-dict=../../inputs/$target.dict" \
        -max_total_time="$seconds" -timeout=30 -malloc_limit_mb=1000000 -verbosity=0 \
        -print_final_stats=1 -artifact_prefix="$ROOT/build/fuzz/$target-"
done
