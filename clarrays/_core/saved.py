"""Values kept for later, which are copied only when something is about to overwrite them."""

from __future__ import annotations

from functools import lru_cache
from typing import Any
from weakref import WeakSet

from clarrays._core.array import CLArray, differs_by_example, require_no_gradient
from clarrays._core.elements import settle_before_write
from clarrays._core.layout import Layout, byte_range
from clarrays._core.refusals import require_no_trace
from clarrays._core.stack import active_trace, beneath, next_depth
from clarrays._core.storage import Storage
from clarrays._core.views import whole_of, with_layout, without_broadcast

Bounds = tuple[tuple[int, int], ...]  # ranges of bytes

shared_storages: WeakSet[Storage] = WeakSet()  # those that another library may use at any time


class Saved:
    """Holds an array's present values. If its storage is about to be overwritten, `array` is replaced by a copy."""

    __slots__ = ("__weakref__", "array", "depth", "is_copy")

    def __init__(self, array: CLArray) -> None:
        watchers = watchers_of(array)
        # A view of its own, as the shape of `array` can be assigned.
        self.array = snapshot(array) if watchers.is_shared else with_layout(array, array._layout)
        self.depth, self.is_copy = next_depth(), watchers.is_shared  # traces of a greater depth are opened later
        watchers_of(self.array).add(self)

    def replace_by(self, copy: CLArray) -> None:
        watchers_of(self.array).discard(self)
        self.array, self.is_copy = copy, True
        watchers_of(copy).add(self)  # a user's rule may write to what it is given


def saved(x: Any) -> Any:
    """An array as `Saved`, and anything else as it is."""
    return Saved(x) if isinstance(x, CLArray) else x


def restored(x: Any) -> Any:
    """A trace that began after the saving gets a read-only copy, as its replays would miss one that is made later."""
    if not isinstance(x, Saved):
        return x
    trace, first_since = active_trace(), None
    while trace and trace.depth > x.depth:
        trace, first_since = trace.parent, trace
    if first_since and not x.is_copy:
        x.replace_by(beneath(first_since, snapshot, x.array))
    return with_layout(x.array, x.array._layout.as_read_only()) if first_since else x.array


class Watchers:
    """The saved views of one storage, and the cached facts about its values."""

    def __init__(self) -> None:
        self._saved: WeakSet[Saved] = WeakSet()
        self._facts: dict[Any, Any] = {}
        self.is_shared = False  # with another library, which may write without telling us
        # Bounds around all the saved views, so that a write outside them need not look at each view.
        self._bounds: Bounds = ()

    @property
    def facts(self) -> dict[Any, Any]:
        """Results cached from the values, such as the range of an index array. A write clears them."""
        return {} if self.is_shared else self._facts

    def add(self, saved: Saved) -> None:
        if not saved.array.size:
            return
        self._saved.add(saved)
        bounds = _bounds_of(saved.array)
        if self._bounds and bounds != self._bounds:
            pairs = zip(bounds, self._bounds, strict=True)
            bounds = tuple((min(new[0], old[0]), max(new[1], old[1])) for new, old in pairs)
        self._bounds = bounds

    def discard(self, saved: Saved) -> None:
        self._saved.discard(saved)

    def before_write(self, target: CLArray) -> None:
        """Clear the facts, and replace the saved views by copies, unless `target` is outside their bounds."""
        self._facts.clear()
        settle_before_write(target)
        if not self._bounds:
            return
        if any(new[1] <= old[0] or old[1] <= new[0] for new, old in zip(_bounds_of(target), self._bounds, strict=True)):
            return
        copies: dict[tuple[object, int], CLArray] = {}
        for saved in list(self._saved):
            view = saved.array._layout, saved.array._offset
            if view not in copies:
                copies[view] = snapshot(saved.array)
            saved.replace_by(copies[view])
        self._bounds = ()


def _bounds_of(view: CLArray) -> Bounds:
    return _bounds(view._storage.layout, view._layout, view._offset)


@lru_cache(maxsize=1024)
def _bounds(whole: Layout, layout: Layout, offset: int) -> Bounds:
    """The ranges of bytes that a view reaches.

    The first is within the whole storage. The others are within one step along each of the storage's axes, such as one
    row. Those tell a matrix's columns apart, whose first ranges overlap.
    """
    bounds = [byte_range(layout, offset)]
    for stride in whole.strides:
        if stride > 1:
            period, spare = divmod(stride * whole.dtype.itemsize, layout.dtype.itemsize)
            if spare:  # a view of another dtype, whose elements straddle these steps
                bounds.append((0, stride * whole.dtype.itemsize))
                continue
            inside = layout.viewed(layout.shape, [step if step % period else 0 for step in layout.strides])
            start, end = byte_range(inside, offset % period)
            length = period * layout.dtype.itemsize
            bounds.append((start, end) if start >= 0 and end <= length else (0, length))
    return tuple(bounds)


def watchers_of(array: CLArray) -> Watchers:
    storage = array._storage
    if storage.watchers is None:
        storage.watchers = Watchers()
    return storage.watchers


def move_watchers(old: Storage) -> None:
    """For when the views of `old` have become those of another storage."""
    for saved in list(old.watchers._saved) if old.watchers else ():
        watchers_of(saved.array).add(saved)


def announce_write(target: CLArray) -> None:
    """To be called before a kernel writes to an array that may have been saved."""
    if target._storage.watchers is not None:
        target._storage.watchers.before_write(target)


def share(name: str, array: CLArray) -> None:
    """Prepare an array's storage for another library, which may write to it without calling `announce_write`."""
    require_no_trace()
    if differs_by_example(array):
        raise TypeError(f"{name}: this array differs by example, and vmap cannot batch other libraries' kernels")
    require_no_gradient(
        array, f"{name}: no gradient can flow through other libraries' kernels; call them in a custom_vjp"
    )
    watchers = watchers_of(array)
    watchers.before_write(whole_of(array))
    watchers.is_shared = True
    shared_storages.add(array._storage)


def snapshot(x: CLArray) -> CLArray:
    """A copy, for reading only, whose broadcast axes still take no memory."""
    compact = without_broadcast(x).copy("K")
    return with_layout(compact, compact._layout.viewed(x.shape, compact._layout.strides_within(x.shape)))
