import gguf
import ml_dtypes
import numpy as np
import pytest
from cases import assert_same, leading_axes, peak_bytes, seeds, storages, stored
from hypothesis import given
from hypothesis import strategies as st

import narrowblas as nb

floats = st.sampled_from([np.float32, np.float16, ml_dtypes.bfloat16])


def error(result, expected):
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)


def assert_multiplies_by(layer, w, x, bias=0):
    """Each value of x may move by 1/240 of the largest in its row."""
    x = x.astype(float)
    bound = abs(x).max(-1, keepdims=True) / 236 * abs(w).sum(1) + 1e-5
    assert (abs(layer(x.astype("f4")) - (x @ w.T + bias)) <= bound).all()


@given(seeds, st.integers(2, 8), st.sampled_from([16, 32, 128, None]), st.booleans(), floats)
def test_from_floats(rng, bits, group, symmetric, dtype):
    w, bias = rng.standard_normal((37, 200)).astype(dtype), rng.standard_normal(37).astype(dtype)
    layer = nb.Linear(w, bias, bits, group=group, symmetric=symmetric)
    assert (layer.in_features, layer.out_features, layer.bits) == (200, 37, bits)
    assert error(layer.dequantise(), w.astype("f4")) < 2.2 / 2**bits
    x = rng.standard_normal((5, 200), "f4")
    assert_multiplies_by(layer, layer.dequantise(), x, bias.astype("f4"))


@given(seeds, leading_axes, storages, storages, floats, st.booleans())
def test_any_storage_gives_the_same_bits(rng, leading, of_x, of_out, dtype, row_scales):
    w, x = rng.standard_normal((20, 70), "f4"), rng.standard_normal((*leading, 70)).astype(dtype)
    expected = nb.Linear(w, row_scales=row_scales)(x.astype("f4"))
    out = stored(np.zeros_like(expected), of_out)
    assert nb.Linear(stored(w, of_x), row_scales=row_scales)(stored(x, of_x), out=out) is out
    assert_same(out, expected)


def test_steps_follow_the_bias(rng):
    layer = nb.Linear(rng.standard_normal((20, 64)), rng.standard_normal(20))
    x, residual = rng.standard_normal((3, 64), "f4"), rng.standard_normal((3, 20), "f4")
    result = layer(x, scale=2, bias=1, activation="relu", residual=residual, dtype=np.float16)
    assert_same(result, (np.maximum(layer(x) * 2 + 1, 0) + residual).astype(np.float16))


def test_how_activations_are_rounded(rng):
    w, x = rng.standard_normal((64, 1024), "f4"), rng.standard_normal((8, 1024), "f4")
    w[:, 0], x[:, 0] = 0, 500  # an outlier, as GPT-2 has
    errors = [
        error(layer(x), x @ layer.dequantise().T)
        for layer in (nb.Linear(w, q8=False), nb.Linear(w), nb.Linear(w, row_scales=True))
    ]
    assert errors[0] < 1e-5 < errors[1] < errors[2] / 3


def test_weights_are_not_copied_to_be_quantised(rng):
    w = rng.standard_normal((512, 512), "f4")
    assert peak_bytes(lambda: nb.Linear(w)) < w.nbytes / 3


def write_and_read(writer, path):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return gguf.GGUFReader(path).tensors


@pytest.mark.parametrize("name", ["Q4_0", "Q5_1", "Q8_0", "TQ2_0", "F16", "BF16"])
def test_from_a_gguf_file(rng, tmp_path, name):
    kind, bias = gguf.GGMLQuantizationType[name], rng.standard_normal(24, "f4")
    data = gguf.quantize(rng.standard_normal((24, 512), "f4"), kind)
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_tensor("weight", data, raw_dtype=kind)
    writer.add_tensor("bias", bias)
    tensors = write_and_read(writer, tmp_path / "model.gguf")
    layer, w = nb.Linear.from_gguf(*tensors), gguf.dequantize(data, kind)
    if "Q" in name:
        assert_same(layer.dequantise(), w)
    assert error(layer.dequantise(), w) < 0.01
    assert_same(nb.Linear(tensors[0]).dequantise([5, 2]), layer.dequantise()[[5, 2]])
    assert_multiplies_by(layer, layer.dequantise(), rng.standard_normal((3, 512), "f4"), bias)


