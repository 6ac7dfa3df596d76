"""The GGUF importer against PyPI's gguf, whose dequantiser is ggml's own."""

import ctypes

import gguf
import numpy as np
import pytest

# Each type's f16 fields, by their place in a block. MXFP4 has an exponent instead.
SCALES = {
    "Q4_0": [0],
    "Q4_1": [0, 2],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q8_0": [0],
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "IQ4_NL": [0],
    "IQ4_XS": [0],
    "TQ1_0": [52],
    "TQ2_0": [64],
    "MXFP4": [],
}
F32, K, N = 7, 768, 45


@pytest.fixture(scope="module")
def call(libraries):
    """Calls a function of the library with arrays, None and sizes, and gives its status."""
    library = ctypes.CDLL(str(libraries / "libnarrowblas.so"))

    def argument(x):
        return x.ctypes if isinstance(x, np.ndarray) else ctypes.c_size_t(x or 0)

    return lambda name, *arguments: getattr(library, name)(*map(argument, arguments))


def any_blocks(kind, rng):
    """Random bytes, with every scale that is not finite made so."""
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = rng.integers(0, 256, (N * K // length, size), np.uint8)
    for at in SCALES[kind.name]:
        blocks[blocks[:, at + 1] & 0x7C == 0x7C, at + 1] &= 0x83
    if not SCALES[kind.name]:
        blocks[:, 0] %= 200
    return blocks.reshape(N, -1)


@pytest.mark.parametrize("name", SCALES)
def test_weights_and_products_are_ggufs(call, rng, name):
    kind = gguf.GGMLQuantizationType[name]
    blocks = any_blocks(kind, rng)
    size, view = np.zeros(1, np.uint64), np.zeros(32, np.uint64)
    assert call("nbl_reorder_size_gguf", kind, K, N, size) == 0
    buffer = np.empty(size[0], np.uint8)
    assert call("nbl_reorder_gguf", kind, K, N, blocks, blocks.size, buffer, buffer.size, view) == 0

    wanted, w = gguf.dequantize(blocks, kind), np.empty((N, K), np.float32)
    assert call("nbl_dequantise_rows", N, None, view, w, F32, K) == 0
    assert np.array_equal(w.view(np.uint32), wanted.view(np.uint32))

    x, y = rng.standard_normal((9, K), np.float32), np.empty((9, N), np.float32)
    assert call("nbl_linear_q8", len(x), x, F32, K, view, y, N, None) == 0
    length = gguf.GGML_QUANT_SIZES[kind][0]
    moved = np.abs(x).reshape(len(x), -1, length).max(axis=2).repeat(length, axis=1) / 254
    exact = wanted.astype(np.float64).T
    assert np.all(np.abs(y - x @ exact) <= moved @ np.abs(exact))


def test_every_other_type_is_refused(call):
    size = np.zeros(1, np.uint64)
    for kind in gguf.GGMLQuantizationType:
        assert (call("nbl_reorder_size_gguf", kind, K, N, size) == 0) == (kind.name in SCALES)
