"""What a transform returns. A closure would not do: a deep copy of one still calls the original's bound method."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import reduce, update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

P = ParamSpec("P")  # a function's parameters
Rest = ParamSpec("Rest")  # those after the first one or two
Owner = TypeVar("Owner", contravariant=True)
R = TypeVar("R", covariant=True)  # what the wrapper returns


class _Method(Protocol[Owner, Rest, R]):
    """The type of a wrapper whose function takes an `Owner` first."""

    @property
    def __wrapped__(self) -> Callable[Concatenate[Owner, Rest], R]: ...


class Wrapper(Generic[P, R]):
    """Stands for a function: it has its name, binds as a method, and is copied or pickled by wrapping it again."""

    # `functools.wraps` overwrites `__wrapped__` and the entries of `__dict__`, so all that a call needs is in slots.
    __slots__ = ("__dict__", "__weakref__", "_function")

    if TYPE_CHECKING:
        __name__: str
        __qualname__: str

        @property
        def __wrapped__(self) -> Callable[P, R]: ...

        # A transform turns numbers and NumPy's arrays into device arrays, so an argument need not have the type that
        # the function declares. The first two may have any, and all may in a call without keywords.
        @overload
        def __call__(self, /, *arguments: P.args, **options: P.kwargs) -> R: ...
        @overload
        def __call__(
            self: Wrapper[Concatenate[Any, Rest], R], first: Any, /, *arguments: Rest.args, **options: Rest.kwargs
        ) -> R: ...
        @overload
        def __call__(
            self: Wrapper[Concatenate[Any, Any, Rest], R],
            first: Any,
            second: Any,
            /,
            *arguments: Rest.args,
            **options: Rest.kwargs,
        ) -> R: ...
        @overload
        def __call__(self, first: Any, second: Any, third: Any, /, *arguments: Any) -> R: ...
        def __call__(self, /, *arguments: Any, **options: Any) -> Any: ...

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function, updated=())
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

    # Type checkers apply these to static and class methods too, so only a parameter of the instance's class is bound.
    # One that would even take None says nothing.
    @overload
    def __get__(self: _Method[None, ..., R], instance: object, owner: Any = None) -> Wrapper[..., R]: ...
    @overload
    def __get__(self: _Method[Owner, Rest, R], instance: Owner, owner: Any = None) -> Wrapper[Rest, R]: ...
    @overload
    def __get__(self, instance: object, owner: Any = None) -> Wrapper[..., R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __set_name__(self, owner: type, name: str) -> None:
        """A bound method is pickled by name, which after `slope = grad(loss)` in a class would still be "loss"."""
        self.__name__ = name


class Transformed(Wrapper[P, R]):
    """The result of `transform(function, *settings)`, which runs `call`."""

    __slots__ = ("_call", "_settings", "_transform")

    def __init__(
        self, call: Callable[..., R], transform: Callable[..., Any], function: Callable[P, Any], *settings: Any
    ) -> None:
        super().__init__(function)
        self._call, self._transform, self._settings = call, transform, settings

    def _recipe(self) -> tuple[Any, ...]:
        return self._transform, (self._function, *self._settings)

    if not TYPE_CHECKING:

        def __call__(self, /, *arguments: Any, **options: Any) -> Any:
            return self._call(*arguments, **options)

    def __repr__(self) -> str:
        return f"{self._transform.__name__}({self._function!r})"
