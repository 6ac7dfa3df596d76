"""The keywords that say what happens to a product's sums, and the array that receives them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _narrowblas as _c
from ._arrays import (
    BOOL,
    F32,
    I32,
    NUMBERS,
    Array,
    DType,
    choose,
    either,
    is_bfloat16,
    typed,
    whole,
)

Step = str | tuple[Any, ...]
# What the binding takes: the planes of bits to store or 0, their threshold, and the operations.
Epilogue = tuple[int, Array | None, list[tuple[Any, ...]]]


class Steps(TypedDict, total=False):
    scale: ArrayLike | None
    bias: ArrayLike | None
    activation: Step | None
    gate: ArrayLike | None
    residual: ArrayLike | None
    then: Sequence[Step]
    dtype: DTypeLike | None


# Each step's operation, and the defaults of its numbers; None for a step that takes an array.
_OPERATIONS: dict[str, tuple[int, tuple[float, ...] | None]] = {
    "relu": (_c.OP_RELU, ()),
    "relu6": (_c.OP_CLIP, (0, 6)),
    "leaky_relu": (_c.OP_LEAKY_RELU, (0.01,)),
    "gelu": (_c.OP_GELU_ERF, ()),
    "gelu_tanh": (_c.OP_GELU_TANH, ()),
    "silu": (_c.OP_SILU, ()),
    "swish": (_c.OP_SWISH, (1,)),
    "tanh": (_c.OP_TANH, ()),
    "sigmoid": (_c.OP_SIGMOID, ()),
    "clip": (_c.OP_CLIP, (-math.inf, math.inf)),
    "add": (_c.OP_ADD, None),
    "multiply": (_c.OP_MUL, None),
}
# In the order in which they apply. The first is a Linear's.
_KEYWORDS = {
    "_own_bias": _c.OP_ADD,
    "scale": _c.OP_MUL,
    "bias": _c.OP_ADD,
    "activation": None,
    "gate": _c.OP_MUL,
    "residual": _c.OP_ADD,
}
_OPERANDS = (*NUMBERS, BOOL)

Fit = Callable[[Array, str], Array]


def _operation(step: Step, name: str, fit: Fit) -> tuple[Any, ...]:
    word, *given = step if isinstance(step, tuple | list) and step else (step,)
    kind, defaults = choose(_OPERATIONS, word, name)
    if defaults is None:
        if len(given) != 1:
            raise ValueError(f"{word!r} takes one array, as in ({word!r}, x)")
        return kind, fit(typed(given[0], word, _OPERANDS), word)
    if len(given) > len(defaults):
        raise ValueError(f"{word!r} takes {len(defaults)} parameters, not {len(given)}")
    for i, default in enumerate(defaults):
        if i >= len(given) or given[i] is None:
            given[i : i + 1] = [default]
    return kind, None, *given


def read_epilogue(keywords: dict[str, Any], sums: DType, fit: Fit) -> tuple[Epilogue, DType]:
    """Takes the steps out of `keywords`, and returns them with the dtype that holds their results.
    `fit` checks an operand's shape and flattens it."""
    if not keywords:
        return (0, None, []), sums
    ops = []
    for name, kind in _KEYWORDS.items():
        if name in keywords and (x := keywords.pop(name)) is not None:
            ops.append(
                (kind, fit(typed(x, name, _OPERANDS), name)) if kind else _operation(x, name, fit)
            )
    then = keywords.pop("then", ())
    for step in [then] if isinstance(then, str) else then:
        ops.append(_operation(step, "a step", fit))
    exact = bool(ops) and sums is I32 and ops[0][0] == _c.OP_ADD and ops[0][1].dtype.kind in "biu"
    if exact:
        ops[0] = (_c.OP_ADD_S32, ops[0][1])
    threshold, planes = keywords.pop("threshold", None), keywords.pop("bits", None)
    if planes is not None:
        planes = whole(planes, "bits", 1, _c.LUT_MAX_BITS)
    if threshold is not None:
        if planes not in (None, 1):
            raise ValueError(f"a threshold gives one bit, not {planes}")
        planes = 1
        threshold = fit(typed(threshold, "threshold", _OPERANDS), "threshold")
    if keywords:
        unknown = next(iter(keywords))
        raise TypeError(f"this product takes no keyword {unknown!r}; see help(nb.matmul)")
    return (planes or 0, threshold, ops), F32 if len(ops) > exact else sums


def result_types(natural: DType, asked: DTypeLike | None, out: Array | None) -> tuple[DType, DType]:
    """The dtype that the library stores, and that of the result, which may be wider."""
    if asked is None:
        if out is None or out.dtype == natural:
            return natural, natural
        if not np.can_cast(natural, out.dtype):
            raise TypeError(
                f"out must be {natural}, not {out.dtype}; to round and saturate, give dtype= too"
            )
        return natural, out.dtype
    dtype = np.dtype(asked)
    if out is not None and out.dtype != dtype:
        raise TypeError(f"out is {out.dtype}, but dtype is {dtype}")
    if dtype in NUMBERS or is_bfloat16(dtype):
        return dtype, dtype
    if dtype.kind in "if" and np.can_cast(natural, dtype):
        return natural, dtype
    hint = "; threshold= gives bits" if dtype == BOOL else ""
    raise TypeError(f"dtype must be {either(NUMBERS)}, not {dtype}{hint}")
