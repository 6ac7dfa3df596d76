"""Kernels that take several of a block's steps at once, and give the same bits.

On one token, the checks and calls round a product take a third as long as the product itself. Here
they are made once for three layers.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor

from .. import _narrowblas as _c
from ._kernels import ACTIVATIONS, Address, angles, by_address, on_torch_threads
from ._packed import Opened, opened


def _multiply(
    w: Opened,
    bias: Tensor | None,
    m: int,
    source: Address,
    y: Tensor,
    activation: int = 0,
    gate: Address | None = None,
    residual: Address | None = None,
) -> Address:
    target = y, y.data_ptr(), source[2]
    add = None if bias is None else by_address(bias, "bias", (w.n,))
    _c.tensor_linear(w.handles[0], w.q8, m, source, target, add, activation, gate, residual)
    return target


def gated(
    x: Tensor,
    packed: list[Tensor],
    biases: list[Tensor | None],
    n: int,
    activation: str,
    residual: Tensor | None,
) -> Tensor:
    gate, up, down = map(opened, packed)
    *rows, k = x.shape
    if not (gate.k == up.k == k and gate.n == up.n == down.k and down.n == n):
        raise ValueError(f"the packed weights do not lead from {k} inputs to {n} outputs")
    source, y = by_address(x, "x", None), x.new_empty(*rows, n)
    plus = None if residual is None else by_address(residual, "residual", y.shape)

    def run(m: int) -> None:
        factors = _multiply(up, biases[1], m, source, x.new_empty(m, up.n))
        kind, room = ACTIVATIONS[activation], x.new_empty(m, up.n)
        hidden = _multiply(gate, biases[0], m, source, room, kind, factors)
        _multiply(down, biases[2], m, hidden, y, 0, None, plus)

    if size := y.numel():
        on_torch_threads(run, size // n)
    return y


def empty_heads(x: Tensor, n: int, width: int) -> Tensor:
    """(batches, heads, rows, width), lying in memory as a product of n columns leaves it."""
    batches, rows, _ = x.shape
    return x.new_empty_strided((batches, n // width, rows, width), (rows * n, width, n, 1))


def heads(
    x: Tensor,
    packed: list[Tensor],
    biases: list[Tensor | None],
    sizes: list[int],
    width: int,
    cos: Tensor | None,
    sin: Tensor | None,
) -> list[Tensor]:
    (batches, rows, k), source = x.shape, by_address(x, "x", None)
    turn: Any = None if cos is None or sin is None else angles(source, cos, sin, width)
    results: list[Tensor] = []

    def run(m: int) -> None:
        for i, n in enumerate(sizes):
            w = opened(packed[i])
            if w.k != k or w.n != n or n % width:
                raise ValueError(f"the packed weights do not make {k} inputs into heads of {width}")
            results.append(y := empty_heads(x, n, width))
            if m and turn and i < 2:
                sums = _multiply(w, biases[i], m, source, x.new_empty(m, n))
                target = y, y.data_ptr(), _c.F32
                _c.tensor_rotate(m, turn[0], n // width, width, sums, target, *turn[1:])
            elif m:
                _multiply(w, biases[i], m, source, y)

    on_torch_threads(run, batches * rows)
    return results
