"""Quantised weights as a tensor of bytes, which PyTorch can save, copy, trace and share.

The tensor is a run of records, one for each matrix. A record is a header of 64 bytes, a reordered
buffer, and zeros up to a multiple of 64 bytes. So joining two such tensors gives another.
"""

from __future__ import annotations

import struct
import weakref
from collections.abc import Sequence
from functools import cached_property

import torch

from .. import _linear
from .._arrays import CACHE_LINE
from .._weights import Weights
from ._memory import allocate
from ._outliers import Outliers

MAGIC, _VERSION = b"\x89NBT\r\n\x1a\n", 1
# Magic, version, whether inputs are rounded, the first column in use and their count, and the
# buffer's size.
_HEADER = struct.Struct("<8sIIIIQ32x")


def _record_size(buffer_size: int) -> int:
    return _HEADER.size + buffer_size + -buffer_size % CACHE_LINE


def pack(layers: Sequence[_linear.Linear]) -> torch.Tensor:
    """The layers' weights, without their biases."""
    size = sum(_record_size(layer.weights.nbytes) for layer in layers)
    packed = allocate(size)
    rest = packed.numpy()
    for layer in layers:
        w = layer.weights
        _HEADER.pack_into(rest.data, 0, MAGIC, _VERSION, layer.q8, w._first, w.shape[1], w.nbytes)
        end, step = _HEADER.size + w.nbytes, _record_size(w.nbytes)
        rest[_HEADER.size : end], rest[end:step] = w._buffer, 0
        rest = rest[step:]
    return packed


class Opened:
    """Checked views of the matrices in a packed tensor, which all have k inputs and n outputs."""

    def __init__(self, packed: torch.Tensor) -> None:
        if not packed.is_cpu:
            raise RuntimeError(f"narrowblas runs on the CPU, but weights are on {packed.device}")
        if packed.dtype != torch.uint8 or not packed.is_contiguous():
            raise ValueError(f"weights of {packed.dtype} were not packed by narrowblas")
        self.layers: list[_linear.Linear] = []
        rest = packed.numpy().reshape(-1)
        while rest.size or not self.layers:
            if rest.size < _HEADER.size or rest[: len(MAGIC)].tobytes() != MAGIC:
                raise ValueError("the weights were not packed by narrowblas, or are damaged")
            _, version, q8, first, n, size = _HEADER.unpack_from(rest.data)
            if version != _VERSION:
                raise ValueError("the weights come from a newer release of narrowblas")
            weights = Weights(rest[_HEADER.size :][:size])[:, first : first + n]
            self.layers.append(_linear.Linear(weights, q8=q8))
            rest = rest[_record_size(size) :]
        if len({layer.weights.shape for layer in self.layers}) > 1:
            raise ValueError("the packed matrices differ in shape")
        self.k, self.n = self.layers[0].weights.shape
        self.q8 = self.layers[0].q8
        self.handles = tuple(layer.weights._handle for layer in self.layers)

    @cached_property
    def outliers(self) -> Outliers:
        return Outliers(self.layers[0])


# By a tensor's id, for as long as it lives: where it lay, its count of changes, and its views.
_opened: dict[int, tuple[tuple[int, int], Opened, object]] = {}


def opened(packed: torch.Tensor) -> Opened:
    """Opening reads every scale, so it is done again only if the tensor has moved or changed."""
    key = id(packed)
    try:
        stamp = packed.data_ptr(), packed._version
    except RuntimeError:  # a tensor that was made in inference mode keeps no count
        stamp = packed.data_ptr(), 0
    known = _opened.get(key)
    if known is None or known[0] != stamp:
        watcher = weakref.ref(packed, lambda _, forget=_opened.pop: forget(key, None))  # type: ignore[misc]
        known = _opened[key] = stamp, Opened(packed), watcher
    return known[1]
