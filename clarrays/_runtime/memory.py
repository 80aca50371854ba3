"""A device's memory pool."""

from __future__ import annotations

import gc
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from threading import RLock
from typing import Any, TypeAlias

import pyopencl as cl
from pyopencl.tools import ImmediateAllocator, MemoryPool

from clarrays._runtime import driver, forks
from clarrays._runtime.profile import active_profiles, open_memories
from clarrays._runtime.settings import memory_limit

Buffer: TypeAlias = Any  # a pyopencl buffer, opaque to the layers above; None when it has no bytes

_LARGE_BYTES = 1 << 20


class Workspace:
    """The buffers that replays keep their temporaries in. They all share them, as each is enqueued in one go."""

    def __init__(self) -> None:
        self.buffers: dict[tuple[int, int], Buffer] = {}  # by their size, and their number among those of that size
        self.nbytes = 0


class Memory:
    """Reuses freed buffers, which is safe without waiting because the queue runs in order."""

    def __init__(self, queue: cl.CommandQueue, lock: RLock) -> None:
        device = queue.device
        flags: Any = cl.mem_flags.READ_WRITE
        if device.type & cl.device_type.CPU:
            # Otherwise PoCL allocates at first use, and crashes there when memory is short.
            flags |= cl.mem_flags.ALLOC_HOST_PTR
        self._queue, self.lock = queue, lock
        self._name = device.name.strip()
        self._total_bytes = device.global_mem_size
        self._max_buffer_bytes = device.max_mem_alloc_size
        allocator = ImmediateAllocator(queue, flags)
        self._pool = MemoryPool(allocator)
        # The pool rounds sizes up by as much as 1/16, which would take the largest past the device's limit.
        self._exact_pool = MemoryPool(allocator, 24)
        self._limit = memory_limit()
        self.workspace = Workspace()
        open_memories.add(self)
        forks.guard_lock(self)

    @property
    def used_bytes(self) -> int:
        return self._pool.active_bytes + self._exact_pool.active_bytes - self.workspace.nbytes

    @property
    def cached_bytes(self) -> int:
        return self._pool.managed_bytes + self._exact_pool.managed_bytes - self.used_bytes

    def free_cached(self) -> None:
        forks.before_driver_call()
        driver.finish(self._queue)
        self.workspace = Workspace()
        self._pool.free_held()
        self._exact_pool.free_held()

    def allocate(self, nbytes: int) -> Buffer:
        if not nbytes:
            return None  # OpenCL has no empty buffers
        if self._limit is not None:
            self._make_room(nbytes, self._limit)
        with self.lock:  # a new buffer is enqueued, and NVIDIA's driver crashes if another thread enqueues meanwhile
            try:
                buffer = self._pool.allocate(nbytes) if nbytes < _LARGE_BYTES else self._allocate_large(nbytes)
            except cl.Error:
                buffer = None
        if buffer is None:
            buffer = self._allocate_after_freeing(nbytes)
        for profile in active_profiles.get():
            profile._note_allocation()
        return buffer

    @property
    def is_limited(self) -> bool:
        return self._limit is not None

    def allocator_for(self, nbytes: int) -> Callable[[int], Buffer]:
        """The first try of `allocate`, for a caller that holds the lock. If the driver fails, call `allocate`."""
        return (self._pool.allocate if nbytes < _LARGE_BYTES else self._allocate_large) if nbytes else lambda _: None

    def workspace_keys(self, sizes: Sequence[int]) -> list[tuple[int, int]]:
        """Where a workspace keeps distinct buffers of at least these sizes."""
        counts: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)
        rounded = (self._pool.alloc_size(self._pool.bin_number(nbytes)) for nbytes in sizes)
        return [(size, next(counts[size])) for size in rounded]

    def workspace_with(self, keys: Sequence[tuple[int, int]]) -> Workspace:
        if self.workspace.nbytes > self._total_bytes // 8:  # much of it may be for sizes that are no longer used
            self.workspace = Workspace()
        workspace = self.workspace
        for key in keys:
            if key not in workspace.buffers:
                new = self.allocate(key[0])
                with self.lock:
                    workspace.nbytes += key[0] if workspace.buffers.setdefault(key, new) is new else 0
        return workspace

    def _make_room(self, nbytes: int, limit: int) -> None:
        rounded = self._pool.alloc_size(self._pool.bin_number(nbytes))
        if self.used_bytes + rounded > limit:
            gc.collect()
        if self.used_bytes + rounded > limit:
            raise MemoryError(
                f"cannot allocate {nbytes:,} bytes on {self._name}: arrays hold {self.used_bytes:,} of the {limit:,} "
                "that CLARRAYS_MEMORY_LIMIT allows; delete arrays that are no longer needed, or raise the limit"
            )
        if self.used_bytes + self.cached_bytes + rounded > limit:
            self.free_cached()

    def _allocate_large(self, nbytes: int) -> Buffer:
        if nbytes > self._max_buffer_bytes:
            raise MemoryError(
                f"cannot allocate {nbytes:,} bytes: one array on {self._name} "
                f"holds at most {self._max_buffer_bytes:,}; split the work into smaller arrays"
            )
        pool = self._pool if nbytes < self._max_buffer_bytes * 15 // 16 else self._exact_pool
        held = pool.managed_bytes
        buffer = pool.allocate(nbytes)
        # Ever-changing sizes would otherwise fill the device with buffers that nothing asks for again.
        if pool.managed_bytes > held and self.cached_bytes - self.workspace.nbytes > self._total_bytes // 4:
            self.free_cached()
        return buffer

    def _allocate_after_freeing(self, nbytes: int) -> Buffer:
        gc.collect()
        self.free_cached()
        try:
            with self.lock:
                return self._allocate_large(nbytes)
        except cl.Error as error:
            raise MemoryError(
                f"cannot allocate {nbytes:,} bytes on {self._name}: arrays hold {self.used_bytes:,} "
                f"of its {self._total_bytes:,}; delete arrays that are no longer needed"
            ) from error
