"""Checks that index arrays are in range, wherever they live."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clarrays._codegen.scalar import ScalarOp, promoted
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64
from clarrays._core.host_reads import defer
from clarrays._core.layout import Layout
from clarrays._core.saved import watchers_of
from clarrays._core.stack import open_transforms
from clarrays._core.trace import Check
from clarrays._core.views import layout_of, offset_of, storage_of
from clarrays._numpy.indexing.clipped import is_clipped_to
from clarrays._numpy.indexing.keys import on_device, wrapped
from clarrays._primitives.reduce.op import Reduction, reduce_op
from clarrays._runtime.device import Device

# Of two indices, the one that needs the longer axis. A negative i needs the same length as ~i, and loses a tie.
_FARTHER = "(x < 0 ? ~x : x) > (y < 0 ? ~y : y) ? x : (x < 0 ? ~x : x) < (y < 0 ? ~y : y) ? y : max(x, y)"
_FARTHEST = Reduction("reach", ScalarOp("farther", promoted, {"i": _FARTHER}), lambda _: 0)


@dataclass
class _Reach:
    """A view's farthest index. It is cached when the check starts, so that any later write invalidates it."""

    view: tuple[Layout, int]
    farthest: int | None = None  # until the device has answered


class BoundsChecks:
    """The bounds checks of one operation.

    Checking a device array takes a kernel, and the answer is kept until that array is next written to.
    A write calls `finish` before it starts. A read calls it afterwards, so that the wait overlaps the read.
    """

    def __init__(self) -> None:
        self._waiting: list[tuple[_Reach, int, int, Callable[[], int]]] = []

    def add(self, index: Any, axis: int, size: int, device: Device) -> CLArray:
        """Start checking that `index` fits `axis`, of length `size`, and return it on the device."""
        if isinstance(index, np.ndarray):
            _raise_if_outside(index, axis, size)
        elif index.size and not (open_transforms and _is_left_to_a_transform(index, axis, size)):
            facts, view = watchers_of(index).facts, (layout_of(index), offset_of(index))
            known = facts.get("reach")
            if known is None or known.view != view or known.farthest is None or not -size <= known.farthest < size:
                reach = facts["reach"] = _Reach(view)
                farthest = bind(reduce_op(_FARTHEST, tuple(range(index.ndim)), INT64), (index,))
                fetch = index.device._queue.start_reading_word(storage_of(farthest).buffer)
                self._waiting.append((reach, axis, size, fetch))
        return on_device(index, device)

    def finish(self) -> None:
        """Raise an IndexError for the first index that is out of range."""
        for reach, axis, size, fetch in self._waiting:
            reach.farthest = fetch()
            wrapped(reach.farthest, axis, size)


def _is_left_to_a_transform(index: CLArray, axis: int, size: int) -> bool:
    check = Check(index, range(-size, size), partial(wrapped, axis=axis, size=size), partial(_start, axis, size))
    return is_clipped_to(index, check.allowed) or defer(check)


def _start(axis: int, size: int, index: CLArray) -> Callable[[], None]:
    checks = BoundsChecks()
    checks.add(index, axis, size, index.device)
    return checks.finish


def _raise_if_outside(index: np.ndarray, axis: int, size: int) -> None:
    if index.size:
        signed = index.astype(INT64, copy=False)
        for extreme in (signed.max(), signed.min()):
            wrapped(int(extreme), axis, size)


def checked(index: Any, axis: int, size: int, device: Device) -> CLArray:
    """One index array on the device, known to be in range."""
    checks = BoundsChecks()
    moved = checks.add(index, axis, size, device)
    checks.finish()
    return moved
