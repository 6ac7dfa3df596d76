"""Everything that needs Transformers. Importing it registers our quantiser and attention there."""

from .._quantise import OBSERVERS
from .config import Config
from .load import load
from .quantiser import Quantiser
from .upkeep import observe

__all__ = ["Config", "Quantiser", "load"]

OBSERVERS.append(observe)
Config.__module__ = Quantiser.__module__ = "narrowblas.torch"  # for pickles
