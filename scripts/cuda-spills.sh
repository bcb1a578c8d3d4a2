#!/bin/bash
# Usage: cuda-spills.sh record REPORT NVCC...   runs nvcc, and keeps what `-Xptxas -v` says in REPORT
#        cuda-spills.sh check REPORT...         lists the kernels, and fails if any spills or has a stack frame
set -euo pipefail

record() {
    local report=$1 status=0
    shift
    "$@" 2>"$report" || status=$?
    grep -vE '^ptxas info|bytes stack frame' "$report" >&2 || true
    return $status
}

check() {
    c++filt --no-params < <(cat "$@") | awk '
        /Compiling entry function/ { split($0, quoted, "\047"); architecture = quoted[4] }
        /Function properties for/ { name = $0; sub(/.*Function properties for /, "", name) }
        /bytes stack frame/ && $1 + $5 + $9 > 0 { faults = faults architecture " " name ":" $0 "\n" }
        /Used [0-9]+ registers/ { kernels++; printf "%s %3d registers  %s\n", architecture, $5, name }
        END {
            if (!kernels) faults = "ptxas reported no kernels\n"
            printf "%s", faults > "/dev/stderr"
            exit faults != ""
        }' | sort -k4 -k1,1
}

case ${1:-} in
record | check) "$@" ;;
*) sed -n 's/^# //p' "$0" >&2 && exit 2 ;;
esac
