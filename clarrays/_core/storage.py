"""The memory behind an array and all its views."""

from __future__ import annotations

from typing import TYPE_CHECKING

from clarrays._core.layout import Layout
from clarrays._runtime.device import Device
from clarrays._runtime.memory import Buffer

if TYPE_CHECKING:
    from clarrays._core.saved import Watchers
    from clarrays._core.tape import Node


class Storage:
    """A buffer, filled exactly by `layout`, the layout of the array that it was made for."""

    __slots__ = ("__weakref__", "buffer", "device", "layout", "nodes", "watchers")

    def __init__(self, device: Device, buffer: Buffer, layout: Layout) -> None:
        self.device = device
        self.buffer = buffer
        self.layout = layout
        # Its identity on each open tape that follows it.
        self.nodes: tuple[Node, ...] = ()
        # Whoever must hear of a write before it happens.
        self.watchers: Watchers | None = None
