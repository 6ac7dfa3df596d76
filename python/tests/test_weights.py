import gc

import numpy as np
import pytest
import scipy.sparse
from cases import KINDS, assert_same, lengths, peak_bytes, product, seeds, storages, stored, values
from hypothesis import given
from hypothesis import strategies as st

import narrowblas as nb


def dense(weights):
    return np.eye(weights.shape[0], dtype=weights.dtype) @ weights


@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo", "dia", "dok", "lil"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_scipy_arrays_as_they_come(rng, form, kind):
    b = values(rng, (18, 30), np.float32) * (rng.random((18, 30)) < 0.2)
    sparse = getattr(scipy.sparse, f"{form}_{kind}")(b)
    assert_same(dense(nb.reorder(sparse)), b)
    assert_same(dense(nb.reorder(sparse.T)), b.T)
    assert_same(dense(nb.reorder(sparse.astype(float), dtype=np.float32)), b)
    assert_same(dense(nb.reorder(scipy.sparse.bsr_array(sparse, blocksize=(3, 5)))), b)


def test_scipy_duplicates_and_wide_indices():
    arrays = np.array([1, 100, 100], np.int64), np.array([5, 2, 2]), np.array([0, 3, 3])
    b = scipy.sparse.csr_array(arrays, shape=(2, 6))
    b.indices = b.indices.astype(np.int64)
    assert_same(dense(nb.reorder(b, dtype=np.int16)), b.toarray().astype("i4"))
    with pytest.raises(ValueError, match="do not fit int8"):
        nb.reorder(b, dtype=np.int8)
    b.indices[0] = 6
    with pytest.raises(ValueError, match="index|indices"):
        nb.reorder(b.__class__((b.data, b.indices, b.indptr), shape=b.shape), dtype=np.int16)


def test_a_huge_sparse_array_is_never_made_dense():
    b = scipy.sparse.coo_array(([np.float32(2)], ([7], [99_999])), shape=(100_000, 100_000))
    assert peak_bytes(lambda: nb.reorder(b)) < 4e6
    assert (np.ones(100_000, "f4") @ nb.reorder(b)).nonzero()[0].tolist() == [99_999]


@given(seeds, lengths, lengths, storages, storages, st.sampled_from([bool, "i8", "f8", "f4"]))
def test_masks_as_they_come(rng, k, n, of_b, of_mask, dtype):
    b, keep = values(rng, (k, n), np.float32), rng.random((k, n)) < 0.3
    mask = stored(keep.astype(dtype), of_mask)
    assert_same(dense(nb.reorder(stored(b, of_b), mask=mask)), b * keep)
    assert_same(dense(nb.reorder(b, mask=scipy.sparse.csr_array(keep))), b * keep)
    assert_same(dense(nb.reorder(np.ma.array(b, mask=~keep))), b * keep)


def test_prune_keeps_the_largest_blocks():
    b = np.kron(np.array([[1, -4], [3, 2]], np.int8), np.ones((4, 4), np.int8))
    assert_same(nb.prune(b, 0.5), b * (abs(b) > 2))
    assert b.all()


@given(seeds, st.integers(1, 256), st.sampled_from([None, 4, 32]), storages)
def test_codebooks(rng, count, group, storage):
    levels, codes = rng.standard_normal(count, "f4"), rng.integers(0, count, (70, 19), np.uint8)
    of = np.arange(70) // (group or 70)
    scale, zero = rng.standard_normal((2, of[-1] + 1, 19), "f4")
    weights = nb.reorder(codes, levels=levels, group=group, scale=stored(scale, storage), zero=zero)
    expected = (levels[codes] - zero[of]) * scale[of]
    np.testing.assert_allclose(weights.dequantise(), expected, atol=1e-5)
    assert_same(weights.dequantise([3, -1]), weights.dequantise()[:, [3, -1]])


@given(seeds, storages, st.booleans())
def test_quantising_to_levels(rng, storage, symmetric):
    b = rng.standard_normal((128, 20), "f4")
    weights = nb.quantise(stored(b, storage), levels="nf4", group=64, symmetric=symmetric)
    assert (weights.bits, weights.group) == (4, 64)
    assert np.linalg.norm(weights.dequantise() - b) < 0.1 * np.linalg.norm(b)


@pytest.mark.parametrize("kind", KINDS)
def test_slices_of_columns_outlive_the_whole(rng, kind):
    a, weights, expected = product(rng, kind, (3,), 40, 200)
    part = weights[:, 64:]
    del weights
    gc.collect()
    assert_same(a @ part, expected[:, 64:])
    assert_same(a @ part[..., 64:128], expected[:, 128:192])
    assert_same(a @ part[:, 136:], expected[:, 200:])


B = np.ones((8, 70), np.int8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nb.reorder(B.astype("f4")), TypeError, "int8, not float32.*nb.quantise"),
        (lambda: nb.reorder(B.astype("i8")), TypeError, "int8, not int64.*dtype="),
        (lambda: nb.reorder(B.astype("u1")), TypeError, "int8, not uint8"),
        (lambda: nb.reorder(B * 0.5, dtype="i1"), ValueError, "do not fit int8"),
        (lambda: nb.reorder(B[0]), ValueError, r"two axes.*\(70,\)"),
        (lambda: nb.reorder(None), TypeError, "NoneType"),
        (lambda: nb.reorder(B, "dense"), ValueError, "'int8'.*not 'dense'"),
        (lambda: nb.reorder(B * 0, "xnor"), ValueError, r"only \+1 and -1"),
        (lambda: nb.reorder(B * np.float32("nan"), "lut"), ValueError, "NaN"),
        (lambda: nb.reorder(B, mask=B.T), ValueError, "broadcast"),
        (lambda: nb.reorder(B, scale=2.0), TypeError, "codebooks"),
        (lambda: nb.reorder(scipy.sparse.eye(4)), TypeError, "not float64.*dtype="),
        (lambda: nb.reorder(B.view("u1"), levels=[1.0]), ValueError, "index"),
        (lambda: nb.reorder(B.view("u1"), levels=[0, 1], group=6), ValueError, "multiple of 4"),
        (lambda: nb.reorder(np.broadcast_to(B[0, 0], (2**31, 0))), ValueError, r"2\^31"),
        (lambda: nb.reorder(B)[:, :32], ValueError, "multiples of 64"),
        (lambda: nb.reorder(B)[:4], TypeError, "by columns"),
        (lambda: nb.quantise(B, 9), ValueError, "2 to 8, not 9"),
        (lambda: nb.quantise(B).dequantise([70]), IndexError, "70"),
        (lambda: nb.Weights(B), TypeError, "nb.reorder"),
        (lambda: nb.Weights(b"weights"), ValueError, "not a narrowblas buffer"),
    ],
)
def test_mistakes_say_what_was_expected(call, error, message):
    with pytest.raises(error, match=message):
        call()
