"""`x[i]` is a copy of one element, as in NumPy. It is mostly used at once and dropped, so the copy is put off.

Until then, direct calls and reads by the host take the element from `x`. Any other use makes the copy, and so does a
write that could change the element.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from clarrays._core.layout import Layout, byte_range
from clarrays._core.storage import DeferredStorage, Storage

if TYPE_CHECKING:
    from clarrays._core.array import CLArray

# Each keeps its source's memory in use, so they are few, and their sources small.
_MOST_DEFERRED, LARGEST_SOURCE_BYTES = 8, 16 << 20

_deferred: set[weakref.ref[Storage]] = set()
_forget = _deferred.discard


def deferred_copy(element: CLArray, layout: Layout, copy: Callable[[CLArray], Any]) -> Storage:
    """A storage for a copy of the 0-d view `element`, which `copy` will make. It returns a buffer."""
    if len(_deferred) >= _MOST_DEFERRED:
        settle_all()
    source = element._storage
    storage = object.__new__(DeferredStorage)
    storage.device, storage.layout, storage.watchers = source.device, layout, None
    storage.marks = storage.made_in = ()
    storage.source = (source.buffer, element._offset), element, copy
    _deferred.add(weakref.ref(storage, _forget))
    return storage


def place_of(x: CLArray) -> tuple[Any, int]:
    """The buffer that holds the scalar `x`, and its offset there. This holds until the queue's lock is released."""
    storage = x._storage
    if type(storage) is DeferredStorage and x._layout.dtype is storage.layout.dtype:
        return storage.source[0]
    return storage.buffer, x._offset


def settle_before_write(target: CLArray) -> None:
    for reference in tuple(_deferred) if _deferred else ():
        if (storage := reference()) and (source := storage.source) and source[1]._storage is target._storage:
            start, end = byte_range(source[1]._layout, source[1]._offset)
            first, last = byte_range(target._layout, target._offset)
            if start < last and first < end:
                DeferredStorage.settle(storage)


def settle_all() -> None:
    for reference in tuple(_deferred):
        if storage := reference():
            DeferredStorage.settle(storage)
            _forget(reference)
