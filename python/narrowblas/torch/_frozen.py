"""What `layer.weight` gives: a tensor that is computed when it is read, and refuses every write."""

from __future__ import annotations

import re
from collections.abc import Callable
from types import MethodWrapperType
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

# These reach a tensor's memory without passing through PyTorch's dispatcher.
_READERS = (
    "numpy",
    "__array__",
    "tolist",
    "__repr__",
    "__reduce_ex__",
    "__deepcopy__",
    "__dlpack__",
)
_IN_PLACE = re.compile("__(setitem|iadd|isub|imul|itruediv)__|.*[^_]_")


def refuse_change() -> NoReturn:
    raise RuntimeError(
        "quantised weights cannot be changed: change the model, or merge its adapters, first, and "
        "quantise it afterwards"
    )


class Frozen(torch.Tensor):
    """Models often ask only for `weight.dtype` or `weight.shape`, which costs nothing here. A view
    of this is Frozen too. PyTorch's fused layers stand aside for a subclass."""

    compute: Callable[[], torch.Tensor]
    source: torch.Tensor | None = None  # the packed weights, unless this is a view

    def __new__(cls, like: torch.Tensor, compute: Callable[[], torch.Tensor]) -> Frozen:
        self: Frozen = torch.Tensor._make_wrapper_subclass(
            cls, like.shape, like.stride(), like.storage_offset(), dtype=like.dtype, device="cpu"
        )
        self.compute = compute
        return self

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in _READERS:
            result = function(args[0].compute(), *args[1:], **kwargs)
            if name in ("numpy", "__array__"):
                result.flags.writeable = False
            return result
        if name in ("__set__", "requires_grad_"):
            if any(
                x is not False and x is not None for x in (*args[1:], *kwargs.values()) or [True]
            ):
                refuse_change()
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        for i, argument in enumerate(function._schema.arguments):
            given = args[i] if i < len(args) else kwargs.get(argument.name)
            if argument.is_write and any(isinstance(x, cls) for x in tree_leaves(given)):
                refuse_change()

        def on(stand_in: Callable[[Frozen], torch.Tensor]) -> Any:
            positional, named = tree_map_only(cls, stand_in, (args, kwargs))
            return function(*positional, **named)

        if not (function.is_view and isinstance(args[0], cls)):
            return on(lambda x: x.compute())
        if (parts := function.decompose(*args, **kwargs)) is not NotImplemented:
            return parts  # such as reshape() and to(), which are views only at times
        shapes = on(_without_values)
        with torch.inference_mode(args[0].is_inference()):
            if isinstance(shapes, torch.Tensor):
                return cls(shapes, lambda: on(lambda x: x.compute()))
            return [
                cls(like, lambda i=i: on(lambda x: x.compute())[i])  # type: ignore[misc]
                for i, like in enumerate(shapes)
            ]


def _without_values(x: Frozen) -> torch.Tensor:
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")


class Compiled(torch.Tensor):
    """What torch.compile gets in place of Frozen, which it cannot follow."""

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if isinstance(function, MethodWrapperType):  # an attribute, such as dtype
            pass
        elif _IN_PLACE.fullmatch(function.__name__) and isinstance(args[0], cls):
            refuse_change()
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))
