"""Checks that an index array is in range, wherever it lives."""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64
from clarrays._core.saved import watchers_of
from clarrays._index_keys import on_device, wrapped
from clarrays._primitives.reduce import Reduce, Reduction
from clarrays._primitives.scalar import ScalarOp, promoted
from clarrays._runtime.device import Device

# The largest of i and, for negative i, of -i - 1: an axis must be longer than that.
_REACH = Reduction("reach", ScalarOp("farther", promoted, {"i": "max(x, y < 0 ? ~y : y)"}), lambda _: 0)


def checked(index: Any, axis: int, size: int, device: Device) -> CLArray:
    """`index` on the device, or an IndexError if it does not fit `axis`, which has length `size`.

    A device array costs a kernel and a wait. The answer is kept until that array is next written to.
    """
    if index.size and (size <= _reach(index)):
        signed = index.astype(INT64)
        for extreme in (signed.max(), signed.min()):
            wrapped(int(extreme), axis, size)
    return on_device(index, device)


def _reach(index: Any) -> int:
    if isinstance(index, np.ndarray):
        signed = index.astype(INT64, copy=False)
        return max(int(signed.max()), ~int(signed.min()))
    watchers, view = watchers_of(index), (index._layout, index._offset)
    known = watchers.checked_index
    if known is None or known[0] != view:
        distinct = index._without_broadcast()
        known = view, int(bind(Reduce(_REACH, tuple(range(index.ndim)), INT64), (distinct,)))
        watchers.checked_index = known
    return known[1]
