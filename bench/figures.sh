#!/usr/bin/env bash
# Measures what docs/performance.md shows, into CSV files in a folder: once as the CPU is, and once
# with every library held to AVX2. Takes a few minutes, and needs an idle x86 machine and a benchmark
# built with oneDNN. bench/plot.py then draws them.
#
#     bench/figures.sh build/narrowblas-bench docs/figures
set -euo pipefail
(($# == 2)) || { sed -n '2,/^set/s/^# \?//p' "$0" >&2; exit 2; }
program=$1 folder=$2

bench() { taskset -c 0 "$program" --csv --seconds 0.4 "$@"; }
one_header() { awk 'NR == 1 || !/^op,/'; }

rows() { printf '%sx2048x2048\n' 1 2 3 4 6 8 12 16 24 32 48 64 128 256 | bench --onednn --shapes -; }

families() {
    bench --op s8s8s32 --shape 1x4096x4096 --shape 1024x1024x1024
    bench --op xnor --shape 1x4096x4096 --shape 169x1024x4608 --shape 2704x128x576
    bench --op xnor-conv --shape 2704x128x576 --shape 169x512x2304
    bench --op lut --shape 1x4096x4096 --shape 1024x1024x1024
    bench --op lut-mlp --shape 8x32x32 --shape 1024x32x32
    for op in codebook codebook-q8; do
        bench --op $op --bits 4 --shape 1x4096x4096 --shape 128x4096x4096
    done
    for op in sparse-f32 sparse-s16 sparse-s8; do
        bench --op $op --density 0.1 --shape 1x3072x1024 --shape 5x3072x1024 --shape 60x3072x1024
    done
}

rows >"$folder/rows.csv"
families | one_header >"$folder/families.csv"

export NBL_ISA=avx2 DNNL_MAX_CPU_ISA=AVX2 OPENBLAS_CORETYPE=Haswell BLIS_ARCH_TYPE=3
rows >"$folder/rows-avx2.csv"
families | one_header >"$folder/families-avx2.csv"
