"""Plans a product: checks its operands, flattens them to matrices and finds room for the result."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _narrowblas as _c
from ._arrays import (
    BOOL,
    F32,
    I32,
    INTEGERS,
    NUMBERS,
    U8,
    Array,
    Axes,
    DType,
    Shape,
    allocate,
    check_last_axis,
    either,
    flatten,
    memory_order,
    operand,
    same_view,
    shaped,
    typed,
    whole,
)
from ._bits import Bits, bytes_for, check_signs, pack, width_of
from ._epilogue import Epilogue, Steps, read_epilogue, result_types
from ._view import View


class Options(Steps, total=False):
    group: int | None
    a_scale: ArrayLike | None
    a_zero: ArrayLike | None
    b_scale: ArrayLike | None
    b_zero: ArrayLike | None
    bipolar: bool
    q8: bool
    shift: int | None


Keywords = dict[str, Any]
# The binding's arguments, the result, and the array to copy to the result if it is not C itself.
Plan = tuple[tuple[Any, ...], Any, Array | None]
_QUANTISATION = ("a_zero", "b_zero", "a_scale", "b_scale")


def group_size(group: int | None, k: int, step: int) -> tuple[int, int]:
    """A checked group, with 0 for all of k, and the number of groups."""
    size = 0 if group is None else whole(group, "group")
    if not 0 < size < k:
        return 0, 1
    if size % step:
        raise ValueError(f"group must be a multiple of {step}, not {size}")
    return size, -(-k // size)


def _quantisation(w: View, shape: Shape, axes: Axes, keywords: Keywords) -> tuple[Any, ...]:
    group, groups = group_size(keywords.pop("group", None), w.shape[0], 4)
    options: list[Any] = [group]
    for name in _QUANTISATION:
        x = keywords.pop(name, None)
        if x is not None:
            x = typed(x, name, INTEGERS if name[2] == "z" else NUMBERS)
            if name[0] == "a":
                x = operand(x, name, (*shape[:-1], groups), axes)
            else:
                x = operand(x, name, (groups, w.shape[1]))
        options.append(x)
    return tuple(options)


def _fixed_point(w: View, shift: int, keywords: Keywords) -> tuple[Any, ...]:
    bias = keywords.pop("bias", None)
    if bias is not None:
        bias = shaped(typed(bias, "with shift=, bias", (I32,)), "bias", w.shape[1:])
    relu = keywords.get("activation") == "relu" and keywords.get("scale") is None
    if relu:
        del keywords["activation"]
    return bias, whole(shift, "shift", 0, 31), relu


def _read_bits(
    a: Array | Bits, flat: Array, bipolar: bool, most: int = _c.LUT_MAX_BITS
) -> tuple[Array, bool, int]:
    """The packed rows of `a`, whether its bits mean -1 and +1, and its planes."""
    if isinstance(a, Bits):
        if a.bits > most:
            raise ValueError(f"a must have one bit to a value, not {a.bits}")
        return flat, bipolar, a.bits
    if a.dtype == U8:
        if bipolar:  # what a value stands for then depends on its width, which cannot be guessed
            raise TypeError("with bipolar=True, give the width: pass nb.pack_bits(a, bits)")
        bits = width_of(flat, "a", most)
        return pack(flat, bits), False, bits
    check_signs(flat, "a", "pass nb.pack_bits(a), and for values from 0 to 15 use uint8")
    return pack(flat), bipolar or a.dtype != BOOL, 1


def check_out(out: object, kind: type[Any], shape: Shape) -> None:
    if not isinstance(out, kind):
        raise TypeError(f"out must be {kind.__name__}, not {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    if not (out.data if kind is Bits else out).flags.writeable:
        raise ValueError("out is read-only")


def _clashes(c: Array, inputs: tuple[Any, ...], epilogue: Epilogue) -> bool:
    """Whether writing C could spoil one of the arrays in `inputs`, or an operand of the epilogue.
    Such an operand may be C itself, since each element is read just before it is written."""
    for x in inputs:
        if isinstance(x, np.ndarray) and _c.may_overlap(x, c):
            return True
    for x in (epilogue[1], *(op[1] for op in epilogue[2])):
        if x is not None and _c.may_overlap(x, c) and not same_view(x, c):
            return True
    return False


def plan(
    a: Any, w: View, out: Any, keywords: Keywords, batched: bool = False, m: int | None = None
) -> Plan:
    """Consumes `keywords`. In a batch, `m` is the height of C if it is not that of A."""
    family, (k, n), sums = w.family, w._shape, w._sums
    takes_bits = family == "xnor" or family == "lut"
    if isinstance(a, Bits):
        if not takes_bits:
            raise TypeError(f"a must be {either(w._inputs)} for {family} weights, not Bits")
        data = a.data
    else:
        a = data = typed(a, "a", w._inputs, "pass a > 0" if family == "xnor" else "")
    given = a.shape
    check_last_axis(given, "a", k)
    shape = (*given[:-1], n) if m is None else (m, n)
    axes = None
    if len(shape) > 2:
        fixed = isinstance(out, np.ndarray) and out.shape == shape
        axes = memory_order(out if fixed else data)
    flat = flatten(data, axes)

    options: tuple[Any, ...] | None = None
    if family == "lut":
        flat, bipolar, bits = _read_bits(a, flat, keywords.pop("bipolar", False))
        options = bipolar, bits
    elif family == "xnor":
        flat = _read_bits(a, flat, True, 1)[0]
    elif not keywords:
        pass
    elif family == "int8":
        if "group" in keywords or not keywords.keys().isdisjoint(_QUANTISATION):
            options = _quantisation(w, given, axes, keywords)
            sums = I32 if options[3] is None and options[4] is None else F32
    elif family == "sparse":
        if sums is I32 and (shift := keywords.pop("shift", None)) is not None:
            options = _fixed_point(w, shift, keywords)
    elif keywords.pop("q8", False):
        options = ()
    if not (_c.is_rows(flat) if batched or takes_bits else _c.is_matrix(flat)):
        flat = flat.copy()

    if not keywords and out is None and sums is w._sums:
        result = allocate(shape, sums, axes)
        return (w._handle, flat, flatten(result, axes), None, options), result, None

    asked = keywords.pop("dtype", None)
    epilogue, natural = read_epilogue(keywords, sums, lambda x, name: operand(x, name, shape, axes))
    result, target, stored = find_room(shape, axes, epilogue[0], natural, asked, out)
    c, spare = flatten(target, axes), None
    if target.dtype != stored or (
        out is not None
        and not (
            (_c.is_rows(c) if batched or epilogue[0] else _c.is_matrix(c))
            and (epilogue[0] < 2 or c.flags.c_contiguous)  # planes share out a row's whole stride
            and (c is target or not c.size or _c.may_overlap(c, target))
            and not _clashes(c, (flat, w._buffer, *(options or ())), epilogue)
        )
    ):
        spare = allocate(target.shape, stored, axes)
        c = flatten(spare, axes)
    plain = stored is w._sums and not epilogue[0] and not epilogue[2]
    return (w._handle, flat, c, None if plain else epilogue, options), result, spare


def find_room(
    shape: Shape, axes: Axes, planes: int, natural: DType, asked: Any, out: Any
) -> tuple[Any, Array, DType]:
    """The result, the array that holds it, and the dtype that the library is to store."""
    if out is not None:
        check_out(out, Bits if planes else np.ndarray, shape)
    if not planes:
        stored, dtype = result_types(natural, asked, out)
        result = allocate(shape, dtype, axes) if out is None else out
        return result, result if type(result) is np.ndarray else np.asarray(result), stored
    if asked is not None:
        raise TypeError("threshold= and bits= give Bits, which have no dtype")
    if out is None:
        data = allocate((*shape[:-1], planes * bytes_for(shape[-1])), U8, axes)
        out = Bits(data, shape[-1], planes)
    elif out.bits != planes:
        raise ValueError(f"out must have {planes} bits to a value, not {out.bits}")
    return out, out.data, U8


def deliver(result: Any, spare: Array) -> None:
    (result.data if isinstance(result, Bits) else result)[...] = spare


def multiply(a: Any, w: View, out: Any, keywords: Keywords) -> Any:
    arguments, result, spare = plan(a, w, out, keywords)
    _c.multiply(*arguments)
    if spare is not None:
        deliver(result, spare)
    return result
