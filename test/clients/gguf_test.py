"""The GGUF importer against ggml's own dequantiser."""

import ctypes

import llama_cpp  # noqa: F401 (importing it loads ggml)
import numpy as np
import pytest

ggml = ctypes.CDLL("libggml.so.1")
ggml.ggml_type_name.restype = ctypes.c_char_p
NUMBERS = {(ggml.ggml_type_name(number) or b"").decode().upper(): number for number in range(44)}

# Each type's f16 fields, by their place in a block. IQ1_M's ends there.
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
    "NVFP4": [],
    "Q1_0": [0],
    "Q2_0": [0],
    "IQ1_S": [0],
    "IQ1_M": [54],
    "IQ2_XXS": [0],
    "IQ2_XS": [0],
    "IQ2_S": [0],
    "IQ3_XXS": [0],
    "IQ3_S": [0],
}
F32, K, N = 7, 2048, 205


@pytest.fixture(scope="module")
def call(libraries):
    """Calls a function of the library with arrays, None and sizes, and gives its status."""
    library = ctypes.CDLL(str(libraries / "libnarrowblas.so"))

    def argument(x):
        return x.ctypes if isinstance(x, np.ndarray) else ctypes.c_size_t(x or 0)

    return lambda name, *arguments: getattr(library, name)(*map(argument, arguments))


def any_blocks(name, rng):
    """Random bytes, with every scale that might not be finite made so."""
    length, size = ggml.ggml_blck_size(NUMBERS[name]), ggml.ggml_type_size(NUMBERS[name])
    blocks = rng.integers(0, 256, (N * K // length, size), np.uint8)
    exponent = 0x70 if name == "IQ1_M" else 0x7C
    for at in SCALES[name]:
        blocks[blocks[:, at + 1] & exponent == exponent, at + 1] &= 0x83
    if name == "MXFP4":
        blocks[:, 0] %= 200
    return blocks.reshape(N, -1)


def dequantise(name, blocks):
    w = np.empty((N, K), np.float32)
    function = getattr(ggml, "dequantize_row_" + name.lower().replace("_k", "_K"))
    function(blocks.ctypes, w.ctypes, ctypes.c_int64(w.size))
    return w


@pytest.mark.parametrize("name", SCALES)
def test_weights_and_products_are_ggmls(call, rng, name):
    kind, blocks = NUMBERS[name], any_blocks(name, rng)
    size, view = np.zeros(1, np.uint64), np.zeros(32, np.uint64)
    assert call("nbl_reorder_size_gguf", kind, K, N, size) == 0
    buffer = np.empty(size[0], np.uint8)
    assert call("nbl_reorder_gguf", kind, K, N, blocks, blocks.size, buffer, buffer.size, view) == 0

    wanted, w = dequantise(name, blocks), np.empty((N, K), np.float32)
    assert call("nbl_dequantise_rows", N, None, view, w, F32, K) == 0
    assert np.array_equal(w.view(np.uint32), wanted.view(np.uint32))

    x, y = rng.standard_normal((9, K), np.float32), np.empty((9, N), np.float32)
    assert call("nbl_linear_q8", len(x), x, F32, K, view, y, N, None) == 0
    length = 256 if ggml.ggml_blck_size(kind) == 256 else 32
    moved = np.abs(x).reshape(len(x), -1, length).max(axis=2).repeat(length, axis=1) / 240
    exact = wanted.astype(np.float64).T
    assert np.all(np.abs(y - x @ exact) <= moved @ np.abs(exact))


def test_every_other_type_is_refused(call):
    size = np.zeros(1, np.uint64)
    for name, kind in NUMBERS.items():
        assert (call("nbl_reorder_size_gguf", kind, K, N, size) == 0) == (name in SCALES)
