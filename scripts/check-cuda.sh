#!/bin/bash
# Usage: check-cuda.sh BUILD [tests|bench]   runs the GPU tests, then a benchmark at the qwen3-4b shape
#        check-cuda.sh BUILD pack FOLDER     copies what that needs, libraries included, to stand for BUILD elsewhere
# It needs no network. The benchmark's model takes 2.5 GB in TMPDIR; its logs and JSON go to BUILD/bench-logs.
set -uo pipefail

fail() {
    echo "$*" >&2
    exit 1
}

(($#)) || fail "$(sed -n '2,3s/^# //p' "$0")"
build=$1
programs=("$build"/cuda_*_test)
binaries=("${programs[@]}" "$build"/{paceline,shape_model,libpaceline-cuda.so})
for file in "${binaries[@]}"; do
    [ -f "$file" ] || fail "$file is missing: 'make test-cuda' builds it"
done
[ ! -d "$build/lib" ] || export LD_LIBRARY_PATH=$build/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

tests() {
    local failed=()
    for program in "${programs[@]}"; do
        echo "==== ${program##*/} (at ${SECONDS}s)"
        timeout 300 "$program" 2>&1 || failed+=("${program##*/}")
    done
    echo "==== tests ended at ${SECONDS}s"
    ((!${#failed[@]})) || fail "failed: ${failed[*]}"
}

bench() {
    scratch=$(mktemp -d) || exit
    trap 'rm -rf "$scratch"' EXIT
    mkdir -p "$build/bench-logs"
    "$build/shape_model" qwen3-4b q4_k_m "$scratch/qwen3-4b.gguf" &&
        "$build/paceline" bench -m "$scratch/qwen3-4b.gguf" --config cuda='--device cuda --draft off --kv-tokens 32768' \
            --workloads pp512,pp2048,tg128,tg64@2048,tg64x4,tg64x16 \
            --log-dir "$build/bench-logs" --json "$build/bench-logs/cuda.json"
}

# The C library stays the other machine's own.
pack() {
    set -e
    mkdir -p "$1/lib"
    cp "${binaries[@]}" "$0" "$1"
    ldd "${binaries[@]}" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|resolv)\.so/ { print $3 }' | sort -u |
        xargs cp -L -t "$1/lib"
}

case ${2:-} in
'') tests && bench ;;
tests | bench) "$2" ;;
pack) pack "${3:?pack needs a folder}" ;;
*) fail "$2 is not tests, bench or pack" ;;
esac
