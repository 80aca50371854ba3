"""Global memory of a kernel's own: for a large temporary, or for the lanes' own copies of an operand."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from clarrays._core.layout import Layout, contiguous
from clarrays._core.storage import Storage
from clarrays._loop_kernels.nest import Task, View
from clarrays._loop_kernels.placement import Home, Placement
from clarrays._primitives.map.filling import ASSIGN
from clarrays._primitives.reduce.op import SUM, reduce_op
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch


class Spare(NamedTuple):
    storage: Storage
    copies: int  # one for each position along the lanes' axes that the storage lacks
    is_interleaved: bool  # the copies of an element lie side by side, as suits adjacent lanes
    is_sum: bool

    @property
    def layout(self) -> Layout:
        own = self.storage.layout
        return contiguous(own.dtype, (self.copies, own.size), (1, 0) if self.is_interleaved else (0, 1))

    def gathered(self, copies: ArrayArgument, operand: ArrayArgument) -> Iterator[Launch]:
        """The launches that write the sum of the copies to the operand, or else the first."""
        device, first = self.storage.device, self.layout.permuted([1])
        flat = contiguous(first.dtype, first.shape)
        if self.is_sum:
            total, plan = ArrayArgument(Scratch(flat.nbytes)), reduce_op(SUM, (0,), flat.dtype).plan
            yield from plan(device, [self.layout], [None]).launches_on(copies, total)
            copies, first = total, flat
        yield from ASSIGN.plan(device, [first], [flat]).launches_on(copies, operand)


def spares_of(placement: Placement, task: Task) -> list[Spare]:
    """Lanes that share an operand may all read it, or one may write it, but not both."""
    lanes, style, given, outside = placement.lanes, placement.style, task.given, set(task.outside)
    read = {x.storage for sweep in placement.passes for x in sweep.inputs if isinstance(x, View)}
    read.update(x.storage for sweep in placement.passes for x in sweep.results if x.part or sweep.form.reads_results)
    spares = []
    for storage in lanes.of_storages:
        copies = math.prod(lanes.shape[x] for x in lanes.lacking(storage))
        is_global, is_sum = placement.homes[storage] is Home.GLOBAL, storage in lanes.sums
        is_contended = copies > 1 and (is_sum or storage in (read if is_global else given))
        if is_contended if storage in outside else is_global:
            spares.append(Spare(storage, copies, style.team == 1 and not style.has_stack, is_sum))
    return spares
