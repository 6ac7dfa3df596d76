"""Reads the tensors of quantised checkpoints. Each weight keeps its value.

Tensors are packed bytes, so a wrong dtype or shape would give wrong weights rather than fail. Each
is therefore checked, and where the bytes can mean two things, the caller must say which.
"""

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
    I16,
    I32,
    U8,
    Array,
    DType,
    as_array,
    either,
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
_U16, _U32 = np.dtype(np.uint16), np.dtype(np.uint32)
# What GPTQModel subtracts from whole words of zero points, for each width. Those for 3 bits repeat
# every three words, and two of them are not 1 in each field.
_GPTQ_STEPS = {
    2: [0x55555555],
    3: [0x24924924, 0x92492492, 0x49249249],
    4: [0x11111111],
    8: [0x01010101],
}


def _tensor(x: object, name: str, allowed: tuple[DType, ...]) -> Array:
    """As typed(), except that an array is never widened. Either byte order will do."""
    if not hasattr(x, "dtype") or isinstance(x, np.generic):
        return typed(x, name, allowed)
    array = as_array(x)
    native = array.dtype.newbyteorder("=")
    if native not in allowed:
        raise TypeError(f"{name} must be {either(allowed)}, not {array.dtype}")
    return array if array.dtype.isnative else array.astype(native)


def _holds_row(kind: int, k: int, data: Array) -> bool:
    """The library ignores spare bytes, which here would mean a wrong k or type."""
    try:
        reordered(_c.reorder_gguf, kind, k, 1, data)
    except ValueError:
        return False
    return True


def _floats_in(data: Any, number: int) -> Array:
    """Floats that come as they are, or as bytes. NumPy's users often keep bfloat16 in integers."""
    dtype = _GGUF_FLOATS[number]
    allowed = (dtype, U8, _U16, I16) if dtype is BF16 else (dtype, U8)
    return np.ascontiguousarray(_tensor(data, f"a tensor of type {number}", allowed)).view(dtype)


def gguf_floats(tensor: Any) -> Array:
    """The values of a gguf.ReaderTensor, whose shape has the byte order of its file."""
    if tensor.tensor_type not in _GGUF_FLOATS:
        raise TypeError(f"{tensor.name} must hold floats, not {tensor.tensor_type.name}")
    floats = _floats_in(tensor.data, tensor.tensor_type)
    swapped = tensor.data.dtype == U8 and not tensor.shape.dtype.isnative
    return floats.byteswap() if swapped else floats


def gguf(data: Any, kind: Any, k: int | None) -> Weights:
    if hasattr(data, "tensor_type"):  # gguf.ReaderTensor, which lists its axes last first
        tensor = data
        if kind not in (None, tensor.tensor_type) or k not in (None, tensor.shape[0]):
            raise ValueError("type= and in_features= must be those of the tensor, or be left out")
        kind, k = tensor.tensor_type, int(tensor.shape[0])
        if kind not in _GGUF_FLOATS and not tensor.shape.dtype.isnative:
            raise ValueError("the file is big-endian; convert it with gguf-convert-endian")
        data = gguf_floats(tensor) if kind in _GGUF_FLOATS else tensor.data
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
        return quantise(shaped(_floats_in(rows, number), "the tensor", (len(rows), k)).T)
    rows = _tensor(rows, f"the blocks of {name}", (U8, I8))
    try:
        if rows.size and _holds_row(number, k, as_bytes(rows[0])[:-1]):
            raise ValueError(f"rows of {rows[0].nbytes} bytes are too long")
        return Weights(reordered(_c.reorder_gguf, number, k, len(rows), as_bytes(rows)))
    except ValueError as error:
        raise ValueError(f"cannot import {len(rows)} x {k} weights of {name}: {error}") from None


def _words(x: ArrayLike, name: str) -> Array:
    return np.ascontiguousarray(matrix(_tensor(x, name, (I32, _U32)), name)).view(_U32)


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


def _fields(words: Array, bits: int) -> Array:
    digits = np.unpackbits(as_bytes(words), bitorder="little").reshape(-1, bits)
    values: Array = digits @ (1 << np.arange(bits, dtype=U8))
    return values


def _gptq_zeros(zeros: Array, bits: int, v2: bool | None, borrow: bool | None) -> tuple[int, Array]:
    """The packing in which the library reads these zero points as their writer meant them."""
    stored, middle = _fields(zeros, bits), 1 << bits - 1
    # A symmetric layer's are all in the middle, which shows how they were stored.
    if v2 or (v2 is None and (stored == middle).all()):
        return _c.PACKING_GPTQ_V2, zeros
    if not borrow and (stored == middle - 1).all():
        return _c.PACKING_GPTQ, zeros
    if v2 is None and borrow is None:
        raise ValueError(
            "these zero points can be read in two ways: give v2=True if the checkpoint_format is "
            '"gptq_v2", and v2=False if it is "gptq" or absent'
        )
    by_word = zeros + np.resize(np.array(_GPTQ_STEPS[bits], _U32), zeros.shape[1])
    if borrow is None and (_fields(by_word, bits) != (stored + 1) & (1 << bits) - 1).any():
        raise ValueError(
            "these zero points can be read in two ways: give borrow=True if their writer "
            "subtracted 1 from whole words, as many releases of GPTQModel do, and borrow=False if "
            "it did so field by field, as AutoGPTQ and auto-round do"
        )
    return (_c.PACKING_GPTQ_V2, by_word) if borrow else (_c.PACKING_GPTQ, zeros)


