"""Quantises a model that is in memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from typing import Any

import torch

from ._fusions import fuse
from ._layers import find_layers, skipped, swap
from ._modules import Embedding, Logits
from ._reports import Progress, progress_line, report_floats

# A library such as Transformers adds a function here. It is given the model and the settings before
# anything changes, may refuse them, and returns what is to be called afterwards.
OBSERVERS: list[Callable[[torch.nn.Module, dict[str, Any]], Callable[[], None]]] = []


def quantise(
    model: torch.nn.Module,
    bits: int = 8,
    *,
    logits_bits: int = 8,
    skip: str | Collection[str] = (),
    progress: bool | Progress = True,
    **settings: Any,
) -> Any:
    """Replaces the model's linear layers and experts with quantised ones, in place, and returns the
    model. If a layer cannot be converted, the model is left as it was.

    Args:
        bits, settings: as in narrowblas.Linear.
        logits_bits: for a language model's last layer, which suffers most from few bits.
        skip: the names of layers, or of modules that hold them, to leave as they are, such as
            "lm_head" or "*.gate".
        progress: whether a conversion that takes over a second reports on stderr, or a function
            that is given the number of weights done and their total.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    settings |= {"bits": bits, "logits_bits": logits_bits}
    afterwards = [observe(model, settings) for observe in OBSERVERS]
    left = skipped(model, skip)
    found = find_layers(model, left, settings.get("q8", True))
    layers = [layer for layer in found if layer.kind is not Embedding]
    done, total = 0, sum(math.prod(s) for layer in layers for s in layer.shapes.values())
    report = progress_line() if progress is True else progress

    rounded: dict[tuple[int, bool, bool], torch.Tensor] = {}  # tied weights stay tied
    replacements = []
    for layer in layers:
        packed = {}
        for name in layer.shapes:
            w = layer.module.get_parameter(name)
            key = id(w), layer.is_transposed, layer.kind is Logits
            if key not in rounded:
                rounded[key] = layer.round(w.detach(), settings)
            packed[name] = rounded[key]
            done += w.numel()
            if report and total:
                report(done, total)
        replacements.append(layer.replacement(packed))

    for layer, replacement in zip(layers, replacements, strict=True):
        if layer.module is model:
            return replacement
        swap(model, layer, replacement)
    fuse(model)
    for finish in afterwards:
        finish()
    report_floats(model, left)
    return model
