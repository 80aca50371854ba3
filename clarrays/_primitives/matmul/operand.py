"""An array that a plan's launches read or write, and copies of it that lie as a kernel needs."""

from __future__ import annotations

from collections.abc import Generator
from typing import NamedTuple

from clarrays._core.layout import Layout, contiguous
from clarrays._primitives.map.filling import ASSIGN
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch


class Operand(NamedTuple):
    layout: Layout
    argument: ArrayArgument
    alignment: int = 1

    def copied(self, device: Device) -> Generator[Launch, None, Operand]:
        dense = contiguous(self.layout.dtype, self.layout.shape)
        target = ArrayArgument(Scratch(dense.nbytes))
        yield from ASSIGN.plan(device, [self.layout], [dense]).launches_on(self.argument, target)
        return Operand(dense, target, dense.widest_vector)
