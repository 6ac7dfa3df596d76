"""Rows of a language model's last input that are too uneven to be rounded to int8.

Noise of variance v in the logits raises the perplexity by about v / 2. In most models that is
negligible, but GPT-2's input here has values 400 times the rest, and would lose 5%.
"""

from __future__ import annotations

import numpy as np

from .._arrays import F32, Array
from .._linear import Linear

_MOST_NOISE = 0.02
_BLOCK, _STEPS = 32, 127  # how the library usually rounds


def _blocks(x: Array) -> tuple[Array, Array]:
    """The rows in blocks, and the step to which each is rounded."""
    if spare := -x.shape[1] % _BLOCK:
        x = np.pad(x, ((0, 0), (0, spare)))
    blocks = x.reshape(len(x), -1, _BLOCK)
    return blocks, np.abs(blocks).max(2, keepdims=True) / _STEPS


class Outliers:
    """Finds such rows for one layer, and multiplies them. No row's result depends on another."""

    def __init__(self, layer: Linear) -> None:
        self._layer, (k, n) = layer, layer.weights.shape
        variance = float(layer.dequantise(range(0, n, max(1, n // 256))).var(0).mean())
        self._noise = _BLOCK / 12 * variance  # for each squared step
        # Some weights have their input rounded in other blocks or steps, and a trial tells which.
        trial = np.random.default_rng(0).standard_normal((1, k), F32)
        exact = trial @ layer.weights
        errors = (np.abs(y - exact).max() for y in (self._in_two_terms(trial), layer(trial)))
        self._takes_two_terms = bool(16 * next(errors) < next(errors))

    def find(self, x: Array) -> Array:
        squares = np.square(_blocks(x)[1], dtype=np.float64).sum((1, 2))
        return np.flatnonzero(squares * self._noise > _MOST_NOISE)

    def _in_two_terms(self, x: Array) -> Array:
        """Rounding leaves the first term as it is, and the second is small."""
        blocks, steps = _blocks(x)
        with np.errstate(invalid="ignore"):
            whole = np.rint(blocks / np.where(steps > 0, steps, 1)) * steps
            coarse = whole.reshape(len(x), -1)[:, : x.shape[1]]
            both = self._layer(np.concatenate([coarse, x - coarse]))
        return both[: len(x)] + both[len(x) :]

    def multiply(self, x: Array) -> Array:
        if self._takes_two_terms:
            return self._in_two_terms(x)
        # Sums of floats are added in another order when there are several rows.
        return np.stack([row @ self._layer.weights for row in x])
