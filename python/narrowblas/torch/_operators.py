"""The kernels as PyTorch operators, which can be traced, exported, compiled and differentiated."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, is_grad_enabled
from torch._C import (
    _any_requires_grad,
    _are_functorch_transforms_active,
    _get_tracing_state,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_exporting
from torch.nn import functional
from torch.overrides import has_torch_function

from . import _joined, _kernels

Result = TypeVar("Result")
_LIBRARY = torch.library.Library("narrowblas", "FRAGMENT")
_ACTIVATIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    None: lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}


def is_watched(arguments: tuple[Any, ...]) -> bool:
    """Whether a compiler, a trace, a subclass or autograd needs to see what is done with these."""
    return bool(
        is_compiling()
        or type(arguments[0]) is not Tensor
        or has_torch_function(arguments)
        or _len_torch_dispatch_stack()
        or _get_tracing_state()
        or _are_functorch_transforms_active()
        or (is_grad_enabled() and _any_requires_grad(*arguments))
        or forward_ad._current_level >= 0
    )


def _refuse_tangents(arguments: tuple[Any, ...]) -> None:
    """PyTorch would take an operator with no rule for them to have a derivative of zero."""
    for x in arguments:
        if isinstance(x, Tensor) and forward_ad.unpack_dual(x).tangent is not None:
            raise NotImplementedError("narrowblas has no forward-mode derivatives: use backward()")


def may_join(by: Callable[..., Tensor]) -> bool:
    """Whether a block that would multiply by this may call gated() or heads(). They have no
    gradients, which a trace or an export may be asked for later. Compiled code is made anew."""
    if by is _kernels.linear:
        return True
    return is_compiling() and not (
        is_exporting() or is_grad_enabled() or _are_functorch_transforms_active()
    )


def gradients_of(function: Callable[..., Tensor]) -> Callable[..., dict[int, Tensor]]:
    """For define(), from a function that does the same as the kernel with PyTorch's operators."""

    def gradients(gradient: Tensor, *arguments: Any) -> dict[int, Tensor]:
        def of(changing: dict[int, Tensor]) -> Tensor:
            return function(*(changing.get(i, x) for i, x in enumerate(arguments)))

        due = {
            i: x for i, x in enumerate(arguments) if isinstance(x, Tensor) and x.is_floating_point()
        }
        found: dict[int, Tensor] = torch.func.vjp(of, due)[1](gradient)[0]
        return found

    return gradients


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in inputs))
    ctx.others = [None if isinstance(x, Tensor) else x for x in inputs]


def define(
    kernel: Callable[..., Result],
    fake: Callable[..., Result],
    gradients: Callable[..., dict[int, Tensor]] | None = None,
) -> Callable[..., Result]:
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

    # The dispatcher takes longer than a small product, so go round it if nothing is watching.
    def call(*arguments: Any) -> Result:
        return (operator if is_watched(arguments) else kernel)(*arguments)

    # The same for compiled code, which calls the operator itself.
    def enter(*arguments: Any, **named: Any) -> Result:
        if forward_ad._current_level >= 0:
            _refuse_tangents((*arguments, *named.values()))
        is_plain = not (named or is_watched(arguments)) and arguments[0].is_cpu
        return (kernel if is_plain else dispatch)(*arguments, **named)

    dispatch, operator._op = operator._op, enter
    return call


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    return torch.layer_norm(x, weight.shape, weight, bias, epsilon).contiguous()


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


# activation(x W^T + bias) * gate + residual. With `logits`, rows with outliers keep more bits.
linear = define(
    _kernels.linear, lambda x, packed, n, *_: x.new_empty((*x.shape[:-1], n)), _linear_gradients
)
# down(activation(gate(x)) * up(x)) + residual, for the layers gate, up and down.
gated = define(_joined.gated, lambda x, packed, biases, n, *_: x.new_empty((*x.shape[:-1], n)))
# Attention's q, k and v from their layers. Given cos and sin, it rotates the first two.
heads = define(
    _joined.heads,
    lambda x, packed, biases, sizes, width, *_: [_joined.empty_heads(x, n, width) for n in sizes],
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
# Of float32, along the last axis.
rms_norm = define(
    _kernels.rms_norm,
    lambda x, *_: x.new_empty(x.shape),
    gradients_of(lambda x, weight, epsilon: torch.rms_norm(x, weight.shape, weight, epsilon)),
)
# PyTorch's own, hidden from its compiler, whose version takes several times as long.
opaque_layer_norm = define(layer_norm, lambda x, *_: x.new_empty(x.shape), gradients_of(layer_norm))
