"""What a model's config.json says of its quantisation."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
from transformers.quantizers import register_quantization_config
from transformers.utils.quantization_config import QuantizationConfigMixin

from ... import _linear
from ..._arrays import whole

METHOD = "narrowblas"


@register_quantization_config(METHOD)
class Config(QuantizationConfigMixin):
    """Give this to from_pretrained() as `quantization_config`, to quantise a model as it is read.
    The arguments are those of quantise()."""

    # While another library's checkpoint is read, whose last layer is yet to be quantised.
    is_imported = False

    def __init__(
        self,
        bits: int = 8,
        *,
        logits_bits: int = 8,
        skip: str | Collection[str] = (),
        **settings: Any,
    ) -> None:
        self.quant_method: Any = METHOD
        self.bits = whole(bits, "bits", 2, 8)
        self.logits_bits = whole(logits_bits, "logits_bits", 2, 8)
        self.skip = [skip] if isinstance(skip, str) else list(skip)
        _linear.Linear(np.zeros((1, 1024), np.float32), bits=bits, **settings)  # checks them
        self.settings = {name: np.asarray(x).tolist() for name, x in settings.items()}  # for JSON
        # Weights that the model's class ties to others, but which are stored apart.
        self.untied: list[str] = []

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], *_: Any, **__: Any) -> Any:
        self = cls()
        self.__dict__.update(config_dict)
        return self

    @property
    def all_settings(self) -> dict[str, Any]:
        return self.settings | {"bits": self.bits, "logits_bits": self.logits_bits}
