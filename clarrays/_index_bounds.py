"""Checks that index arrays are in range, wherever they live."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64
from clarrays._core.host_reads import defer
from clarrays._core.saved import watchers_of
from clarrays._core.trace import open_traces
from clarrays._index_keys import on_device, wrapped
from clarrays._primitives.reduce import Reduction, reduce_op
from clarrays._primitives.scalar import ScalarOp, promoted
from clarrays._runtime.device import Device

# The largest of i and, for negative i, of -i - 1: an axis must be longer than that.
_REACH = Reduction("reach", ScalarOp("farther", promoted, {"i": "max(x < 0 ? ~x : x, y < 0 ? ~y : y)"}), lambda _: 0)


class BoundsChecks:
    """The checks of one operation. A write calls `finish` first; a read does so last, and so hides the wait.

    Checking a device array takes a kernel, and the answer is kept until that array is next written to.
    """

    def __init__(self) -> None:
        self._waiting: list[tuple[CLArray, int, int, Callable[[], int]]] = []

    def add(self, index: Any, axis: int, size: int, device: Device) -> CLArray:
        """Start checking that `index` fits `axis`, of length `size`, and return it on the device."""
        if isinstance(index, np.ndarray):
            _raise_if_outside(index, axis, size)
        elif index.size and not (open_traces and defer(partial(_start, axis, size), index)):
            known = watchers_of(index).facts.get("reach")
            if known is None or known[:2] != (index._layout, index._offset) or known[2] >= size:
                reach = bind(reduce_op(_REACH, tuple(range(index.ndim)), INT64), (index,))
                fetch = index.device._queue.start_reading_word(reach._storage.buffer)
                self._waiting.append((index, axis, size, fetch))
        return on_device(index, device)

    def finish(self) -> None:
        """Raise an IndexError for the first index that is out of range."""
        for index, axis, size, fetch in self._waiting:
            reach = fetch()
            watchers_of(index).facts["reach"] = index._layout, index._offset, reach
            if reach >= size:
                _raise_if_outside(index, axis, size)


def _start(axis: int, size: int, index: CLArray) -> Callable[[], None]:
    checks = BoundsChecks()
    checks.add(index, axis, size, index.device)
    return checks.finish


def _raise_if_outside(index: Any, axis: int, size: int) -> None:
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
