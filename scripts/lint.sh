#!/bin/bash
# Usage: lint.sh BUILD JOBS
# Runs every static check, the quick ones first, and fails if any did. BUILD holds compile_commands.json.
set -uo pipefail
cd "$(dirname "$0")/.."
build=$1 jobs=$2
failed=()

check() {
    local name=$1
    shift
    echo "lint: $name"
    "$@" || failed+=("$name")
}

format_c() {
    find abi include src tests tools examples -regex '.*\.\(c\|h\|cu\|cuh\|cpp\)' -print0 |
        xargs -0 clang-format --dry-run --Werror
}

# Follows the build, which leaves out kernels for other processors. Generated files are left out too.
tidy_c() {
    sed -n 's/^ *"file": "\(.*\.c\)",\?$/\1/p' "$build/compile_commands.json" | sort -u |
        grep -vF "$(realpath -s "$build")/" |
        xargs -d '\n' -n 1 -P "$jobs" clang-tidy -p "$build" --quiet 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}

lint_page() {
    local biome
    biome=$(scripts/find-tool.sh biome) && "$biome" lint --error-on-warnings src/server/page/assets/*.js
}

check clang-format format_c
check biome lint_page
check includes scripts/test-env.sh python scripts/check_includes.py
check portable scripts/test-env.sh python scripts/check_portable.py
check ruff scripts/test-env.sh ruff check --quiet
check "ruff format" scripts/test-env.sh ruff format --check --quiet
check mypy scripts/test-env.sh mypy
check abi scripts/test-env.sh python scripts/check_abi.py
check clang-tidy tidy_c

if ((${#failed[@]})); then
    echo "lint failed: ${failed[*]}" >&2
    exit 1
fi
