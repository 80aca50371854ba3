"""Builds `CLArray`'s operators and methods from the names of public functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from clarrays._core.upward import ca

if TYPE_CHECKING:
    from clarrays._core.array import CLArray

Binary: TypeAlias = "Callable[[CLArray, Any], CLArray]"

# Any other type gets the chance to handle the operator itself.
_HOST_OPERANDS = (int, float, complex, np.number, np.bool_, np.ndarray, list, tuple, range)


def _takes(name: str, array: CLArray, other: Any) -> bool:
    """A count, which in NumPy would be a scalar, leaves it to Python to repeat a list."""
    repeats = name == "multiply" and isinstance(other, list | tuple) and not array.ndim and array.dtype.kind in "iu"
    return isinstance(other, _HOST_OPERANDS) and not repeats


def forwarded(name: str) -> Callable[..., CLArray]:
    def method(self: CLArray, *arguments: Any, **options: Any) -> Any:
        return getattr(ca, name)(self, *arguments, **options)

    method.__name__, method.__doc__ = name, f"See `clarrays.{name}`."
    return method


def of_host_copy(name: str) -> Callable[..., Any]:
    def method(self: CLArray, *arguments: Any, **options: Any) -> Any:
        return getattr(self.get(), name)(*arguments, **options)

    method.__name__, method.__doc__ = name, f"`numpy.ndarray.{name}` of a copy on the host."
    return method


def unary(name: str) -> Callable[[CLArray], CLArray]:
    def method(self: CLArray) -> Any:
        return getattr(ca, name)(self)

    return method


def binary(name: str) -> Binary:
    def method(self: CLArray, other: Any) -> Any:
        if type(other) is type(self) or _takes(name, self, other):
            return getattr(ca, name)(self, other)
        return NotImplemented

    return method


def plain_binary(name: str) -> Binary:
    """For a ufunc with no argument handling of its own. It skips a call, which is a tenth of a small operation."""
    general = binary(name)

    def method(self: CLArray, other: Any) -> Any:
        if type(other) is type(self) or type(other) is float:
            return ca._core.bind.bind(getattr(ca, name)._plain, (self, other))
        return general(self, other)

    return method


def reflected(name: str) -> Binary:
    def method(self: CLArray, other: Any) -> Any:
        return getattr(ca, name)(other, self) if _takes(name, self, other) else NotImplemented

    return method


def in_place(name: str) -> Binary:
    def method(self: CLArray, other: Any) -> Any:
        return getattr(ca, name)(self, other, out=self)

    return method


def arithmetic(name: str, forward: Callable[[str], Binary] = plain_binary) -> tuple[Binary, Binary, Binary]:
    """The methods for `x + y`, `y + x` and `x += y`."""
    return forward(name), reflected(name), in_place(name)
