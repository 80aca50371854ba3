"""A fixed list of launches that runs many times, at little more than the driver's own cost.

From the second run on, each launch has a kernel object of its own that keeps its arguments. A run then sets only those
that have changed, and enqueues.
"""

from __future__ import annotations

import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import pyopencl as cl

from clarrays._runtime import programs
from clarrays._runtime.device import Device
from clarrays._runtime.driver import Enqueuer, set_bytes
from clarrays._runtime.launches import BufferOf, Launch, OffsetOf, ScalarOf, Scratch
from clarrays._runtime.memory import Buffer, Workspace
from clarrays._runtime.profile import active_profiles
from clarrays._runtime.queue import Queue

_LARGEST_HELD_BYTES = 64 << 20  # a kernel on more takes far longer than fetching its buffer from the pool does
_LAUNCHES_PER_FLUSH = 8


class Reading(NamedTuple):
    """Two int64 to fetch, once the launches before `place` have run."""

    place: int
    scratch: Scratch


class LaunchList:
    """`BufferOf` and `OffsetOf` name places in the `buffers` and `starts` of a run, and `ScalarOf` in its `numbers`."""

    def __init__(self, device: Device, launches: Sequence[Launch], reading: Reading | None = None) -> None:
        self._queue, self._launches, self._reading = device._queue, launches, reading
        self._slots, self._sizes = _shared_buffers(launches, reading.scratch if reading else None)
        self._can_bind = all(launch.items <= programs.MOST_ITEMS for launch in launches)
        self._has_run = False
        self._bound: _Bound | None = None

    def run(self, buffers: Sequence[Buffer], starts: Sequence[int], numbers: Sequence[Any]) -> list[int] | None:
        """Returns what was to be read. That is the only wait, and it comes after the last launch is enqueued."""
        if self._has_run and self._can_bind and not active_profiles.get():
            if self._bound is None:
                self._bound = _Bound(self._queue, self._launches, self._slots, self._sizes, self._reading)
            words = self._bound.run(buffers, starts, numbers)
        else:
            words, self._has_run = self._run_unbound(buffers, starts, numbers), True
        return words() if words else None

    def _run_unbound(
        self, buffers: Sequence[Buffer], starts: Sequence[int], numbers: Sequence[Any]
    ) -> Callable[[], list[int]] | None:
        scratch, words = list(map(self._queue.memory.allocate, self._sizes)), None

        def value(x: Any) -> Any:
            if isinstance(x, BufferOf):
                return buffers[x.operand]
            if isinstance(x, OffsetOf):
                return starts[x.operand] // x.itemsize + x.shift
            if isinstance(x, ScalarOf):
                return x.pack(numbers[x.operand])
            return (scratch[self._slots[x]] if x.nbytes else None) if isinstance(x, Scratch) else x

        filled = [list(map(value, launch.arguments)) for launch in self._launches]  # a scalar may be refused
        for done, ((kernel, items, group, _), arguments) in enumerate(zip(self._launches, filled, strict=True), 1):
            kernel.launcher(items, group)(arguments)
            if self._reading and self._reading.place == done:
                with self._queue.lock:
                    words = self._queue.start_reading(value(self._reading.scratch), 2)
        return words


def _shared_buffers(launches: Sequence[Launch], alone: Scratch | None) -> tuple[dict[Scratch, int], list[int]]:
    """A buffer for each `Scratch`, and the buffers' sizes. Those whose launches do not interleave share one."""
    uses = [[x for x in launch.arguments if isinstance(x, Scratch) and x.nbytes] for launch in launches]
    last_uses = {x: time for time, used in enumerate(uses) for x in used}
    slots: dict[Scratch, int] = {}
    sizes: list[int] = []
    free: list[int] = []
    for time, used in enumerate(uses):
        for x in sorted(dict.fromkeys(x for x in used if x not in slots), key=lambda x: -x.nbytes):
            if not free or x is alone:
                slots[x] = len(sizes)
                sizes.append(x.nbytes)
                continue
            # The smallest that is large enough, or else the one that has to grow the least.
            slot = slots[x] = min(free, key=lambda slot: (sizes[slot] < x.nbytes, abs(sizes[slot] - x.nbytes)))
            free.remove(slot)
            sizes[slot] = max(sizes[slot], x.nbytes)
        free += [slots[x] for x in dict.fromkeys(used) if last_uses[x] == time and x is not alone]
    return slots, sizes


