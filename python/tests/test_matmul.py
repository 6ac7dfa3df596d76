import ml_dtypes
import numpy as np
import pytest
import scipy.special
from cases import (
    assert_same,
    kinds,
    leading_axes,
    lengths,
    peak_bytes,
    product,
    seeds,
    storages,
    stored,
    values,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import narrowblas as nb


@settings(max_examples=600)
@given(seeds, kinds, leading_axes, lengths, lengths, storages, storages, storages)
def test_every_family_and_storage(rng, kind, leading, k, n, of_a, of_b, of_out):
    a, weights, expected = product(rng, kind, leading, k, n, of_b)
    a = stored(a, of_a)
    assert_same(a @ weights, expected)
    out = stored(np.full_like(expected, 77), of_out)
    assert np.matmul(a, weights, out=out) is out
    assert_same(out, expected)


@settings(max_examples=300)
@given(seeds, kinds, leading_axes, lengths, storages, storages, st.data())
def test_steps_broadcast_and_apply_in_order(rng, kind, leading, n, storage, of_operands, data):
    a, weights, sums = product(rng, kind, leading, 20, n)
    steps = {}
    for name in ("scale", "bias", "gate", "residual"):
        shape = [data.draw(st.sampled_from([1, size])) for size in sums.shape]
        dtype = data.draw(st.sampled_from([np.float32, np.float16, np.int8, ml_dtypes.bfloat16]))
        x = values(rng, shape[data.draw(st.integers(0, len(shape) - 1)) :], dtype)
        steps[name] = stored(x, of_operands)
    scale, bias, gate, residual = (x.astype("f4") for x in steps.values())
    expected = np.maximum(sums.astype("f4") * scale + bias, 0) * gate + residual
    assert_same(nb.matmul(stored(a, storage), weights, activation="relu", **steps), expected)


@pytest.mark.parametrize(
    ("step", "function"),
    [
        ("relu6", lambda x: x.clip(0, 6)),
        ("leaky_relu", lambda x: np.where(x > 0, x, x / 100)),
        (("leaky_relu", 0.25), lambda x: np.where(x > 0, x, x / 4)),
        ("gelu", lambda x: x * scipy.special.ndtr(x)),
        ("gelu_tanh", lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))),
        ("silu", lambda x: x * scipy.special.expit(x)),
        (("swish", 2), lambda x: x * scipy.special.expit(2 * x)),
        ("tanh", np.tanh),
        ("sigmoid", scipy.special.expit),
        (("clip", None, 1), lambda x: np.minimum(x, 1)),
    ],
)
def test_activations(step, function):
    a = np.arange(-128, 128, dtype=np.int8)[:, None]
    result = nb.matmul(a, nb.reorder([[1]]), scale=1 / 16, activation=step)
    np.testing.assert_allclose(result, function(a / 16), atol=5e-6)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "f2", "f8", ml_dtypes.bfloat16])
def test_result_types_round_and_saturate(rng, dtype):
    a, weights, sums = product(rng, "int8", (9,), 30, 40)
    expected = sums / 128 + 3
    if np.dtype(dtype).kind in "iu":
        expected = np.rint(expected).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    steps = [("multiply", 1 / 128), ("add", 3)]
    assert_same(nb.matmul(a, weights, then=steps, dtype=dtype), expected.astype(dtype))


def test_an_integer_bias_is_exact_past_24_bits():
    a, b = np.full(3001, 255, np.uint8), np.full((3001, 2), 127, np.int8)
    bias = np.array([2, 2**30], np.int32)
    assert_same(nb.matmul(a, nb.reorder(b), bias=bias), bias + np.int32(3001 * 255 * 127))


@given(seeds, kinds, leading_axes, lengths, storages)
def test_thresholds_give_bits(rng, kind, leading, n, storage):
    a, weights, sums = product(rng, kind, leading, 21, n)
    limits = values(rng, n, np.int8)
    bits = nb.matmul(stored(a, storage), weights, threshold=limits)
    assert_same(np.asarray(bits), sums > limits)
    out = nb.Bits(stored(~bits.data, storage), n)
    assert nb.matmul(a, weights, out, threshold=limits) is out
    assert_same(out.data, bits.data)


@given(seeds, kinds, leading_axes, lengths, st.integers(1, 4), storages)
def test_results_of_a_few_bits(rng, kind, leading, n, width, storage):
    a, weights, sums = product(rng, kind, leading, 21, n)
    bits = nb.matmul(a, weights, scale=0.25, bits=width)
    assert_same(np.asarray(bits, "u1"), np.rint(sums / 4).clip(0, 2**width - 1).astype("u1"))
    out = nb.Bits(stored(~bits.data, storage), n, width)
    assert_same(nb.matmul(a, weights, out, scale=0.25, bits=width).data, bits.data)


