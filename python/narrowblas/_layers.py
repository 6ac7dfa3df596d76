"""Layers that are more than one product: chains of tiny networks, and the gates of a GRU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _narrowblas as _c
from ._arrays import (
    BOOL,
    F32,
    I16,
    I32,
    NUMBERS,
    U8,
    Array,
    by_rows,
    check_last_axis,
    flatten,
    operand,
    shaped,
    typed,
    whole,
)
from ._bits import SIGNS, Bits, bytes_for, check_signs, pack_bits
from ._files import State, Stored, as_bytes
from ._weights import Weights, check_weights, restored


class Chain(Stored):
    """A tiny network of up to 16 LUT-dot layers, each of up to 64 inputs and outputs.

    Calling it takes bits through all the layers at once, which is much faster than a product for
    each. A layer sets a bit where its sum exceeds its threshold, by default 0. With `bipolar`,
    bits stand for -1 and +1, and otherwise for 0 and 1. The first layer's inputs have `bits` bits.
    """

    def __init__(
        self,
        layers: Sequence[Weights],
        thresholds: Sequence[ArrayLike] | None = None,
        *,
        bipolar: bool = False,
        bits: int = 1,
    ) -> None:
        self.layers, self.bipolar = tuple(layers), bool(bipolar)
        self.bits = whole(bits, "bits", 1, _c.LUT_MAX_BITS)
        whole(len(self.layers), "the number of layers", 1, _c.LUT_MAX_LAYERS)
        limits = [0] * len(self.layers) if thresholds is None else list(thresholds)
        if len(limits) != len(self.layers):
            raise ValueError(f"there are {len(self.layers)} layers, but {len(limits)} thresholds")
        self._thresholds: list[Array] = []
        for i, (w, limit) in enumerate(zip(self.layers, limits, strict=True)):
            check_weights(w)
            if w.family != "lut":
                raise TypeError(f'layer {i} must come from nb.reorder(b, "lut"), not be {w.family}')
            if not 0 < min(w.shape) <= max(w.shape) <= _c.LUT_MAX_WIDTH:
                raise ValueError(f"layer {i} is {w.shape}; the most is {_c.LUT_MAX_WIDTH} each way")
            if i and w.shape[0] != (k := self.layers[i - 1].shape[1]):
                raise ValueError(f"layer {i} must have {k} rows, but its shape is {w.shape}")
            values = operand(typed(limit, "a threshold", NUMBERS[:2]), "a threshold", w.shape[1:])
            self._thresholds.append(values.copy())
        each = zip(self.layers, self._thresholds, strict=True)
        steps = tuple((w._handle, self.bipolar, limit) for w, limit in each)
        self._handle = _c.make_chain(self.bits, steps)

    def __call__(self, a: ArrayLike | Bits) -> Bits:
        values = a if isinstance(a, Bits) else typed(a, "a", (U8, *SIGNS))
        check_last_axis(values.shape, "a", self.layers[0].shape[0])
        if not isinstance(values, Bits):
            if values.dtype not in (U8, BOOL):
                check_signs(values, "a", "pass nb.pack_bits(a)")
                if not self.bipolar:
                    raise ValueError("a holds +1 and -1, so the chain needs bipolar=True")
            values = pack_bits(values, self.bits)
        if values.bits != self.bits:
            raise ValueError(f"a must have {self.bits} bits to a value, not {values.bits}")
        n = self.layers[-1].shape[1]
        data = np.empty((*values.shape[:-1], bytes_for(n)), U8)
        _c.run_chain(self._handle, by_rows(flatten(values.data)), flatten(data))
        return Bits(data, n)

    def __repr__(self) -> str:
        widths = (self.layers[0].shape[0], *(w.shape[1] for w in self.layers))
        return f"<narrowblas.Chain {' -> '.join(map(str, widths))}>"

    def _state(self) -> State:
        values: dict[str, Any] = {"bipolar": self.bipolar, "bits": self.bits}
        values["layers"] = [w._state()[0] for w in self.layers]
        values["floats"] = [limit.dtype == F32 for limit in self._thresholds]
        return values, [w._buffer for w in self.layers] + list(map(as_bytes, self._thresholds))

    def _restore(self, values: dict[str, Any], arrays: list[Array]) -> None:
        layers = list(map(restored, values["layers"], arrays))
        each = zip(arrays[len(layers) :], values["floats"], strict=True)
        limits = [array.view(F32 if floats else I32) for array, floats in each]
        Chain.__init__(self, layers, limits, bipolar=values["bipolar"], bits=values["bits"])


def gru(
    recurrent: ArrayLike,
    inputs: ArrayLike,
    state: ArrayLike,
    *,
    fraction_bits: tuple[int, int] | None = None,
) -> Array:
    """The next state of a GRU, from its two products, each with its bias.

    `state` has shape (..., width). `recurrent` and `inputs` have shape (..., 3 * width), in
    PyTorch's order: reset, update, cell. All are float32, unless `fraction_bits` gives those of
    the int32 gates and of the int16 state.
    """
    gate_bits, state_bits = fraction_bits or (0, 0)
    gates, states = (I32, I16) if fraction_bits else (F32, F32)
    h = typed(state, "state", (states,))
    if not h.ndim:
        raise ValueError("state must have at least one axis")
    shape = (*h.shape[:-1], 3 * h.shape[-1])
    following = np.empty(h.shape, states)
    _c.gru(
        shaped(typed(recurrent, "recurrent", (gates,)), "recurrent", shape),
        shaped(typed(inputs, "inputs", (gates,)), "inputs", shape),
        flatten(np.ascontiguousarray(h)),
        following,
        whole(gate_bits, "the gates' fraction bits", 0, 31),
        whole(state_bits, "the state's fraction bits", 0, 15),
    )
    return following
