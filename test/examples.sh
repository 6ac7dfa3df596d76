#!/usr/bin/env bash
# The examples give the right answers, and the README shows one of them as it is.
# shellcheck source=test/common.sh
. "${srcdir:-.}/test/common.sh"

expect 0 '^-14208 49152$' examples/first
expect 0 '^2\.0 -2\.0$' examples/layer
expect 0 'from the same layer in floats' examples/linear
expect 0 '^q8: [0-9]\.[0-9]% from the layer in floats' examples/nf4
# shellcheck disable=SC2016 # a Markdown fence
sed -n '/^```c$/,/^```$/{/^```/!p}' "$srcdir/README.md" | diff - "$srcdir/examples/layer.c"

if [[ ! -x examples/knn || ! -d /usr/share/datasets/fashion-mnist ]]; then
    echo "The rest needs zlib and dataset-fashion-mnist."
    exit 77
fi
expect 0 '^8497 of 10000 correct' examples/knn
expect 0 '^8523 of 10000 correct' examples/knn --xnor
expect 0 '^2-bit pixels: 8[0-9]{3} of 10000 right.*; 0 differ' examples/lut
expect 1 'train-images.*cannot open' examples/knn "$scratch"
head -c 100000 /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz >"$scratch/train-images-idx3-ubyte.gz"
expect 1 'truncated' examples/knn "$scratch"
