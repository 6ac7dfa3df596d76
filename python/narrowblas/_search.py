"""Exact nearest-neighbour search, with the interface of faiss's flat indexes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _narrowblas as _c
from ._arrays import (
    BOOL,
    F32,
    I8,
    I32,
    I64,
    U8,
    Array,
    DType,
    as_array,
    by_rows,
    check_last_axis,
    choose,
    flatten,
    matrix,
    shaped,
    typed,
    whole,
)
from ._files import State, Stored, as_bytes
from ._view import reordered
from ._weights import Weights, restored

Results = tuple[Array, Array]
Int8Metric = Literal["l2", "ip"]
_INT8_METRICS = {"l2": _c.EUCLIDEAN, "ip": _c.INNER_PRODUCT}
_METRICS = {"hamming": _c.HAMMING, **_INT8_METRICS, "scaled": _c.SCALED}
# Codes that arrive a few at a time wait until there are this many. Fewer would make more parts,
# each a call to the library, and more would make a search after an add reorder for longer.
_PART = 8192


class _Part(NamedTuple):
    codes: Weights
    norms: Array | None


def _lists(shape: tuple[int, ...], k: int, dtype: DType = I32) -> tuple[int, Array, Array]:
    k = whole(k, "k")
    return k, np.empty((*shape[:-1], k), dtype), np.empty((*shape[:-1], k), I64)


class _Index(Stored):
    """Reordered parts, each a multiple of 8 codes, and then a few plain codes that wait."""

    _dtype: DType
    _hint: str
    is_trained = True

    def __init__(self, d: int, code_size: int, metric: str, first_index: int) -> None:
        self.d, self.code_size, self.metric = d, code_size, metric
        self.first_index = whole(first_index, "first_index", 0, 2**62)
        self.reset()

    def reset(self) -> None:
        """Removes all the codes."""
        self.ntotal = 0
        self._parts: list[_Part] = []
        self._waiting: list[Array] = [np.empty((0, self.code_size), self._dtype)]
        self._waiting_count = 0
        self._last: _Part | None = None

    def train(self, codes: ArrayLike) -> None:
        """Does nothing, as in faiss: an exact index needs no training."""

    def _reorder(self, codes: Array) -> _Part:
        raise NotImplementedError

    def _rows(self, x: ArrayLike, name: str) -> Array:
        array = typed(x, name, (self._dtype,), self._hint)
        if isinstance(x, np.ndarray) and x.dtype == BOOL:
            raise TypeError(f"{name} must be {self._dtype}, not bool: {self._hint}")
        check_last_axis(array.shape, name, self.code_size)
        return array

    def add(self, codes: ArrayLike) -> None:
        """Appends rows of codes. They are numbered in order, from `first_index`."""
        rows = flatten(self._rows(codes, "codes"))
        count, parts = len(rows), []
        waiting, waiting_count = self._waiting, self._waiting_count
        if waiting_count + count >= _PART:
            if waiting_count:
                room = _PART - waiting_count
                parts.append(self._reorder(np.concatenate([*waiting, rows[:room]])))
                rows, waiting, waiting_count = rows[room:], [], 0
            while len(rows) >= _PART:
                length = min(len(rows), _c.MAX_DIMENSION) // 8 * 8
                parts.append(self._reorder(rows[:length]))
                rows = rows[length:]
        waiting.append(rows.copy())
        self._parts += parts
        self._waiting, self._waiting_count = waiting, waiting_count + len(rows)
        self._last = None
        self.ntotal += count

    def _joined(self) -> Array:
        joined = np.concatenate(self._waiting)
        self._waiting = [joined]
        return joined

    def _each_part(self, allowed: ArrayLike | None) -> Iterator[tuple[_Part, int, Array | None]]:
        """Each part, the number of codes before it, and the bits that say which are allowed."""
        if allowed is not None:
            mask = as_array(allowed)
            if mask.size and mask.dtype != BOOL:
                raise TypeError(f"allowed must have a bool for each code, not be {mask.dtype}")
            mask = mask.astype(BOOL, copy=False)
            allowed = np.packbits(shaped(mask, "allowed", (self.ntotal,)), bitorder="little")
        parts = self._parts
        if self._waiting_count or not parts:
            self._last = last = self._last or self._reorder(self._joined())
            parts = [*parts, last]
        before = 0
        for part in parts:
            yield part, before, None if allowed is None else allowed[before // 8 :]
            before += part.codes.shape[1]

    def _scan(self, rows: Array, lists: tuple[Any, ...], allowed: Any, *within: Any) -> None:
        metric = _METRICS[self.metric]
        for part, before, bits in self._each_part(allowed):
            search = (*lists, before > 0, self.first_index + before, bits, *within)
            _c.search(metric, rows, part.codes._handle, search, part.norms)

    def search(self, queries: ArrayLike, k: int, *, allowed: ArrayLike | None = None) -> Results:
        """Returns (distances, indices) of the k nearest codes to each query, nearest first.

        They are int32 and int64, with a row for each query. Ties go to the lowest index, and places
        that no code fills have the index -1. `allowed` has a bool for each code.
        """
        array = self._rows(queries, "queries")
        lists = _lists(array.shape, k)
        self._scan(by_rows(flatten(array)), lists, allowed)
        return lists[1], lists[2]

    def range_search(
        self, queries: ArrayLike, radius: float, *, allowed: ArrayLike | None = None
    ) -> tuple[Array, Array, Array]:
        """Finds the codes whose distance is below `radius`, or whose inner product is above it.

        Returns (limits, distances, indices), where query i has the results from limits[i] up to
        limits[i + 1], nearest first.
        """
        rows = by_rows(flatten(self._rows(queries, "queries")))
        if math.isnan(radius):
            raise ValueError("radius is NaN")
        # faiss leaves out the radius itself, and the library takes it in.
        radius = min(max(float(radius), -(2.0**32)), 2.0**32)
        limit = math.floor(radius) + 1 if self.metric == "ip" else math.ceil(radius) - 1
        limits = np.zeros(len(rows) + 1, I64)
        self._scan(rows, (0, None, None), allowed, limit, limits[1:])
        np.cumsum(limits, out=limits)
        distances, found = np.empty(limits[-1], I32), np.empty(limits[-1], I64)
        self._scan(rows, (0, distances, found), allowed, limit, None, limits)
        return limits, distances, found

    def __len__(self) -> int:
        return self.ntotal

    def __sizeof__(self) -> int:
        """Dask goes by this when it chooses between moving an index and moving the queries."""
        return super().__sizeof__() + self.ntotal * self.code_size

    def __repr__(self) -> str:
        kind = type(self).__name__
        return f"<narrowblas.{kind} of {self.ntotal} codes, d={self.d}, metric={self.metric!r}>"

    def _state(self) -> State:
        arrays = [as_bytes(self._joined())]
        for codes, norms in self._parts:
            arrays += [codes._buffer] if norms is None else [codes._buffer, as_bytes(norms)]
        return {"d": self.d, "metric": self.metric, "first_index": self.first_index}, arrays

    def _restore(self, values: dict[str, Any], arrays: list[Array]) -> None:
        d, metric = values["d"], values["metric"]
        _Index.__init__(
            self, d, d // 8 if metric == "hamming" else d, metric, values["first_index"]
        )
        rest = iter(arrays[1:])
        for buffer in rest:
            codes, norms = restored({}, buffer), None
            if metric == "l2":
                norms = shaped(next(rest, buffer[:0]).view(I32), "norms", codes.shape[1:])
            if codes.shape[0] != d or codes.shape[1] % 8:
                raise ValueError("its parts do not fit together")
            self._parts.append(_Part(codes, norms))
            self.ntotal += codes.shape[1]
        self.add(arrays[0].view(self._dtype).reshape(-1, self.code_size))


class BinaryIndex(_Index):
    """Finds codes of `bits` bits by Hamming distance, as faiss.IndexBinaryFlat does.

    Codes and queries are rows of bits / 8 uint8, such as np.packbits(embeddings > 0, axis=1).
    """

    _dtype = U8
    _hint = "pack bits with np.packbits(x > 0, axis=-1)"

    def __init__(self, bits: int, *, first_index: int = 0) -> None:
        bits = whole(bits, "bits", 8)
        if bits % 8:
            raise ValueError(f"bits must be a multiple of 8, not {bits}")
        super().__init__(bits, bits // 8, "hamming", first_index)

    def _reorder(self, codes: Array) -> _Part:
        return _Part(Weights(reordered(_c.reorder_xnor, by_rows(codes), self.d, True)), None)

    def search_scaled(
        self,
        queries: ArrayLike,
        k: int,
        *,
        query_scales: ArrayLike | None = None,
        query_offsets: ArrayLike | None = None,
        code_scales: ArrayLike | None = None,
        code_offsets: ArrayLike | None = None,
        bitorder: Literal["big", "little"] = "big",
        allowed: ArrayLike | None = None,
    ) -> Results:
        """Searches with int8 queries of d values from -15 to 15, as RaBitQ does.

        The codes' bits stand for +1 and -1, and were packed in NumPy's `bitorder`. The float32
        distance is dot product * query scale * code scale + code offset + query offset.
        """
        array = typed(queries, "queries", (I8,))
        check_last_axis(array.shape, "queries", self.d)
        rows = flatten(array)
        if choose({"big": True, "little": False}, bitorder, "bitorder"):
            rows = rows.reshape(-1, 8)[:, ::-1].reshape(rows.shape)

        def factors(x: ArrayLike | None, name: str, shape: tuple[int, ...]) -> Array | None:
            return None if x is None else shaped(typed(x, name, (F32,)), name, shape)

        ours = [factors(query_scales, "query_scales", array.shape[:-1])]
        ours.append(factors(query_offsets, "query_offsets", array.shape[:-1]))
        theirs = [factors(code_scales, "code_scales", (self.ntotal,))]
        theirs.append(factors(code_offsets, "code_offsets", (self.ntotal,)))
        lists, rows = _lists(array.shape, k, F32), by_rows(rows)
        for part, before, bits in self._each_part(allowed):
            search = (*lists, before > 0, self.first_index + before, bits)
            rest = (None if x is None else x[before:] for x in theirs)
            _c.search(_c.SCALED, rows, part.codes._handle, search, *ours, *rest)
        return lists[1], lists[2]


class Int8Index(_Index):
    """Finds codes of `d` int8 values, as faiss.IndexFlat does floats.

    The metric "l2" is the square of the Euclidean distance, smallest first, and "ip" is the inner
    product, largest first.
    """

    _dtype = I8
    _hint = "round it to int8 first, with one scale for all the codes"

    def __init__(self, d: int, metric: Int8Metric = "l2", *, first_index: int = 0) -> None:
        choose(_INT8_METRICS, metric, "metric")
        d = whole(d, "d", 1, _c.MAX_EUCLIDEAN_K if metric == "l2" else _c.MAX_INNER_PRODUCT_K)
        super().__init__(d, d, metric, first_index)

    def _reorder(self, codes: Array) -> _Part:
        norms = None
        if self.metric == "l2":
            codes, norms = by_rows(codes), np.empty(len(codes), I32)
            _c.norms(codes, norms)
        return _Part(Weights(reordered(_c.reorder_int8, matrix(codes.T, "codes"))), norms)


def rescore(
    queries: ArrayLike, codes: ArrayLike, candidates: ArrayLike, k: int, metric: Int8Metric = "l2"
) -> Results:
    """Ranks each int8 query's own candidates: the indices that a coarser search gave it.

    `codes` is a plain int8 array, which may be mapped from a file, since only the candidates' rows
    are read. Returns (distances, indices), as Int8Index.search() does.
    """
    kind = choose(_INT8_METRICS, metric, "metric")
    rows = by_rows(matrix(typed(codes, "codes", (I8,)), "codes", "(n, d)"))
    array, chosen = typed(queries, "queries", (I8,)), typed(candidates, "candidates", (I64,))
    check_last_axis(array.shape, "queries", rows.shape[1])
    chosen = shaped(
        chosen, "candidates", (*array.shape[:-1], chosen.shape[-1] if chosen.ndim else 0)
    )
    lists = _lists(array.shape, k)
    _c.rescore(kind, by_rows(flatten(array)), rows, flatten(chosen), lists)
    return lists[1], lists[2]


def merge_results(
    results: Iterable[Results], metric: Literal["hamming", "l2", "ip", "scaled"]
) -> Results:
    """Joins what several indexes returned for the same queries and k, exactly as if one index had
    held all their codes. Give each index a `first_index`, so that their numbers differ."""
    kind, dtype = choose(_METRICS, metric, "metric"), F32 if metric == "scaled" else I32
    best = None
    for distances, found in results:
        distances, found = typed(distances, "distances", (dtype,)), typed(found, "indices", (I64,))
        shape = best[1].shape if best else distances.shape or (1,)
        lists = shape[-1], shaped(distances, "distances", shape), shaped(found, "indices", shape)
        if best:
            _c.merge_results(kind, math.prod(shape[:-1]), lists, best)
        else:
            best = shape[-1], lists[1].copy(), lists[2].copy()
    if not best:
        raise ValueError("there are no results to merge")
    return best[1], best[2]
