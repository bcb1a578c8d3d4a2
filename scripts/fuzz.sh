#!/bin/bash
# Usage: fuzz.sh SECONDS [HARNESS...]
# Builds tests/fuzz, and runs each harness for that long, JOBS at a time. What they learn, their logs and any failing
# input stay in FUZZ_DIR, so a later run goes on from there.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=$1
shift
(($#)) || set -- $(basename -s _fuzz.c tests/fuzz/*_fuzz.c)
jobs=${JOBS:-$(nproc)}
build=$(realpath -m "${FUZZ_BUILD:-build-fuzz}")
work=$(realpath -m "${FUZZ_DIR:-$build/work}")

scripts/packages.sh install build test fuzz
[ -f "$build/CMakeCache.txt" ] ||
    cmake -B "$build" --log-level=WARNING -DCMAKE_C_COMPILER=clang -DCMAKE_RULE_MESSAGES=OFF -DPACELINE_TESTS=ON \
        -DPACELINE_SANITIZE=fuzzer-no-link,address,undefined
cmake --build "$build" --parallel "$jobs" --target paceline_command fuzzers >/dev/null

# Clang 14's sanitizers fail at random on kernels that randomise many address bits.
fixed_addresses=
setarch -R true 2>/dev/null && fixed_addresses='setarch -R'
[ "$work/seeds" -nt tests/fuzz/seeds.py ] || {
    rm -rf "$work/seeds"
    PYTHONPATH=tests/e2e $fixed_addresses scripts/test-env.sh python tests/fuzz/seeds.py "$build/paceline" "$work"
}

fuzz() {
    local name=$1 log=$work/$1.log
    mkdir -p "$work/corpus/$name" "$work/scratch-$name"
    cd "$work/scratch-$name"
    if $fixed_addresses "$build/tests/fuzz/${name}_fuzz" -max_total_time="$seconds" -timeout=60 -rss_limit_mb=3072 \
        -max_len=16384 -artifact_prefix="$work/$name-" "$work/corpus/$name" "$work/seeds/$name" 2>"$log"; then
        echo "$name: $(tail -1 "$log")"
    else
        grep -v '^#[0-9]*	' "$log" | tail -100
        echo "$name: failed"
        return 1
    fi
}
export -f fuzz
export seconds build work fixed_addresses
printf '%s\n' "$@" | xargs -P "$jobs" -n 1 bash -c 'fuzz "$1"' fuzz
