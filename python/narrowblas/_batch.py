"""Many products in one call."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _narrowblas as _c
from ._arrays import Array
from ._bits import Bits
from ._linear import Linear
from ._product import Options, Plan, deliver, plan
from ._weights import Weights, check_weights, indices

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Product:
    """The arguments of one matmul(), or of one call of a Linear, for matmul_batch().

    `rows` chooses the rows of `a` that are multiplied, and `out_rows` the rows of `out` that
    receive the results. The arrays of the other keywords then broadcast against all of `out`.
    """

    def __init__(
        self,
        a: ArrayLike | Bits,
        weights: Weights | Linear,
        out: Array | Bits | None = None,
        *,
        rows: ArrayLike | None = None,
        out_rows: ArrayLike | None = None,
        threshold: ArrayLike | None = None,
        bits: int | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._keywords: dict[str, Any] = dict(options)
        if threshold is not None or bits is not None:
            self._keywords.update(threshold=threshold, bits=bits)
        if isinstance(weights, Linear):
            weights._keywords(self._keywords)
            weights = weights.weights
        check_weights(weights)
        if weights.family == "blocks" and not self._keywords.get("q8"):
            raise ValueError("a batch rounds the input of block weights to int8, so give q8=True")
        self._a, self._weights, self._out = a, weights, out
        self._rows, self._out_rows = rows, out_rows

    def _plan(self) -> Plan:
        rows, out_rows, m = self._rows, self._out_rows, None
        if rows is not None or out_rows is not None:
            shape = self._a.shape if isinstance(self._a, Bits) else np.shape(self._a)
            if len(shape) != 2:
                raise ValueError(f"to choose rows, a must have two axes, but its shape is {shape}")
            m = shape[0]
        if m is not None and rows is not None:
            rows = indices(rows, "rows", m)
            m = len(rows)
        if out_rows is not None:
            if self._out is None:
                raise TypeError("out_rows needs out")
            out_rows = indices(out_rows, "out_rows", len(self._out))
            if len(out_rows) != m:
                raise ValueError(f"out_rows must name {m} rows, not {len(out_rows)}")
            m = len(self._out)
        keywords = dict(self._keywords)
        arguments, result, spare = plan(self._a, self._weights, self._out, keywords, True, m)
        if spare is not None and self._out is not None:
            raise ValueError(
                "in a batch, out must be stored by rows, have the result's own dtype, "
                "and not overlap its inputs"
            )
        return (*arguments, rows, out_rows), result, spare


def matmul_batch(products: Iterable[Product | tuple[Any, ...]]) -> list[Any]:
    """Runs several products at once, and returns their results. A tuple (a, weights) will do for
    a Product.

    Threads share out the whole batch, and neighbours with the same `a` round it to int8 only once.
    No product may read what another writes, except that several may write to the same rows of one
    `out`. They then do so in order, so residual=out adds them up.
    """
    plans = [(p if isinstance(p, Product) else Product(*p))._plan() for p in products]
    _c.multiply_batch(*(arguments for arguments, _, _ in plans))
    for _, result, spare in plans:
        if spare is not None:
            deliver(result, spare)
    return [result for _, result, _ in plans]
