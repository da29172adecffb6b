#!/usr/bin/env bash
# Usage: install-packages.sh GROUP...
# Installs the system packages that those groups lack, after naming them. Silent if none do.
set -euo pipefail
. "$(dirname "$0")/common.sh"

# group, how to tell that it is there, Debian's package, Homebrew's ("-": none)
PACKAGES='
build    compiler                           gcc                     -
build    header:stdio.h                     libc6-dev               -
build    command:cmake                      cmake                   cmake
build    command:ninja                      ninja-build             ninja
build    header:jansson.h                   libjansson-dev          jansson
build    header:pcre2.h                     libpcre2-dev            pcre2
build    header:utf8proc.h                  libutf8proc-dev         utf8proc
build    libcurl                            libcurl4                -
build    certificates                       ca-certificates         -
build    header:png.h                       libpng-dev              libpng
build    header:jpeglib.h                   libjpeg-dev             jpeg-turbo
test     header:cmocka.h                    libcmocka-dev           cmocka
test     command:flatc                      flatbuffers-compiler    flatbuffers
test     command:pkg-config                 pkgconf                 pkgconf
test     command:mpirun                     openmpi-bin             open-mpi
test     mpi                                libopenmpi-dev          -
python   python                             python3-venv            python
ci       command:ccache                     ccache                  ccache
bench    openblas                           libopenblas-dev         openblas
lint     command:clang-format               clang-format            clang-format
lint     command:clang-tidy                 clang-tidy              llvm
lint     command:shellcheck                 shellcheck              shellcheck
simde    header:simde/x86/avx512.h          libsimde-dev            simde
aarch64  command:aarch64-linux-gnu-gcc      gcc-aarch64-linux-gnu   -
aarch64  file:/usr/aarch64-linux-gnu/include/stdio.h libc6-dev-arm64-cross -
aarch64  command:qemu-aarch64               qemu-user               -
double   objc                               gobjc                   -
double   file:/usr/include/GNUstep/Foundation/Foundation.h libgnustep-base-dev -
double   command:gnustep-config             gnustep-make            -
fuzz     command:clang                      clang                   -
fuzz     libfuzzer                          libclang-rt-dev         -
macos    command:dpkg-source                dpkg-dev                -
'

has_header() {
    local flags=()
    [ -z "$BREW_PREFIX" ] || flags=(-I "$BREW_PREFIX/include")
    # Asks only whether the header exists: reading SIMDe's takes seconds.
    printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" |
        "${CC:-cc}" ${flags[@]+"${flags[@]}"} -E - >/dev/null 2>&1
}

is_present() {
    case $1 in
    compiler) "${CC:-cc}" --version >/dev/null 2>&1 ;;
    objc) gcc -x objective-c -E /dev/null >/dev/null 2>&1 ;;
    command:*) have "${1#*:}" ;;
    file:*) [ -e "${1#*:}" ] ;;
    header:*) has_header "${1#*:}" ;;
    libfuzzer) compgen -G "$(clang --print-runtime-dir 2>/dev/null)/libclang_rt.fuzzer*" >/dev/null ;;
    libcurl) ! have apt-get || compgen -G "/usr/lib/*/libcurl*.so.4" >/dev/null ;;
    certificates) ! have apt-get || [ -e /etc/ssl/certs/ca-certificates.crt ] ;;
    mpi) mpicc -E -x c - <<<"#include <mpi.h>" >/dev/null 2>&1 ;;
    openblas) has_header openblas_config.h || [ -d "$BREW_PREFIX/opt/openblas" ] ;;
    python)
        "${PYTHON:-python3}" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' \
            2>/dev/null
        ;;
    esac
}

install_with_apt() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    if [ "$(id -u)" != 0 ]; then
        have sudo || die "as root, run: apt-get install $*"
        apt=(sudo "${apt[@]}")
    fi
    say "Installing with apt-get: $*"
    # One unreachable third-party source must not stop an install from the others.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

install_with_brew() {
    have brew || die "install Homebrew from https://brew.sh, then run this again (needed: $*)"
    say "Installing with Homebrew: $*"
    brew install "$@" >&2
}

for group in "$@"; do
    grep -q "^$group " <<<"$PACKAGES" || die "no package group is named '$group'"
done

wanted=()
while read -r group probe debian brew; do
    if [[ -z $group || " $* " != *" $group "* ]] || is_present "$probe"; then
        continue
    elif [ "$(uname)" != Darwin ]; then
        wanted+=("$debian")
    elif [ "$brew" != - ]; then
        wanted+=("$brew")
    elif [ "$group" = build ]; then
        die "run 'xcode-select --install' for Apple's compiler, then run this again"
    else
        die "the $group build needs Debian"
    fi
done <<<"$PACKAGES"

if [ ${#wanted[@]} = 0 ]; then
    exit 0
elif [ "$(uname)" = Darwin ]; then
    install_with_brew "${wanted[@]}"
elif have apt-get; then
    install_with_apt "${wanted[@]}"
else
    die "install this system's equivalents of these Debian packages: ${wanted[*]}"
fi
