"""Floats that are arguments of a jitted function, such as a learning rate.

Arithmetic on them is recorded, and repeated on the host in each call. Any other use, such as a comparison or
`math.sqrt`, is recorded with its answer, and the trace is reused only for calls that give the same answer.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.dtypes import BFLOAT16
from clarrays._core.refusals import ESCAPED
from clarrays._core.stack import active_trace

NUMBER_TYPES = frozenset([float, complex, BFLOAT16.type, *(np.dtype(code).type for code in "efdFD")])
# For `isinstance`. bfloat16 is not among NumPy's numbers.
SCALAR_CLASSES = (int, float, complex, np.number, np.bool_, BFLOAT16.type)
_ABOUT_TYPES = (np.result_type, np.ndim, np.shape, np.size, np.iscomplexobj, np.isrealobj)


class _Formula(NamedTuple):
    function: Callable[..., Any]
    arguments: Sequence[Any]
    expected: Any  # the type of its value, or the answer of a condition


class Numbers:
    """The scalars of a trace: its float arguments, then the formulas that are computed from them on the host."""

    def __init__(self) -> None:
        self.token = object()
        self._count = 0
        self._formulas: list[_Formula] = []
        self._effects: list[Callable[[], Any]] = []

    def argument(self, value: Any) -> TracedNumber:
        self._count += 1
        return TracedNumber(self, self._count - 1, value)

    def derive(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        try:
            value = function(*map(value_of, arguments))
        except (ArithmeticError, ValueError):  # the function may catch it and go another way
            for x in arguments:
                pinned(x)
            raise
        is_number = type(value) in NUMBER_TYPES
        self._formulas.append(_Formula(function, arguments, type(value) if is_number else value))
        self._count += 1
        return TracedNumber(self, self._count - 1, value) if is_number else value

    def effect(self, function: Callable[[], Any], example: Any) -> TracedNumber:
        """A number that `function` will supply in each call. It is not run now, so only kernels may use the number."""
        self._effects.append(function)
        return TracedNumber(self, -len(self._effects), example)

    def evaluate(self, arguments: Sequence[Any]) -> list[Any] | None:
        """Every number's value for these arguments, or None if the trace does not hold for them."""
        values = list(arguments)
        for function, operands, expected in self._formulas:
            try:
                value = function(*[values[x._place] if type(x) is TracedNumber else x for x in operands])
            except (ArithmeticError, ValueError):  # the function may catch it
                return None
            if type(value) is not expected and value != expected:
                return None
            values.append(value)
        return values

    def with_effects(self, values: list[Any]) -> list[Any]:
        return values + [function() for function in self._effects][::-1] if self._effects else values


def value_of(x: Any) -> Any:
    """The value of `x` in the call being traced. Use it only for its type, as later calls have other values."""
    return x._value if type(x) is TracedNumber else x


def is_per_call(x: Any) -> bool:
    """Whether `x` is a number that each call of a traced function supplies anew."""
    return type(x) is TracedNumber


def per_call(function: Callable[[], Any], example: Any = None) -> Any:
    """`function()`, to be passed to a kernel. Under `jit`, it runs once in each call, and not while tracing."""
    trace = active_trace()
    return trace.numbers.effect(function, example) if trace else function()


def current_call() -> object:
    """Identifies the trace under way, so that an object can tell whether it was made there. None outside any."""
    trace = active_trace()
    return trace and trace.numbers.token


def computed(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` for scalars. If one of them is traced, this is recorded and repeated in each call."""
    for x in arguments:
        if type(x) is TracedNumber:
            trace = active_trace()
            if trace is None or x._numbers is not trace.numbers:
                raise TypeError(ESCAPED)
            return x._numbers.derive(function, arguments)
    return function(*arguments)


def _exact(value: Any) -> bytes:
    return np.asarray(value).tobytes()


def pinned(x: Any) -> Any:
    """The value of `x`. If it is traced, the trace becomes valid only for that exact value."""
    if type(x) is TracedNumber:
        computed(_exact, x)
    return value_of(x)


def _binary(function: Callable[[Any, Any], Any], *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: TracedNumber, other: Any) -> Any:
        if isinstance(other, list | tuple | range):  # which NumPy's scalars take for an array
            return function(other, pinned(self)) if reflected else function(pinned(self), other)
        if not isinstance(other, SCALAR_CLASSES):
            return NotImplemented
        return computed(function, other, self) if reflected else computed(function, self, other)

    return method


def _arithmetic(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], ...]:
    return _binary(function), _binary(function, reflected=True)


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *arguments: computed(function, self, *arguments)


def _pinning(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *arguments, **options: function(pinned(self), *arguments, **options)


class TracedNumber:
    """A float under `jit`. It does not subclass `float`, because C code could then read its value unnoticed."""

    __slots__ = ("_numbers", "_place", "_value")

    def __init__(self, numbers: Numbers, place: int, value: Any) -> None:
        self._numbers, self._place, self._value = numbers, place, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` sees."""
        return type(self._value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._value, name):
            raise AttributeError(f"{type(self._value).__name__!r} object has no attribute {name!r}")
        if name in ("real", "imag"):
            return computed(getattr, self, name)
        return getattr(self._value if name in ("dtype", "ndim", "shape", "size") else pinned(self), name)

    def __array_function__(self, function: Callable[..., Any], types: Any, arguments: Any, options: Any) -> Any:
        known = value_of if function in _ABOUT_TYPES else pinned

        def replaced(x: Any) -> Any:
            return type(x)(map(replaced, x)) if type(x) in (list, tuple) else known(x)

        return function(*replaced(arguments), **{name: replaced(x) for name, x in options.items()})

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        are_scalars = all(isinstance(x, SCALAR_CLASSES) for x in inputs)
        if method == "__call__" and not options and ufunc.nout == 1 and are_scalars:
            return computed(ufunc, *inputs)
        if any(hasattr(type(x), "_storage") for x in inputs):
            return NotImplemented  # the device array takes this number as it is
        return getattr(ufunc, method)(*map(pinned, inputs), **options)

    def __repr__(self) -> str:
        return repr(pinned(self) if active_trace() else self._value)

    def __str__(self) -> str:
        return str(pinned(self) if active_trace() else self._value)

    def __copy__(self, memo: object = None) -> TracedNumber:
        return self

    __deepcopy__ = __copy__

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __divmod__, __rdivmod__ = _arithmetic(divmod)
    __pow__, __rpow__ = _arithmetic(operator.pow)
    __lt__, __le__, __gt__, __ge__ = map(_binary, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = map(_binary, (operator.eq, operator.ne))
    __neg__, __pos__, __abs__ = _unary(operator.neg), _unary(operator.pos), _unary(abs)
    __bool__, __int__, __round__ = _unary(bool), _unary(int), _unary(round)
    __trunc__ = _unary(math.trunc)
    __float__, __complex__, __array__ = _pinning(float), _pinning(complex), _pinning(np.asarray)
    __hash__, __format__ = _pinning(hash), _pinning(format)


# What `bind` takes as a scalar.
SCALAR_TYPES = NUMBER_TYPES | {bool, int, *(np.dtype(code).type for code in "?bhilqBHILQ"), TracedNumber}
