"""The values that a loop hands from step to step. They live in arrays of the loop's own, which each step rewrites."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, inferred, is_complex, is_exact, is_inexact, real_part
from clarrays._core.layout import contiguous
from clarrays._core.stack import adopted
from clarrays._core.trees import leaves, leaves_like, paths, require_declared_arrays, with_leaves
from clarrays._core.views import storage_of
from clarrays._primitives.map.filling import copied_as
from clarrays._runtime.device import Device
from clarrays._transforms.control_flow.composite import assign_together
from clarrays._transforms.control_flow.drafts import Draft

_WEAK = (bool, int, float, complex)
_MOST_RETRIES = 3


class Carry:
    """A Python number in `init` has no dtype of its own, as in NumPy. It takes the one that suits the loop."""

    def __init__(self, name: str, init: Any, device: Device, beside: Sequence[CLArray]) -> None:
        require_declared_arrays(init, name)
        self._name, self._init, self._device = name, init, device
        self._given = [x if isinstance(x, CLArray) or is_weak(x) else CLArray(x, device=device) for x in leaves(init)]
        self._precision = _precision([*beside, *(x for x in self._given if isinstance(x, CLArray))])
        self._dtypes = [self._suited(np.result_type(x)) if is_weak(x) else x.dtype for x in self._given]
        self.arrays: list[CLArray] = []

    def _suited(self, dtype: DType) -> DType:
        if is_inexact(dtype) and self._precision is not None:
            return np.result_type(self._precision, 1j if is_complex(dtype) else 1.0)
        return inferred(dtype, self._device)

    def traced(self, trace: Callable[[], Draft]) -> Draft:
        """Call `trace`, whose function uses `tree` and `replace`. And again, if a number needs another dtype."""
        for attempt in itertools.count():
            self._may_retry, self._needs_retry = attempt < _MOST_RETRIES, False
            self.arrays = [
                copied_as(x, contiguous(dtype, np.shape(x)), self._device)
                for x, dtype in zip(self._given, self._dtypes, strict=True)
            ]
            draft = trace()
            if not attempt and self._precision is None:  # only the arrays that the body uses can tell
                own = {storage_of(adopted(x)) for x in self.arrays}
                self._precision = _precision([x for x in draft.outside.values() if storage_of(adopted(x)) not in own])
                suited = [self._suited(t) if is_weak(x) else t for x, t in zip(self._given, self._dtypes, strict=True)]
                self._needs_retry |= suited != self._dtypes
                self._dtypes = suited
            if not self._needs_retry:
                break
        return draft

    @property
    def tree(self) -> Any:
        """A body gets its own stand-ins, so that one which outlives its step is refused and not read later."""
        return with_leaves(self._init, map(adopted, self.arrays))

    def replace(self, new: Any) -> None:
        """Write the next step's values."""
        values = leaves_like(self._init, new, f"{self._name}: the new carry")
        checked = list(map(self._checked, itertools.count(), values, paths(self._init, "carry")))
        if not self._needs_retry:
            assign_together(self.arrays, checked)

    def _checked(self, place: int, value: Any, path: str) -> CLArray:
        old = self.arrays[place]
        if is_weak(value) and np.result_type(old.dtype, value) == old.dtype:
            value = copied_as(value, contiguous(old.dtype, ()), self._device)
        x: CLArray = value if isinstance(value, CLArray) else CLArray(value, device=self._device)
        given = self._given[place]
        if x.dtype != old.dtype and self._may_retry and is_weak(given) and np.result_type(x.dtype, given) == x.dtype:
            self._dtypes[place] = x.dtype if is_inexact(old.dtype) or is_exact(x.dtype) else self._suited(x.dtype)
            self._needs_retry = True
        elif x.shape != old.shape or (x.dtype != old.dtype and not self._is_undecided):
            raise TypeError(
                f"{self._name}: {path} starts as {old.dtype} of shape {old.shape}, but the body returns {x.dtype} of "
                f"shape {x.shape}; a carry must keep its shape and dtype, so start it as it will be"
            )
        else:
            self._needs_retry |= x.dtype != old.dtype
        return x

    @property
    def _is_undecided(self) -> bool:
        """Whether a dtype that differs may only be due to that of a number."""
        return self._may_retry and any(map(is_weak, self._given))


def is_weak(x: Any) -> bool:
    return x.__class__ in _WEAK  # a traced number gives the class of its value


def _precision(arrays: Iterable[CLArray]) -> DType | None:
    dtypes = {real_part(x.dtype) for x in arrays if is_inexact(x.dtype)}
    return np.result_type(*dtypes) if dtypes else None
