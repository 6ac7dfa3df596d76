"""Reads the tensors of quantised checkpoints. Each weight keeps its value."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _narrowblas as _c
from ._arrays import (
    BF16,
    F16,
    F32,
    FLOATS,
    I8,
    I32,
    U8,
    Array,
    as_array,
    matrix,
    shaped,
    typed,
    whole,
)
from ._files import as_bytes
from ._product import group_size
from ._quantise import quantise
from ._view import reordered
from ._weights import Weights

_GGUF_FLOATS = {0: F32, 1: F16, 30: BF16}  # by ggml's numbers


def _holds_row(kind: int, k: int, data: Array) -> bool:
    """The library ignores spare bytes, which here would mean a wrong k or type."""
    try:
        reordered(_c.reorder_gguf, kind, k, 1, data)
    except ValueError:
        return False
    return True


def gguf(data: Any, kind: Any, k: int | None) -> Weights:
    if hasattr(data, "tensor_type"):  # gguf.ReaderTensor, which lists its axes last first
        data, kind, k = data.data, data.tensor_type, int(data.shape[0])
    if kind is None or k is None:
        raise TypeError("give a gguf.ReaderTensor, or its data with type= and in_features=")
    rows, k = as_array(data), whole(k, "in_features")
    if rows.ndim != 2:
        raise ValueError(
            f"the tensor must have a row for each output, but its data has shape {rows.shape}; "
            "for one expert, pass tensor.data[i] with type= and in_features="
        )
    number, name = whole(kind, "type"), getattr(kind, "name", f"type {kind}")
    if number in _GGUF_FLOATS:
        floats = np.ascontiguousarray(rows).view(_GGUF_FLOATS[number])
        return quantise(shaped(floats, "the tensor", (len(rows), k)).T)
    try:
        if rows.size and _holds_row(number, k, as_bytes(rows[0])[:-1]):
            raise ValueError(f"rows of {rows[0].nbytes} bytes are too long")
        return Weights(reordered(_c.reorder_gguf, number, k, len(rows), as_bytes(rows)))
    except ValueError as error:
        raise ValueError(f"cannot import {len(rows)} x {k} weights of {name}: {error}") from None


def _words(x: ArrayLike, name: str) -> Array:
    array = as_array(x)
    return matrix(typed(array.view(I32) if array.dtype == np.uint32 else array, name, (I32,)), name)


def _group(group: int | None, k: int, groups: int) -> int:
    """A group that is not given follows from the count of scales, if it is a power of two."""
    if group is None and groups > 1:
        group = k // groups
        if k % groups or group & (group - 1):
            raise ValueError(f"give group=, which {groups} scales for {k} inputs do not determine")
    size, count = group_size(None if group == -1 else group, k, 16)  # GPTQ's -1 is one group
    if count != groups:
        raise ValueError(f"scales must cover {count} groups, not {groups}")
    return size


def _packed(packing: int, k: int, n: int, bits: int, group: int, *arrays: Array | None) -> Weights:
    return Weights(reordered(_c.reorder_packed, packing, k, n, bits, group, *arrays))


def gptq(
    qweight: ArrayLike, qzeros: ArrayLike, scales: ArrayLike, g_idx: Any, group: Any, v2: bool
) -> Weights:
    codes, zeros = _words(qweight, "qweight"), _words(qzeros, "qzeros")
    factors = matrix(typed(scales, "scales", FLOATS), "scales", "(groups, n)")
    groups, n = len(factors), codes.shape[1]
    bits = zeros.shape[1] * 32 // max(n, 1)
    if bits not in (2, 3, 4, 8):
        raise ValueError(
            f"qweight {codes.shape} and qzeros {zeros.shape} must have the shapes "
            "(k * bits / 32, n) and (groups, n * bits / 32), for 2, 3, 4 or 8 bits"
        )
    k = len(codes) * 32 // bits
    if g_idx is not None:
        g_idx = as_array(g_idx)
        if g_idx.dtype.kind not in "iu" or (
            g_idx.size and not 0 <= g_idx.min() <= g_idx.max() < groups
        ):
            raise ValueError(f"g_idx must hold integers from 0 to {groups - 1}")
        g_idx = shaped(g_idx.astype(I32), "g_idx", (k,))
        if group is None and groups > 1:
            group = int(np.count_nonzero(g_idx == 0))
    return _packed(
        _c.PACKING_GPTQ_V2 if v2 else _c.PACKING_GPTQ,
        *(k, n, bits, _group(group, k, groups)),
        np.ascontiguousarray(codes),
        shaped(factors, "scales", (groups, n)),
        shaped(zeros, "qzeros", (groups, zeros.shape[1])),
        g_idx,
    )


def awq(qweight: ArrayLike, qzeros: ArrayLike, scales: ArrayLike, group: int | None) -> Weights:
    codes = _words(qweight, "qweight")
    factors = matrix(typed(scales, "scales", FLOATS), "scales", "(groups, n)")
    (k, words), groups = codes.shape, len(factors)
    factors = shaped(factors, "scales", (groups, 8 * words))
    zeros = shaped(_words(qzeros, "qzeros"), "qzeros", (groups, words))
    arrays = (np.ascontiguousarray(codes), factors, zeros, None)
    return _packed(_c.PACKING_AWQ, k, 8 * words, 4, _group(group, k, groups), *arrays)


def onnx(b: ArrayLike, scales: ArrayLike, zero_points: Any, k: int | None, bits: int) -> Weights:
    codes = np.ascontiguousarray(typed(b, "b", (U8,)))
    if codes.ndim != 3:
        raise ValueError(f"b must have shape (n, blocks, bytes in a block), not {codes.shape}")
    n, groups, length = codes.shape
    group = length * 8 // whole(bits, "bits", 2, 8)
    k = whole(
        groups * group if k is None else k, "in_features", (groups - 1) * group + 1, groups * group
    )
    factors = shaped(typed(scales, "scales", FLOATS).reshape(-1), "scales", (n * groups,))
    if zero_points is not None:
        zero_points = typed(zero_points, "zero_points", (U8, factors.dtype)).reshape(-1)
        each = -(-groups * bits // 8) if zero_points.dtype == U8 else groups
        zero_points = shaped(zero_points, "zero_points", (n * each,))
    return _packed(_c.PACKING_NBITS, k, n, bits, group, codes, factors, zero_points, None)


def int8(q: ArrayLike, scales: ArrayLike, zeros: Any, group: int | None) -> Weights:
    codes = np.ascontiguousarray(matrix(typed(q, "q", (I8,)), "q", "(n, k)"))
    n, k = codes.shape

    def by_group(x: Array, name: str, groups: int) -> Array:
        x = x[:, None] if x.ndim == 1 else x
        return shaped(np.broadcast_to(x, (n, groups)) if x.size == 1 else x, name, (n, groups))

    factors = typed(scales, "scales", FLOATS)
    groups = factors.shape[1] if factors.ndim > 1 else 1
    if zeros is not None:
        zeros = by_group(typed(zeros, "zeros", (I8,)), "zeros", groups)
    arrays = (codes, by_group(factors, "scales", groups), zeros, None)
    return _packed(_c.PACKING_S8, k, n, 8, _group(group, k, groups), *arrays)
