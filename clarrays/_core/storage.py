"""The memory behind an array and all its views."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from clarrays._core.layout import Layout
from clarrays._core.refusals import ESCAPED
from clarrays._runtime.device import Device
from clarrays._runtime.memory import Buffer

if TYPE_CHECKING:
    from clarrays._core.array import CLArray
    from clarrays._core.saved import Watchers
    from clarrays._core.stack import Transform


class Mark:
    """What a transform attaches to a storage that it follows."""

    __slots__ = ("examples", "transform")

    def __init__(self, transform: Any, examples: CLArray | None = None) -> None:
        self.transform = transform
        # For a batch: the values of all the examples, along a first axis. The storage itself then holds none.
        self.examples = examples


class Storage:
    """A buffer on a device. `layout` is that of the array it was allocated for, which fills it exactly."""

    __slots__ = ("__weakref__", "buffer", "device", "layout", "made_in", "marks", "source", "token", "watchers")

    source: Any  # see `DeferredStorage`

    def __init__(self, device: Device, buffer: Buffer, layout: Layout) -> None:
        self.device = device
        self.buffer = buffer
        self.layout = layout
        self.marks: tuple[Mark, ...] = ()  # one for each open transform that follows it
        self.made_in: tuple[Transform, ...] = ()  # the batches that were open then
        # The saved views and cached facts that must be dealt with before a write.
        self.watchers: Watchers | None = None

    def mark_of(self, transform: Any) -> Any:
        for mark in self.marks:
            if mark.transform is transform:
                return mark
        return None


class DeferredStorage(Storage):
    """For a copy of one element that has not been made yet. See `elements.py`.

    Its `source` has that element's buffer and offset, its view, and the function that copies it. That is None once
    it has become a plain storage.
    """

    __slots__ = ()

    @property
    def buffer(self) -> Any:
        DeferredStorage.settle(self)
        return self.buffer

    @staticmethod
    def settle(storage: Storage) -> None:
        with storage.device._queue.lock:
            if type(storage) is DeferredStorage:
                _, element, copy = storage.source
                _own_buffer.__set__(storage, copy(element))
                storage.__class__, storage.source = Storage, None  # type: ignore[assignment]


_own_buffer: Any = vars(Storage)["buffer"]


class HollowStorage(Storage):
    """What a storage with memory becomes once its values differ by example."""

    __slots__ = ()

    @property
    def buffer(self) -> Any:
        raise TypeError(OUT_OF_BATCH)


OUT_OF_BATCH = (
    "vmap: this array differs by example, and has escaped from the mapped function; "
    "return it, or if a custom rule uses it, pass it as an argument"
)


class TracedStorage(Storage):
    """A storage with no memory, used while tracing. Each later call puts a real one in its place."""

    __slots__ = ()

    token: object  # its trace's

    def __init__(self, token: object, device: Device, layout: Layout) -> None:
        self.token, self.device, self.layout = token, device, layout
        self.marks, self.made_in, self.watchers = (), (), None

    @property
    def buffer(self) -> Any:
        raise TypeError(ESCAPED)

    def become(self, real: Storage) -> None:
        """Take over the memory of `real`, so that all views of this storage have values from now on."""
        storage: Storage = self
        storage.__class__ = Storage
        storage.buffer, storage.made_in = real.buffer, ()


def new_storage(device: Device, layout: Layout) -> Storage:
    return Storage(device, device._queue.memory.allocate(layout.nbytes), layout)
