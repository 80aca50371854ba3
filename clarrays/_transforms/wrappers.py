"""What a transform returns. A closure would not do: a deep copy of one still calls the original's bound method."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import reduce, update_wrapper
from types import MethodType
from typing import Any


class Wrapper:
    """Stands for a function: it has its name, binds as a method, and is copied or pickled by wrapping it again."""

    # `functools.wraps` overwrites `__wrapped__` and the entries of `__dict__`, so all that a call needs is in slots.
    __slots__ = ("__dict__", "__weakref__", "_function")

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        self._function = function

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    def _recipe(self) -> tuple[Any, ...]:
        """How to make another, in the form of `__reduce__`."""
        return type(self), (self._function,)

    def __reduce__(self) -> tuple[Any, ...] | str:
        """A decorated function is found by its name, which now belongs to this."""
        name = getattr(self, "__qualname__", "")
        found = reduce(
            lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(self.__module__)
        )
        return name if found is self else self._recipe()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)  # type: ignore[arg-type]

    def __set_name__(self, owner: type, name: str) -> None:
        """A bound method is pickled by name, which after `slope = grad(loss)` in a class would still be "loss"."""
        self.__name__ = name


class Transformed(Wrapper):
    """The result of `transform(function, *settings)`, which runs `call`."""

    __slots__ = ("_call", "_settings", "_transform")

    def __init__(
        self, call: Callable[..., Any], transform: Callable[..., Any], function: Callable[..., Any], *settings: Any
    ) -> None:
        super().__init__(function)
        self._call, self._transform, self._settings = call, transform, settings

    def _recipe(self) -> tuple[Any, ...]:
        return self._transform, (self._function, *self._settings)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return self._call(*arguments, **options)

    def __repr__(self) -> str:
        return f"{self._transform.__name__}({self._function!r})"
