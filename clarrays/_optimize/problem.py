"""What the solvers share: a user's function as plain data, the box of bounds, and the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT32, is_complex, is_real_float
from clarrays._core.host_reads import refuse_if
from clarrays._core.trees import leaves
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.manipulation.joining import stack
from clarrays._numpy.manipulation.shapes import broadcast_to
from clarrays._numpy.ordering.searching import where
from clarrays._runtime.device import Device
from clarrays._transforms.control_flow.traced import Traced
from clarrays._transforms.jit.jitted import jit

RUNNING = -9  # the status of a solver that has not ended
_DIFFERENCES = ("2-point", "3-point", "cs")


class OptimizeResult(dict[str, Any]):
    """A dict of arrays, whose items are also attributes."""

    _messages: ClassVar[Mapping[int, str]] = {}

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    @property
    def message(self) -> Any:
        """`status` in words, which reads it to the host. For a batch of results, it is an array of strings."""
        if "message" in self:
            return self["message"]
        words = np.vectorize(self._messages.__getitem__, otypes=[object])(np.asarray(self.status))
        return words[()]


@dataclass(frozen=True)
class Box:
    lower: CLArray
    upper: CLArray

    @staticmethod
    def of(name: str, lower: Any, upper: Any, x: CLArray, allows_equal: bool) -> Box | None:
        """None if no bound is finite."""
        on_host = not any(isinstance(part, CLArray) for part in leaves([lower, upper]))
        ends: list[Any] = [np.asarray(y, float) if on_host else real_array(name, y, x.device) for y in (lower, upper)]
        if any(end.shape not in ((), (1,), x.shape) for end in ends):
            raise ValueError(f"{name}: the bounds must be single numbers, or one for each of the {x.size} parameters")
        is_ordered = ends[0] <= ends[1] if allows_equal else ends[0] < ends[1]
        refuse_if(~is_ordered.all(), f"{name}: each lower bound must be less than its upper bound")
        if on_host and (ends[0] == -np.inf).all() and (ends[1] == np.inf).all():
            return None
        return Box(*(broadcast_to(asarray(end, x.dtype, device=x.device), x.shape) for end in ends))


@dataclass(frozen=True)
class Problem:
    """`function` gives a value, and its derivative too if the user supplied that."""

    function: Traced
    box: Box | None
    settings: Any = field(metadata={"static": True})

    def solve(self, x: CLArray) -> dict[str, Any]:
        """Iterate from `x`. The result has `x`, `success` and whatever else has no gradient."""
        raise NotImplementedError

    def at(self, x: CLArray) -> dict[str, CLArray]:
        """The items of the result that are functions of the optimum."""
        raise NotImplementedError

    def gradient(self, x: CLArray) -> CLArray:
        raise NotImplementedError

    def clipped(self, x: CLArray) -> CLArray:
        box = self.box
        return x if box is None else where(x < box.lower, box.lower, where(x > box.upper, box.upper, x))

    def is_held(self, x: CLArray, gradient: CLArray) -> Any:
        """For each parameter, whether a bound stops it from going downhill."""
        box = self.box
        return False if box is None else (x <= box.lower) & (gradient >= 0) | (x >= box.upper) & (gradient <= 0)

    def free_part(self, vector: CLArray, is_held: Any) -> CLArray:
        return vector if self.box is None else where(is_held, 0, vector)

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`jit(function)`, which later problems with the same steps share, unless those keep memory alive."""
        if any(getattr(op, "holds_memory", False) for op in self.function.body.all_ops):
            return jit(function)
        return _shared_jit(function, self.function.body, self.settings)


@lru_cache(maxsize=64)
def _shared_jit(function: Callable[..., Any], *key: Any) -> jit:
    return jit(function)


def real_array(name: str, x: Any, device: Device | None = None) -> CLArray:
    """`x` may be a list of device arrays and numbers."""
    if isinstance(x, list | tuple) and any(isinstance(part, CLArray) for part in leaves(x)):
        model = next(part for part in leaves(x) if isinstance(part, CLArray))
        x = stack([model.dtype.type(y) if _is_weak(y, model) else real_array(name, y, model.device) for y in x])
    array = x if isinstance(x, CLArray) else asarray(x, device=device)
    if is_complex(array.dtype):
        raise ValueError(f"{name}: takes and returns only real values, not {array.dtype}")
    return array


def _is_weak(number: Any, beside: CLArray) -> bool:
    return type(number) in (int, float) and is_real_float(beside.dtype)


def traced_from(name: str, function: Callable[[CLArray], Any], x0: Any) -> tuple[Traced, CLArray]:
    """Also gives `x0` as a vector. Python's numbers and integers take the precision of the function's data."""

    def in_precision(x: CLArray) -> list[CLArray]:
        return [y.astype(x.dtype) for y in function(x)]

    x = real_array(name, x0)
    if x.ndim > 1 or not x.size:
        raise ValueError(f"{name}: the start must be a number or a vector of them, not of shape {x.shape}")
    has_precision = is_real_float(x.dtype) and any(hasattr(part, "dtype") for part in leaves(x0))
    dtype = np.promote_types(x.dtype, FLOAT32) if has_precision else asarray(0.0, device=x.device).dtype
    x = x.reshape(-1).astype(dtype, copy=False)
    traced = Traced.of(name, in_precision, x)
    sizes = [array.itemsize for array in traced.arrays if is_real_float(array.dtype) and array.ndim]
    if not has_precision and sizes and max(sizes) < x.itemsize:
        x = x.astype(FLOAT32)
        traced = Traced.of(name, in_precision, x)
    return traced, x


def is_own_derivative(name: str, jac: Any) -> bool:
    """Whether the user supplies it. Where SciPy takes differences, we take exact derivatives."""
    if not (callable(jac) or jac is None or (isinstance(jac, str) and jac in _DIFFERENCES)):
        raise ValueError(f"{name}: jac must be a function, None or one of {_DIFFERENCES}, not {jac!r}")
    return callable(jac)
