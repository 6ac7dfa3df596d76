"""Tells the user how far a conversion has come, and what it left."""

from __future__ import annotations

import logging
import math
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection

import torch

from ._modules import Quantised

Progress = Callable[[int, int], object]
_QUIET_SECONDS = 1.0


def progress_line() -> Progress:
    start, shown = time.monotonic(), -1
    terminal = sys.stderr.isatty()

    def show(done: int, total: int) -> None:
        nonlocal shown
        percent = 100 * done // total
        step = percent if terminal else percent // 10  # a log gets ten lines at most
        if (
            step > shown
            and time.monotonic() - start >= _QUIET_SECONDS
            and (shown >= 0 or done < total)
        ):
            end = "\r" if terminal and done < total else "\n"
            line = f"narrowblas: quantised {percent}% of {total / 1e6:.0f} million weights"
            print(line, end=end, file=sys.stderr, flush=True)
            shown = step

    return show


def report_floats(model: torch.nn.Module, skipped: Collection[str]) -> None:
    """Names the weights that stay in floats, unasked, if they are more than a tenth of all."""
    quantised = {
        id(module.get_buffer(f"packed_{name}")): math.prod(shape)
        for module in model.modules()
        if isinstance(module, Quantised)
        for name, shape in module._shapes.items()
    }
    total, left = sum(quantised.values()), Counter[str]()
    for name, weights in model.named_parameters():
        if torch.nn.parameter.is_lazy(weights):
            continue
        total += weights.numel()
        if name.rpartition(".")[0] not in skipped:
            left[re.sub(r"(?<=\.)\d+(?=\.)", "*", name)] += weights.numel()
    if 10 * left.total() > total:
        largest = (
            f"{name} ({count / total:.0%})"
            for name, count in left.most_common(3)
            if 100 * count > total
        )
        logging.getLogger("narrowblas").warning(
            "narrowblas: %.0f%% of the weights stay in floats: %s",
            *(100 * left.total() / total, ", ".join(largest) or "many small ones"),
        )
