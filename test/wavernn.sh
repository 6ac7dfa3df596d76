#!/usr/bin/env bash
# The example reads a GRU layer in Lyra's format, and says what is wrong with a bad one.
# shellcheck source=test/common.sh
. "${srcdir:-.}/test/common.sh"

if [[ ! -x examples/wavernn ]]; then
    echo "The example needs zlib."
    exit 77
fi

# floats COUNT BYTES: that many copies of one f32.
floats() { for ((i = 0; i < $1; i++)); do printf '%b' "$2"; done; }
zero='\0\0\0\0' half='\0\0\0\x3f' one='\0\0\x80\x3f'

expect 1 'expected a folder' examples/wavernn "$scratch"
floats 12 "$one" | gzip >"$scratch/gru_bias.raw.gz"
expect 1 'gru_weights.*cannot open' examples/wavernn "$scratch"
floats 48 "$half" | gzip >"$scratch/gru_weights.raw.gz"
floats 47 "$one" | gzip >"$scratch/gru_mask.raw.gz"
expect 1 'do not agree' examples/wavernn "$scratch"

# The ramp starts -1, -7/8, -6/8, -5/8, and the last four outputs are masked.
{ floats 32 "$one" && floats 16 "$zero"; } | gzip >"$scratch/gru_mask.raw.gz"
expect 0 'first -0.625000, last 1.000000, sum -1.0000' examples/wavernn "$scratch"
expect 0 'f32: .* within .*e-0[7-9] ' examples/wavernn "$scratch"
expect 0 's16: .* within .*e-0[5-9] ' examples/wavernn "$scratch"

truncate -s -6 "$scratch/gru_mask.raw.gz"
expect 1 'truncated' examples/wavernn "$scratch"
