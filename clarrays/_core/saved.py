"""Values kept for later, which are copied only when something is about to overwrite them."""

from __future__ import annotations

from weakref import WeakSet

from clarrays._core.array import CLArray
from clarrays._core.layout import byte_range


class Saved:
    """`array` keeps the values that it had when it was saved."""

    __slots__ = ("__weakref__", "array")

    def __init__(self, array: CLArray) -> None:
        self.array = array
        watchers_of(array).add(self)


class Watchers:
    """The saved views of one storage, and what is known of its values."""

    def __init__(self) -> None:
        self._saved: WeakSet[Saved] = WeakSet()
        # The view last used as an index, as its layout and offset, and the length that an axis must exceed.
        self.checked_index: tuple[object, int, int] | None = None
        # Bounds on them all, so that filling an array step by step does not scan the earlier steps.
        self._start, self._end = 2**63, 0

    def add(self, saved: Saved) -> None:
        self._saved.add(saved)
        start, end = byte_range(saved.array._layout, saved.array._offset)
        self._start, self._end = min(self._start, start), max(self._end, end)

    def before_write(self, target: CLArray) -> None:
        """Move the views to copies of their own, unless `target` lies clear of them all."""
        self.checked_index = None
        start, end = byte_range(target._layout, target._offset)
        if end <= self._start or self._end <= start:
            return
        copies: dict[tuple[object, int], CLArray] = {}
        for saved in list(self._saved):
            view = saved.array._layout, saved.array._offset
            if view not in copies:
                copies[view] = saved.array._snapshot()
            saved.array = copies[view]
            self._saved.discard(saved)
        self._start, self._end = 2**63, 0


def watchers_of(array: CLArray) -> Watchers:
    storage = array._storage
    if storage.watchers is None:
        storage.watchers = Watchers()
    return storage.watchers
