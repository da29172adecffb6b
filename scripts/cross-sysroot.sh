#!/usr/bin/env bash
# Usage: cross-sysroot.sh aarch64|macos
# Prints a folder that holds anekit's dependencies for that target, after making it if need be.
# They come from the machine's Debian mirror through a private apt state, so the system's own
# sources and architectures stay as they are.
set -euo pipefail
. "$(dirname "$0")/common.sh"

AARCH64_PACKAGES=(libjansson4 libjansson-dev libcmocka0 libcmocka-dev libpcre2-8-0 libpcre2-dev
    libutf8proc2 libutf8proc-dev)

# open_private_apt deb|deb-src FOLDER: enters FOLDER and sets APT to an apt-get that lives there.
open_private_apt() {
    local release mirror keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016 # apt expands these fields
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
        'Identifier: Packages' "Release: $release" 'Component: main' | sed -n 1p)
    [[ -n $mirror && -f $keyring ]] || die "cross builds need Debian and its apt sources"
    mkdir -p "$2/lists/partial" "$2/cache" "$2/parts"
    cd "$2"
    touch status
    echo "$1 [signed-by=$keyring] $mirror $release main" >sources.list
    APT=(apt-get -qq -o "Dir::Etc::SourceList=$2/sources.list" -o "Dir::Etc::SourceParts=$2/parts"
        -o "Dir::State::Lists=$2/lists" -o "Dir::State::Status=$2/status" -o "Dir::Cache=$2/cache"
        -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none
        -o "APT::Sandbox::User=$(id -un)")
    "${APT[@]}" update
}

create_aarch64() {
    local package
    say "Unpacking into $1, for arm64: ${AARCH64_PACKAGES[*]}"
    open_private_apt deb "$1/apt"
    "${APT[@]}" download "${AARCH64_PACKAGES[@]}"
    for package in ./*.deb; do
        dpkg-deb -x "$package" "$1"
    done
    rm -rf "$1/apt"
}

# Wrappers, because CMake wants each tool to be one word.
write_zig_tools() {
    local tool zig
    zig=$("$zig_python" -c 'import ziglang; print(ziglang.__path__[0])')/zig
    mkdir -p "$1"
    for tool in ar ranlib 'cc -target aarch64-macos.13.0 -mcpu=apple_m1'; do
        printf '#!/usr/bin/env bash\nexec %q %s "$@"\n' "$zig" "$tool" >"$1/zig-${tool%% *}"
    done
    chmod +x "$1"/zig-*
}

# install_for_macos SYSROOT PACKAGE [CMAKE_OPTION...]: builds Debian's source of it, as an archive.
install_for_macos() {
    "${APT[@]}" source "$2" >/dev/null
    cmake -S "$2"-*/ -B "build/$2" -G Ninja --toolchain "$ROOT/cmake/macos.cmake" -Wno-deprecated \
        -DANEKIT_SYSROOT="$1" -DCMAKE_INSTALL_PREFIX="$1" -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_C_FLAGS=-w "${@:3}" >/dev/null
    cmake --build "build/$2" --target install >/dev/null
}

create_macos() {
    say "Building into $1, for macOS: Jansson, PCRE2 and utf8proc"
    write_zig_tools "$1/bin"
    open_private_apt deb-src "$1/apt"
    install_for_macos "$1" jansson -DJANSSON_BUILD_DOCS=OFF -DJANSSON_EXAMPLES=OFF \
        -DJANSSON_WITHOUT_TESTS=ON
    install_for_macos "$1" pcre2 -DPCRE2_BUILD_PCRE2GREP=OFF -DPCRE2_BUILD_TESTS=OFF
    install_for_macos "$1" utf8proc
    rm -rf "$1/apt"
}

target=${1:-}
case $target in
aarch64) zig_python= ;;
macos) zig_python=$("$ROOT/scripts/python-env.sh" zig) ;;
*) die "usage: $0 aarch64|macos" ;;
esac
name=sysroot-$target-$(cat "$0" /etc/os-release - <<<"$zig_python" | digest)
provide "$name" "create_$target"
echo "$TOOLS/$name"
