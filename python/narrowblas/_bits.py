"""Arrays of packed bits, which the XNOR and LUT-dot families read and write."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _narrowblas as _c
from ._arrays import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    I8,
    U8,
    Array,
    Shape,
    as_array,
    by_rows,
    check_last_axis,
    flatten,
    typed,
    whole,
)

SIGNS = (BOOL, I8, F32)


def bytes_for(length: int) -> int:
    return (length + 7) // 8


class Bits:
    """An array of values of 1 to 4 bits, packed along its last axis.

    `data` is uint8, with the lowest bit first, as from np.packbits(x, -1, bitorder="little").
    `length` is the number of values in a row. With several bits to a value, a row is that many
    planes side by side, lowest first. np.asarray() unpacks it, to bool or uint8.
    """

    __slots__ = ("bits", "data", "length")

    def __init__(self, data: ArrayLike, length: int, bits: int = 1) -> None:
        self.data: NDArray[np.uint8] = typed(data, "data", (U8,))
        self.length = whole(length, "length")
        self.bits = whole(bits, "bits", 1, _c.LUT_MAX_BITS)
        check_last_axis(self.data.shape, "data", self.bits * bytes_for(self.length))

    @property
    def shape(self) -> Shape:
        return (*self.data.shape[:-1], self.length)

    @property
    def ndim(self) -> int:
        return self.data.ndim

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Bits:
        """Indexes the leading axes."""
        leading = index if isinstance(index, tuple) else (index,)
        if any(part is Ellipsis for part in leading):
            raise IndexError("only the leading axes of Bits can be indexed, so ... has no place")
        try:
            data = self.data[(*leading, slice(None))]
        except IndexError as error:
            raise IndexError(f"{error} (only the leading axes of Bits can be indexed)") from None
        return Bits(data, self.length, self.bits)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("Bits cannot be unpacked without a copy")
        planes = self.data.reshape(*self.data.shape[:-1], self.bits, bytes_for(self.length))
        digits = np.unpackbits(planes, -1, self.length, "little")
        if self.bits == 1:
            return np.asarray(digits[..., 0, :].view(BOOL), dtype)
        return np.asarray(np.packbits(digits, -2, "little")[..., 0, :], dtype)

    def __eq__(self, other: object) -> Any:
        return np.asarray(self) == np.asarray(other)

    def __ne__(self, other: object) -> Any:
        return np.asarray(self) != np.asarray(other)

    def __repr__(self) -> str:
        return f"<narrowblas.Bits of shape {self.shape}, {self.bits} to a value>"


def pack(values: Array, bits: int = 1) -> NDArray[np.uint8]:
    """The data of Bits for a matrix: planes of uint8 values, or else signs."""
    data = np.empty((len(values), bits * bytes_for(values.shape[1])), np.uint8)
    if values.dtype == U8:
        _c.pack_planes(by_rows(values), bits, data)
    else:
        _c.pack_signs(by_rows(values.view(I8) if values.dtype == BOOL else values), data)
    return data


def width_of(values: Array, name: str, most: int = _c.LUT_MAX_BITS) -> int:
    """How many bits these uint8 values need. The library would saturate any that need more."""
    largest = int(np.maximum.reduce(values, axis=None, initial=1))
    if largest >> most:
        raise ValueError(f"{name} must hold values from 0 to {2**most - 1}, but has {largest}")
    return largest.bit_length()


def check_signs(values: Array, name: str, remedy: str) -> None:
    if values.dtype != BOOL and np.count_nonzero(np.abs(values) != 1):
        raise ValueError(f"{name} must hold only +1 and -1; to keep just its signs, {remedy}")


def pack_bits(x: ArrayLike, bits: int | None = None) -> Bits:
    """Packs an array along its last axis.

    A bit is set where a bool, int8 or float value is above zero. uint8 values are kept whole, in
    `bits` bits each, by default as few as hold them all.
    """
    values = as_array(x)
    if values.dtype == F64:
        values = np.asarray(values > 0)
    else:
        values = typed(x, "x", (F32, I8, BOOL, U8, F16, BF16), "pass x > 0 for its signs")
    if not values.ndim:
        raise ValueError("x must have at least one axis")
    width = whole(_c.LUT_MAX_BITS if bits is None else bits, "bits", 1, _c.LUT_MAX_BITS)
    if values.dtype == U8:
        needed = width_of(values, "x", width)
    elif bits in (None, 1):
        needed = 1
    else:
        raise TypeError(f"x must be uint8 to be packed in {bits} bits, not {values.dtype}")
    data = pack(flatten(values), bits or needed)
    return Bits(data.reshape(*values.shape[:-1], data.shape[1]), values.shape[-1], bits or needed)
