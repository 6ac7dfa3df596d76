"""Rounds floats to a few bits."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _narrowblas as _c
from ._arrays import (
    F32,
    I8,
    I32,
    U8,
    Array,
    DType,
    by_rows,
    flatten,
    matrix,
    to_quantise,
    whole,
)
from ._product import group_size
from ._reorder import read_levels, reorder
from ._view import reordered
from ._weights import Weights

_GROUP = 32
Quantised = tuple[Array, Array, Array | None]


def _codes_for(x: Array, dtype: DType) -> Array:
    """The quantisers write their codes in the order of the values."""
    return np.empty(x.shape, dtype, "C" if _c.is_rows(x) else "F")


def quantise(
    b: ArrayLike,
    bits: int | None = None,
    *,
    levels: ArrayLike | Literal["nf4"] | None = None,
    group: int | None = _GROUP,
    symmetric: bool = True,
    row_scales: bool = False,
) -> Weights:
    """Rounds k x n floats to `bits` bits, from 2 to 8 (the default), and reorders them.

    Args:
        levels: rounds to these values instead of to evenly spaced ones, or to "nf4".
        group: how many weights along k share a scale: a multiple of 16, or None for all.
        symmetric: if false, each group also has an offset, which helps below 5 bits.
        row_scales: when activations are rounded to int8, gives each row one scale, not one for
            each 32 values. That ruins models whose activations have outliers, such as GPT-2.
    """
    if hasattr(b, "named_modules"):
        raise TypeError("b must be an array; for a PyTorch model, call nb.torch.quantise()")
    values = matrix(to_quantise(b, "b"), "b")
    k, n = values.shape
    if levels is None:
        width = whole(8 if bits is None else bits, "bits", 2, 8)
        size = group_size(group, k, 16)[0] or max(k, 1)
        how = (width, size, not symmetric, row_scales)
        return Weights(reordered(_c.reorder_floats, by_rows(values.T), *how))

    table, width = read_levels(levels if isinstance(levels, str) else to_quantise(levels, "levels"))
    if bits not in (None, width):
        raise ValueError(f"{table.size} levels take {width} bits, not {bits}")
    if row_scales:
        raise TypeError("row_scales cannot be combined with levels")
    size, groups = group_size(group, k, 4)
    codes, scale = _codes_for(values, U8), np.ones((groups, n), F32)
    zero = None if symmetric else np.zeros((groups, n), F32)
    _c.quantise_codebook(values, (table, width, size, None, None), codes.ravel("K"), scale, zero)
    return reorder(codes, levels=table, group=size, scale=scale, zero=zero)


def _to_int8(x: Array, are_weights: bool, group: int | None, symmetric: bool) -> Quantised:
    size, groups = group_size(group, x.shape[not are_weights], 4)
    shape = (groups, x.shape[1]) if are_weights else (len(x), groups)
    q = _codes_for(x, I8 if are_weights or symmetric else U8)
    scale, zero = np.ones(shape, F32), None if symmetric else np.zeros(shape, I32)
    _c.quantise_int8(x, are_weights, size, q.ravel("K"), scale, zero)
    return q, scale, zero


def quantise_weights(b: ArrayLike, group: int | None = None, symmetric: bool = True) -> Quantised:
    """Rounds k x n floats to int8. Returns (q, scale, zero), for reorder() and for matmul()'s
    b_scale and b_zero. Those have shape (groups, n), and zero is None if `symmetric`."""
    return _to_int8(matrix(to_quantise(b, "b"), "b"), True, group, symmetric)


def quantise_activations(
    a: ArrayLike, group: int | None = None, symmetric: bool = True
) -> Quantised:
    """Rounds floats of shape (..., k) to int8, or to uint8 unless `symmetric`. Returns
    (q, scale, zero) for matmul()'s a, a_scale and a_zero. The last two have shape (..., groups)."""
    values = to_quantise(a, "a")
    if not values.ndim:
        raise ValueError("a must have at least one axis")
    q, scale, zero = _to_int8(matrix(flatten(values), "a"), False, group, symmetric)
    shape = (*values.shape[:-1], scale.shape[1])
    return (
        q.reshape(values.shape),
        scale.reshape(shape),
        zero if zero is None else zero.reshape(shape),
    )
