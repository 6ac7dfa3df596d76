"""Everything that needs Transformers. Importing it registers our quantiser and attention there."""

# ruff: noqa: E402
from transformers.utils.versions import require_version

require_version("transformers>=5.27")  # earlier releases load and mask in other ways

from .._quantise import OBSERVERS
from .blocks import DecoderBlock, EncoderBlock
from .config import Config
from .loading import load
from .quantiser import Quantiser
from .upkeep import observe

__all__ = ["Config", "EncoderBlock", "Quantiser", "DecoderBlock", "load"]

OBSERVERS.append(observe)
for _named in (Config, EncoderBlock, Quantiser, DecoderBlock):
    _named.__module__ = "narrowblas.torch"  # for pickles