@pytest.mark.parametrize("name", ["Q4_K", "IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_S", "IQ3_S", "NVFP4"])
def test_gguf_types_that_only_ggml_can_write(rng, name):
    kind = gguf.GGMLQuantizationType[name]
    length, size = gguf.GGML_QUANT_SIZES[kind]
    data = rng.integers(0, 48, (5, 512 // length * size), np.uint8)  # so every scale is finite
    layer, w = nb.Linear.from_gguf(data, type=kind, in_features=512), gguf.dequantize(data, kind)
    assert_same(layer.dequantise(), w)
    assert_multiplies_by(layer, w, rng.standard_normal((3, 512), "f4"))


def packed(codes, bits, dtype=np.int32):
    """Each row as a stream of bits, lowest first."""
    digits = np.unpackbits(codes.astype(np.uint8)[..., None], -1, bits, "little")
    stream = np.packbits(digits.reshape(*codes.shape[:-1], -1), -1, "little")
    return np.ascontiguousarray(stream).view(dtype)


def checkpoint(rng, bits, k=256, n=64, group=64):
    """Codes k x n, and zero points and scales for each group."""
    groups = -(-k // group)
    codes, zeros = rng.integers(0, 2**bits, (k, n)), rng.integers(1, 2**bits, (groups, n))
    return codes, zeros, rng.uniform(0.5, 1, (groups, n)).astype(np.float16)


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
@pytest.mark.parametrize("v2", [False, True])
@pytest.mark.parametrize("order", ["none", "plain", "shuffled"])
def test_from_gptq(rng, bits, v2, order):
    codes, zeros, scales = checkpoint(rng, bits)
    of = rng.permutation(256) // 64 if order == "shuffled" else np.arange(256) // 64
    qweight, qzeros = packed(codes.T, bits).T, packed(zeros - (not v2), bits)
    g_idx = None if order == "none" else of
    layer = nb.Linear.from_gptq(qweight, qzeros, scales, g_idx, v2=v2, borrow=False)
    w = ((codes - zeros[of]) * scales[of].astype(float)).T
    assert_same(layer.dequantise(), w.astype("f4"))
    assert_multiplies_by(layer, w, rng.standard_normal((3, 256), "f4"))


def from_gptq(codes, qzeros, scales, bits=4, **how):
    return nb.Linear.from_gptq(packed(codes.T, bits).T, qzeros, scales, **how).dequantise()


def weights_of(codes, zeros, scales):
    of = np.arange(len(codes)) // 64
    return ((codes - zeros[of]) * scales[of].astype(float)).T.astype("f4")


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
@pytest.mark.parametrize("v2", [False, True])
def test_only_symmetric_zero_points_show_their_format(rng, bits, v2):
    codes, zeros, scales = checkpoint(rng, bits)
    with pytest.raises(ValueError, match="v2=True if"):
        from_gptq(codes, packed(zeros - (not v2), bits), scales, bits)
    zeros[:] = 2 ** (bits - 1)
    result = from_gptq(codes, packed(zeros - (not v2), bits), scales, bits)
    assert_same(result, weights_of(codes, zeros, scales))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("borrow", [False, True])
def test_a_zero_point_of_0_in_the_first_format(rng, bits, borrow):
    codes, zeros, scales = checkpoint(rng, bits)
    zeros[:, ::5] = 0
    ones = packed(np.ones_like(zeros), bits)
    qzeros = packed(zeros, bits) - ones if borrow else packed(zeros - 1, bits)
    result = from_gptq(codes, qzeros, scales, bits, v2=False, borrow=borrow)
    assert_same(result, weights_of(codes, zeros, scales))
    with pytest.raises(ValueError, match="borrow=True if"):
        from_gptq(codes, qzeros, scales, bits, v2=False)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_the_width_of_an_onnx_blob_is_never_guessed(rng, bits):
    codes, zeros, scales = checkpoint(rng, bits)
    zeros[:] = 2 ** (bits - 1)
    tensors = packed(codes.T.reshape(64, 4, 64), bits, np.uint8), scales.T
    for told in (
        dict(bits=bits),
        dict(in_features=256),
        dict(zero_points=packed(zeros.T, bits, "u1")),
    ):
        layer = nb.Linear.from_onnx(*tensors, **told)
        assert_same(layer.dequantise(), weights_of(codes, zeros, scales))
    with pytest.raises(ValueError, match="bits="):
        nb.Linear.from_onnx(*tensors)


def test_tensors_in_the_other_byte_order(rng, tmp_path):
    codes, zeros, scales = checkpoint(rng, 4)
    tensors = packed(codes.T, 4).T.astype(">i4"), packed(zeros, 4, "u4").astype(">u4")
    layer = nb.Linear.from_gptq(*tensors, scales.astype(">f2"), v2=True)
    assert_same(layer.dequantise(), weights_of(codes, zeros, scales))

    w, types = rng.integers(-9, 9, (4, 32)).astype("f4"), gguf.GGMLQuantizationType
    writer = gguf.GGUFWriter(tmp_path / "big.gguf", "llama", endianess=gguf.GGUFEndian.BIG)
    writer.add_tensor("f32", w.copy())
    writer.add_tensor("f16", w.astype("f2"))
    writer.add_tensor("bf16", w.astype(ml_dtypes.bfloat16).view("i2"), raw_dtype=types.BF16)
    writer.add_tensor("q8_0", gguf.quantize(w, types.Q8_0), raw_dtype=types.Q8_0)
    *floats, blocks = write_and_read(writer, tmp_path / "big.gguf")
    for tensor in floats:
        assert error(nb.Linear(tensor).dequantise(), w) < 0.01
    assert (
        error(nb.Linear.from_gguf(w.astype(">f2"), type=1, in_features=32).dequantise(), w) < 0.01
    )
    with pytest.raises(ValueError, match="big-endian"):
        nb.Linear(blocks)


def test_a_group_that_the_shapes_do_not_determine(rng):
    codes, zeros, scales = checkpoint(rng, 4, k=192, group=128)
    tensors = packed(codes.T, 4).T, packed(zeros - 1, 4), scales
    with pytest.raises(ValueError, match="give group="):
        nb.Linear.from_gptq(*tensors)
    of = np.arange(192) // 128
    w = ((codes - zeros[of]) * scales[of].astype(float)).T.astype("f4")
    assert_same(nb.Linear.from_gptq(*tensors, group=128, v2=False).dequantise(), w)
    assert_same(nb.Linear.from_gptq(*tensors, of, v2=False).dequantise(), w)


def test_from_awq_onnx_and_int8(rng):
    codes, zeros, scales = checkpoint(rng, 4)
    of = np.arange(256) // 64
    w = ((codes - zeros[of]) * scales[of].astype(float)).T.astype("f4")
    order = np.arange(64).reshape(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]].ravel()
    b = packed(codes.T.reshape(64, 4, 64), 4, np.uint8)
    for layer in (
        nb.Linear.from_awq(packed(codes[:, order], 4), packed(zeros[:, order], 4), scales),
        nb.Linear.from_onnx(b, scales.T, packed(zeros.T, 4, np.uint8)),
        nb.Linear.from_onnx(b, scales.T.ravel(), zeros.T.astype(np.float16), in_features=256),
        nb.Linear.from_int8(codes.T.astype("i1"), scales.T, zeros.T.astype("i1")),
    ):
        assert_same(layer.dequantise(), w)


W = np.ones((4, 64), np.float32)
WORDS, BYTES = np.ones((8, 8), np.int32), np.ones((4, 256), np.uint8)
BLOB, SCALES = np.ones((6, 4, 16), np.uint8), np.ones((6, 4), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nb.Linear(W)(np.ones(64)), TypeError, "x must be float32.*not float64"),
        (lambda: nb.Linear(W)(W.T), ValueError, r"x must have shape \(\.\.\., 64\)"),
        (lambda: W @ nb.Linear(W), TypeError, r"layer\(x\)"),
        (lambda: nb.Linear(W[0]), ValueError, "outputs, inputs"),
        (lambda: nb.Linear(W, W[0]), ValueError, r"bias must have shape \(4,\)"),
        (lambda: nb.Linear(W, bits=1), ValueError, "2 to 8, not 1"),
        (lambda: nb.Linear(W, bits=4.5), TypeError, "integer"),
        (lambda: nb.Linear(W, group=24), ValueError, "multiple of 16"),
        (lambda: nb.Linear(W, levels="nf4", group=8), ValueError, "unless q8=False"),
        (lambda: nb.Linear(W * np.inf), ValueError, "infinite"),
        (lambda: nb.Linear(nb.quantise(W), bits=4), TypeError, "already"),
        (lambda: nb.Linear(nb.reorder(W.astype("i1"))), TypeError, "from_int8"),
        (lambda: nb.Linear.from_gguf(W), TypeError, "type="),
        (lambda: nb.Linear.from_gguf(BYTES, type=99, in_features=256), ValueError, "type 99"),
        (lambda: nb.Linear.from_gguf(BYTES, type=8, in_features=512), ValueError, "type 8"),
        (lambda: nb.Linear.from_gguf(BYTES, type=8, in_features=32), ValueError, "type 8"),
        (lambda: nb.Linear.from_gguf(W, type=8, in_features=32), TypeError, "not float32"),
        (lambda: nb.Linear.from_gguf(W, type=1, in_features=128), TypeError, "not float32"),
        (lambda: nb.Linear.from_gguf(W.astype("f2"), type=30, in_features=64), TypeError, "bfloat"),
        (lambda: nb.Linear.from_onnx(BLOB, SCALES.T, bits=4), ValueError, r"\(6, 4\) or"),
        (lambda: nb.Linear.from_onnx(BLOB, SCALES, SCALES.T, bits=4), ValueError, "zero_points"),
        (lambda: nb.Linear.from_onnx(BLOB, BLOB[..., 0], bits=4), TypeError, "scales.*not uint8"),
        (lambda: nb.Linear.from_gptq(WORDS.astype("i2"), WORDS, W), TypeError, "not int16"),
        (
            lambda: nb.Linear.from_gptq(WORDS.reshape(1, 64), WORDS[:4].repeat(2, 1)[:, :9], W),
            ValueError,
            "the shapes",
        ),
        (lambda: nb.Linear.from_gptq(WORDS, WORDS, W), ValueError, "must have the shapes"),
        (lambda: nb.Linear.from_awq(WORDS, WORDS, W), ValueError, r"qzeros must have shape"),
    ],
)
def test_mistakes_say_what_was_expected(call, error, message):
    with pytest.raises(error, match=message):
        call()
