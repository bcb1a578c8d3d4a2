#!/bin/bash
# Usage: packages.sh check|install GROUP...
# Finds the system packages that the groups below lack. `install` gets them with apt; `check` names them.
set -euo pipefail

# Group, Debian package, and a command that succeeds wherever the thing is present, however it got there.
needs='
build gcc                  command -v cc
build libc6-dev            has_header stdio.h
build make                 command -v make
build cmake                command -v cmake
build pkg-config           command -v pkg-config
build ca-certificates      test -d /etc/pki -o -s /etc/ssl/certs/ca-certificates.crt -o -s /etc/ssl/cert.pem
build libjansson-dev       pkg-config jansson
build libpcre2-dev         pkg-config libpcre2-8
build libutf8proc-dev      pkg-config libutf8proc
build libxxhash-dev        pkg-config libxxhash
build libhwloc-dev         pkg-config hwloc
build libcurl4-openssl-dev pkg-config libcurl
build libssl-dev           pkg-config libcrypto
build libedit-dev          pkg-config libedit
build libevent-dev         pkg-config libevent_pthreads
page  npm                  has_conda_or_npm
page  libjs-highlight.js   has_highlight_source
test  libcmocka-dev        pkg-config cmocka
test  python3-venv         has_python
test  haproxy              command -v haproxy
test  groff-base           command -v groff
browser chromium           has_chromium
package dpkg-dev           command -v dpkg-shlibdeps
package file               command -v file
lint  abigail-tools        command -v abidiff
lint  clang-format         command -v clang-format
lint  clang-tidy           command -v clang-tidy
fuzz  clang                command -v clang
fuzz  libclang-rt-dev      has_libfuzzer
cuda  g++                  command -v c++
neon  gcc-aarch64-linux-gnu command -v aarch64-linux-gnu-gcc
neon  libc6-dev-arm64-cross false
neon  libcmocka-dev:arm64  false
neon  qemu-user            command -v qemu-aarch64
emulated libsimde-dev      has_header simde/x86/avx512.h
'

has_header() { echo "#include <$1>" | cc -E -; }
has_conda() { command -v micromamba || command -v mamba || command -v conda; }
has_conda_or_npm() { has_conda || command -v npm; }
has_highlight_source() { ! has_conda; } # page-libraries.sh falls back on this one only where there is a conda
has_python() { has_conda || python3 -c 'import ensurepip, venv'; }
has_chromium() { command -v chromium || command -v chromium-browser; }
has_libfuzzer() { compgen -G "$(clang -print-runtime-dir)/libclang_rt.fuzzer*"; }
is_installed() { [ "$(dpkg-query -W -f '${db:Status-Status}' "$1")" = installed ]; }

fail() {
    echo "$*" >&2
    exit 1
}

action=$1
shift
missing=()
while read -r group package probe; do
    [[ -n $group && " $* " == *" $group "* ]] || continue
    { $probe || is_installed "$package"; } >/dev/null 2>&1 </dev/null || missing+=("$package")
done <<<"$needs"
((${#missing[@]})) || exit 0

command -v apt-get >/dev/null ||
    fail "Install your system's equivalents of these Debian packages, then try again: ${missing[*]}"
[ "$action" = install ] ||
    fail "These packages are missing: ${missing[*]}. 'make run' installs them, as does 'scripts/packages.sh install $*'."
as_root=()
if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null || fail "Run this as root, then try again: apt-get install ${missing[*]}"
    as_root=(sudo)
fi

echo "Installing the missing packages: ${missing[*]}" >&2
apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 -o Dpkg::Use-Pty=0)
[[ ${missing[*]} != *:arm64* ]] || "${as_root[@]}" dpkg --add-architecture arm64
"${apt[@]}" update >&2 || echo "Some package lists could not be updated; going on with the others." >&2
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null </dev/null ||
    fail "apt-get could not install: ${missing[*]}"
