#!/bin/bash
# Usage: check-isas.sh [neon|emulated]...
# From an x86-64 Debian machine, runs the kernel and exactness tests on instruction sets that its CPU may lack: NEON and
# i8mm cross-compiled under qemu-user, AVX-512 and AVX-VNNI through SIMDe, and AMX through tests/emulated/tiles.h. Each
# must give the pinned logits hashes.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

flags=(-std=c17 -O2 -Wall -Wextra -Werror -ffp-contract=off -fno-math-errno -ffunction-sections -fdata-sections
    -D_XOPEN_SOURCE=700 -D_DEFAULT_SOURCE -DXXH_INLINE_ALL -DPACELINE_VERSION='""' -Iinclude -Isrc -Itests)

# The tests link against an archive of all of src/, less the folders that they cannot need and the files that need more
# than a cross compiler has. Unused functions are dropped, so calls to jansson and the like need no library.
left_out='^src/(tokenizer|config|models|loader|jinja|markup|grammar|store|sched|draft|engine|chat|api|hub|server|bench|cli)/'
left_out+='|^src/kernels/(select\.c|avx|amx|neon|i8mm)|^src/backend/cuda|^src/base/os_cores\.c'
mapfile -t sources < <(find src -name '*.c' | grep -vE "$left_out")
support=(tests/support/{test,random_weights,model_rig,deferred_backend}.c)

# Usage: check COMPILER RUNNER "KERNEL FLAGS" SELECT_SOURCE SET...
check() {
    local compiler=$1 runner=$2 kernel_flags=$3 select=$4 out=$scratch/$5 source test
    shift 4
    mkdir "$out"
    for set; do
        for source in "src/kernels/$set"/*.c; do
            $compiler "${flags[@]}" $kernel_flags -c "$source" -o "$out/${source//\//-}.o"
        done
    done
    for source in "${sources[@]}" "$select"; do
        $compiler "${flags[@]}" -c "$source" -o "$out/${source//\//-}.o"
    done
    for source in "${support[@]}"; do
        $compiler "${flags[@]}" -D_GNU_SOURCE -c "$source" -o "$out/${source//\//-}.o"
    done
    "$($compiler -print-prog-name=ar)" rcs "$out/all.a" "$out"/*.o
    for test in kernels integer_attention exactness; do
        $compiler "${flags[@]}" -D_GNU_SOURCE "tests/unit/${test}_test.c" "$out/all.a" -Wl,--gc-sections \
            -lcmocka -lm -pthread -o "$out/$test"
        $runner "$out/$test" | tee "$out/$test.log"
    done
    for set; do grep -qx "checking $set" "$out/kernels.log"; done
}

(($#)) || set -- neon emulated
scripts/packages.sh install "$@"
running=()
for which; do
    case $which in
    neon) check aarch64-linux-gnu-gcc "qemu-aarch64 -cpu max" -march=armv8.2-a+dotprod+i8mm src/kernels/select.c neon i8mm ;;
    emulated) check cc env "-mavx2 -mfma -mf16c -isystem tests/emulated -DUNROLLED= -Wno-psabi" tests/emulated/select.c avxvnni avx512 amx ;;
    *) echo "unknown check '$which': use neon or emulated" >&2 && exit 2 ;;
    esac &
    running+=($!)
done
status=0
for pid in "${running[@]}"; do wait "$pid" || status=$?; done
exit "$status"
