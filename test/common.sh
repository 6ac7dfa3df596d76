# What the test scripts share. They run in the build folder, with $srcdir set.
# shellcheck shell=bash
set -euo pipefail
: "${srcdir:?run this through make check}"
unset NBL_ISA NBL_NUM_THREADS BLIS_NUM_THREADS
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# expect STATUS PATTERN COMMAND...: the command exits with this status and prints a matching line.
expect() {
    local wanted=$1 pattern=$2 status=0
    shift 2
    "$@" >"$scratch/output" 2>&1 || status=$?
    if [[ $status != "$wanted" ]] || ! grep -qE -- "$pattern" "$scratch/output"; then
        cat "$scratch/output"
        echo "[  FAILED  ] $*: wanted status $wanted and /$pattern/, got status $status"
        exit 1
    fi
    echo "[       OK ] $*"
}
