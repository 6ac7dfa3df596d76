"""The kernels as PyTorch operators, which can be traced, exported, compiled and differentiated."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _any_requires_grad,
    _are_functorch_transforms_active,
    _get_tracing_state,
    _len_torch_dispatch_stack,
)
from torch.compiler import is_compiling
from torch.nn import functional
from torch.overrides import has_torch_function

from . import _kernels

_LIBRARY = torch.library.Library("narrowblas", "FRAGMENT")
_ACTIVATIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    None: lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in inputs))
    ctx.others = [None if isinstance(x, Tensor) else x for x in inputs]


def define(
    kernel: Callable[..., Tensor],
    fake: Callable[..., Tensor],
    gradients: Callable[..., dict[int, Tensor]] | None = None,
) -> Callable[..., Tensor]:
    """Registers the operator narrowblas::<the kernel's name>, and returns a function that calls it.

    `fake` makes an empty result. `gradients` takes the result's gradient and then the arguments,
    and gives the arguments' gradients by position.
    """
    name = kernel.__name__
    _LIBRARY.define(torch.library.infer_schema(kernel, mutates_args=(), op_name=name))
    _LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
    operator = getattr(torch.ops.narrowblas, name).default
    torch.library.register_fake(operator, fake, lib=_LIBRARY)

    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        assert gradients
        inputs = [x if t is None else t for t, x in zip(ctx.saved_tensors, ctx.others, strict=True)]
        found = gradients(gradient, *inputs)
        return tuple(
            found.get(i) if is_due else None for i, is_due in enumerate(ctx.needs_input_grad)
        )

    if gradients:
        torch.library.register_autograd(operator, backward, setup_context=_remember, lib=_LIBRARY)

    def call(*arguments: Any) -> Tensor:
        # The dispatcher takes longer than a small product, so go round it if nothing is watching.
        if (
            is_compiling()
            or type(arguments[0]) is not Tensor
            or has_torch_function(arguments)
            or _len_torch_dispatch_stack()
            or _get_tracing_state()
            or _are_functorch_transforms_active()
            or (torch.is_grad_enabled() and _any_requires_grad(*arguments))
        ):
            result: Tensor = operator(*arguments)
            return result
        return kernel(*arguments)

    return call


def _linear_gradients(
    gradient: Tensor,
    x: Tensor,
    packed: Tensor,
    n: int,
    bias: Tensor | None,
    logits: bool,
    activation: str | None,
    gate: Tensor | None,
    residual: Tensor | None,
) -> dict[int, Tensor]:
    found = {7: gradient}
    if activation is not None or gate is not None:
        sums = linear(x, packed, n, bias, logits, None, None, None)
        activated, back = torch.func.vjp(_ACTIVATIONS[activation], sums)[:2]
        found[6] = gradient * activated
        (gradient,) = back(gradient if gate is None else gradient * gate)
    found[0] = gradient @ dequantise(packed, n, x.shape[-1], gradient.dtype, None)
    found[3] = gradient.reshape(-1, n).sum(0)
    return found


def _experts_gradients(
    gradient: Tensor,
    x: Tensor,
    packed: Tensor,
    count: int,
    n: int,
    bias: Tensor | None,
    choices: Tensor,
) -> dict[int, Tensor]:
    each = _experts_gradient(gradient, packed, count, x.shape[-1], choices)
    biases = gradient.new_zeros((count, n)).index_add(0, choices.flatten(), gradient.flatten(0, 1))
    return {0: each.sum(1) if x.ndim == 2 else each, 4: biases}


# activation(x W^T + bias) * gate + residual. With `logits`, rows with outliers are not rounded.
linear = define(
    _kernels.linear, lambda x, packed, n, *_: x.new_empty((*x.shape[:-1], n)), _linear_gradients
)
# Each of m rows by each of its `top` chosen experts. x is m x k, or m x top x k.
experts = define(
    _kernels.experts,
    lambda x, packed, count, n, bias, choices: x.new_empty((*choices.shape, n)),
    _experts_gradients,
)
_experts_gradient = define(
    _kernels.experts_gradient,
    lambda gradient, packed, count, k, choices: gradient.new_empty((*choices.shape, k)),
)
# The n x k weights, or the given rows of them. Several matrices come one below the other.
dequantise = define(
    _kernels.dequantise,
    lambda packed, n, k, dtype, rows: packed.new_empty(
        (n, k) if rows is None else (*rows.shape, k), dtype=dtype
    ),
)
