#!/bin/bash
# Usage: check-isas.sh [neon|emulated]...
# From an x86-64 Debian machine, runs the kernel and exactness tests on instruction sets that its CPU may lack: NEON
# cross-compiled under qemu-user, and AVX-512 and AVX-VNNI through SIMDe. Each must give the pinned logits hashes.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

flags=(-std=c17 -O2 -Wall -Wextra -Werror -ffp-contract=off -fno-math-errno -D_GNU_SOURCE -DXXH_INLINE_ALL -Iinclude -Isrc -Itests)
shared=(src/base/{error,utf8,mem,pool}.c src/quant/*.c src/kernels/{packed,scalar/scalar}.c src/backend/kv_type.c
    src/backend/cpu/*.c src/model/*.c src/sample/*.c tests/support/{test,random_weights,model_rig,deferred_backend}.c)

# Usage: check COMPILER RUNNER "KERNEL FLAGS" SELECT_SOURCE SET...
check() {
    local compiler=$1 runner=$2 kernel_flags=$3 select=$4 out=$scratch/$5 source test
    shift 4
    mkdir "$out"
    for set; do
        $compiler "${flags[@]}" $kernel_flags -c "src/kernels/$set/$set.c" -o "$out/$set.o"
    done
    for source in "${shared[@]}" "$select"; do
        $compiler "${flags[@]}" -c "$source" -o "$out/${source//\//-}.o"
    done
    for test in kernels exactness; do
        $compiler "${flags[@]}" "tests/unit/${test}_test.c" "$out"/*.o -lcmocka -lm -pthread -o "$out/$test"
        $runner "$out/$test" | tee "$out/$test.log"
    done
    for set; do grep -qx "checking $set" "$out/kernels.log"; done
}

(($#)) || set -- neon emulated
scripts/packages.sh install "$@"
running=()
for which; do
    case $which in
    neon) check aarch64-linux-gnu-gcc "qemu-aarch64 -cpu max" -march=armv8.2-a+dotprod src/kernels/select.c neon ;;
    emulated) check cc env "-mavx2 -mfma -mf16c -isystem tests/emulated -DUNROLLED= -Wno-psabi" tests/emulated/select.c avxvnni avx512 ;;
    *) echo "unknown check '$which': use neon or emulated" >&2 && exit 2 ;;
    esac &
    running+=($!)
done
status=0
for pid in "${running[@]}"; do wait "$pid" || status=$?; done
exit "$status"
