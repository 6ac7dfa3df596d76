"""A checked view of a reordered buffer: what a product needs to know of its weights."""

from collections.abc import Callable

from . import _narrowblas as _c
from ._arrays import BOOL, F32, FLOATS, I8, I16, I32, U8, Array, DType, aligned
from ._bits import SIGNS

_FAMILIES = {
    _c.FAMILY_INT8: "int8",
    _c.FAMILY_XNOR: "xnor",
    _c.FAMILY_LUT: "lut",
    _c.FAMILY_CODEBOOK: "codebook",
    _c.FAMILY_SPARSE: "sparse",
    _c.FAMILY_BLOCKS: "blocks",
}
_ELEMENTS = {_c.S8: I8, _c.S16: I16, _c.F32: F32}


class View:
    def _open(self, buffer: Array, first: int = 0, count: int = -1) -> None:
        self._handle, family, element, k, n, bits, group = _c.open_weights(buffer, first, count)
        self._buffer, self._first, self._count = buffer, first, count
        self.family: str = _FAMILIES[family]
        self._shape: tuple[int, int] = (k, n)
        self.bits: int = bits
        self.group: int = group
        scaled = self.family in ("codebook", "blocks")
        self.dtype: DType = F32 if scaled else _ELEMENTS.get(element, BOOL)
        self._sums = F32 if self.dtype is F32 else I32
        self._inputs: tuple[DType, ...] = {
            "int8": (I8, U8),
            "xnor": SIGNS,
            "lut": (U8, *SIGNS),
            "sparse": (self.dtype,),
        }.get(self.family, FLOATS)

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape


def reordered(function: Callable[..., int], *arguments: object) -> Array:
    """The buffer that one of the binding's reorder functions fills."""
    buffer = aligned(function(*arguments, None))
    function(*arguments, buffer)
    return buffer
