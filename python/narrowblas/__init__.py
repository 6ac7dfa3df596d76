"""Exact, fast low-precision matrix products and nearest-neighbour search on CPUs.

weights = nb.reorder(b)          # once: int8, bits, SciPy sparse arrays, codebooks
c = a @ weights                  # or nb.matmul(a, weights, bias=..., activation=...)

layer = nb.Linear(w, bits=4)     # floats in and out; nb.torch.quantise(model) for a whole model
index = nb.Index(768)            # with faiss's add() and search()
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from ._attention import attention
from ._batch import Product, matmul_batch
from ._bits import Bits, pack_bits
from ._convolution import Filters, conv2d, max_pool2d
from ._embeddings import Index
from ._files import load, save
from ._layers import Chain, gru
from ._linear import Linear
from ._narrowblas import VERSION
from ._quantise import quantise, quantise_activations, quantise_weights
from ._reorder import prune, reorder
from ._search import BinaryIndex, Int8Index, merge_results, rescore
from ._threads import get_isa, get_num_threads, set_isa, set_num_threads, threads
from ._weights import Weights, matmul

__version__ = VERSION
__all__ = [
    "BinaryIndex",
    "Bits",
    "Chain",
    "Filters",
    "Index",
    "Int8Index",
    "Linear",
    "Product",
    "Weights",
    "attention",
    "conv2d",
    "get_isa",
    "get_num_threads",
    "gru",
    "load",
    "matmul",
    "matmul_batch",
    "max_pool2d",
    "merge_results",
    "pack_bits",
    "prune",
    "quantise",
    "quantise_activations",
    "quantise_weights",
    "quantize",
    "quantize_activations",
    "quantize_weights",
    "reorder",
    "rescore",
    "save",
    "set_isa",
    "set_num_threads",
    "threads",
]

quantize, quantize_activations, quantize_weights = quantise, quantise_activations, quantise_weights

# Pickles then name only what is public, and outlive any rearrangement of the files.
for _class in (BinaryIndex, Bits, Chain, Filters, Index, Int8Index, Linear, Product, Weights):
    _class.__module__ = __name__

if TYPE_CHECKING:
    from . import llama_cpp as llama_cpp
    from . import onnxruntime as onnxruntime
    from . import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        """The modules that serve other packages are imported only when they are used."""
        if name not in ("llama_cpp", "onnxruntime", "torch"):
            raise AttributeError(f"module 'narrowblas' has no attribute {name!r}")
        return importlib.import_module(f".{name}", __name__)
