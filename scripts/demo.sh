#!/bin/sh
# Usage: demo.sh [TRAINING_STEPS]
# The tour behind `make demo`. Each step shows its command, and a failure ends the tour.
set -eu
cd "$(dirname "$0")/.."
steps=${1:-600}
anekit=${ANEKIT_BIN:-build/anekit}

step() {
    printf '\n== %s\n' "$1"
}

try() {
    printf '\n$ anekit %s\n' "$*"
    "$anekit" "$@"
}

# A Mac that cannot be asked may well have an engine.
has_engine=true
if machine=$("$anekit" doctor --only machine --no-report --json); then
    case $machine in *'"engine": "none"'*) has_engine=false ;; esac
fi

show() {
    try "$@" && return
    if $has_engine; then
        step "That failed. This is what doctor finds"
        try doctor || true
    fi
    exit 1
}

step "Run a small edge detector on the best device here, and compare it with plain loops"
show run examples/models/edges.mil --random-inputs 1 --repeat 20 --compare ref

if $has_engine; then
    step "Run 13 GFLOP of feed-forward layers on the CPU, then on the Neural Engine"
    set -- run examples/models/feed-forward.mil --random-weights 1 --random-inputs 1 --repeat 3
    show "$@" --device cpu
    show "$@" --device ane --compare cpu
else
    step "There is no Neural Engine here, so nothing runs on one; 'anekit doctor' says why"
fi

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

step "Train a tiny Llama from scratch on the best device here, until it knows the licence by heart"
show train --model examples/models/tiny-llama --scratch --data LICENSE --out "$work/tiny" \
    --steps "$steps" --seq 64 --batch 4 --lr 0.003
show generate --model "$work/tiny" --prompt "Permission is" --max-tokens 50 --temperature 0.2
