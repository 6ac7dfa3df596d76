"""Runs common blocks of Transformers' models in fewer steps.

A block keeps its class, children and state. It takes the short way only while nobody could tell:
a hook on a child, or an adapter round one, brings back the block's own forward().
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.module import _has_any_global_hook

from ._derived import derive
from ._formula import formula
from ._modules import Linear

# By the names of the classes that Transformers uses.
_ACTIVATIONS = {
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
    "ReLU": "relu",
    "SiLU": "silu",
    "SiLUActivation": "silu",
}


def _are_unwatched(*modules: torch.nn.Module) -> bool:
    for m in modules:
        if m._forward_hooks or m._forward_pre_hooks or m._backward_hooks or m._backward_pre_hooks:
            return False
        if "forward" in m.__dict__:
            return False
    return not _has_any_global_hook()


class GatedBlock(torch.nn.Module):
    def forward(self: Any, x: Tensor) -> Tensor:
        children = self._modules
        gate, up, act = children["gate_proj"], children["up_proj"], children.get("act_fn")
        activation = _ACTIVATIONS.get(type(act).__name__)
        if activation and type(gate) is Linear and _are_unwatched(gate, act):
            y: Tensor = children["down_proj"](gate.fused(x, activation, up(x)))
        else:
            y = super().forward(x)
        return y


class ActivatedBlock(torch.nn.Module):
    def forward(self: Any, hidden_states: Tensor) -> Tensor:
        dense, act = self._modules["dense"], self._modules.get("intermediate_act_fn")
        activation = _ACTIVATIONS.get(type(act).__name__)
        if activation and type(dense) is Linear and _are_unwatched(dense, act):
            return dense.fused(hidden_states, activation)
        y: Tensor = super().forward(hidden_states)
        return y


class ResidualBlock(torch.nn.Module):
    def forward(self: Any, hidden_states: Tensor, input_tensor: Tensor) -> Tensor:
        dense, dropout, norm = map(self._modules.get, ("dense", "dropout", "LayerNorm"))
        if (
            type(dense) is Linear
            and type(dropout) is torch.nn.Dropout
            and not dropout.training
            and hidden_states.dtype == input_tensor.dtype
            and _are_unwatched(dense, dropout)
        ):
            y: Tensor = norm(dense.fused(hidden_states, None, None, input_tensor))
        else:
            y = super().forward(hidden_states, input_tensor)
        return y


class RmsNormBlock(torch.nn.Module):
    def forward(self: Any, hidden_states: Tensor) -> Tensor:
        weight = self.weight
        if weight.dtype == hidden_states.dtype and weight.shape == hidden_states.shape[-1:]:
            return torch.rms_norm(hidden_states, weight.shape, weight, self.variance_epsilon)
        y: Tensor = super().forward(hidden_states)
        return y


_FLOATS = "x.to(torch.float32)"
_ROOT = f"rsqrt(({_FLOATS}.pow(2).mean(-1, keepdim=True) + variance_epsilon))"
BLOCKS = {
    "down_proj((act_fn(gate_proj(x)) * up_proj(x)))": GatedBlock,
    "intermediate_act_fn(dense(x))": ActivatedBlock,
    "LayerNorm((dropout(dense(x)) + y))": ResidualBlock,
    f"(weight * ({_FLOATS} * {_ROOT}).to(x.dtype))": RmsNormBlock,
}


def fuse(model: torch.nn.Module) -> None:
    for module in model.modules():
        kind = type(module)
        if kind.__module__.startswith("transformers.models."):
            if block := BLOCKS.get(formula(module) or ""):
                module.__class__ = derive(block, kind)
