"""A fixed list of launches that runs many times, at little more than the driver's own cost.

From the second run on, each launch has a kernel object of its own that keeps its arguments. A run then sets only those
that have changed, and enqueues.
"""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from clarrays._runtime.device import Device
from clarrays._runtime.driver import Enqueuer, bytes_setter, set_bytes
from clarrays._runtime.launches import BufferOf, Joined, Launch, OffsetOf, ScalarOf, Scratch, initial_bytes
from clarrays._runtime.memory import Buffer, Workspace
from clarrays._runtime.pacing import MOST_WORK
from clarrays._runtime.profile import active_profiles
from clarrays._runtime.queue import Queue

_LARGEST_HELD_BYTES = 128 << 20  # a kernel on more takes far longer than fetching its buffer from the pool does
_LAUNCHES_PER_FLUSH = 8
_MOST_TABLES = 8  # of a loop's changing arguments, which are the same in most calls


class Reading(NamedTuple):
    """Two int64 to fetch, once the launches before `place` have run."""

    place: int
    scratch: Scratch


class Place(NamedTuple):
    """An operand of a repeated list. In turn t it begins at the byte `start + t * step` of its buffer."""

    buffer: Buffer
    start: int
    step: int


class LaunchList:
    """`BufferOf` and `OffsetOf` name places in the `buffers` and `starts` of a run, and `ScalarOf` in its `numbers`."""

    def __init__(self, device: Device, launches: Sequence[Launch], reading: Reading | None = None) -> None:
        self._queue, self._launches, self._reading = device._queue, launches, reading
        self._scratch = list(
            dict.fromkeys(x for launch in launches for x in launch.arguments if isinstance(x, Scratch))
        )
        sizes = {(launch.kernel, launch.items, launch.expected_work) for launch in launches}
        self._long = [(kernel, items, work) for kernel, items, work in sizes if kernel.may_be_cut(items, work)]
        self._bound: _Bound | None = None

    def run(self, buffers: Sequence[Buffer], starts: Sequence[int], numbers: Sequence[Any]) -> list[int] | None:
        """Returns what was to be read. That is the only wait, and it comes after the last launch is enqueued."""
        may_be_bound = not active_profiles.get() and not (self._long and self._has_cuts())
        if self._bound and may_be_bound:
            words = self._bound.run(buffers, starts, numbers)
        else:
            words = self._run_unbound(buffers, starts, numbers)
            if may_be_bound:  # now, while the device works, as it would make the next run slower than eager code
                self._bound = _Bound(self._queue, self._launches, self._scratch, self._reading)
        return words() if words else None

    def repeat(self, turns: range, places: Sequence[Sequence[Place]]) -> None:
        """Run once for each turn, the first being even. `places` has the operands for even turns and for odd ones."""
        if not active_profiles.get() and not self._has_cuts():
            self._bound = self._bound or _Bound(self._queue, self._launches, self._scratch, None)
            self._bound.repeat(turns, places)
            return
        for turn in turns:
            own = places[turn % 2]
            self._run_unbound([x.buffer for x in own], [x.start + turn * x.step for x in own], ())

    def _has_cuts(self) -> bool:
        return any(kernel.is_cut(items, work) for kernel, items, work in self._long)

    def _run_unbound(
        self, buffers: Sequence[Buffer], starts: Sequence[int], numbers: Sequence[Any]
    ) -> Callable[[], list[int]] | None:
        scratch, words = {x: self._queue.memory.allocate(x.nbytes) for x in self._scratch}, None

        def value(x: Any) -> Any:
            if isinstance(x, BufferOf):
                return buffers[x.operand]
            if isinstance(x, OffsetOf):
                return starts[x.operand] // x.itemsize + x.shift
            if isinstance(x, ScalarOf):
                return x.pack(numbers[x.operand])
            return scratch[x] if isinstance(x, Scratch) else x

        def argument(x: Any) -> Any:
            return b"".join(map(initial_bytes, map(value, x.parts))) if isinstance(x, Joined) else value(x)

        filled = [list(map(argument, launch.arguments)) for launch in self._launches]  # a scalar may be refused
        for done, (launch, arguments) in enumerate(zip(self._launches, filled, strict=True), 1):
            launch.launcher()(arguments)
            if self._reading and self._reading.place == done:
                with self._queue.lock:
                    words = self._queue.start_reading(scratch[self._reading.scratch], 2)
        return words


