"""Large transfers to and from a card that has its own memory.

The bus is fast only for pinned memory, and one core copies into that at a fraction of its rate. So several threads
each pass a chunk at a time through a pinned block.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np
import pyopencl as cl

SMALLEST_BYTES = 12 << 20  # below this, the driver's own copy is as fast
_CHUNK_BYTES = 4 << 20
_MOST_THREADS = 12


class Staging:
    def __init__(self, pinned: Callable[[int], np.ndarray]) -> None:
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        self._threads = ThreadPoolExecutor(threads, "clarrays-transfer")
        self._blocks: SimpleQueue[np.ndarray] = SimpleQueue()
        for block in pinned(threads * _CHUNK_BYTES).reshape(threads, -1):
            self._blocks.put(block)

    def transfer(self, host: np.ndarray, start_copy: Callable[[np.ndarray, int], cl.Event], *, to_device: bool) -> None:
        """Move the C-contiguous array `host`. `start_copy` takes a pinned chunk and the byte at which it belongs."""
        data = host.reshape(-1).view(np.uint8)

        def move(start: int) -> None:
            chunk, block = data[start : start + _CHUNK_BYTES], self._blocks.get()
            try:
                staged = block[: chunk.size]
                if to_device:
                    staged[...] = chunk
                start_copy(staged, start).wait()
                if not to_device:
                    chunk[...] = staged
            finally:
                self._blocks.put(block)

        starts = range(0, data.size, _CHUNK_BYTES)
        try:
            moves = self._threads.map(move, starts)
        except RuntimeError:  # Python is exiting, and threads take no more work
            self._threads.shutdown()
            moves = map(move, starts)
        list(moves)