def gptq(
    qweight: ArrayLike,
    qzeros: ArrayLike,
    scales: ArrayLike,
    g_idx: Any,
    group: int | None,
    v2: bool | None,
    borrow: bool | None,
) -> Weights:
    codes, zeros = _words(qweight, "qweight"), _words(qzeros, "qzeros")
    factors = matrix(_tensor(scales, "scales", FLOATS), "scales", "(groups, n)")
    groups, n = len(factors), codes.shape[1]
    bits, spare = divmod(zeros.shape[1] * 32, max(n, 1))
    if bits not in _GPTQ_STEPS or spare or len(codes) * 32 % bits:
        raise ValueError(
            f"qweight {codes.shape} and qzeros {zeros.shape} must have the shapes "
            "(k * bits / 32, n) and (groups, n * bits / 32), for 2, 3, 4 or 8 bits"
        )
    k = len(codes) * 32 // bits
    factors = shaped(factors, "scales", (len(zeros), n))
    if g_idx is not None:
        g_idx = as_array(g_idx)
        if g_idx.dtype.kind not in "iu" or (
            g_idx.size and not 0 <= g_idx.min() <= g_idx.max() < groups
        ):
            raise ValueError(f"g_idx must hold integers from 0 to {groups - 1}")
        g_idx = shaped(g_idx.astype(I32), "g_idx", (k,))
        if group is None and groups > 1:
            group = int(np.count_nonzero(g_idx == 0))
    size = _group(group, k, groups)
    packing, zeros = _gptq_zeros(zeros, bits, v2, borrow)
    return _packed(packing, k, n, bits, size, codes, factors, zeros, g_idx)


def awq(qweight: ArrayLike, qzeros: ArrayLike, scales: ArrayLike, group: int | None) -> Weights:
    codes = _words(qweight, "qweight")
    factors = matrix(_tensor(scales, "scales", FLOATS), "scales", "(groups, n)")
    (k, words), groups = codes.shape, len(factors)
    factors = shaped(factors, "scales", (groups, 8 * words))
    zeros = shaped(_words(qzeros, "qzeros"), "qzeros", (groups, words))
    arrays = (codes, factors, zeros, None)
    return _packed(_c.PACKING_AWQ, k, 8 * words, 4, _group(group, k, groups), *arrays)


def _by_output(x: Array, name: str, n: int, each: int) -> Array:
    """MatMulNBits has its scales and zero points either flat or with a row for each output."""
    if x.shape not in ((n, each), (n, each, 1), (n * each,)):
        raise ValueError(f"{name} must have shape {(n, each)} or {(n * each,)}, not {x.shape}")
    return np.ascontiguousarray(x)


def _onnx_bits(shape: tuple[int, ...], zero_points: Array | None, k: int | None) -> int:
    """The only width that fits the shapes. A block of 32 bytes holds 32, 64 or 128 weights."""
    n, groups, length = shape
    widths = [bits for bits in (2, 4, 8) if length * 8 // bits >= 16]
    if k is not None:
        widths = [bits for bits in widths if -(-k * bits // (length * 8)) == groups]
    if zero_points is not None and zero_points.dtype == U8:
        widths = [bits for bits in widths if n * -(-groups * bits // 8) == zero_points.size]
    if len(widths) != 1:
        raise ValueError("give the node's bits=, which these shapes do not determine")
    return widths[0]


def onnx(b: ArrayLike, scales: ArrayLike, zeros: Any, k: int | None, bits: int | None) -> Weights:
    codes = np.ascontiguousarray(_tensor(b, "b", (U8,)))
    if codes.ndim != 3:
        raise ValueError(f"b must have shape (n, blocks, bytes in a block), not {codes.shape}")
    n, groups, length = codes.shape
    factors = _by_output(_tensor(scales, "scales", FLOATS), "scales", n, groups)
    if zeros is not None:
        zeros = _tensor(zeros, "zero_points", (U8, factors.dtype))
    bits = _onnx_bits(codes.shape, zeros, k) if bits is None else whole(bits, "bits", 2, 8)
    group = length * 8 // bits
    k = whole(
        groups * group if k is None else k, "in_features", (groups - 1) * group + 1, groups * group
    )
    if zeros is not None:
        each = -(-groups * bits // 8) if zeros.dtype == U8 else groups
        zeros = _by_output(zeros, "zero_points", n, each)
    return _packed(_c.PACKING_NBITS, k, n, bits, group, codes, factors, zeros, None)


def int8(q: ArrayLike, scales: ArrayLike, zeros: Any, group: int | None) -> Weights:
    codes = np.ascontiguousarray(matrix(_tensor(q, "q", (I8,)), "q", "(n, k)"))
    n, k = codes.shape

    def by_group(x: Array, name: str, groups: int) -> Array:
        x = x[:, None] if x.ndim == 1 else x
        return shaped(np.broadcast_to(x, (n, groups)) if x.size == 1 else x, name, (n, groups))

    factors = _tensor(scales, "scales", FLOATS)
    groups = factors.shape[1] if factors.ndim > 1 else 1
    if zeros is not None:
        zeros = by_group(_tensor(zeros, "zeros", (I8,)), "zeros", groups)
    arrays = (codes, by_group(factors, "scales", groups), zeros, None)
    return _packed(_c.PACKING_S8, k, n, 8, _group(group, k, groups), *arrays)
