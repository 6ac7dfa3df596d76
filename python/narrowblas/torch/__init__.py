"""Runs PyTorch models on narrowblas, and on PyTorch's own threads.

model = nb.torch.load("HuggingFaceTB/SmolLM2-135M-Instruct")    # needs Transformers
nb.torch.quantise(model)                                        # any model that is in memory

Importing this also teaches Transformers to load the quantised models that it has saved.
"""

import importlib
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._derived import _blank
from ._experts import Experts
from ._fusions import ActivatedBlock, GatedBlock, ResidualBlock, RmsNormBlock
from ._modules import Embedding, Linear, Logits
from ._quantise import quantise

__all__ = ["Embedding", "Experts", "Linear", "Logits", "quantise", "quantize"]

quantize = quantise

# Pickles then name only this package, and outlive any rearrangement of its files.
for _named in (
    *(Embedding, Experts, Linear, Logits, _blank),
    *(ActivatedBlock, GatedBlock, ResidualBlock, RmsNormBlock),
):
    _named.__module__ = __name__

with suppress(ImportError):  # the rest works without Transformers
    importlib.import_module("._transformers", __name__)

if TYPE_CHECKING:
    from ._transformers import Config as Config
    from ._transformers import load as load
else:

    def __getattr__(name: str) -> Any:
        """If the import above failed, this one says why."""
        if name not in ("Config", "EncoderBlock", "Quantiser", "DecoderBlock", "load"):
            raise AttributeError(f"module 'narrowblas.torch' has no attribute {name!r}")
        return getattr(importlib.import_module("._transformers", __name__), name)
