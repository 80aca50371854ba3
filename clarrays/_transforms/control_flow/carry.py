"""The values that a loop hands from step to step. They live in arrays of the loop's own, which each step rewrites.

A Python number among them, or among the results of a branch, goes to the device at full precision and in the role
`NUMBER`. There it still has no dtype of its own when it meets an array, which JAX calls being weakly typed.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, inferred, is_boolean
from clarrays._core.layout import Layout, Role, contiguous
from clarrays._core.stack import adopted
from clarrays._core.traced_number import value_of
from clarrays._core.trees import leaves, leaves_like, paths, require_declared_arrays, sparse_pairs, with_leaves
from clarrays._core.views import as_scalar, in_role, is_scalar, promoted_as, role_of
from clarrays._primitives.map.filling import copied_as
from clarrays._runtime.device import Device
from clarrays._transforms.control_flow.composite import assign_together
from clarrays._transforms.control_flow.drafts import Draft


class Carry:
    """A number in `init` stays one, unless the body returns an array in its place. Then it starts in that dtype."""

    def __init__(self, name: str, init: Any, device: Device) -> None:
        require_declared_arrays(init, name)
        self._name, self._init, self._device = name, with_leaves(init, leaves(init)), device
        self._given = [as_value(x, device) for x in leaves(init)]
        self._layouts = [_layout_for(x, device) for x in self._given]
        self._returned_roles = [layout.role for layout in self._layouts]
        self.arrays: list[CLArray] = []

    def traced(self, trace: Callable[[], Draft], is_sure_to_run: bool) -> Draft:
        """Call `trace`, whose function uses `tree` and `replace`. And again, if a number needs another dtype."""
        # A change in one number may show in the next only a trace later, and each may go from int to float to an array.
        changes = 3 * sum(map(is_weak, self._given)) + len(sparse_pairs(self._init, self._init))
        for retries in reversed(range(changes + 1)):
            self._may_retry, self._needs_retry = retries > 0, False
            self.arrays = list(map(copied_as, self._given, self._layouts, itertools.repeat(self._device)))
            draft = trace()
            if not self._needs_retry:
                break
        self.arrays = list(map(in_role, self.arrays, self._returned_roles))
        for old, kept in self._returned_zeros if is_sure_to_run else ():
            old._kept = kept
        return draft

    @property
    def tree(self) -> Any:
        """A body gets its own stand-ins, so that one which outlives its step is refused and not read later."""
        return with_leaves(self._init, map(adopted, self.arrays))

    def replace(self, new: Any) -> None:
        """Write the next step's values."""
        values = [as_value(x, self._device) for x in leaves_like(self._init, new, f"{self._name}: the new carry")]
        if self._may_retry:
            settled = list(map(self._settled, self._given, self._layouts, values))
            self._needs_retry, self._layouts = settled != self._layouts, settled
            for old, returned in sparse_pairs(self._init, new):
                kept = old._kept  # a later step may be given zeros that eager code would have dropped
                self._needs_retry |= old._made_from(old, returned, adds_zeros=kept != returned._kept)._kept != kept
        checked = list(map(self._checked, self._layouts, values, paths(self._init, "carry")))
        if not self._needs_retry:
            self._returned_roles = list(map(role_of, checked))
            self._returned_zeros = [(old, returned._kept) for old, returned in sparse_pairs(self._init, new)]
            assign_together(self.arrays, checked)

    def _settled(self, given: Any, old: Layout, value: Any) -> Layout:
        """The layout in which `given` should start, now that the body has made `value` of it."""
        new = _layout_for(value, self._device)
        if new.shape or not _adapts(given, new.dtype) or _adapts(value, old.dtype):
            return old
        return new if new.is_scalar else new.in_role(Role.SCALAR)

    def _checked(self, old: Layout, value: Any, path: str) -> CLArray:
        new = _layout_for(value, self._device)
        # A dtype that differs may be due to that of a number which has just changed.
        if new.shape != old.shape or not (new.dtype == old.dtype or _adapts(value, old.dtype) or self._needs_retry):
            raise TypeError(
                f"{self._name}: {path} starts as {old.dtype} of shape {old.shape}, but the body returns {new.dtype} of "
                f"shape {new.shape}; a carry must keep its shape and dtype, so start it as it will be"
            )
        x: CLArray = value
        return as_scalar(copied_as(x, old, self._device)) if _adapts(x, old.dtype) else x


def common_layout(pair: Sequence[Any], path: str, device: Device) -> Layout:
    """That of a result of `cond`, given the two branches' values. A number takes the dtype of the other's array."""
    first, second = (_layout_for(x, device) for x in pair)
    dtype = inferred(np.result_type(*map(_promoted_as, pair)), device)
    if first.shape != second.shape or any(not is_weak(x) and x.dtype != dtype for x in pair):
        one, other = (
            f"{type(_promoted_as(x)).__name__ if is_weak(x) else x.dtype} of shape {np.shape(x)}" for x in pair
        )
        raise TypeError(f"cond: {path} is {one} from if_true, but {other} from if_false; they must be the same")
    is_number = all(map(is_weak, pair)) and not is_boolean(dtype)
    role = Role.NUMBER if is_number else Role.SCALAR if first.is_scalar or second.is_scalar else Role.ARRAY
    return contiguous(dtype, first.shape).in_role(role)


def is_python_number(x: Any) -> bool:
    return x.__class__ in (bool, int, float, complex)  # a traced number gives the class of its value


def is_weak(x: Any) -> bool:
    """Whether `x` is a Python number, or stands for one on the device."""
    return is_python_number(x) or (is_scalar(x) and role_of(x) is Role.NUMBER)


def as_value(x: Any, device: Device) -> Any:
    """A Python number or a device array as it is, and anything else on the device."""
    if isinstance(x, CLArray) or is_python_number(x):
        return x
    return CLArray(x, device=device) if isinstance(x, np.ndarray) else as_scalar(CLArray(x, device=device))


def _layout_for(x: Any, device: Device) -> Layout:
    if isinstance(x, CLArray):
        return contiguous(x.dtype, x.shape).in_role(role_of(x))
    dtype = inferred(np.result_type(x), device)
    return contiguous(dtype, ()).in_role(Role.SCALAR if is_boolean(dtype) else Role.NUMBER)


def _promoted_as(x: Any) -> Any:
    return promoted_as(x) if isinstance(x, CLArray) else value_of(x)


def _adapts(x: Any, dtype: DType) -> bool:
    """Whether `x` is a number that takes this dtype when it meets an array of it."""
    return is_weak(x) and np.result_type(dtype, _promoted_as(x)) == dtype