class _Bound:
    """The kernel objects of a `LaunchList`, and for each value that can change, the arguments that take it."""

    def __init__(
        self,
        queue: Queue,
        launches: Sequence[Launch],
        slots: Mapping[Scratch, int],
        sizes: Sequence[int],
        reading: Reading | None,
    ) -> None:
        self._queue, self._count = queue, len(launches)
        order = sorted(range(len(sizes)), key=sizes.__getitem__)
        self._held = queue.memory.workspace_keys([sizes[slot] for slot in order if sizes[slot] <= _LARGEST_HELD_BYTES])
        self._fetched = [sizes[slot] for slot in order[len(self._held) :]]
        places = {slot: place for place, slot in enumerate(order)}
        # Each is a kernel's `set_arg`, the place of an argument, and where its buffer is in a run's list of them.
        self._operands: list[tuple[Callable[..., None], int, int]] = []
        self._in_workspace: list[tuple[Callable[..., None], int, int]] = []
        self._in_pool: list[tuple[Callable[..., None], int, int]] = []
        self._offsets: list[tuple[cl.Kernel, int, OffsetOf]] = []
        self._scalars: defaultdict[ScalarOf, list[tuple[cl.Kernel, int]]] = defaultdict(list)
        enqueuers = []
        for launch in launches:
            kernel = launch.kernel.private_copy()
            enqueuers.append(Enqueuer.of(queue.commands, kernel, launch.items, launch.group))
            for place, x in enumerate(launch.arguments):
                if isinstance(x, BufferOf):
                    self._operands.append((kernel.set_arg, place, x.operand))
                elif isinstance(x, OffsetOf):
                    self._offsets.append((kernel, place, x))
                elif isinstance(x, ScalarOf):
                    self._scalars[x].append((kernel, place))
                elif isinstance(x, Scratch) and x.nbytes:
                    if (which := places[slots[x]]) < len(self._held):
                        self._in_workspace.append((kernel.set_arg, place, which))
                    else:
                        self._in_pool.append((kernel.set_arg, place, which - len(self._held)))
            kernel.set_args(*map(_constant, launch.arguments))
        cuts = {*range(0, len(launches), _LAUNCHES_PER_FLUSH if queue.needs_flush else len(launches)), len(launches)}
        # After each run of launches comes a flush, or the reading of the buffer at this place.
        self._runs = [
            (enqueuers[start:end], places[slots[reading.scratch]] if reading and reading.place == end else None)
            for start, end in pairwise(sorted(cuts | {reading.place if reading else 0}))
        ]
        # What the kernels hold now. The workspace is not kept alive, so that its memory can be released.
        self._workspace: Callable[[], Workspace | None] = lambda: None
        self._starts: Sequence[int] | None = None
        self._packed: dict[ScalarOf, bytes] = {}

    def run(
        self, buffers: Sequence[Buffer], starts: Sequence[int], numbers: Sequence[Any]
    ) -> Callable[[], list[int]] | None:
        queue, words = self._queue, None
        packed = [x.pack(numbers[x.operand]) for x in self._scalars] if self._scalars else ()
        fetched = list(map(queue.memory.allocate, self._fetched)) if self._fetched else []
        workspace = queue.memory.workspace
        if self._workspace() is not workspace:
            workspace = queue.memory.workspace_with(self._held)
        with queue.lock:
            if self._workspace() is not workspace:
                self._workspace = lambda: None  # in case of an interrupt
                for set_arg, place, which in self._in_workspace:
                    set_arg(place, workspace.buffers[self._held[which]])
                self._workspace = weakref.ref(workspace)
            for set_arg, place, which in self._in_pool:
                set_arg(place, fetched[which])
            for set_arg, place, which in self._operands:
                set_arg(place, buffers[which])
            if packed or starts != self._starts:
                self._set_values(starts, packed)
            for enqueuers, read in self._runs:
                for direct, through_pyopencl in enqueuers:
                    if direct():
                        through_pyopencl()
                if read is not None:
                    words = queue.start_reading(workspace.buffers[self._held[read]], 2)
                elif queue.needs_flush:
                    queue.commands.flush()
        queue.launches_left_in_batch -= self._count
        if queue.launches_left_in_batch <= 0:
            queue.end_batch()
        return words

    def _set_values(self, starts: Sequence[int], packed: Sequence[bytes]) -> None:
        before, self._starts = self._starts, None
        for kernel, place, x in self._offsets if starts != before else ():
            if before is None or starts[x.operand] != before[x.operand]:
                set_bytes(kernel, place, _constant(starts[x.operand] // x.itemsize + x.shift))
        self._starts = starts
        for (scalar, uses), value in zip(self._scalars.items(), packed, strict=True):
            if self._packed.pop(scalar, None) != value:
                for kernel, place in uses:
                    set_bytes(kernel, place, value)
            self._packed[scalar] = value


def _constant(argument: Any) -> Any:
    """An argument as the driver takes it, with zero for a placeholder."""
    if isinstance(argument, ScalarOf):
        return argument.pack(0)
    if isinstance(argument, OffsetOf | int):
        return (argument if isinstance(argument, int) else 0).to_bytes(8, sys.byteorder, signed=True)
    return None if isinstance(argument, BufferOf | Scratch) else argument
