"""Random weights in ggml's formats. `library` is any libggml."""

from ctypes import c_int64

import numpy as np

TYPES = {
    "F32": 0, "F16": 1, "Q4_0": 2, "Q4_1": 3, "Q5_0": 6, "Q5_1": 7, "Q8_0": 8, "Q2_K": 10,
    "Q3_K": 11, "Q4_K": 12, "Q5_K": 13, "Q6_K": 14, "IQ2_XXS": 16, "IQ2_XS": 17, "IQ3_XXS": 18,
    "IQ1_S": 19, "IQ4_NL": 20, "IQ3_S": 21, "IQ2_S": 22, "IQ4_XS": 23, "I32": 26, "IQ1_M": 29,
    "BF16": 30, "TQ1_0": 34, "TQ2_0": 35, "MXFP4": 39, "NVFP4": 40, "Q1_0": 41, "Q2_0": 42,
}  # fmt: skip
QUANTISED = [name for name in TYPES if "_" in name or "FP4" in name]


def dequantiser(library, kind):
    """None if this ggml is older than the type."""
    return getattr(library, "dequantize_row_" + kind.lower().replace("_k", "_K"), None)


def values_of(library, kind, blocks):
    if kind in ("F32", "F16"):
        return blocks.view(np.float32 if kind == "F32" else np.float16).astype(np.float32)
    if kind == "BF16":
        return (blocks.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    count = blocks.shape[-1] // library.ggml_type_size(TYPES[kind])
    floats = np.empty((*blocks.shape[:-1], count * library.ggml_blck_size(TYPES[kind])), np.float32)
    dequantiser(library, kind)(blocks.ctypes, floats.ctypes, c_int64(floats.size))
    return floats


def set_scales(kind, blocks, scale):
    bits = np.float16(scale).view(np.uint16)
    if kind == "IQ1_M":  # it keeps four bits in each of its last four words
        words = blocks.view(np.uint16)[:, -4:]
        words[:] = words & 0xFFF | bits >> np.uint16([0, 4, 8, 12]) << 12
    else:
        blocks.view(np.uint16)[:, 0] = bits


def random_blocks(library, rng, kind, shape, spread=1):
    """The bytes of weights whose last dimension is k."""
    k, number = shape[-1], TYPES[kind]
    blocks = np.empty((*shape[:-1], library.ggml_row_size(number, c_int64(k))), np.uint8)
    if kind.startswith(("IQ1", "IQ2", "IQ3")):  # their quantisers take seconds, but any bytes do
        each = blocks.reshape(-1, library.ggml_type_size(number))
        each[:] = rng.integers(256, size=each.shape)
        set_scales(kind, each, 1)
        set_scales(kind, each, spread / values_of(library, kind, blocks).std())
    else:
        floats = np.float32(spread) * rng.standard_normal(shape, np.float32)
        sizes = map(c_int64, (0, floats.size // k, k))
        library.ggml_quantize_chunk(number, floats.ctypes, blocks.ctypes, *sizes, None)
    return blocks
