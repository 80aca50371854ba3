"""Large transfers to and from a card that has its own memory.

The bus is fast only for pinned memory, and one core copies into that at a fraction of its rate. So several threads
each pass a chunk at a time through a pinned block. They are daemons, and the caller works too, because
`concurrent.futures` refuses work while Python exits, and can hang that exit after a Ctrl-C.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from threading import Lock, Thread

import numpy as np
import pyopencl as cl

SMALLEST_BYTES = 12 << 20  # below this, the driver's own copy is as fast
_CHUNK_BYTES = 4 << 20
_MOST_THREADS = 12


def _serve(tasks: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        tasks.get()()


class Staging:
    """Its caller holds the queue's lock, so that no other thread's work lands between the chunks."""

    def __init__(self, pinned: Callable[[int], np.ndarray]) -> None:
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        self._blocks = [(block, Lock()) for block in pinned(threads * _CHUNK_BYTES).reshape(threads, -1)]
        self._enqueuing = Lock()
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._helpers = 0
        with suppress(RuntimeError):  # no thread starts while Python exits
            for _ in range(threads - 1):
                Thread(target=_serve, args=[self._tasks], name="clarrays-transfer", daemon=True).start()
                self._helpers += 1

    def transfer(self, host: np.ndarray, start_copy: Callable[[np.ndarray, int], cl.Event], *, to_device: bool) -> None:
        """Move the C-contiguous array `host`. `start_copy` takes a pinned chunk and the byte at which it belongs."""
        data = host.reshape(-1).view(np.uint8)
        starts = deque(range(0, data.size, _CHUNK_BYTES))
        errors: list[Exception] = []

        def move(start: int, block: np.ndarray) -> None:
            chunk = data[start : start + _CHUNK_BYTES]
            staged = block[: chunk.size]
            if to_device:
                staged[...] = chunk
            with self._enqueuing:
                copied = start_copy(staged, start)
            copied.wait()
            if not to_device:
                chunk[...] = staged

        def work(block: np.ndarray, in_use: Lock) -> None:
            with in_use:
                try:
                    while True:
                        move(starts.popleft(), block)
                except IndexError:  # none is left
                    pass
                except Exception as error:
                    errors.append(error)

        try:
            for other in self._blocks[1 : min(1 + self._helpers, len(starts))]:
                self._tasks.put(partial(work, *other))
            work(*self._blocks[0])
        finally:
            starts.clear()
            for _, in_use in self._blocks:
                with in_use:  # waits for the chunks under way
                    pass
        if errors:
            raise errors[0]
