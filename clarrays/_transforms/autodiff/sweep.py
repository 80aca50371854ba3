"""Runs a tape backwards."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeGuard

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import computed_as
from clarrays._core.layout import Layout
from clarrays._core.saved import restored
from clarrays._core.storage import Storage
from clarrays._core.tape import Entry, Region
from clarrays._core.views import layout_of, storage_of
from clarrays._primitives.map.filling import filled
from clarrays._primitives.matmul.op import summed_product
from clarrays._runtime.device import Device
from clarrays._runtime.selection import use_device
from clarrays._transforms.autodiff.adjoints import Adjoints, overlaps_itself


class Sweep:
    """One pass from the results' gradients to the arguments'.

    `postpones(region, *factors)` may take over a gradient, or two matrices whose product is one, to add it later.
    """

    def __init__(self, postpones: Callable[..., bool] | None = None) -> None:
        self._postpones = postpones
        self._adjoints = Adjoints()
        self._held_by_user: set[Storage] = set()

    def add_cotangent(self, region: Region | None, cotangent: Any) -> None:
        """Add the user's gradient for one result. None stands for zero."""
        if region is not None and cotangent is not None:
            gradient = as_gradient(cotangent, region.layout, region.variable.device, "a cotangent")
            self._held_by_user.add(storage_of(gradient))
            self._adjoints.add(region, gradient)

    def run(self, entries: Iterable[Entry]) -> None:
        """Run the gradient rule of each entry. They must be given last first."""
        adjoints = self._adjoints
        for entry in entries:
            if used := next(filter(self._has_gradient, entry.targets), None):
                # Rules may compute with scalars alone, on the host or on the default device.
                with use_device(used.variable.device), np.errstate(all="ignore"):
                    # Results may share a storage, so taking one's gradient can leave none for the next.
                    gradients = [self._reach(entry, which) for which in reversed(range(len(entry.targets)))]
                    call = _Call(entry, adjoints, gradients[::-1], self._postpones)
                    entry.op.backward(call)
                    for region, gradient in call.set_aside:
                        adjoints.add(region, gradient)

    def _reach(self, entry: Entry, which: int) -> CLArray | None:
        region = entry.targets[which]
        if not self._has_gradient(region):
            return None
        return self._adjoints.writable(region) if entry.op.updates(which) else self._rounded(region)

    def _rounded(self, region: Region) -> CLArray:
        """Take a gradient that has all its terms, in the region's own dtype."""
        gradient, dtype = self._adjoints.take(region), region.layout.dtype
        return gradient if gradient.dtype == dtype else gradient.astype(dtype)

    def continue_from(self, region: Region, adjoint: CLArray) -> None:
        """Start a whole storage with the gradient that it has so far, which the sweep may then change in place."""
        self._adjoints.own(region, adjoint)

    def adjoint(self, region: Region) -> CLArray:
        """As `gradient`, but it may share memory, be a broadcast view, or be float32 for 16-bit floats."""
        return self._adjoints.take(region) if region in self._adjoints else zeros_for(region)

    def _has_gradient(self, region: Region | None) -> TypeGuard[Region]:
        return region is not None and region in self._adjoints and region.layout.size > 0

    def gradient(self, region: Region) -> CLArray:
        """The finished gradient of a whole storage, as an array that shares memory with nothing."""
        if region not in self._adjoints:
            return zeros_for(region)
        gradient = self._rounded(region)
        if storage_of(gradient) in self._held_by_user or not layout_of(gradient).is_dense:
            gradient = gradient.copy("K")
        self._held_by_user.add(storage_of(gradient))
        return gradient


def as_gradient(given: Any, layout: Layout, device: Device | None, what: str) -> CLArray:
    """A gradient that a user gave, as a device array that is checked to have the shape of `layout`."""
    gradient = given if isinstance(given, CLArray) else CLArray(given, layout.dtype, device=device)
    if gradient.shape != layout.shape:
        raise ValueError(f"{what} has shape {gradient.shape}, but must have shape {layout.shape}")
    return gradient


def zeros_for(region: Region) -> CLArray:
    return filled(region.variable.device, region.layout.dtype, region.layout.shape, 0)


class _Call:
    """The `Backward` that an operation's rule is given."""

    def __init__(
        self, entry: Entry, adjoints: Adjoints, gradients: Sequence[Any], postpones: Callable[..., bool] | None
    ) -> None:
        self._sources, self._adjoints, self._postpones = entry.sources, adjoints, postpones
        self.plan, self.gradients, self.overwritten = entry.plan, gradients, restored(entry.overwritten)
        self.inputs: Sequence[Any] = list(map(restored, entry.kept))
        self.results: Sequence[Any] = list(map(restored, entry.results))
        self.set_aside: list[tuple[Region, CLArray]] = []  # gradients that could not be added to in place

    @property
    def gradient(self) -> CLArray:
        gradient: CLArray = self.gradients[0]
        return gradient

    def _source(self, position: int) -> Region:
        region = self._sources[position]
        assert region is not None
        return region

    def wants(self, position: int) -> bool:
        return self._sources[position] is not None

    def layout(self, position: int) -> Layout:
        return self._source(position).layout

    def accumulate(self, position: int, gradient: CLArray) -> None:
        if not (self._postpones and self._postpones(self._source(position), gradient)):
            self._adjoints.add(self._source(position), gradient)

    def accumulate_product(self, position: int, left: CLArray, right: CLArray) -> None:
        if not (self._postpones and self._postpones(self._source(position), left, right)):
            self.accumulate(position, summed_product(left, right, self.layout(position).shape))

    def adjoint(self, position: int, *, adds_once: bool = False) -> CLArray:
        region, adjoints = self._source(position), self._adjoints
        if not overlaps_itself(region):
            return adjoints.writable(region) if adds_once and region not in adjoints else adjoints.summable(region)
        total = filled(region.variable.device, computed_as(region.layout.dtype), region.layout.shape, 0)
        self.set_aside.append((region, total))
        return total
