"""Our part in from_pretrained().

Transformers reads, renames, joins and ties the tensors as it would for a float model. Where weights
are quantised, packed bytes take their place in the ordinary module: they come from the checkpoint,
or are made as each float tensor is read. At the end, every module that got some is replaced.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from transformers.core_model_loading import ConversionOps
from transformers.quantizers import HfQuantizer, register_quantizer

from .. import _operators
from .._fusions import fuse
from .._layers import Layer, find_layers, skipped, swap
from .._memory import owned, trim_heap
from .._modules import Embedding, Logits
from .._reports import report_floats
from .attention import prefer_our_attention
from .blocks import shorten
from .config import METHOD, Config
from .upkeep import record, untie


class _Round(ConversionOps):
    def __init__(self, layers: dict[str, Layer], settings: dict[str, Any]) -> None:
        self.layers, self.settings = layers, settings

    def convert(self, input_dict: dict[str, Any], *_: Any, **__: Any) -> dict[str, Any]:
        tensors = {key: x[0] if isinstance(x, list) else x for key, x in input_dict.items()}
        if any(x.ndim == 3 for x in tensors.values()):  # experts, which took copies to join
            trim_heap()
        return {
            key: self.layers[key].round(x, self.settings) if key in self.layers else x
            for key, x in tensors.items()
        }


def _keys(layer: Layer) -> list[str]:
    return [f"{name}.{weights}" for name in layer.names for weights in layer.shapes]


def _chosen(model: Any, config: Config) -> list[Layer]:
    """The layers to quantise. An embedding is one only if it is tied to the last layer."""
    layers = find_layers(model, skipped(model, config.skip), config.settings.get("q8", True))
    ties = model.all_tied_weights_keys

    def sources(layer: Layer) -> set[str]:
        return {ties.get(key, key) for key in _keys(layer)}

    last = {key for layer in layers if layer.kind is Logits for key in sources(layer)}
    return [layer for layer in layers if layer.kind is not Embedding or sources(layer) & last]


@register_quantizer(METHOD)
class Quantiser(HfQuantizer):
    """from_pretrained() makes this for a narrowblas.torch.Config."""

    quantization_config: Config
    is_compileable = is_trainable = True  # gradients pass through, so adapters can be trained

    def is_serializable(self, *_: Any, **__: Any) -> bool:
        return True

    def validate_environment(self, *_: Any, device_map: Any = None, **__: Any) -> None:
        devices = device_map.values() if isinstance(device_map, dict) else [device_map or "cpu"]
        if elsewhere := {str(device) for device in devices} - {"cpu"}:
            raise ValueError(f"narrowblas runs on the CPU, but device_map has {elsewhere.pop()!r}")

    def update_attn_implementation(self, config: Any) -> Any:
        self._is_attention_chosen = config._attn_implementation is not None
        return config

    def _process_model_before_weight_loading(self, model: Any, **_: Any) -> None:
        config = self.quantization_config
        config.untied = untie(model, config.untied)
        self._expected = dict(model.named_parameters(remove_duplicate=False))
        self._layers = find_layers(model)
        self._chosen = [] if self.pre_quantized else _chosen(model, config)
        if config.is_imported:
            self._chosen = [x for x in _chosen(model, config) if x.kind in (Logits, Embedding)]
        self._to_round = {key: layer for layer in self._chosen for key in _keys(layer)}
        # Weights would otherwise be cast to the model's dtype, only for us to round them.
        uncast, plan = dict.fromkeys(f"^{key}$" for key in self._to_round), model._get_dtype_plan
        model._get_dtype_plan = lambda dtype: uncast | plan(dtype)

    def param_needs_quantization(self, model: Any, param_name: str, **_: Any) -> bool:
        """Saying yes also lets a tensor of another shape in."""
        if self.pre_quantized:
            return param_name in self._expected and self._expected[param_name].ndim > 1
        return param_name in self._to_round

    def get_quantize_ops(self) -> ConversionOps:
        return _Round(self._to_round, self.quantization_config.all_settings)

    def _round_the_last_layer(self, model: Any) -> None:
        """If it came as floats: from another library, or tied to an embedding that stays so."""
        packed: dict[Tensor, Tensor] = {}
        for layer in self._chosen:
            w = layer.module._parameters.get("weight")
            if layer.kind in (Logits, Embedding) and w is not None and w.is_floating_point():
                if w not in packed:
                    rounded = layer.round(w.detach(), self.quantization_config.all_settings)
                    packed[w] = torch.nn.Parameter(rounded, requires_grad=False)
                layer.module._parameters["weight"] = packed[w]

    def _replace(self, model: Any, layer: Layer, made: dict[int, Tensor]) -> None:
        parameters: Any = layer.module._parameters
        packed = {}
        for name in layer.shapes:
            given, parameters[name] = parameters[name], None
            if id(given) not in made:
                made[id(given)] = owned(given)
            packed[name] = made[id(given)]
        if parameters.get("bias") is not None:  # tying pads it to the length of the packed bytes
            bias = parameters["bias"]
            bias.data = bias.data[: layer.shapes["weight"][0]].clone()
        try:
            swap(model, layer, layer.replacement(packed))
        except ValueError as error:
            raise ValueError(f"cannot load {layer.names[0]}: {error}") from None

    def _check_the_rest(self, model: Any) -> None:
        """Packed weights in a module that we cannot replace, such as a router, become floats."""
        transposed = {key for layer in self._layers if layer.is_transposed for key in _keys(layer)}
        for key, given in [*model.named_parameters(remove_duplicate=False)]:
            like = self._expected.get(key, given)
            if given.dtype == torch.uint8 and like.is_floating_point():
                shape = like.mT.shape if key in transposed else like.shape
                n, k = math.prod(shape[:-1]), shape[-1]
                w = _operators.dequantise(given.detach(), n, k, like.dtype, None).view(shape)
                given.data = w.mT.contiguous() if key in transposed else w
            elif given.shape != like.shape:
                raise ValueError(f"{key} must be {tuple(like.shape)}, not {tuple(given.shape)}")

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> Any:
        config = self.quantization_config
        self._round_the_last_layer(model)
        made: dict[int, Tensor] = {}
        for layer in self._layers:
            if all(layer.module.get_parameter(name).dtype == torch.uint8 for name in layer.shapes):
                self._replace(model, layer, made)
        self._check_the_rest(model)
        fuse(model)
        shorten(model)
        record(model, config)
        if not self._is_attention_chosen:
            prefer_our_attention(model, even_to_eager=True)
        if self._chosen:
            report_floats(model, skipped(model, config.skip))
        config.__dict__.pop("is_imported", None)
        del model._get_dtype_plan, self._expected, self._layers, self._chosen, self._to_round
        return model
