import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import narrowblas as nb


def formula(q, k, v, causal=False, window=None, mask=None, cap=None, slopes=None, sinks=None):
    q, k, v = (np.asarray(x, float) for x in (q, k, v))
    k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])
    back = np.arange(-q.shape[2], 0)[:, None] - np.arange(-k.shape[2], 0)
    if cap:
        scores = cap * np.tanh(scores / cap)
    if slopes is not None:
        scores -= slopes[:, None, None] * abs(back)
    if mask is not None:
        scores += np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    weights = np.exp(scores) * ((back >= 0) | (not causal)) * (abs(back) < (window or np.inf))
    total = weights.sum(3, keepdims=True) + (0 if sinks is None else np.exp(sinks)[:, None, None])
    return weights @ v / np.where(total, total, 1)


def floats(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def scrambled(rng, x):
    """The same values with other strides."""
    order, step = rng.permutation(x.ndim), rng.choice([1, -1])
    return x.transpose(order)[::step].copy()[::step].transpose(np.argsort(order))


@given(st.integers(0, 2**32))
def test_every_option_follows_the_formula(seed):
    rng = np.random.default_rng(seed)
    batches, kv_heads, group = rng.integers(1, 4, 3)
    heads, rows, depth = kv_heads * group, rng.integers(1, 20), rng.integers(1, 150)
    width, v_width = rng.choice([7, 32, 80], 2)
    shared = rng.choice([1, batches])
    q = floats(rng, batches, heads, rows, width)
    k = floats(rng, shared, kv_heads, depth, width).astype(np.float16)
    v = floats(rng, shared, kv_heads, depth, v_width)
    mask = floats(
        rng, *[rng.choice([1, n]) for n in (batches, heads, rows, depth)][rng.integers(5) :]
    )
    options = {
        "causal": True,
        "window": rng.integers(1, 100),
        "mask": np.asarray(mask > 0) if rng.integers(2) else mask,
        "cap": 2.0,
        "slopes": rng.random(heads) / 50,
        "sinks": floats(rng, heads),
    }
    options = {name: value for name, value in options.items() if rng.integers(2)}
    result = nb.attention(*(scrambled(rng, x) for x in (q, k, v)), **options)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, formula(q, k, v, **options), atol=3e-6)


def test_leading_axes_may_be_left_out(rng):
    q, k, v = floats(rng, 3, 1, 1, 5, 16)
    for index in (0, (0, 0)):
        result = nb.attention(q[index], k[index], v[index])
        np.testing.assert_allclose(result, formula(q, k, v)[index], atol=1e-6)


def test_scale_and_repeated_values(rng):
    q, k = floats(rng, 2, 4, 8)
    v = np.broadcast_to(np.arange(4, dtype=np.float32)[:, None], (4, 8))
    assert (nb.attention(q, k, v, scale=0) == 1.5).all()


@pytest.mark.parametrize("kind", ["Q8_0", "q4_0"])
def test_blocks(rng, kind):
    scales = (rng.random((1, 2, 70, 2, 1)) / 20).astype(np.float16)
    codes = rng.integers(-8, 8, (1, 2, 70, 2, 32), np.int8)
    stored = codes if kind == "Q8_0" else (codes[..., :16] + 8) | (codes[..., 16:] + 8) << 4
    blocks = np.concatenate([scales.view(np.uint8), stored.view(np.uint8)], 4).reshape(1, 2, 70, -1)
    values, q = (codes * scales.astype(float)).reshape(1, 2, 70, 64), floats(rng, 1, 4, 5, 64)
    result = nb.attention(q, blocks, np.asfortranarray(blocks), k_type=kind, v_type=kind)
    np.testing.assert_allclose(result, formula(q, values, values), atol=1e-6)
    rounded = nb.attention(q, blocks, blocks, k_type=kind, v_type=kind, round_q=True)
    np.testing.assert_allclose(rounded, result, atol=1e-3)
    assert (rounded != result).any() == (nb.get_isa() not in ("portable", "avx2", "neon", "avx512"))


def test_a_paged_cache(rng):
    q, (k, v) = floats(rng, 2, 2, 1, 16), floats(rng, 2, 1, 2, 9, 16)
    result = nb.attention(q, k, v, cache_rows=np.array([[8, 0, 3], [2, -(2**32), 5]]))
    for batch, rows in enumerate([[8, 0, 3], [2, 5]]):
        wanted = formula(q[batch : batch + 1], k[:, :, rows], v[:, :, rows])
        np.testing.assert_allclose(result[batch], wanted[0], atol=1e-6)


def test_bfloat16_comes_back_as_it_came(rng):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    q, k, v = floats(rng, 3, 1, 2, 5, 16).astype(bfloat16)
    result = nb.attention(q, k, v)
    assert result.dtype == bfloat16
    np.testing.assert_allclose(result.astype(float), formula(q, k, v), rtol=2**-8, atol=1e-6)


def test_out_may_have_any_strides_or_be_an_input(rng):
    q, k, v = floats(rng, 3, 1, 2, 700, 16)
    wanted, out = nb.attention(q, k, v), np.empty(q.shape, np.float16, order="F")
    assert nb.attention(q, k, v, out=out) is out
    assert (out == wanted.astype(np.float16)).all()
    assert (nb.attention(q, k, v, out=v[:, ::-1]) == wanted).all()


X = np.ones((2, 4, 3, 32), np.float32)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"q": X.astype(float)}, TypeError, "q must be"),
        ({"k": X[0]}, ValueError, "k has shape"),
        ({"k": X[..., :16]}, ValueError, "same batches and width"),
        ({"v": X[:, :, :2]}, ValueError, "heads and rows"),
        ({"k": X[:, :3], "v": X[:, :3]}, ValueError, "multiple of kv_heads"),
        ({"k": X.astype(np.uint8)}, TypeError, "k_type"),
        ({"k": X.astype(np.uint8), "k_type": "Q8_0"}, ValueError, "multiple of 34"),
        ({"v_type": "Q5_0"}, ValueError, "v_type must be"),
        ({"mask": np.ones((3, 3), int)}, TypeError, "mask != 0"),
        ({"mask": np.ones((3, 4), bool)}, ValueError, "does not broadcast"),
        ({"window": 0}, ValueError, "window"),
        ({"cap": 0}, ValueError, "cap"),
        ({"scale": np.nan}, ValueError, "NaN"),
        ({"sinks": [1.0]}, ValueError, "sinks must have shape"),
        ({"cache_rows": np.array([2**32])}, IndexError, "only 3 rows"),
        ({"out": X[0].copy()}, ValueError, "out must have shape"),
        ({"out": X.tolist()}, TypeError, "out must be"),
        ({"out": np.broadcast_to(X, X.shape)}, ValueError, "read-only"),
    ],
)
def test_mistakes_are_named(change, error, words):
    with pytest.raises(error, match=words):
        nb.attention(**{"q": X, "k": X, "v": X, **change})
