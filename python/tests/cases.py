"""Operands for the tests: every family, and every way in which NumPy can store an array."""

import os
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import strategies as st

import narrowblas as nb

posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no such thing")
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
lengths = st.sampled_from([0, 1, 2, 3, 7, 8, 17, 32, 65, 130])
leading_axes = st.lists(st.integers(0, 4), max_size=3).map(tuple) | st.just((37,))
storages = st.sampled_from(["C", "F", "padded", "gaps", "reversed", "swapped", "odd address"])


def stored(x, storage):
    """A writable array that equals x."""
    if storage in "CF":
        return np.array(x, order=storage)
    if storage == "padded":
        view = np.ones([n + 3 for n in x.shape], x.dtype)[tuple(slice(1, n + 1) for n in x.shape)]
    elif storage == "gaps":
        view = np.ones((*x.shape, 2), x.dtype)[..., 0]
    elif storage == "reversed":
        view = np.flip(np.ones_like(x))
    elif storage == "swapped":
        view = np.ones(x.swapaxes(0, x.ndim // 2).shape, x.dtype).swapaxes(0, x.ndim // 2)
    else:
        view = np.ones(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    view[...] = x
    return view


def values(rng, shape, dtype):
    """Floats are small integers, so that their sums are exact too."""
    if dtype == "sign":
        return rng.choice(np.array([-1, 1], np.int8), shape)
    if dtype == "4 bits":
        return rng.integers(0, 2 ** rng.integers(1, 5), shape, np.uint8)
    if dtype is bool:
        return rng.random(shape) < 0.5
    if np.dtype(dtype).kind in "fV":
        return rng.integers(-9, 10, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -2000), min(limits.max, 2000), shape, dtype, True)


# For each kind of product, the values of a and of b.
KINDS = {
    "int8": (np.int8, np.int8),
    "uint8": (np.uint8, np.int8),
    "xnor": ("sign", "sign"),
    "lut": ("4 bits", np.int8),
    "lut bool": (bool, np.int16),
    "lut signs": ("sign", np.float32),
    "sparse": (np.float32, np.float32),
    "sparse int16": (np.int16, np.int16),
    "sparse scipy": (np.int8, np.int8),
    "codebook": (np.float32, np.float32),
    "codebook half": (np.float16, np.float32),
    "blocks": (np.float32, np.int8),
}
kinds = st.sampled_from(list(KINDS))


def product(rng, kind, leading, k, n, storage="C"):
    """a, the weights, and the product by NumPy in the dtype that we are to give."""
    a, b = values(rng, (*leading, k), KINDS[kind][0]), values(rng, (k, n), KINDS[kind][1])
    family = kind.split()[0].lstrip("u")
    if family == "sparse":
        b = nb.prune(b, 0.5)
    if kind == "sparse scipy":
        weights = nb.reorder(scipy.sparse.coo_array(b))
    elif family == "codebook":
        weights = nb.reorder(stored((b + 9).astype(np.uint8), storage), levels=range(-9, 10))
    elif family == "blocks":
        weights = nb.Linear.from_int8(stored(b, storage).T, 1.0).weights
    else:
        weights = nb.reorder(stored(b, storage), family)
    assert (weights.family, weights.shape) == (family, (k, n))
    floats = "f" in (a.dtype.kind, b.dtype.kind)
    return a, weights, (a.astype(float) @ b.astype(float)).astype("f4" if floats else "i4")


def assert_same(result, expected):
    np.testing.assert_array_equal(result, expected, strict=True)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
