"""Finds the layers of a model that can be quantised, rounds their weights, and swaps them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from .. import _linear
from ._experts import Experts
from ._kernels import on_torch_threads
from ._modules import Embedding, Linear, Logits, Quantised, Shape, is_conv1d
from ._packed import pack

_FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)


@dataclass
class Layer:
    """A float module, and what would take its place."""

    module: Module
    kind: type[Quantised]
    names: list[str]  # a shared layer has several
    shapes: dict[str, Shape]
    dtype: torch.dtype
    is_transposed: bool  # whether the module keeps its weights as k x n

    def replacement(self, packed: dict[str, Tensor]) -> Quantised:
        return self.kind.replacing(self.module, packed, self.shapes, self.dtype)

    def round(self, w: Tensor, settings: Mapping[str, Any]) -> Tensor:
        """Quantises one of the weights. The settings are bits, logits_bits and those of a Linear."""
        how = dict(settings)
        logits_bits = how.pop("logits_bits")
        if self.kind in (Logits, Embedding):
            how |= {"bits": logits_bits, "levels": None}
        w = w.mT if self.is_transposed else w
        make = partial(_linear.Linear, **how)
        try:
            if w.dtype not in _FLOATS:
                raise TypeError(
                    f"its weights are {w.dtype}; for a model that is quantised already, give its "
                    "checkpoint to nb.torch.load()"
                )
            return pack([on_torch_threads(make, each) for each in (w if w.ndim == 3 else [w])])
        except (TypeError, ValueError) as error:
            raise type(error)(f"cannot convert {self.names[-1] or 'the layer'}: {error}") from None


def _within(name: str, others: Collection[str]) -> bool:
    return f"{name}.".startswith(tuple(f"{other}." for other in others))


def skipped(model: Module, skip: str | Collection[str]) -> set[str]:
    """The names of the modules that these patterns match, and of all that lie within them."""
    names, matches = [name for name, _ in model.named_modules(remove_duplicate=False)], []
    for pattern in [skip] if isinstance(skip, str) else skip:
        if not (found := [name for name in names if fnmatchcase(name, pattern)]):
            raise ValueError(f"skip has {pattern!r}, which names no module of the model")
        matches += found
    return {name for name in names if _within(name, matches)}


def _owned_by_parents(model: Module) -> set[Module]:
    """Layers whose parents need their weights as floats."""
    owned: set[Module] = set()
    module: Any
    for module in model.modules():
        if isinstance(module, torch.nn.MultiheadAttention):
            owned.add(module.out_proj)
        for name in getattr(module, "adapter_layer_names", ()):  # PEFT's, which may yet be trained
            if isinstance(adapters := getattr(module, name), Module):
                owned.update(adapters.modules())
        if getattr(module, "lora_variant", None) and is_conv1d(module.base_layer):
            owned.add(module.base_layer)  # DoRA reads these as k x n
        if hasattr(module, "adapter_layer_names") and hasattr(module, "parameter_name"):
            owned.add(module.get_base_layer())  # PEFT adds to this parameter in every call
        if any(
            kind.__module__.startswith("sentence_transformers.") for kind in type(module).__mro__
        ):
            owned.update(module.children())  # its Dense can load only floats
    return owned


def _layer_of(module: Module, is_last: bool) -> Layer | None:
    if isinstance(module, Quantised) or "forward" in vars(module):
        return None
    for kind in (Logits if is_last else Linear, Embedding, Experts):
        if not (matrices := kind.matrices(module)):
            continue
        if any(type(module._parameters[name]) is not torch.nn.Parameter for name in matrices):
            return None  # another library's kind of tensor
        name, first = next(iter(matrices.items()))
        shapes = {name: tuple(w.shape) for name, w in matrices.items()}
        return Layer(module, kind, [], shapes, first.dtype, first is not module._parameters[name])
    return None


def find_layers(model: Module, skip: Collection[str] = (), q8: bool = True) -> list[Layer]:
    """The layers that can be quantised, embeddings among them, but for those named in `skip`."""
    ends = (getattr(m, "get_output_embeddings", None) for m in model.modules())
    last = {end() for end in ends if end}  # as Transformers names a language model's last layer
    owned, layers = _owned_by_parents(model), dict[Module, Layer]()
    for name, module in model.named_modules(remove_duplicate=False):
        if name in skip or module in owned:
            continue
        layer = layers.get(module) or _layer_of(module, module in last)
        if layer and (q8 or layer.kind is not Experts):  # a batch of experts rounds its input
            layers[module] = layer
            layer.names.append(name)
    return list(layers.values())


def swap(model: Module, layer: Layer, replacement: Module) -> None:
    for name in layer.names:
        parent, _, child = name.rpartition(".")
        setattr(model.get_submodule(parent), child, replacement)