class _Values:
    """The arguments other than buffers that can change from run to run."""

    def __init__(self) -> None:
        # Each argument is its kernel, its place, and its bytes. A value is known by its arguments and its byte in each.
        self._arguments: list[tuple[cl.Kernel, int, bytearray]] = []
        self._offsets: defaultdict[int, list[tuple[int, int, OffsetOf]]] = defaultdict(list)  # by operand
        self.scalars: defaultdict[ScalarOf, list[tuple[int, int]]] = defaultdict(list)
        # What the kernels hold now.
        self.starts: Sequence[int] | None = None
        self.packed: Sequence[bytes] | None = None
        self._tables: dict[Any, Any] = {}

    def add(self, kernel: cl.Kernel, place: int, parts: Sequence[Any]) -> bytes:
        """Returns the argument's first value."""
        content = bytearray()
        for x in parts:
            if isinstance(x, OffsetOf):
                self._offsets[x.operand].append((len(self._arguments), len(content), x))
            elif isinstance(x, ScalarOf):
                self.scalars[x].append((len(self._arguments), len(content)))
            content += initial_bytes(x)
        self._arguments.append((kernel, place, content))
        return bytes(content)

    def update(self, starts: Sequence[int], packed: Sequence[bytes]) -> None:
        old_starts, old_packed, self.starts, self.packed = (
            self.starts,
            self.packed,
            None,
            None,
        )  # in case of an interrupt
        changes = [
            (argument, byte, initial_bytes(starts[operand] // x.itemsize + x.shift))
            for operand, uses in (self._offsets.items() if starts != old_starts else ())
            if old_starts is None or starts[operand] != old_starts[operand]
            for argument, byte, x in uses
        ]
        for which, uses in enumerate(self.scalars.values()):
            if old_packed is None or packed[which] != old_packed[which]:
                changes += [(argument, byte, packed[which]) for argument, byte in uses]
        for argument, byte, value in changes:
            self._arguments[argument][2][byte : byte + len(value)] = value
        for kernel, place, content in map(self._arguments.__getitem__, {argument for argument, _, _ in changes}):
            set_bytes(kernel, place, bytes(content))
        self.starts, self.packed = starts, packed

    def by_turn(self, turns: range, places: Sequence[Sequence[Place]]) -> list[tuple[Callable[[bytes], None], Any]]:
        """Set the arguments for the first turn. For those that then change, returns a setter and each turn's bytes."""
        key = turns, tuple(x[1:] for own in places for x in own)
        self.update([x.start + turns[0] * x.step for x in places[0]], [])
        self.starts = None
        if key not in self._tables:
            if len(self._tables) >= _MOST_TABLES:
                self._tables.popitem()
            self._tables[key] = self._tabulated(np.array(turns), places)
        return self._tables[key]

    def _tabulated(self, turns: np.ndarray, places: Sequence[Sequence[Place]]) -> list[Any]:
        tables: dict[int, np.ndarray] = {}
        for operand, uses in self._offsets.items():
            even, odd = (own[operand] for own in places)
            if not even.step and even.start == odd.start:
                continue
            starts = np.where(turns % 2, odd.start, even.start) + turns * even.step
            for argument, byte, x in uses:
                if argument not in tables:
                    tables[argument] = np.tile(np.frombuffer(self._arguments[argument][2], np.uint8), (len(turns), 1))
                offsets = (starts // x.itemsize + x.shift).astype(np.int64)
                tables[argument][:, byte : byte + 8] = offsets[:, None].view(np.uint8)
        return [
            (
                bytes_setter(*self._arguments[argument][:2], table.shape[1]),
                table.view(f"V{table.shape[1]}")[:, 0].tolist(),
            )
            for argument, table in tables.items()
        ]


class _Bound:
    """The kernel objects of a `LaunchList`, and for each buffer that can change, the arguments that take it."""

    def __init__(
        self, queue: Queue, launches: Sequence[Launch], scratch: Sequence[Scratch], reading: Reading | None
    ) -> None:
        self._queue, self._count, self._values = queue, len(launches), _Values()
        held = [x for x in scratch if x.nbytes <= _LARGEST_HELD_BYTES]
        keys = dict(zip(held, queue.memory.workspace_keys([x.nbytes for x in held]), strict=True))
        fetched = [x for x in scratch if x not in keys]
        self._held, self._fetched = list(keys.values()), [x.nbytes for x in fetched]
        # Each is a kernel's `set_arg`, the place of an argument, and where a run finds its buffer.
        self._operands: list[tuple[Callable[..., None], int, int]] = []
        self._in_pool: list[tuple[Callable[..., None], int, int]] = []
        self._in_workspace: list[tuple[Callable[..., None], int, tuple[int, int]]] = []
        enqueuers = []
        for launch in launches:
            kernel, arguments = launch.kernel.private_copy(), list(launch.arguments)
            for place, x in enumerate(launch.arguments):
                if isinstance(x, bytes | int | OffsetOf | ScalarOf | Joined):
                    arguments[place] = self._values.add(kernel, place, x.parts if isinstance(x, Joined) else [x])
                elif isinstance(x, BufferOf | Scratch):
                    arguments[place] = None
                    if isinstance(x, BufferOf):
                        self._operands.append((kernel.set_arg, place, x.operand))
                    elif x in keys:
                        self._in_workspace.append((kernel.set_arg, place, keys[x]))
                    else:
                        self._in_pool.append((kernel.set_arg, place, fetched.index(x)))
            kernel.set_args(*arguments)
            enqueuers.append(Enqueuer.of(queue.commands, kernel, launch.items, launch.group))
        cuts = {*range(0, len(launches), _LAUNCHES_PER_FLUSH if queue.needs_flush else len(launches)), len(launches)}
        if queue.needs_flush:  # a driver may time all that one flush submits as one job
            cuts |= {done for done, x in enumerate(launches, 1) if x.expected_work > MOST_WORK / _LAUNCHES_PER_FLUSH}
        # After each stretch of launches comes a flush, or the reading of the buffer with this key.
        self._stretches = [
            (enqueuers[start:end], keys[reading.scratch] if reading and reading.place == end else None)
            for start, end in pairwise(sorted(cuts | {reading.place if reading else 0}))
        ]
        # The one whose buffers the kernels hold. It is not kept alive, so that its memory can be released.
        self._workspace: Callable[[], Workspace | None] = lambda: None

    def run(
        self, buffers: Sequence[Buffer], starts: Sequence[int], numbers: Sequence[Any]
    ) -> Callable[[], list[int]] | None:
        queue, values, words = self._queue, self._values, None
        packed = [x.pack(numbers[x.operand]) for x in values.scalars] if values.scalars else []
        workspace, fetched = self._temporaries()
        with queue.lock:
            self._set_buffers(workspace, fetched, buffers)
            if packed != values.packed or starts != values.starts:
                values.update(starts, packed)
            for enqueuers, read in self._stretches:
                for direct, through_pyopencl in enqueuers:
                    if direct():
                        through_pyopencl()
                if read:
                    words = queue.start_reading(workspace.buffers[read], 2)
                elif queue.needs_flush:
                    queue.commands.flush()
        queue.launches_left_in_batch -= self._count
        if queue.launches_left_in_batch <= 0:
            queue.end_batch()
        return words

    def repeat(self, turns: range, places: Sequence[Sequence[Place]]) -> None:
        queue, (workspace, fetched) = self._queue, self._temporaries()
        changing = [x for x in self._operands if places[0][x[2]].buffer is not places[1][x[2]].buffer]
        exchanges = [[(set_arg, place, own[which].buffer) for set_arg, place, which in changing] for own in places]
        with queue.lock:
            self._set_buffers(workspace, fetched, [x.buffer for x in places[0]])
            tables = self._values.by_turn(turns, places)
            for turn in range(len(turns)):
                for set_arg, place, buffer in exchanges[turn & 1]:
                    set_arg(place, buffer)
                for set_value, values in tables:
                    set_value(values[turn])
                for enqueuers, _ in self._stretches:
                    for direct, through_pyopencl in enqueuers:
                        if direct():
                            through_pyopencl()
                    if queue.needs_flush:
                        queue.commands.flush()
        queue.launches_left_in_batch -= self._count * len(turns)
        if queue.launches_left_in_batch <= 0:
            queue.end_batch()

    def _temporaries(self) -> tuple[Workspace, list[Buffer]]:
        memory = self._queue.memory
        fetched = list(map(memory.allocate, self._fetched)) if self._fetched else []
        workspace = memory.workspace
        return workspace if self._workspace() is workspace else memory.workspace_with(self._held), fetched

    def _set_buffers(self, workspace: Workspace, fetched: Sequence[Buffer], buffers: Sequence[Buffer]) -> None:
        """The caller holds the queue's lock."""
        if self._workspace() is not workspace:
            self._workspace = lambda: None  # in case of an interrupt
            for set_arg, place, key in self._in_workspace:
                set_arg(place, workspace.buffers[key])
            self._workspace = weakref.ref(workspace)
        for set_arg, place, which in self._in_pool:
            set_arg(place, fetched[which])
        for set_arg, place, which in self._operands:
            set_arg(place, buffers[which])
