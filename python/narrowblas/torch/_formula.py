"""Finds out what a module computes, by running its forward() on symbols and not on tensors.

Class names say too little, since Transformers has a copy of each block for every model, and a trial
on numbers would miss a rare branch or a clamp.
"""

from __future__ import annotations

from typing import Any, ClassVar

import torch


class _Symbol:
    """A value that is known only as the expression that made it."""

    # The expressions made, and those that became part of another. Each run has its own subclass.
    _made: ClassVar[set[str]]
    _used: ClassVar[set[str]]
    _text: str

    def __init__(self, text: str) -> None:
        vars(self)["_text"] = text
        self._made.add(text)

    def __repr__(self) -> str:
        self._used.add(self._text)
        return self._text

    def __setattr__(self, name: str, value: object) -> None:
        raise TypeError("a value is changed in place")

    def __getattr__(self, name: str) -> _Symbol:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(self)(f"{self}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> _Symbol:
        parts = [*map(repr, args), *(f"{key}={x!r}" for key, x in kwargs.items())]
        return type(self)(f"{self}({', '.join(parts)})")

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return cls(function.__name__)(*args, **(kwargs or {}))

    def __add__(self, other: object) -> _Symbol:
        return type(self)(f"({self} + {other!r})")

    def __mul__(self, other: object) -> _Symbol:
        return type(self)(f"({self} * {other!r})")

    def __matmul__(self, other: object) -> _Symbol:
        return type(self)(f"({self} @ {other!r})")

    def __bool__(self, *_: object) -> bool:
        raise TypeError("the result depends on a value")

    __eq__ = __bool__


class _StandIn:
    __slots__ = ("_module", "_symbol")

    def __init__(self, module: torch.nn.Module, symbol: type[_Symbol]) -> None:
        self._module, self._symbol = module, symbol

    def __getattr__(self, name: str) -> _Symbol | None:
        return None if getattr(self._module, name) is None else self._symbol(name)


def formula(module: torch.nn.Module) -> str | None:
    """Such as "dense((x + y))", where x and y are the inputs. None if it is no plain expression."""
    forward: Any = type(module).forward
    symbol: Any = type("_Symbol", (_Symbol,), {"_made": set(), "_used": set()})
    try:
        inputs = "xy"[: forward.__code__.co_argcount - 1]
        if (
            forward.__defaults__
            or forward.__code__.co_kwonlyargcount
            or hasattr(forward, "__wrapped__")
        ):
            return None
        text = repr(forward(_StandIn(module, symbol), *map(symbol, inputs)))
    except Exception:  # whatever symbols cannot do
        return None
    # What is left over was done for its effect, as y.clamp_() is, or chose a branch.
    return text if symbol._made == symbol._used else None
