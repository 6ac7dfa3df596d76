"""A whole linear layer: floats in and out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from . import _importers
from . import _narrowblas as _c
from ._arrays import (
    BF16,
    F16,
    F32,
    FLOATS,
    Array,
    check_last_axis,
    flatten,
    matrix,
    shaped,
    to_quantise,
    typed,
)
from ._epilogue import Steps
from ._files import State, Stored, as_bytes
from ._product import Keywords, multiply
from ._quantise import quantise
from ._weights import Weights, restored

if TYPE_CHECKING:
    from typing_extensions import Unpack

_BIASES = {"float32": F32, "float16": F16, "bfloat16": BF16}


class Linear(Stored):
    """The layer y = x @ w.T + bias, with w stored in a few bits. w is n x k, as in PyTorch.

    Calling it rounds x to int8 in blocks of 32 values, each with its own scale, and multiplies in
    integers. With `q8=False` it leaves x as it is, which is slower.

    Args:
        w: floats, a gguf.ReaderTensor, or codebook or block Weights, which are k x n.
        bits: in a weight, from 2 to 8.
        levels, group, symmetric, row_scales: as in quantise().
    """

    def __init__(
        self,
        w: ArrayLike | Weights,
        bias: ArrayLike | None = None,
        bits: int = 8,
        *,
        levels: ArrayLike | Literal["nf4"] | None = None,
        group: int | None = 32,
        symmetric: bool = True,
        row_scales: bool = False,
        q8: bool = True,
    ) -> None:
        if isinstance(w, Weights) or hasattr(w, "tensor_type"):
            if levels is not None or (bits, group, symmetric, row_scales) != (8, 32, True, False):
                raise TypeError("these weights are quantised already, so they take no settings")
            w = w if isinstance(w, Weights) else _importers.gguf(w, None, None)
        else:
            w = quantise(
                matrix(to_quantise(w, "w"), "w", "(outputs, inputs)").T,
                None if levels is not None and bits == 8 else bits,
                levels=levels,
                group=group,
                symmetric=symmetric,
                row_scales=row_scales,
            )
        if w.family not in ("codebook", "blocks"):
            raise TypeError(f"a layer needs scaled weights, not {w.family} ones: see from_int8")
        if q8 and w.group % 16 and w.group < w.shape[0]:
            raise ValueError(f"group must be a multiple of 16 unless q8=False, not {w.group}")
        self._weights = w
        self.q8 = bool(q8)
        self.bias = bias

    @staticmethod
    def from_gguf(
        tensor: Any,
        bias: ArrayLike | None = None,
        *,
        type: int | None = None,
        in_features: int | None = None,
    ) -> Linear:
        """From a gguf.ReaderTensor, or from its rows of bytes with ggml's `type` and k.
        Quantised weights keep their values. A tensor of floats is quantised to 8 bits."""
        if hasattr(bias, "tensor_type"):
            bias = _importers.gguf_floats(bias)
        return Linear(_importers.gguf(tensor, type, in_features), bias)

    @staticmethod
    def from_gptq(
        qweight: ArrayLike,
        qzeros: ArrayLike,
        scales: ArrayLike,
        g_idx: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        *,
        group: int | None = None,
        v2: bool | None = None,
        borrow: bool | None = None,
    ) -> Linear:
        """From the tensors of a GPTQ layer, whose shapes give the bits and usually the group.

        The last two arguments say how the zero points were stored. Each is needed only if the
        tensors can be read both ways, and then leaving it out raises ValueError.

        Args:
            v2: whether the checkpoint_format is "gptq_v2". The first format subtracts 1 from each.
            borrow: whether it was subtracted from whole words, so that a zero point of 0 borrowed
                from its neighbour, as in many releases of GPTQModel.
        """
        return Linear(_importers.gptq(qweight, qzeros, scales, g_idx, group, v2, borrow), bias)

    @staticmethod
    def from_awq(
        qweight: ArrayLike,
        qzeros: ArrayLike,
        scales: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        group: int | None = None,
    ) -> Linear:
        """From the tensors of a 4-bit AWQ layer of the usual version, "GEMM"."""
        return Linear(_importers.awq(qweight, qzeros, scales, group), bias)

    @staticmethod
    def from_onnx(
        b: ArrayLike,
        scales: ArrayLike,
        zero_points: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        *,
        bits: int | None = None,
        in_features: int | None = None,
    ) -> Linear:
        """From the inputs of a MatMulNBits node, and its attributes `bits` and K. The bits may be
        left out if the shapes allow only one width, and K if the last block is not padded."""
        return Linear(_importers.onnx(b, scales, zero_points, in_features, bits), bias)

    @staticmethod
    def from_int8(
        q: ArrayLike,
        scales: ArrayLike,
        zeros: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        *,
        group: int | None = None,
    ) -> Linear:
        """From n x k int8 weights that stand for (q - zeros) * scales. Those are single values,
        or have shape (n,) or (n, groups)."""
        return Linear(_importers.int8(q, scales, zeros, group), bias)

    @property
    def weights(self) -> Weights:
        """k x n, as for matmul()."""
        return self._weights

    @property
    def bias(self) -> Array | None:
        return self._bias

    @bias.setter
    def bias(self, bias: ArrayLike | None) -> None:
        if bias is not None:
            bias = shaped(to_quantise(bias, "bias"), "bias", (self.out_features,)).copy()
        self._bias: Array | None = bias

    @property
    def in_features(self) -> int:
        return self._weights.shape[0]

    @property
    def out_features(self) -> int:
        return self._weights.shape[1]

    @property
    def bits(self) -> int:
        return self.weights.bits

    @property
    def nbytes(self) -> int:
        return self.weights.nbytes + (0 if (bias := self._bias) is None else bias.nbytes)

    def dequantise(self, rows: ArrayLike | None = None) -> Array:
        """The n x k floats that the layer multiplies by, or only some rows, as an embedding."""
        return self.weights.dequantise(rows).T

    dequantize = dequantise

    def _keywords(self, steps: Any) -> Keywords:
        """The keywords of a product, in which the layer's own bias comes before any step."""
        keywords: Keywords = steps
        if (bias := self._bias) is not None:
            keywords["_own_bias"] = bias
        keywords.setdefault("q8", self.q8)
        return keywords

    def __call__(self, x: ArrayLike, out: Array | None = None, **steps: Unpack[Steps]) -> Array:
        """Takes floats of shape (..., k) to float32 of shape (..., n). The steps of matmul(), such
        as activation=, gate=, residual= and dtype=, apply to the layer's output."""
        values, w = typed(x, "x", FLOATS), self._weights
        shape, (k, n) = values.shape, w._shape
        check_last_axis(shape, "x", k)
        if steps or out is not None or not values.flags.c_contiguous:
            y: Array = multiply(values, w, out, self._keywords(steps))
            return y
        # A model makes this call hundreds of times for each token, and it needs no planning.
        y = np.empty((*shape[:-1], n), F32)
        add_bias = None if (bias := self._bias) is None else (0, None, [(_c.OP_ADD, bias)])
        _c.multiply(w._handle, flatten(values), flatten(y), add_bias, () if self.q8 else None)
        return y

    __array_ufunc__ = None  # so that `x @ layer` comes to the method below

    def __rmatmul__(self, x: object) -> NoReturn:
        raise TypeError("call a layer, as layer(x); x @ layer.weights leaves out its bias")

    def __repr__(self) -> str:
        return (
            f"narrowblas.Linear(in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, bits={self.bits}, group={self.weights.group})"
        )

    def _state(self) -> State:
        values, arrays = self.weights._state()
        if (bias := self._bias) is not None:
            values["bias"] = next(name for name, t in _BIASES.items() if t == bias.dtype)
            arrays.append(as_bytes(bias))
        return values | {"q8": self.q8}, arrays

    def _restore(self, values: dict[str, Any], arrays: list[Array]) -> None:
        bias = arrays[1].view(_BIASES[values["bias"]]) if "bias" in values else None
        Linear.__init__(self, restored(values, arrays[0]), bias, q8=values["q8"])
