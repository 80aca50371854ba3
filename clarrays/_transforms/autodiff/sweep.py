"""Runs a tape backwards."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.saved import Saved
from clarrays._core.storage import Storage
from clarrays._core.tape import Entry, Region
from clarrays._core.upward import ca
from clarrays._runtime.selection import use_device
from clarrays._transforms.autodiff.adjoints import Adjoints, overlaps_itself


class Sweep:
    """One pass from the results' gradients to the arguments'."""

    def __init__(self) -> None:
        self.adjoints = Adjoints()
        self._held_by_user: set[Storage] = set()

    def add_from_user(self, region: Region | None, gradient: Any, what: str) -> None:
        """Add a cotangent, or what a custom rule returned. None is zero."""
        if region is None or gradient is None:
            return
        if not isinstance(gradient, CLArray):
            gradient = ca.asarray(gradient, region.layout.dtype, device=region.node.device)
        if gradient.shape != region.layout.shape:
            raise ValueError(f"{what} has shape {gradient.shape}, but must have shape {region.layout.shape}")
        self._held_by_user.add(gradient._storage)
        self.adjoints.add(region, gradient)

    def run(self, entries: Iterable[Any]) -> None:
        """Reverse `entries`, which come last first."""
        for entry in entries:
            if not isinstance(entry, Entry):
                entry.backward(self)
            elif entry.target in self.adjoints and entry.target.layout.size:
                reach = self.adjoints.writable if entry.op.updates_out else self.adjoints.take
                # Rules may compute with scalars alone, on the host or on the default device.
                with use_device(entry.target.node.device), np.errstate(all="ignore"):
                    call = _Call(entry, self.adjoints)
                    entry.op.backward(call, reach(entry.target))
                    for region, gradient in call.set_aside:
                        self.adjoints.add(region, gradient)

    def gradient(self, region: Region) -> CLArray:
        """The finished gradient of a whole storage, as an array that shares memory with nothing."""
        if region not in self.adjoints:
            return ca.zeros(region.layout.shape, region.layout.dtype, device=region.node.device)
        gradient = self.adjoints.take(region)
        if gradient._storage in self._held_by_user or not gradient._layout.is_dense:
            gradient = gradient.copy("K")
        self._held_by_user.add(gradient._storage)
        return gradient


class _Call:
    """The `Backward` that a primitive's rule is given."""

    def __init__(self, entry: Entry, adjoints: Adjoints) -> None:
        self.plan = entry.plan
        self._entry, self._adjoints = entry, adjoints
        self.inputs: Sequence[Any] = [x.array if isinstance(x, Saved) else x for x in entry.inputs]
        self.result = entry.result and entry.result.array
        self.set_aside: list[tuple[Region, CLArray]] = []  # gradients that could not be added to in place

    def _source(self, position: int) -> Region:
        region = self._entry.sources[position]
        assert region is not None
        return region

    def wants(self, position: int) -> bool:
        return self._entry.sources[position] is not None

    def shape(self, position: int) -> tuple[int, ...]:
        return self._source(position).layout.shape

    def accumulate(self, position: int, gradient: CLArray) -> None:
        self._adjoints.add(self._source(position), gradient)

    def adjoint(self, position: int) -> CLArray:
        region = self._source(position)
        if not overlaps_itself(region):
            return self._adjoints.writable(region)
        self.set_aside.append((region, ca.zeros(region.layout.shape, region.layout.dtype)))
        return self.set_aside[-1][1]
