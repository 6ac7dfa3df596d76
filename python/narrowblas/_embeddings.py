"""Approximate search of float embeddings, through an exact search of their int8 roundings."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _narrowblas as _c
from ._arrays import (
    F32,
    F64,
    I8,
    I32,
    I64,
    Array,
    DType,
    Shape,
    check_last_axis,
    choose,
    flatten,
    is_bfloat16,
    to_quantise,
    whole,
)
from ._index import BaseIndex, Part
from ._search import Results, int8_columns

_LARGEST = 127
_VALUES_IN_CACHE = 1 << 17


def _unit(rows: Array) -> Array:
    """A row of zeros stays so."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=F64)).astype(F32)
    unit: Array = rows / np.where(lengths > 0, lengths, F32.type(1))[:, None]
    return unit


def _rounded(values: Array, steps: Array) -> Array:
    ratios = values / np.where(steps > 0, steps, F32.type(1))
    codes: Array = np.rint(ratios.clip(-_LARGEST, _LARGEST, out=ratios), out=ratios).astype(I8)
    return codes


class Index(BaseIndex):
    """Finds float embeddings of `d` values by "cosine" or by inner product, "ip", largest first.

    It is approximate, and takes a quarter of the memory of the floats. Embeddings are rounded to
    int8 in batches of some thousands. A value moves by at most 1/508 of the range that its
    dimension has in the batch. For a search, each of the query's values is multiplied by that
    range, and then moves by at most 1/254 of the largest. With "cosine", embeddings and queries
    are first scaled to length 1, and reconstruct() returns them so.
    """

    _dtype = _extra_dtype = F32
    _most_bytes_in_part = 16 << 20  # fewer embeddings have narrower ranges, and so finer steps

    def __init__(
        self, d: int, metric: Literal["cosine", "ip"] = "cosine", *, first_index: int = 0
    ) -> None:
        choose(dict.fromkeys(("cosine", "ip")), metric, "metric")
        d = whole(d, "d", 1, _c.MAX_INNER_PRODUCT_K)
        super().__init__(d, d, metric, first_index)

    def _rows(self, x: ArrayLike, name: str) -> Array:
        array = to_quantise(x, name)
        check_last_axis(array.shape, name, self.d)
        if is_bfloat16(array.dtype):
            array = (array.view(np.uint16).astype(I32) << 16).view(F32)
        array = array.astype(F32, copy=False)
        if not np.isfinite((array.min(initial=0), array.max(initial=0))).all():
            raise ValueError(f"{name} must hold no NaN or infinity")
        return array

    def _extra_shape(self, count: int, dtype: DType) -> Shape:
        """A code stands for centres + code * steps. These are the extra's two rows."""
        return 2, self.d

    def _reorder(self, rows: Array) -> Part:
        rows = _unit(rows) if self.metric == "cosine" else rows
        low, high = (rows.min(0) / 2, rows.max(0) / 2) if len(rows) else np.zeros((2, self.d), F32)
        centres, steps = high + low, (high - low) / _LARGEST
        codes, height = np.empty(rows.shape, I8), _VALUES_IN_CACHE // self.d
        for top in range(0, len(rows), height):
            codes[top : top + height] = _rounded(rows[top : top + height] - centres, steps)
        return Part(int8_columns(codes), np.stack([centres, steps]))

    def _read(self, part: Part, positions: Array, dtype: DType) -> Array:
        assert part.extra is not None
        rows: Array = part.extra[0] + part.read(positions, self.d, I8) * part.extra[1]
        return rows

    # An embedding is rounded once, so a part keeps its steps and is never joined to another.
    def _keep(self, part: Part, positions: Array, dtype: DType) -> Part:
        return Part(int8_columns(part.read(positions, self.d, I8)), part.extra)

    def _join(self, parts: tuple[Part, ...], dtype: DType) -> tuple[Part, ...]:
        return parts

    def search(self, queries: ArrayLike, k: int, *, allowed: ArrayLike | None = None) -> Results:
        """Returns (scores, indices) of the k best embeddings for each query, best first.

        They are float32 and int64, with a row for each query. Places that no embedding fills have
        the index -1. `allowed` has a bool for each embedding, in the order of adding.
        """
        contents, array, k = self._contents, self._rows(queries, "queries"), whole(k, "k")
        rows = np.ascontiguousarray(flatten(array))
        rows = _unit(rows) if self.metric == "cosine" else rows
        # The library merges floats smallest first, so these are the scores negated.
        best, found = np.full((len(rows), k), np.inf, F32), np.full((len(rows), k), -1, I64)
        for tile in self._tiles(contents, len(rows), allowed):
            assert tile.part.extra is not None
            some, (centres, steps) = rows[tile.queries], tile.part.extra
            folded = some * steps
            scales = np.abs(folded).max(1, keepdims=True) / _LARGEST
            sums, positions = np.empty((len(some), k), I32), np.empty((len(some), k), I64)
            search = (k, sums, positions, False, tile.position, tile.allowed)
            _c.search(_c.INNER_PRODUCT, _rounded(folded, scales), tile.codes._handle, search)
            negated = sums.astype(F32) * -scales - (some * centres).sum(1, keepdims=True)
            into = (k, best[tile.queries], found[tile.queries])
            _c.merge_results(_c.SCALED, len(some), (k, negated, positions), into)
        shape = (*array.shape[:-1], k)
        return -best.reshape(shape), self._report(contents, found).reshape(shape)
