# A hosted Mac is a virtual machine without a Neural Engine. It tests Apple's compiler, the NEON
# kernels and the look-up of the real frameworks, but evaluates nothing on the hardware.
name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      # With CI set, the tests that need the corpus would fail instead of being skipped.
      - name: Build and test
        run: env -u CI make test
      - name: Demo
        run: env -u CI make demo
      - name: Doctor
        if: ${{ !cancelled() }}
        run: build/anekit doctor

  # This job has not run yet.
  wheel:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Build, install and use the wheel
        run: env -u CI make test-wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-macos-arm64
          path: build/wheel/*.whl
