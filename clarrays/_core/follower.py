"""What the transforms that mark storages have in common."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from clarrays._core.array import CLArray
from clarrays._core.stack import Result, Transform, open_transforms
from clarrays._core.storage import Mark, Storage

# The number of derivatives that are being taken around the running code. Marks do not tell that in a loop's body.
_order: ContextVar[int] = ContextVar("clarrays_derivatives", default=0)


def at_order(order: int, function: Callable[[], Result]) -> Result:
    """Call a function as if that many derivatives were being taken around it."""
    token = _order.set(order)
    try:
        return function()
    finally:
        _order.reset(token)


class Follower(Transform):
    """It sees the calls that use a storage which it has marked, while `run` runs."""

    differentiates = True

    def __init__(self) -> None:
        super().__init__()
        self.order = _order.get() + self.differentiates
        self._followed: WeakSet[Storage] = WeakSet()

    def run(self, function: Callable[[], Result]) -> Result:
        try:
            open_transforms.add(self.depth)
            return at_order(self.order, function)
        finally:
            try:
                self._close()
            finally:
                self._close()  # in case Ctrl-C cut the first short

    def _close(self) -> None:
        open_transforms.discard(self.depth)
        for storage in list(self._followed):
            self._forget(storage)
        self._followed.clear()

    def follows(self, x: Any) -> bool:
        return type(x) is CLArray and x._storage.mark_of(self) is not None

    def unseen(self, x: Any) -> Any:
        """`x`, or if this transform follows it, a copy that only the others follow."""
        if self.follows(x):
            x = x.copy("K")
            self._forget(x._storage)
        return x

    def _mark(self, storage: Storage, mark: Mark) -> Any:
        self._followed.add(storage)
        storage.marks += (mark,)
        return mark

    def _forget(self, storage: Storage) -> None:
        storage.marks = tuple(mark for mark in storage.marks if mark.transform is not self)
