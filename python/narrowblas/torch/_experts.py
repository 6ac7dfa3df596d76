"""The fused experts of a mixture, as Transformers has them."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from . import _operators
from ._modules import Quantised

# What Transformers' use_experts_implementation() sets, to describe a module's layout.
_DESCRIPTION = ("has_gate", "has_bias", "is_transposed", "_apply_gate")


def _names(module: Any) -> tuple[str, str]:
    return "gate_up_proj" if module.has_gate else "up_proj", "down_proj"


class Experts(Quantised):
    """Quantised experts. Each of their two steps is one batch of products for all the tokens."""

    @staticmethod
    def matrices(module: Any) -> dict[str, Tensor]:
        if (
            not all(hasattr(module, name) for name in _DESCRIPTION)
            or not hasattr(type(module).forward, "__wrapped__")  # a subclass has its own
            or getattr(module, "_is_expert_parallel", False)
            or not module._parameters.keys() >= {*_names(module)}
        ):
            return {}
        weights = {name: module._parameters[name] for name in _names(module)}
        return {name: w.mT if module.is_transposed else w for name, w in weights.items()}

    @property
    def gate_up_proj(self) -> Tensor:
        return self._weights("gate_up_proj", bool(self.is_transposed))

    @property
    def up_proj(self) -> Tensor:
        return self._weights("up_proj", bool(self.is_transposed))

    @property
    def down_proj(self) -> Tensor:
        return self._weights("down_proj", bool(self.is_transposed))

    def _multiply(self, name: str, x: Tensor, choices: Tensor) -> Tensor:
        count, n, _ = self._shapes[name]
        bias = getattr(self, f"{name}_bias") if self.has_bias else None
        y = _operators.experts(x, self._buffers[f"packed_{name}"], count, n, bias, choices)
        return y.flatten(0, 1)

    def forward(
        self: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
    ) -> Tensor:
        up, down = _names(self)
        x = self._multiply(up, hidden_states, top_k_index)
        x = self._apply_gate(x) if self.has_gate else self.act_fn(x)
        x = self._multiply(down, x.unflatten(0, top_k_index.shape), top_k_index)
        if getattr(self, "has_post_expert_norm", False):
            x = self._apply_post_expert_norm(x, top_k_index.flatten())
        y: Tensor = (x.unflatten(0, top_k_index.shape) * top_k_weights.unsqueeze(-1)).sum(1)
        return y.to(hidden_states.dtype)
