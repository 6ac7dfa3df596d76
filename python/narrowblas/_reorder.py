"""Makes Weights from dense arrays, masks, SciPy's sparse arrays and codebooks."""

import sys
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _narrowblas as _c
from ._arrays import (
    BOOL,
    F32,
    FLOATS,
    I8,
    I16,
    I32,
    I64,
    NUMBERS,
    U8,
    Array,
    DType,
    as_array,
    by_rows,
    choose,
    holds,
    matrix,
    operand,
    typed,
)
from ._bits import SIGNS, Bits, check_signs, pack
from ._product import group_size
from ._view import reordered
from ._weights import Weights

Family = Literal["int8", "xnor", "lut", "sparse", "codebook"]
_VALUES = (I8, I16, F32)
_ROUND = "to convert it, pass dtype=np.float32, np.int16 or np.int8"
_CHOOSE = 'for floats, use nb.quantise(b), nb.Linear(w), or family="sparse" or "lut"'


def _is_scipy(x: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return bool(sparse and sparse.issparse(x))


def _converted(x: Any, dtype: DTypeLike | None) -> Any:
    """Rounding floats is what `dtype` asks for, but wrapping or truncating to integers is not."""
    if dtype is None:
        return x
    values, wanted = as_array(x), np.dtype(dtype)
    if wanted.kind != "f" and not holds(wanted, values):
        raise ValueError(f"b has values that do not fit {wanted}")
    return values.astype(wanted, copy=False)


def _values(x: object) -> Array:
    return typed(x, "b", _VALUES, _ROUND)


def _from_scipy(b: Any, dtype: DTypeLike | None) -> Array:
    if b.ndim != 2:
        raise ValueError(f"b must have two axes, (k, n), but its shape is {b.shape}")
    shape, transposed = b.shape, b.format == "csc"  # whose arrays are its transpose's as CSR
    if b.format not in ("csr", "csc", "bsr"):
        b = b.tocsr()
    data = _values(_converted(b.data, dtype))
    if data.dtype != b.dtype and not b.has_canonical_format:
        b = b.copy()
        b.sum_duplicates()  # in their own dtype, where a narrower one might wrap
        data = _values(_converted(b.data, dtype))
    index: DType = I32 if b.indices.dtype == b.indptr.dtype == I32 else I64
    block = b.blocksize if b.format == "bsr" else (1, 1)
    lines = shape[transposed] // block[0]
    if len(b.indptr) != lines + 1 or len(data) != len(b.indices):
        raise ValueError("b's data, indices and indptr do not fit its shape")
    arrays = (data, b.indices.astype(index, copy=False), b.indptr.astype(index, copy=False))
    return reordered(_c.reorder_bsr, shape, transposed, block, *map(np.ascontiguousarray, arrays))


def _sparse(b: Array, mask: Any) -> Array:
    b = matrix(b, "b")
    if mask is not None:
        mask = as_array(mask.toarray() if _is_scipy(mask) else mask)
        if mask.dtype not in (BOOL, *NUMBERS):
            mask = mask.astype(BOOL)
        mask = operand(mask, "mask", b.shape)
    return reordered(_c.reorder_sparse, b, mask)


def _xnor(b: Any) -> Array:
    if isinstance(b, Bits):
        if (b.ndim, b.bits) != (2, 1):
            raise ValueError(f"b must be k x n values of one bit, not {b}")
        return reordered(_c.reorder_xnor, by_rows(b.data), b.length, False)
    b = matrix(typed(b, "b", SIGNS, "pass b > 0 for its signs"), "b")
    check_signs(b, "b", "pass b > 0")
    transposed = not _c.is_rows(b)
    lines = b.T if transposed else b
    return reordered(_c.reorder_xnor, pack(lines), lines.shape[1], transposed)


def read_levels(levels: ArrayLike | Literal["nf4"]) -> tuple[Array, int]:
    """A codebook's levels, and the bits in an index."""
    if isinstance(levels, str):
        levels = np.frombuffer(choose({"nf4": _c.nf4_levels}, levels, "named levels")(), F32)
    table = np.ascontiguousarray(typed(levels, "levels", (F32,)))
    if table.ndim != 1 or not 1 <= table.size <= 256:
        raise ValueError(f"levels must be a list of 1 to 256 values, not of shape {table.shape}")
    return table, max(1, (table.size - 1).bit_length())


def _codebook(b: Any, levels: Any, group: int | None, scale: Any, zero: Any) -> Array:
    if levels is None:
        raise TypeError("codebook weights need levels=")
    b = matrix(typed(b, "with levels=, b", (U8,), "for floats, use nb.quantise(b, levels=)"), "b")
    size, groups = group_size(group, len(b), 4)
    factors = (
        None if x is None else operand(typed(x, name, FLOATS), name, (groups, b.shape[1]))
        for name, x in (("scale", scale), ("zero", zero))
    )
    return reordered(_c.reorder_codebook, b, (*read_levels(levels), size, *factors))


def reorder(
    b: Any,
    family: Family | None = None,
    *,
    dtype: DTypeLike | None = None,
    mask: Any = None,
    levels: ArrayLike | Literal["nf4"] | None = None,
    group: int | None = None,
    scale: ArrayLike | None = None,
    zero: ArrayLike | None = None,
) -> Weights:
    """Copies a k x n matrix into the form that `a @ weights` multiplies by. No value changes.

    The family follows from the arguments, except that "lut" must be named:

        int8      b is int8. It multiplies int8 or uint8.
        xnor      b is bool or Bits, where True is +1 and False is -1. It multiplies the same.
        sparse    b is a SciPy sparse array or a masked array, or there is a `mask` that is zero
                  where weights are dropped. It multiplies its own dtype: float32, int16 or int8.
        codebook  b is uint8 indices into `levels`. A weight is (level - zero) * scale, where
                  both have shape (groups, n), for each `group` of k. It multiplies floats.
        lut       b is int8, int16 or float32. It multiplies values of 1 to 4 bits.

    `dtype` converts b first. Floats are then rounded, but integers must fit.
    """
    if isinstance(b, np.ma.MaskedArray):
        b = b.filled(0)
        family = family or "sparse"
    if family is None:
        if levels is not None:
            family = "codebook"
        elif mask is not None or _is_scipy(b):
            family = "sparse"
        elif not isinstance(b, Bits):
            b = _converted(b, dtype)
            family = "xnor" if as_array(b).dtype == BOOL else "int8"
        else:
            family = "xnor"
    choose(dict.fromkeys(Family.__args__), family, "family")  # type: ignore[attr-defined]
    if mask is not None and family != "sparse":
        raise TypeError(f"a mask is for sparse weights, not {family} ones")
    if family != "codebook" and any(x is not None for x in (levels, group, scale, zero)):
        raise TypeError("levels, group, scale and zero are for codebooks; see nb.matmul for int8's")

    if _is_scipy(b):
        if family == "sparse" and mask is None:
            return Weights(_from_scipy(b, dtype))
        b = b.toarray()
    b = _converted(b, dtype)
    if family == "int8":
        hint = _CHOOSE if as_array(b).dtype.kind == "f" else "if its values fit, pass dtype=np.int8"
        return Weights(reordered(_c.reorder_int8, matrix(typed(b, "b", (I8,), hint), "b")))
    if family == "xnor":
        return Weights(_xnor(b))
    if family == "lut":
        return Weights(reordered(_c.reorder_lut, matrix(_values(b), "b")))
    if family == "sparse":
        return Weights(_sparse(_values(b), mask))
    return Weights(_codebook(b, levels, group, scale, zero))


def prune(b: ArrayLike, density: float) -> Array:
    """A copy of b in which all is zero but the share `density` of its 4 x 4 blocks: those with the
    largest sums of absolute values."""
    if not 0 <= density <= 1:
        raise ValueError(f"density must be from 0 to 1, not {density}")
    pruned = matrix(typed(b, "b", (I8, I16, F32)), "b").copy("K")
    _c.prune(pruned, density)
    return pruned
