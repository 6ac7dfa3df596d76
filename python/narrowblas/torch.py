"""Runs the linear layers of a PyTorch model on narrowblas, and on PyTorch's own threads."""

from __future__ import annotations

import io
import sys
import time
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from typing import Any

import torch

from . import _linear
from . import _narrowblas as _c
from ._arrays import BF16, F16, Array, as_array

__all__ = ["Linear", "Logits", "quantise", "quantize"]

Progress = Callable[[int, int], object]
_HALVES = {torch.float16: F16, torch.bfloat16: BF16}
_QUIET_SECONDS = 1.0

_c.set_host(torch._C.__file__, "PyInit__C")


def _on_torch_threads(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    previous = _c.set_local_threads(torch.get_num_threads(), True)
    try:
        return function(*arguments, **keywords)
    finally:
        _c.set_local_threads(*previous)


def _as_tensor(array: Array) -> torch.Tensor:
    if array.dtype is BF16:
        return torch.from_numpy(array.view("i2")).view(torch.bfloat16)
    return torch.from_numpy(array)


class _Weight(torch.Tensor):
    """Looks like a layer's weights, and is dequantised only if its values are used. Models often
    ask for `weight.dtype`, and PyTorch's fused layers stand aside for a subclass."""

    layer: _linear.Linear

    def __new__(cls, layer: _linear.Linear, dtype: torch.dtype) -> _Weight:
        shape = (layer.out_features, layer.in_features)
        self: _Weight = torch.Tensor._make_wrapper_subclass(cls, shape, dtype=dtype)
        self.layer = layer
        return self

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        def real(x: Any) -> Any:
            if isinstance(x, list | tuple):
                return type(x)(map(real, x))
            return _as_tensor(x.layer.dequantise()).to(x.dtype) if isinstance(x, cls) else x

        name = getattr(function, "__name__", "")
        if (
            name == "__setitem__"
            and isinstance(args[0], cls)
            or (
                name.endswith("_") and not name.endswith("__") and args and isinstance(args[0], cls)
            )
        ):
            raise RuntimeError("quantised weights cannot be changed")
        with torch._C.DisableTorchFunctionSubclass():
            if name in ("size", "dim", "numel") or (
                name == "__get__" and function.__self__.__name__ not in ("T", "mT", "data")
            ):
                return function(*args, **(kwargs or {}))
            return function(*real(args), **{key: real(x) for key, x in (kwargs or {}).items()})

    @classmethod
    def __torch_dispatch__(  # type: ignore[override, unused-ignore]
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return cls.__torch_function__(function, types, args, kwargs)


class _Frozen(torch.autograd.Function):
    """Passes gradients through a layer to its input, so that what comes before it can train."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, module: Linear) -> torch.Tensor:
        context.layer = module.layer
        return module.forward(x.detach())

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradients[0] @ _as_tensor(context.layer.dequantise()).to(gradients[0].dtype), None


class Linear(torch.nn.Module):
    """A narrowblas.Linear as a module. It takes float32, float16 or bfloat16 tensors on the CPU,
    and returns the same type. Its weights are frozen."""

    def __init__(self, layer: _linear.Linear, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        if not isinstance(layer, _linear.Linear):
            raise TypeError(f"layer must be a narrowblas.Linear, not {type(layer).__name__}")
        self.layer = layer
        self.in_features, self.out_features = layer.in_features, layer.out_features
        # As a buffer, this follows model.to(dtype).
        self._like: torch.Tensor
        self.register_buffer("_like", torch.empty(0, dtype=dtype), persistent=False)

    @property
    def weight(self) -> torch.Tensor:
        return _Weight(self.layer, self._like.dtype)

    @property
    def bias(self) -> torch.Tensor | None:
        bias = self.layer.bias
        return None if bias is None else _as_tensor(bias.copy()).to(self._like.dtype)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if torch.compiler.is_compiling():  # torch.compile cannot trace into the library
            y: torch.Tensor = torch.compiler.disable(self.forward)(x)
            return y
        if x.requires_grad and torch.is_grad_enabled():
            y = _Frozen.apply(x, self)  # type: ignore[no-untyped-call, unused-ignore]
            return y
        if x.is_nested:
            return torch.nested.as_nested_tensor([*map(self.forward, x.unbind())], layout=x.layout)
        x = x.contiguous()
        layer = self._layer_for(x)
        if x.dtype in _HALVES:
            return _as_tensor(_on_torch_threads(layer, as_array(x), dtype=_HALVES[x.dtype]))
        return torch.from_numpy(_on_torch_threads(layer, x.numpy()))

    def _layer_for(self, x: torch.Tensor) -> _linear.Linear:
        return self.layer

    def extra_repr(self) -> str:
        return repr(self.layer).partition("(")[2][:-1]

    def get_extra_state(self) -> torch.Tensor:
        stream = io.BytesIO()
        self.layer.save(stream)
        return torch.frombuffer(stream.getbuffer(), dtype=torch.uint8)

    def set_extra_state(self, state: torch.Tensor) -> None:
        layer = _linear.Linear.load(io.BytesIO(state.numpy().data))
        if layer.weights.shape != self.layer.weights.shape:
            raise ValueError(f"cannot load {layer} into {self.layer}")
        self.layer = layer


class Logits(Linear):
    """A language model's last layer. It leaves its input unrounded when outliers make that matter.

    Noise of variance v in the logits raises the perplexity by about v / 2. In most models that is
    negligible, but GPT-2's input here has values 400 times the rest, and would lose 5%.
    """

    _MOST_VARIANCE = 0.02
    _measured: _linear.Linear | None = None

    def _layer_for(self, x: torch.Tensor) -> _linear.Linear:
        if x.shape[-1:] != (self.in_features,) or not x.numel():
            return self.layer
        if self._measured is not self.layer:
            sample = range(0, self.out_features, max(1, self.out_features // 256))
            self._weight_variance = float(self.layer.dequantise(sample).var(0).mean())
            self._measured = self.layer
        # Each of a block's 32 values is rounded to a step of 1/127 of the largest.
        sizes = x.detach().abs().reshape(-1, 1, self.in_features).float()
        steps = torch.nn.functional.max_pool1d(sizes, 32, ceil_mode=True) / 127
        variance = 32 / 12 * float(steps.square().sum()) / len(steps) * self._weight_variance
        if variance <= self._MOST_VARIANCE:
            return self.layer
        return _linear.Linear(self.layer.weights, self.layer.bias, q8=False)


def _weights_of(module: torch.nn.Module) -> Any:
    """The n x k weights of a plain linear layer, or None. A subclass may do something else."""
    if type(module) is torch.nn.Linear:
        return module.weight
    if type(module).__name__ == "Conv1D" and type(module).__module__.startswith("transformers."):
        return module.get_parameter("weight").T  # GPT-2's linear layer
    return None


def _progress_line() -> Progress:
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


def quantise(
    model: torch.nn.Module,
    bits: int = 8,
    *,
    logits_bits: int = 8,
    skip: str | Collection[str] = (),
    progress: bool | Progress = True,
    **settings: Any,
) -> Any:
    """Replaces the model's linear layers with quantised ones, in place, and returns the model.

    If a layer cannot be converted, the model is left as it was.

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
    named = dict(model.named_modules(remove_duplicate=False))
    layers = {name: module for name, module in named.items() if _weights_of(module) is not None}
    for pattern in [skip] if isinstance(skip, str) else skip:
        matches = {name for name in named if fnmatchcase(name, pattern)}
        if not matches:
            raise ValueError(f"skip has {pattern!r}, which names no module of the model")
        below = tuple(f"{name}." for name in matches)
        layers = {name: m for name, m in layers.items() if not f"{name}.".startswith(below)}

    names = {module: name for name, module in layers.items()}  # a shared layer stays shared
    done, total = 0, sum(_weights_of(module).numel() for module in names)
    report = _progress_line() if progress is True else progress
    last = getattr(model, "get_output_embeddings", lambda: None)()  # as Transformers names it
    converted = {}
    for module, name in names.items():
        w = _weights_of(module)
        kind, how = Linear, settings | {"bits": bits}
        if module is last:
            kind, how = Logits, how | {"bits": logits_bits, "levels": None}
        try:
            layer = _on_torch_threads(_linear.Linear, w, module.bias, **how)
        except (TypeError, ValueError) as error:
            raise type(error)(f"cannot convert {name or 'the layer'}: {error}") from None
        converted[module] = new = kind(layer, w.dtype).train(module.training)
        for hook in ("_forward_pre_hooks", "_forward_hooks"):
            for part in ("", "_with_kwargs"):
                setattr(new, hook + part, getattr(module, hook + part))
        done += w.numel()
        if report and total:
            report(done, total)
    if model in converted:
        return converted[model]
    for name, module in layers.items():
        parent, _, child = name.rpartition(".")
        setattr(named[parent], child, converted[module])
    return model


quantize = quantise
