import numpy as np
import pytest
from cases import assert_same, leading_axes, peak_bytes, seeds, storages, stored, values
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

import narrowblas as nb

pairs = st.tuples(st.integers(1, 3), st.integers(1, 3))
pads = st.tuples(st.integers(0, 2), st.integers(0, 2))


def windows(x, size, stride, padding, dilation, border):
    """Of NCHW images; the window's axes come last."""
    x = np.pad(x.astype("i4"), ((0, 0), (0, 0), *padding), constant_values=border)
    span = [(s - 1) * d + 1 for s, d in zip(size, dilation, strict=True)]
    view = sliding_window_view(x, span, (2, 3))
    return view[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


@settings(max_examples=300)
@given(seeds, pairs, pairs, st.tuples(pads, pads), pairs, st.integers(-1, 1), storages, st.data())
def test_convolution(rng, size, stride, padding, dilation, border, storage, data):
    batch, channels, n = (data.draw(st.sampled_from([2, 1, 9, 35])) for _ in range(3))
    sides = [(s - 1) * d + data.draw(st.integers(1, 4)) for s, d in zip(size, dilation)]
    x, f = values(rng, (batch, channels, *sides), "sign"), values(rng, (n, channels, *size), "sign")
    sums = np.einsum("bcyxij,ncij->bnyx", windows(x, size, stride, padding, dilation, border), f)
    bits, layout = (
        nb.pack_bits(x.transpose(0, 2, 3, 1)),
        data.draw(st.sampled_from(["NCHW", "NHWC"])),
    )
    bias, residual = values(rng, n, np.float32), values(rng, sums.shape, np.float32)
    expected, last = sums.astype("f4") + bias[:, None, None] + residual, sums.transpose(0, 2, 3, 1)
    if layout == "NHWC":
        x, f, sums, residual, expected = (
            v.transpose(0, 2, 3, 1) for v in (x, f, sums, residual, expected)
        )

    def convolve(x, **steps):
        filters = nb.Filters(stored(f, storage), layout)
        return nb.conv2d(x, filters, stride, padding, dilation, border=border, **steps)

    for form in (stored(x, storage), x > 0, np.ascontiguousarray(x, "f4"), bits):
        assert_same(convolve(form), sums)
    out = stored(residual, storage)
    assert convolve(x, bias=bias, residual=out, out=out) is out
    assert_same(out, expected)
    assert_same(np.asarray(convolve(x, threshold=bias)), last > bias)
    assert_same(np.asarray(convolve(x, bits=3)), last.clip(0, 7).astype(np.uint8))


def test_darknets_layer(rng):
    x, f = rng.standard_normal((2, 8, 7, 7), "f4"), rng.standard_normal((5, 8, 3, 3), "f4")
    filters = nb.Filters(f, binarise=True)
    np.testing.assert_allclose(filters.means, abs(f).mean((1, 2, 3)), 1e-6)
    patches = windows(np.sign(x), (3, 3), (2, 2), ((1, 1), (1, 1)), (1, 1), -1)
    means = filters.means[:, None, None]
    expected = np.einsum("bcyxij,ncij->bnyx", patches, np.sign(f)).astype("f4") * means
    for scale in (filters.means, means):
        result = nb.conv2d(x, filters, 2, "same", border=-1, binarise=True, scale=scale)
        assert_same(result, expected)


def test_images_are_read_in_place_in_either_layout(rng):
    x, filters = (
        rng.standard_normal((2, 64, 40, 40), "f4"),
        nb.Filters(np.ones((1, 64, 3, 3), bool)),
    )
    channels_last = np.ascontiguousarray(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    for images in (x, channels_last):
        assert peak_bytes(lambda: nb.conv2d(images, filters, binarise=True)) < x.nbytes / 10


@given(seeds, pairs, pairs, st.tuples(pads, pads))
def test_max_pool(rng, size, stride, padding):
    x = values(rng, (2, 11, 5, 6), bool)
    expected = windows(x, size, stride, padding, (1, 1), 0).max((4, 5)).transpose(0, 2, 3, 1)
    result = nb.max_pool2d(nb.pack_bits(x.transpose(0, 2, 3, 1)), size, stride, padding)
    assert_same(np.asarray(result), expected > 0)


@given(seeds, leading_axes, st.lists(st.integers(1, 64), min_size=2, max_size=5), st.booleans())
def test_chains(rng, leading, widths, bipolar):
    matrices = [values(rng, shape, np.int8) for shape in zip(widths, widths[1:])]
    limits = [values(rng, n, np.int8) for n in widths[1:]]
    chain = nb.Chain([nb.reorder(b, "lut") for b in matrices], limits, bipolar=bipolar)
    expected = x = values(rng, (*leading, widths[0]), bool)
    for b, limit in zip(matrices, limits, strict=True):
        expected = np.where(expected, 1, -bipolar) @ b > limit
    assert_same(np.asarray(chain(x)), expected)
    assert_same(np.asarray(chain(nb.pack_bits(x))), expected)


@given(seeds, st.integers(2, 4), st.integers(1, 64))
def test_chains_with_wider_inputs(rng, bits, k):
    b, x = values(rng, (k, 12), np.int16), rng.integers(0, 2**bits, (30, k), np.uint8)
    chain = nb.Chain([nb.reorder(b, "lut")], bits=bits)
    assert_same(np.asarray(chain(x)), x.astype("i4") @ b > 0)
    with pytest.raises(ValueError, match=f"{bits} bits to a value, not 1"):
        chain(nb.pack_bits(x > 0))


@given(seeds, leading_axes, storages)
def test_gru(rng, leading, storage):
    recurrent, inputs = rng.integers(-1024, 1024, (2, *leading, 3 * 19), np.int32)
    state = rng.integers(-(2**14), 2**14, (*leading, 19), np.int16)
    g, x, h = np.split(recurrent / 256, 3, -1), np.split(inputs / 256, 3, -1), state / 2**14
    cell = np.tanh(x[2] + expit(g[0] + x[0]) * g[2])
    expected = cell + expit(g[1] + x[1]) * (h - cell)
    floats = (stored(v.astype("f4"), storage) for v in (recurrent / 256, inputs / 256, h))
    np.testing.assert_allclose(nb.gru(*floats), expected, atol=1e-5)
    fixed = nb.gru(recurrent, inputs, state, fraction_bits=(8, 14))
    np.testing.assert_allclose(fixed, expected * 2**14, atol=0.7)


X, FILTERS = np.ones((1, 2, 4, 4), np.int8), nb.Filters(np.ones((5, 2, 3, 3), np.int8))
LUT = nb.reorder(np.ones((3, 4), np.int8), "lut")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nb.conv2d(X, X), TypeError, "nb.Filters"),
        (lambda: nb.conv2d(X[0], FILTERS), ValueError, "four axes"),
        (lambda: nb.conv2d(X[:, :1], FILTERS), ValueError, "2 channels"),
        (lambda: nb.conv2d(X * 0, FILTERS), ValueError, "binarise=True"),
        (lambda: nb.conv2d(X, FILTERS, dilation=2), ValueError, "does not fit the image"),
        (lambda: nb.conv2d(X, FILTERS, 0), ValueError, "stride must be from 1"),
        (lambda: nb.conv2d(X, FILTERS, padding="full"), ValueError, "'same' or 'valid'"),
        (lambda: nb.conv2d(X, FILTERS, bias=[1, 2]), ValueError, r"broadcast to \(5,\)"),
        (lambda: nb.Filters(X * 2), ValueError, "binarise=True"),
        (lambda: nb.Chain([LUT, LUT]), ValueError, "layer 1 must have 4 rows"),
        (lambda: nb.Chain([LUT])(X[0, 0, 0, :3]), ValueError, "bipolar=True"),
        (lambda: nb.gru([0.0] * 2, [0.0] * 3, [0.0]), ValueError, r"recurrent.*\(3,\)"),
    ],
)
def test_mistakes_say_what_was_expected(call, error, message):
    with pytest.raises(error, match=message):
        call()
