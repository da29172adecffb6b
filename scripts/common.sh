# Shared by the set-up scripts, which source it. Progress goes to standard error, so that
# standard output is free for a script's result.
# shellcheck shell=bash

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${ANEKIT_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/anekit-dev}
export ROOT TOOLS

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "error: $*"
    exit 1
}

have() {
    command -v "$1" >/dev/null 2>&1
}

# Prints a short digest of standard input.
digest() {
    if have sha256sum; then sha256sum; else shasum -a 256; fi | cut -c1-12
}

# Holds a lock on the file $1 until the calling shell ends. The kernel releases it even after
# a kill. macOS has no flock command, but its Perl has the call.
hold_lock() {
    exec 9>"$1"
    if have flock; then
        flock 9
    else
        perl -e 'open(my $f, ">&=", 9) or die $!; flock($f, 2) or die $!'
    fi
}

# provide NAME COMMAND...: runs `COMMAND... $TOOLS/NAME` unless that folder is already complete.
# Checkouts share the folder; one that an interrupted run left behind is made again.
# Call it as a plain command: inside a condition or $(...), bash would ignore COMMAND's errors.
provide() {
    local folder=$TOOLS/$1
    shift
    [ ! -e "$folder/.complete" ] || return 0
    mkdir -p "$TOOLS"
    (
        hold_lock "$folder.lock"
        if [ ! -e "$folder/.complete" ]; then
            rm -rf "$folder"
            "$@" "$folder" >&2 9>&-
            touch "$folder/.complete"
        fi
    )
}

# A new Homebrew is not yet on PATH, and its LLVM never is.
BREW_PREFIX=
if [ "$(uname)" = Darwin ]; then
    PATH=$PATH:/opt/homebrew/bin:/usr/local/bin
    if have brew; then
        BREW_PREFIX=$(brew --prefix)
        PATH=$PATH:$BREW_PREFIX/opt/llvm/bin
        # Apple's own python3 is 3.9, too old for the tests.
        [ ! -x "$BREW_PREFIX/bin/python3" ] || PYTHON=${PYTHON:-$BREW_PREFIX/bin/python3}
    fi
fi

JOBS=${JOBS:-$(nproc 2>/dev/null || sysctl -n hw.ncpu)}