@given(seeds, leading_axes, lengths, st.integers(1, 4))
def test_packed_operands(rng, leading, k, width):
    x, b = rng.integers(0, 2**width, (*leading, k), np.uint8), values(rng, (k, 9), np.int8)
    bits = nb.pack_bits(x, width)
    assert_same(np.asarray(bits, np.uint8), x)
    assert_same(bits @ nb.reorder(b, "lut"), x.astype("i4") @ b)
    odd = 2 * x.astype("i4") - (2**width - 1)
    assert_same(nb.matmul(bits, nb.reorder(b, "lut"), bipolar=True), odd @ b)

    floats = values(rng, (*leading, k), np.float16)
    signs = nb.pack_bits(floats)
    assert_same(signs.data, np.packbits(floats > 0, -1, "little"))
    expected = np.where(floats > 0, 1, -1) @ np.where(b > 0, 1, -1)
    assert_same(signs @ nb.reorder(nb.pack_bits(b)), expected.astype("i4"))
    assert_same((floats > 0) @ nb.reorder(b > 0), expected.astype("i4"))


@given(seeds, leading_axes, st.sampled_from([None, 4, 32]), st.booleans(), storages)
def test_int8_scales_and_zero_points(rng, leading, group, symmetric, storage):
    x, w = rng.standard_normal((*leading, 70), "f4"), rng.standard_normal((70, 11), "f4")
    a, a_scale, a_zero = nb.quantise_activations(stored(x, storage), group, symmetric)
    b, b_scale, b_zero = nb.quantise_weights(stored(w, storage), group, symmetric)
    of = np.arange(70) // (group or 70)
    real_a = (a - (0.0 if symmetric else a_zero[..., of])) * a_scale[..., of]
    real_b = (b - (0.0 if symmetric else b_zero[of])) * b_scale[of]
    assert (abs(real_a - x) <= 0.501 * a_scale[..., of]).all()
    assert (abs(real_b - w) <= 0.501 * b_scale[of]).all()
    factors = {"a_scale": a_scale, "a_zero": a_zero, "b_scale": b_scale, "b_zero": b_zero}
    result = nb.matmul(stored(a, storage), nb.reorder(b), group=group, **factors)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, real_a @ real_b, atol=1e-4)


def test_zero_points_alone_stay_integers(rng):
    a, b = values(rng, (5, 40), np.uint8), values(rng, (40, 6), np.int8)
    result = nb.matmul(a, nb.reorder(b), a_zero=128, b_zero=-3)
    assert_same(result, (a.astype("i4") - 128) @ (b.astype("i4") + 3))


def test_sparse_fixed_point(rng):
    a, weights, sums = product(rng, "sparse int16", (5,), 64, 24)
    bias = values(rng, 24, np.int32)
    result = nb.matmul(a, weights, bias=bias, shift=7, activation="relu", dtype=np.int16)
    assert_same(result, ((sums + bias + 64) >> 7).clip(0, 32767).astype(np.int16))


def test_out_may_overlap_the_inputs(rng):
    a, weights, expected = product(rng, "sparse", (300,), 96, 96)
    x = a.copy()
    x @= weights
    assert_same(x, expected)
    total = np.ones_like(expected)
    assert peak_bytes(lambda: nb.matmul(a, weights, total, residual=total)) < total.nbytes / 4
    assert_same(total, expected + 1)
    assert_same(nb.matmul(a, weights, total, residual=total[::-1]), expected + expected[::-1] + 1)
    row = total[0].copy()
    assert_same(nb.matmul(a, weights, total, bias=total[0]), expected + row)


@pytest.mark.parametrize("name", ["a_scale", "b_scale", "a_zero", "b_zero", "shift"])
def test_out_may_overlap_the_arrays_of_a_family(rng, name):
    a, weights, _ = product(rng, "sparse int16" if name == "shift" else "int8", (300,), 64, 64)
    out = rng.integers(1, 9, (300, 64)).astype("f4" if "scale" in name else "i4")
    x = out.reshape(-1, 1)[:300] if name[0] == "a" else out[0]

    def run(x, out=None):
        return nb.matmul(a, weights, out, **dict(shift=2, bias=x) if name == "shift" else {name: x})

    expected = run(x.copy())
    assert_same(run(x, out), expected)


@pytest.mark.parametrize("kind", ["int8", "sparse", "codebook", "blocks"])
@pytest.mark.parametrize(
    ("leading", "storage"),
    [((512,), s) for s in ("C", "F", "padded", "odd address")]
    + [((16, 32), s) for s in ("C", "F", "swapped")],
)
def test_nothing_is_copied_that_can_be_read_in_place(rng, kind, leading, storage):
    a, weights, expected = product(rng, kind, leading, 256, 128)
    a, out, gate = (stored(x, storage) for x in (a, expected.astype("f4"), expected))
    assert peak_bytes(lambda: a @ weights) < expected.nbytes + 8192
    assert peak_bytes(lambda: nb.matmul(a, weights, out, gate=gate)) < 8192


