#!/usr/bin/env bash
# The benchmark verifies every op, and takes flags and shape files as people type them.
# shellcheck source=test/common.sh
. "${srcdir:-.}/test/common.sh"

bench() { ./narrowblas-bench --csv --seconds 0 "$@"; }
shapes_of() { bench --alone "$@" | awk -F, 'NR > 1 { printf "%sx%sx%s ", $4, $5, $6 }'; }

for op in $(./narrowblas-bench --help | awk 'listed { print $1 } /^Ops:/ { listed = 1 }'); do
    shape=9x32x288
    [[ $op != lut-mlp ]] || shape=9x32x32
    expect 0 "^$op,narrowblas,.*,yes,0," bench --op "$op" --shape $shape --threads 2
    expect 0 "^$op,narrowblas,portable,.*,yes,0," env NBL_ISA=Portable \
        ./narrowblas-bench --csv --seconds 0 --alone --op "$op" --shape $shape
done
expect 0 ' [0-9]+\.[0-9]+\.[0-9]+$' ./narrowblas-bench --version
expect 0 '^op,impl,kernel,m,n,k,threads,seconds,gops,gb_per_s,verified' bench --shape 1x1x1
expect 0 '^s8s8s32,openblas,sgemv,1,5,7,1,.*,yes,0,' bench --shape 1x5x7
expect 0 '^u8s8s32,blis,sgemm,2,5,7,1,.*,yes,0,' bench --op U8S8S32 --shape ' 2 X 5 X 7 '
expect 0 'narrowblas.*,yes,0,yes,read,' bench --shape 1x64x64 --cold --alone
expect 0 'narrowblas.*,yes,0,' bench --shape 5x70x300 --group 32 --output s8
expect 0 '% of peak|narrowblas +portable' ./narrowblas-bench --shape 8x8x8 --seconds 0,001
if grep -q 'define HAVE_ONEDNN' config.h; then
    # With k = 1 there is no pair of products to saturate.
    expect 0 'onednn,conv1x1,.*,yes,0,' bench --shape 5x19x1 --onednn
    expect 0 'onednn,matmul,.*,yes,0,' bench --shape 5x19x1 --onednn --op u8s8s32
fi

file=$scratch/shapes.txt
printf '\xef\xbb\xbf"M","N","K"\r\n\r\n# note\r\n1x2x3\r\n 4, 5, 6 # six\r\n,,\r\n7\t8\t9\r"1";"1";"2"\n3 \xc3\x97 2 \xc3\x97 1' >"$file"
expect 0 '^1x2x3 4x5x6 7x8x9 1x1x2 3x2x1 $' shapes_of --shapes "$file"
printf '1x2x3\r\n\r\n1,024x7\r\n' >"$file"
expect 2 'line 3.*without separators' bench --shapes "$file"
printf '#M,N,K\n1,2,3\n#REF!,2,3\n' >"$file"
expect 2 'line 3.*whole numbers' bench --shapes "$file"
printf '1\0x\0' >"$file"
expect 2 'UTF-16' bench --shapes "$file"
: >"$file"
expect 2 'has no shapes' bench --shapes "$file"
expect 2 'No such file' bench --shapes "$scratch/none"
expect 2 'three whole numbers' bench --shape 4x-4x4
expect 2 'from 1 to' bench --shape 99999999999999999999x1x1
expect 2 'more memory' bench --shape 1x9000000x9000000
expect 2 'no op' bench --op sgemm
expect 2 'does not apply' bench --bits 4
expect 2 'threads.*whole number' bench --threads two
expect 2 'unexpected' bench 1x2x3

expect 0 ',1,1,1,3,' env NBL_NUM_THREADS=3 ./narrowblas-bench --csv --seconds 0 --shape 1x1x1
expect 2 'NBL_ISA is not one of' env NBL_ISA=avx3 ./narrowblas-bench
expect 2 'NBL_NUM_THREADS is not' env NBL_NUM_THREADS=many ./narrowblas-bench
