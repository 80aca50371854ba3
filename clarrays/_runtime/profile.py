"""`clarrays.profile()`: what a block of code ran, moved, built and held."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakSet

import pyopencl as cl

if TYPE_CHECKING:
    from clarrays._runtime.memory import Memory

active_profiles: ContextVar[tuple[Profile, ...]] = ContextVar("clarrays_profiles", default=())
open_memories: WeakSet[Memory] = WeakSet()


@dataclass(frozen=True)
class KernelRun:
    """One launch of a kernel."""

    name: str
    source: str = field(repr=False)
    seconds: float
    _program: cl.Program = field(repr=False)

    @property
    def binary(self) -> bytes:
        """What the driver compiled the source into: PTX on NVIDIA."""
        return bytes(self._program.binaries[0])  # on demand, as PoCL compiles again for it


@dataclass(frozen=True)
class Transfer:
    """One copy, whose direction is "to_host" or "to_device"."""

    direction: str
    nbytes: int


class Profile:
    """What `profile()` recorded. Print it for a table."""

    def __init__(self) -> None:
        self.kernels: list[KernelRun] = []
        self.transfers: list[Transfer] = []
        self.stepwise_loops: list[str] = []  # the reasons that some loops were not one kernel
        self.compiles = 0
        self.peak_bytes = 0
        self._bytes_on_entry = _used_bytes()

    def _note_allocation(self) -> None:
        self.peak_bytes = max(self.peak_bytes, _used_bytes() - self._bytes_on_entry)

    def __str__(self) -> str:
        seconds: defaultdict[str, float] = defaultdict(float)
        for run in self.kernels:
            seconds[run.name] += run.seconds
        launches = Counter(run.name for run in self.kernels)
        width = max(map(len, ["kernel", *seconds]))
        lines = [f"{'kernel':<{width}}  launches  total ms"]
        for name in sorted(seconds, key=seconds.__getitem__, reverse=True):
            lines.append(f"{name:<{width}}  {launches[name]:>8}  {seconds[name] * 1e3:>8.3f}")
        for direction in ("to_device", "to_host"):
            sizes = [transfer.nbytes for transfer in self.transfers if transfer.direction == direction]
            lines.append(f"{direction.replace('_', ' ')}: {sum(sizes):,} bytes in {len(sizes)} transfers")
        lines.append(f"programs built: {self.compiles}; peak memory: {self.peak_bytes:,} bytes")
        lines += (f"a loop ran step by step, as {reason}" for reason in self.stepwise_loops)
        return "\n".join(lines)


def note_stepwise(reason: str) -> None:
    for each in active_profiles.get():
        if reason and reason not in each.stepwise_loops:
            each.stepwise_loops.append(reason)


def _used_bytes() -> int:
    return sum(memory.used_bytes for memory in list(open_memories))


@contextmanager
def profile() -> Iterator[Profile]:
    """Record this thread's kernels, transfers, builds and peak memory. Each kernel is waited for."""
    recorded = Profile()
    token = active_profiles.set((*active_profiles.get(), recorded))
    try:
        yield recorded
    finally:
        active_profiles.reset(token)