def test_what_a_numpy_user_might_type():
    weights, expected = nb.reorder([[1, 2], [3, 4]]), np.array([[7, 10]], np.int32)
    a = np.array([[1, 2]], np.int8)
    for result in ([[1, 2]] @ weights, np.dot(a, weights), a.view(np.recarray) @ weights):
        assert_same(result, expected)
    assert_same(np.broadcast_to(a, (3, 2)) @ weights, expected.repeat(3, 0))
    assert_same(np.matmul(a, weights, out=np.empty((1, 2), np.int64)), expected.astype("i8"))
    assert_same(np.matmul(a, weights, dtype=np.float32), expected.astype("f4"))
    big_endian = nb.reorder(np.array([[1, 2], [3, 4]], ">i2"), "sparse")
    assert_same(a.astype(">i2") @ big_endian, expected)
    assert np.shape(weights) == (2, 2)
    bits = nb.pack_bits([[1e-300, -1.0], [0.0, 2.0]])
    assert_same(bits[::-1] == [[False, True], [False, False]], np.array([[1, 1], [0, 1]], bool))


A, W = np.ones((2, 3), np.int8), nb.reorder(np.ones((3, 4), np.int8))
XNOR, LUT = (nb.reorder(np.ones((3, 4), np.int8), family) for family in ("xnor", "lut"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: A.astype("i8") @ W, TypeError, "int8 or uint8, not int64"),
        (lambda: A.astype("f4") @ W, TypeError, "int8 or uint8, not float32"),
        (lambda: [1, 2, 300] @ W, ValueError, "do not fit int8 or uint8"),
        (lambda: [1, 2, 0.5] @ W, TypeError, "int8 or uint8, not float64"),
        (lambda: "abc" @ W, TypeError, "array of int8"),
        (lambda: nb.pack_bits(A) @ W, TypeError, "not Bits"),
        (lambda: A.T @ W, ValueError, r"shape \(\.\.\., 3\), not \(3, 2\)"),
        (lambda: 1 @ W, ValueError, r"shape \(\.\.\., 3\), not \(\)"),
        (lambda: W @ A, TypeError, "on the right"),
        (lambda: np.matmul(W, A), TypeError, "on the right"),
        (lambda: A.dot(W), TypeError, "a @ weights"),
        (lambda: A + W, TypeError, "Weights"),
        (lambda: nb.matmul(A, A.T), TypeError, "nb.reorder"),
        (lambda: nb.pack_bits(A)[..., 1], IndexError, "leading axes"),
        (lambda: (A * 2) @ XNOR, ValueError, r"only \+1 and -1"),
        (lambda: nb.pack_bits(A.view("u1"), 2) @ XNOR, ValueError, "one bit"),
        (lambda: (A.view("u1") * 16) @ LUT, ValueError, "0 to 15, but has 16"),
        (lambda: nb.pack_bits(A.view("u1") * 4, 2), ValueError, "0 to 3, but has 4"),
        (lambda: nb.matmul(A.view("u1"), LUT, bipolar=True), TypeError, "width"),
        (lambda: nb.matmul(A, W, np.empty((2, 4), "i2")), TypeError, "out must be int32"),
        (lambda: nb.matmul(A, W, np.empty((2, 4), "f4")), TypeError, "out must be int32"),
        (lambda: nb.matmul(A, W, np.empty((4, 2), "i4")), ValueError, r"shape \(2, 4\)"),
        (lambda: nb.matmul(A, W, [[0] * 4] * 2), TypeError, "out must be ndarray"),
        (lambda: nb.matmul(A, W, np.broadcast_to(np.int32(), (2, 4))), ValueError, "read-only"),
        (lambda: nb.matmul(A, W, bias=np.ones(4)), TypeError, "bias must be float32.*float64"),
        (lambda: nb.matmul(A, W, bias=2**40 + 1), ValueError, "do not fit"),
        (lambda: nb.matmul(A, W, bias=[1, 2]), ValueError, r"\(2,\).*broadcast to \(2, 4\)"),
        (lambda: nb.matmul(A, W, a_zero=0.5), TypeError, "a_zero must be int32"),
        (lambda: nb.matmul(A, W, activation="ReLU"), ValueError, "'relu'.*not 'ReLU'"),
        (lambda: nb.matmul(A, W, then=["relu"] * 33), ValueError, "too many"),
        (lambda: nb.matmul(A, W, dtype=bool), TypeError, "threshold"),
        (lambda: nb.matmul(A, W, shift=1), TypeError, "no keyword 'shift'"),
        (lambda: nb.matmul(A, XNOR, a_scale=1), TypeError, "no keyword 'a_scale'"),
    ],
)
def test_mistakes_say_what_was_expected(call, error, message):
    with pytest.raises(error, match=message):
        call()
