"""Builds `CLArray`'s operators and methods from public functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from inspect import Parameter, getdoc, signature
from numbers import Number
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import is_integer
from clarrays._core.traced_number import SCALAR_CLASSES, SCALAR_TYPES
from clarrays._core.views import layout_of
from clarrays._numpy.arguments import DIRECT_TYPES, PandasData
from clarrays._numpy.ufuncs.arithmetic import multiply

P = ParamSpec("P")
R = TypeVar("R")
Binary: TypeAlias = "Callable[[CLArray, Any], CLArray]"

# Any other type gets the chance to handle the operator itself.
HOST_OPERANDS = (*SCALAR_CLASSES, np.ndarray, list, tuple, range, PandasData)


def _takes(function: Any, array: CLArray, other: Any) -> bool:
    """Whether the operator handles `other`. A 0-d integer times a list is left to Python, which repeats the list."""
    repeats = function is multiply and isinstance(other, list | tuple) and not array.ndim and is_integer(array.dtype)
    return isinstance(other, HOST_OPERANDS) and not repeats


def forwarded(function: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]:
    """`function` as a method, with its parameters and its text."""

    def method(self: CLArray, /, *arguments: P.args, **options: P.kwargs) -> R:
        return function(self, *arguments, **options)

    origin = f"This method is `clarrays.{function.__name__}`, with the array as its first argument."
    method.__name__, method.__doc__ = function.__name__, f"{getdoc(function)}\n\n{origin}"
    method.__qualname__, own = f"CLArray.{function.__name__}", signature(function)
    parameters = Parameter("self", Parameter.POSITIONAL_ONLY), *list(own.parameters.values())[1:]
    method.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    return method


def unary(function: Any) -> Callable[[CLArray], CLArray]:
    def method(self: CLArray) -> Any:
        return function(self)

    return method


def binary(function: Any) -> Binary:
    def method(self: CLArray, other: Any) -> Any:
        if type(other) is type(self) or type(other) in SCALAR_TYPES or _takes(function, self, other):
            return function(self, other)
        return NotImplemented

    return method


def equality(function: Any, name: str, unlike: Callable[[CLArray], CLArray]) -> Binary:
    """The method `name`, for `==` or `!=`. `unlike` answers for an object that equals no number, such as None.

    If both operands declined, Python would compare their identities, and give one bool for the whole array.
    """

    def method(self: CLArray, other: Any) -> Any:
        if type(other) is type(self) or type(other) is CLArray or _takes(function, self, other):
            return function(self, other)
        if (answer := getattr(type(other), name)(other, self)) is not NotImplemented:
            return answer
        is_data = isinstance(other, Number | Sequence) or hasattr(type(other), "__array__")
        return function(self, other) if is_data and not isinstance(other, str | bytes) else unlike(self)

    return method


def in_three_ways(function: Any, is_plain: bool = True) -> tuple[Binary, Binary, Binary]:
    """The methods for `x + y`, `y + x` and `x += y`. For a scalar the last is the first."""

    general, general_reflected = binary(function), reflected(function)

    def in_place(self: CLArray, other: Any) -> Any:
        return general(self, other) if layout_of(self).is_scalar else function(self, other, out=self)

    if not is_plain:
        return general, general_reflected, in_place
    # A ufunc with no argument handling of its own is skipped, as that call is much of a small operation's time.
    op = function._plain

    def forward(self: CLArray, other: Any) -> Any:
        return bind(op, (self, other)) if type(other) in DIRECT_TYPES else general(self, other)

    def backward(self: CLArray, other: Any) -> Any:
        return bind(op, (other, self)) if type(other) in DIRECT_TYPES else general_reflected(self, other)

    def into_self(self: CLArray, other: Any) -> Any:
        if type(other) in DIRECT_TYPES:
            return bind(op, (self, other), None if layout_of(self).is_scalar else self)
        return in_place(self, other)

    return forward, backward, into_self


def reflected(function: Any) -> Binary:
    def method(self: CLArray, other: Any) -> Any:
        return function(other, self) if _takes(function, self, other) else NotImplemented

    return method
