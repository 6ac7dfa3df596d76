"""Gives a module behaviour of ours, while it stays an instance of the class that its model knows."""

from __future__ import annotations

from typing import Any

_made: dict[tuple[type, type], type[Any]] = {}


def derive(first: type, second: type) -> type[Any]:
    """The class with these two bases. It has the name of the one that is not ours."""

    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return _blank, bases, self.__getstate__()

    bases = first, second
    if bases not in _made:
        name = (second if first.__module__.startswith("narrowblas.") else first).__name__
        _made[bases] = type(name, bases, {"__reduce_ex__": reduce, "__module__": __name__})
    return _made[bases]


def _blank(first: type, second: type) -> Any:
    return object.__new__(derive(first, second))
