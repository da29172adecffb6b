#!/bin/sh
# The tour behind `make demo`. Each step shows its command, and a failure ends the tour.
set -eu
cd "$(dirname "$0")/.."
anekit=${ANEKIT_BIN:-build/anekit}

step() {
    printf '\n== %s\n' "$1"
}

show() {
    printf '\n$ anekit %s\n' "$*"
    "$anekit" "$@"
}

step "Run a small edge detector on the best device here, and compare it with plain loops"
show run examples/models/edges.mil --random-inputs 1 --repeat 20 --compare ref

model=examples/models/durations.mil
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

step "Find a fault: on M5 this duration predictor compiles, runs, and drops its long phonemes"
show check $model --chip m5 --random-inputs 1

step "See it on a simulated M5, as written"
show run $model --device sim:m5 --as-written --random-inputs 1 --compare ref

step "Repair it for an app that ships through Core ML, and run the result as written"
show convert $model --legalize m5 --route coreml -o "$work/durations.mlpackage"
show run "$work/durations.mlpackage" --device sim:m5 --as-written --random-inputs 1 --compare ref
