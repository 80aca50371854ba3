"""An open device: its in-order queue, its memory and transfers to and from it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cached_property, partial
from threading import Lock, RLock
from typing import Any

import numpy as np
import pyopencl as cl

from clarrays._runtime import binaries, driver, forks, pocl, staging
from clarrays._runtime.capabilities import Capabilities
from clarrays._runtime.memory import Buffer, Memory
from clarrays._runtime.profile import Transfer, active_profiles
from clarrays._runtime.source import ProgramSource

# The host runs at most twice this many launches ahead, so a loop that never reads stays in flat memory.
_LAUNCHES_PER_BATCH = 512
COUNTERS = 4096


# Neither `warnings.catch_warnings` nor pyopencl's cache of kernel wrappers is safe across threads.
building = Lock()


class Queue:
    """All work on one device passes through here, in order."""

    def __init__(self, handle: cl.Device, capabilities: Capabilities, commands: cl.CommandQueue | None = None) -> None:
        pocl.prepare(handle)
        self._handle = handle
        self.has_own_memory, self.needs_flush = capabilities.has_own_memory, capabilities.needs_flush
        rounding = ["-cl-fp32-correctly-rounded-divide-sqrt"] * capabilities.can_round_division
        self.build_options = ["-cl-std=CL1.2", "-w", *rounding]
        self._context = commands.context if commands else cl.Context([handle])  # Intel's queues do not keep it alive
        self.commands = commands or cl.CommandQueue(self._context)
        # One thread enqueues at a time. A kernel's arguments are its state until it is enqueued.
        self.lock = RLock()
        self._read = driver.reader(self.commands)
        self.memory = Memory(self.commands, self.lock)
        forks.guard_lock(self)
        self.launches_left_in_batch = _LAUNCHES_PER_BATCH
        self._previous_batch: cl.Event | None = None

    @cached_property
    def timed_commands(self) -> cl.CommandQueue:
        """A second queue, for profiles and trial launches. Its time stamps make every launch dearer."""
        return cl.CommandQueue(self._context, self._handle, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def finish(self) -> None:
        forks.before_driver_call()
        driver.finish(self.commands, self.needs_flush)

    def end_batch(self) -> None:
        self.launches_left_in_batch = _LAUNCHES_PER_BATCH
        with self.lock:
            previous, self._previous_batch = self._previous_batch, cl.enqueue_marker(self.commands)
        if previous is not None:
            previous.wait()

    @cached_property
    def counters(self) -> Buffer:
        """`COUNTERS` ints, with which the groups of a launch find out which of them is the last to finish.

        Every launch leaves them zero again. They are no array's, so they lie outside the pool.
        """
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        with self.lock:
            return cl.Buffer(self._context, flags, hostbuf=np.zeros(COUNTERS, np.int32))

    def clear_counters(self, commands: cl.CommandQueue) -> None:
        """After a launch of which only some parts ran. The caller holds the lock."""
        if "counters" in vars(self):
            cl.enqueue_copy(commands, self.counters, np.zeros(COUNTERS, np.int32))

    def build(self, source: ProgramSource) -> cl.Program:
        """Compile `source`, unless it is on disk."""
        forks.before_driver_call()
        with building, warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # NVIDIA's log is never empty
            program = binaries.build(self._context, self._handle, source, self.build_options)
        for profile in active_profiles.get():
            profile.compiles += 1
        return program

    def upload(self, host: np.ndarray) -> Buffer:
        """A new buffer with the bytes of the C-contiguous array `host`."""
        buffer = self.memory.allocate(host.nbytes)

        def copy(part: np.ndarray, start: int, waits: bool) -> cl.Event:
            return cl.enqueue_copy(self.commands, buffer, part, dst_offset=start, is_blocking=waits)

        self._transfer(host, copy, "to_device")
        return buffer

    def download(self, buffer: Buffer, byte_offset: int, host: np.ndarray) -> None:
        """Fill the C-contiguous array `host` from `buffer`."""

        def copy(part: np.ndarray, start: int, waits: bool) -> cl.Event:
            return cl.enqueue_copy(self.commands, part, buffer, src_offset=byte_offset + start, is_blocking=waits)

        self._transfer(host, copy, "to_host")

    def read_element(self, buffer: Buffer, byte_offset: int, nbytes: int) -> bytes:
        """The caller holds the lock."""
        element = self._read(buffer, byte_offset, nbytes)
        _note_transfer("to_host", nbytes)
        return element

    def _transfer(self, host: np.ndarray, copy: Callable[..., cl.Event], direction: str) -> None:
        if not host.nbytes:
            return
        with self.lock:
            if host.nbytes >= staging.SMALLEST_BYTES and self.has_own_memory:
                self._staging.transfer(host, partial(copy, waits=False), to_device=direction == "to_device")
            else:
                copy(host, 0, waits=True)
        _note_transfer(direction, host.nbytes)

    @cached_property
    def _staging(self) -> staging.Staging:
        return staging.Staging(self._pinned)

    def mapped(self, buffer: Buffer) -> np.ndarray:
        """The buffer's bytes in the host's address space, once the work before is done."""
        with self.lock:
            return self._map(buffer)

    def _map(self, buffer: Buffer) -> np.ndarray:
        access: Any = cl.map_flags.READ | cl.map_flags.WRITE
        return cl.enqueue_map_buffer(self.commands, buffer, access, 0, (buffer.size,), np.dtype(np.uint8))[0]

    def _pinned(self, nbytes: int) -> np.ndarray:
        """The caller holds the lock."""
        return self._map(cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, nbytes))

    @cached_property
    def _pinned_words(self) -> list[np.ndarray]:
        """NVIDIA's copies are asynchronous only into pinned memory."""
        return list(self._pinned(4096).view(np.int64).reshape(-1, 2))

    def start_reading_word(self, buffer: Buffer) -> Callable[[], int]:
        """Start fetching an int64. The function returned waits for that, but not for work enqueued since."""
        with self.lock:
            words = self.start_reading(buffer, 1)
        return lambda: words()[0]

    def start_reading(self, buffer: Buffer, count: int) -> Callable[[], list[int]]:
        """As `start_reading_word`, for one or two of them. The caller holds the lock."""
        host = self._pinned_words.pop() if self._pinned_words else np.empty(2, np.int64)
        event = cl.enqueue_copy(self.commands, host[:count], buffer, is_blocking=False)
        if self.needs_flush:
            self.commands.flush()
        _note_transfer("to_host", count * host.itemsize)

        def words() -> list[int]:
            event.wait()
            values: list[int] = host[:count].tolist()
            self._pinned_words.append(host)
            return values

        return words


def _note_transfer(direction: str, nbytes: int) -> None:
    for profile in active_profiles.get():
        profile.transfers.append(Transfer(direction, nbytes))
