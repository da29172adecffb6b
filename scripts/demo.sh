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
