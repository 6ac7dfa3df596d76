"""Shorter ways through the attention of the most used models, which give the same bits.

These blocks have branches and a cache, so they are known by name and not by formula. What each
computes is fixed by its checkpoints, and its arguments are checked against ours.
"""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch import Tensor

from .. import _kernels, _operators
from .._derived import derive
from .._fusions import short_way
from .attention import attend
from .config import METHOD


def _rotate_in_pytorch(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotary position embedding of (batches, rows, heads, width)."""
    low, high = x.chunk(2, -1)
    return x * cos.unsqueeze(2) + torch.cat((-high, low), -1) * sin.unsqueeze(2)


_rotate = _operators.define(
    _kernels.rotate, lambda x, *_: x.new_empty(x.shape), _operators.gradients_of(_rotate_in_pytorch)
)


def _is_plain(attention: Any, kwargs: dict[str, Any]) -> bool:
    if attention.training or "past_key_values" in kwargs:  # the old name of `cache`
        return False
    return bool(attention.config._attn_implementation == METHOD)


class RotaryAttentionBlock(torch.nn.Module):
    def forward(
        self: Any,
        hidden_states: Tensor,
        position_embeddings: Any = None,
        attention_mask: Tensor | None = None,
        cache: Any = None,
        **kwargs: Any,
    ) -> Any:
        x, children = hidden_states, self._modules
        layers = children["q_proj"], children["k_proj"], children["v_proj"], children["o_proj"]
        if not (_is_plain(self, kwargs) and (by := short_way((x,), layers))):
            if cache is not None:
                kwargs["cache"] = cache
            return super().forward(x, position_embeddings, attention_mask, **kwargs)
        (batches, rows, _), (cos, sin), width = x.shape, position_embeddings, self.head_dim
        q, k, v = [layer.fused(by, x).view(batches, rows, -1, width) for layer in layers[:3]]
        if "q_norm" in children:
            q, k = children["q_norm"](q), children["k_norm"](k)
        rotate = _kernels.rotate if by is _kernels.linear else _rotate
        if not q.dtype == cos.dtype == torch.float32:
            rotate = _rotate_in_pytorch
        q, k = rotate(q, cos, sin), rotate(k, cos, sin)
        q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
        if cache is not None:
            k, v = cache.update(k, v, self.layer_idx, kwargs=kwargs)
        y, _ = attend(self, q, k, v, attention_mask, 0.0, self.scaling, **kwargs)
        return layers[3].fused(by, y.view(batches, rows, -1)), None


class EncoderBlock(torch.nn.Module):
    def forward(
        self: Any,
        hidden_states: Tensor,
        attention_mask: Tensor | None = None,
        encoder_hidden_states: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        cache: Any = None,
        **kwargs: Any,
    ) -> Any:
        x, children = hidden_states, self._modules
        outer, by = children["attention"], None
        inner = outer._modules.get("self")
        if cache is None and encoder_hidden_states is None and not self.chunk_size_feed_forward:
            if (type(outer), type(inner)) == self._kinds and _is_plain(inner, kwargs):
                layers = inner._modules["query"], inner._modules["key"], inner._modules["value"]
                by = short_way((x,), layers, outer, inner)
        if not by:
            if cache is not None:
                kwargs["cache"] = cache
            others = encoder_hidden_states, encoder_attention_mask
            return super().forward(x, attention_mask, *others, **kwargs)
        (batches, rows, _), width = x.shape, inner.attention_head_size
        q, k, v = [m.fused(by, x).view(batches, rows, -1, width).transpose(1, 2) for m in layers]
        y, _ = attend(inner, q, k, v, attention_mask, 0.0, inner.scaling, **kwargs)
        x = outer._modules["output"](y.view(batches, rows, -1), x)
        return children["output"](children["intermediate"](x), x)

    def train(self: Any, mode: bool = True) -> Any:
        """sentence-transformers asks for this with every query, and setting each module's flag
        again would take a tenth of the time."""
        waiting = [self]
        while waiting and waiting[-1].training is mode:
            waiting += [m for m in waiting.pop()._modules.values() if m is not None]
        return super().train(mode) if waiting else self


_DECODERS = ("Llama", "Mistral", "Mixtral", "Qwen2", "Qwen3", "Qwen3Moe")
_ENCODERS = ("Bert", "Electra", "Roberta", "XLMRoberta")
_BY_NAME: dict[str, Any] = {f"{name}Attention": RotaryAttentionBlock for name in _DECODERS}
_BY_NAME |= {f"{name}Layer": EncoderBlock for name in _ENCODERS}


def _arguments(kind: Any) -> list[str]:
    return [*inspect.signature(kind.forward).parameters]


def shorten(model: torch.nn.Module) -> None:
    module: Any
    for module in model.modules():
        kind, block = type(module), _BY_NAME.get(type(module).__name__)
        if block and kind.__module__.startswith("transformers.models."):
            if _arguments(kind) == _arguments(block):
                module.__class__ = derive(block, kind)
                if block is EncoderBlock:
                    module._kinds = type(module.attention), type(module.attention.self)
