"""The memory behind an array and all its views."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from clarrays._core.layout import Layout
from clarrays._core.refusals import ESCAPED
from clarrays._runtime.device import Device
from clarrays._runtime.memory import Buffer

if TYPE_CHECKING:
    from clarrays._core.saved import Watchers
    from clarrays._core.tape import Variable


class Storage:
    """A buffer on a device. `layout` is that of the array it was allocated for, which fills it exactly."""

    __slots__ = ("__weakref__", "buffer", "device", "layout", "variables", "watchers")

    def __init__(self, device: Device, buffer: Buffer, layout: Layout) -> None:
        self.device = device
        self.buffer = buffer
        self.layout = layout
        # Its variable on each open tape that follows it.
        self.variables: tuple[Variable, ...] = ()
        # The saved views and cached facts that must be dealt with before a write.
        self.watchers: Watchers | None = None


class TracedStorage(Storage):
    """A storage with no memory, used while tracing. Each later call puts a real one in its place."""

    __slots__ = ("token",)

    def __init__(self, token: object, device: Device, layout: Layout) -> None:
        self.token, self.device, self.layout, self.variables, self.watchers = token, device, layout, (), None

    @property
    def buffer(self) -> Any:
        raise TypeError(ESCAPED)
