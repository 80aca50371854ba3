"""Finds the axes along which no step mixes elements. Each position along those is a lane, which can run alone.

The axes of sweeps and of written storages that line up are joined into classes. A class is ruled out by any view that
shifts, cuts or indexes it, and by any total along it but a sum. What is only read can be read in any way.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clarrays._codegen.scalar_form import keeps_sums
from clarrays._core.dtypes import is_inexact
from clarrays._core.layout import Shape
from clarrays._core.storage import Storage
from clarrays._core.traced_number import is_per_call
from clarrays._loop_kernels.nest import Compound, Conditional, Node, Sweep, View, nodes_in, sweeps_in
from clarrays._loop_kernels.refining import refine


class Axis(NamedTuple):
    """Of a storage."""

    size: int
    stride: int

    def split(self, distance: int) -> tuple[int, int]:
        """A stride along another axis, as whole rounds of this one and a rest."""
        whole = self.size * self.stride
        rounds = (2 * distance + whole - 1) // (2 * whole)
        return rounds, distance - rounds * whole

    def place_in(self, view: View, rank: int) -> int | None:
        """The axis of a sweep that runs along this one, if the view moves along it in no other way."""
        axes = list(zip(view.shape, view.strides, strict=True))
        if self not in axes[:rank] or view.storage.layout.size % (self.size * self.stride):
            return None
        place, start = axes.index(self), view.offset % (self.size * self.stride)
        reaches = [(size - 1) * self.split(stride)[1] for axis, (size, stride) in enumerate(axes) if axis != place]
        low, high = (start + sum(x for x in reaches if (x > 0) == is_up) for is_up in (False, True))
        return place if low >= 0 and high < self.stride else None


@dataclass(frozen=True)
class Lanes:
    """The lanes' axes are numbered, the slowest first. A storage that lacks one has the same values all along it.

    Not so one of the `sums`. Each lane holds its own term of that, and the terms are added up after the kernel.
    """

    shape: Shape
    of_sweeps: Mapping[Sweep, Mapping[int, int]]  # for each of its axes that is a lanes' axis, which
    of_storages: Mapping[Storage, Mapping[int, Axis]]  # the written ones
    sums: Collection[Storage]
    # Terms that grow over many turns are rounded coarsely, which would show if they then cancelled. So a kernel gives
    # up if the terms of these sums differ in sign.
    growing: Collection[Storage]

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def size_in_lane(self, storage: Storage) -> int:
        return storage.layout.size // math.prod(axis.size for axis in self.of_storages[storage].values())

    def lacking(self, storage: Storage) -> list[int]:
        return [lane for lane in range(len(self.shape)) if lane not in self.of_storages[storage]]

    def in_lane(self, storage: Storage, offset: int, strides: Shape) -> tuple[int, Shape]:
        """A view's offset and strides among the elements that one lane has."""
        for axis in sorted(self.of_storages[storage].values(), key=lambda axis: -axis.stride):
            rounds, rest = divmod(offset, axis.size * axis.stride)
            offset = rounds * axis.stride + rest
            strides = tuple(rounds * axis.stride + rest for rounds, rest in map(axis.split, strides))
        return offset, strides


def possible_lanes(nodes: Sequence[Node]) -> Iterator[Lanes]:
    """The ways worth weighing, with those that need no sums first. The last has a single lane."""
    classes = _Classes(nodes)
    choices = [*classes.widest(classes.mixed | classes.summed), *classes.widest(classes.mixed), frozenset()]
    return filter(None, map(classes.as_lanes, dict.fromkeys(choices)))


class _Classes:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._sweeps, self._parents = sweeps_in(nodes), dict[Hashable, Hashable]()
        self._divergent = [x for x in nodes_in(nodes) if isinstance(x, Conditional) and x.flag.form.shape]
        self._written = written = {view.storage for sweep in self._sweeps for view in sweep.results}
        flags = {x.flag.inputs[0].storage for x in self._divergent}  # which must meet the lanes' arrays, even if fixed
        refine(self._sweeps, written)
        loops = (x for x in nodes_in(nodes) if isinstance(x, Compound) and x.repeats and not x.is_backward)
        self._carried_floats = {x for loop in loops for x in loop.carried if is_inexact(x.layout.dtype)}
        self._axes: dict[Storage, list[Axis]] = {}
        mixed: list[Hashable] = []
        summed: list[Hashable] = []
        for sweep in self._sweeps:
            for view in sweep.views:
                if view.storage in written or view.storage in flags:
                    mixed += self._line_up(sweep, view)
            (summed if sweep.form.sums else mixed).extend((sweep, axis) for axis in combined_axes(sweep))
        mixed += (x for own in self._by_sweep() for x in own if own.count(x) > 1)
        self.mixed = set(map(self._root, mixed))
        if not self._divergent:  # a lane's own flag must meet just its own elements, which equal sizes do not show
            self._join_unrelated()
        self.summed = set(map(self._root, summed))

    def _root(self, x: Hashable) -> Hashable:
        while (parent := self._parents.get(x, x)) != x:
            self._parents[x] = self._parents.get(parent, parent)
            x = parent
        return x

    def _join(self, first: Hashable, second: Hashable) -> None:
        self._parents[self._root(second)] = self._root(first)

    def _line_up(self, sweep: Sweep, view: View) -> Iterator[Hashable]:
        """Join the axes of a view to those of its storage. Yields those of either that find no partner."""
        rank = len(sweep.form.shape)
        own = [Axis(*axis) for axis in zip(view.shape[:rank], view.strides, strict=False) if axis[1] > 0]
        alone = {axis for axis in range(rank) if view.strides[axis]}
        for axis in self._axes.setdefault(view.storage, own):
            if (place := axis.place_in(view, rank)) is None:
                yield view.storage, axis
            else:
                self._join((view.storage, axis), (sweep, place))
                alone.discard(place)
        yield from ((sweep, axis) for axis in alone)

    def _by_sweep(self) -> list[list[Hashable]]:
        return [[self._root((x, axis)) for axis in range(len(x.form.shape))] for x in self._sweeps]

    def _of(self, storage: Storage) -> dict[Hashable, Axis]:
        return {self._root((storage, axis)): axis for axis in self._axes[storage]}

    def _join_unrelated(self) -> None:
        """Arrays of one length that never meet can share their lanes."""
        sizes = {x: axis.size for storage in self._axes for x, axis in self._of(storage).items() if x not in self.mixed}
        met: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
        for own in set(map(frozenset, self._by_sweep())):
            for x in own:
                met[x] |= own
        kept: list[Hashable] = []
        for x, size in sizes.items():
            partner = next((other for other in kept if sizes[other] == size and x not in met[other]), None)
            if partner is None:
                kept.append(x)
            else:
                self._join(partner, x)
                met[partner] |= met[x]

    def widest(self, excluded: Collection[Hashable]) -> list[frozenset[Hashable]]:
        """The few sets of classes, each of one storage, that give the most lanes."""
        counts = {}
        for storage in filter(self._written.__contains__, self._axes):
            own = {x: axis.size for x, axis in self._of(storage).items() if x not in excluded}
            counts[frozenset(own)] = math.prod(own.values())
        return sorted(counts, key=lambda own: -counts[own])[:2]

    def as_lanes(self, chosen: frozenset[Hashable]) -> Lanes | None:
        written = filter(self._written.__contains__, self._axes)
        by_storage = {x: {key: axis for key, axis in self._of(x).items() if key in chosen} for x in written}
        widest = max(by_storage.values(), key=len, default={})
        numbers = {key: lane for lane, key in enumerate(sorted(widest, key=lambda key: -widest[key].stride))}
        of_sweeps = {
            sweep: {axis: numbers[key] for axis, key in enumerate(own) if key in numbers}
            for sweep, own in zip(self._sweeps, self._by_sweep(), strict=True)
        }
        of_storages = {x: {numbers[key]: axis for key, axis in own.items()} for x, own in by_storage.items()}
        shape = tuple(widest[key].size for key in numbers)
        sums = _sums(of_sweeps)
        lanes = Lanes(shape, of_sweeps, of_storages, sums, sums & self._carried_floats)
        is_valid = all(_is_linear(x, lanes) for x in self._sweeps) and all(_is_own(x, lanes) for x in self._divergent)
        return lanes if is_valid else None


def combined_axes(sweep: Sweep) -> list[int]:
    """Those along which several terms or updates meet in one element of the result."""
    shape = sweep.form.shape
    if not sweep.form.total and not any(len(x.shape) > len(shape) for x in sweep.results):
        return []
    return [axis for axis, size in enumerate(shape) if size > 1 and not sweep.results[0].strides[axis]]


def _sums(of_sweeps: Mapping[Sweep, Mapping[int, int]]) -> set[Storage]:
    sums = {x.results[0].storage for x, lanes in of_sweeps.items() if not lanes.keys().isdisjoint(combined_axes(x))}
    while True:
        count = len(sums)
        for sweep in of_sweeps:
            sums.update([x.storage for x in sweep.results] if summed_inputs(sweep, sums) else ())
        if len(sums) == count:
            return sums


def summed_inputs(sweep: Sweep, sums: Collection[Storage]) -> set[int]:
    return {place for place, x in enumerate(sweep.inputs) if isinstance(x, View) and x.storage in sums}


def scales_a_sum(sweep: Sweep, sums: Collection[Storage]) -> bool:
    """Whether it multiplies or divides a sum by a float that may be infinite or zero."""
    summed = summed_inputs(sweep, sums)
    if not summed or sweep.form.summands or not is_inexact(sweep.form.results[0].dtype):
        return False
    others = (x for place, x in enumerate(sweep.inputs) if place not in summed)
    return any(isinstance(x, View) or is_per_call(x) or not 1e-30 < abs(x) < 1e30 for x in others)


def _is_linear(sweep: Sweep, lanes: Lanes) -> bool:
    """Whether each lane can do the sweep on its own terms of any sums."""
    form, summed = sweep.form, summed_inputs(sweep, lanes.sums)
    if not summed and not any(x.storage in lanes.sums for x in sweep.results):
        return True
    views = [*sweep.results, *(sweep.inputs[place] for place in summed)]
    if len(sweep.results) != 1 or not keeps_sums([x.storage.layout.dtype for x in views]):
        return False
    own = set(lanes.of_sweeps[sweep].values())
    if any(lanes.of_storages[sweep.inputs[place].storage].keys() != own for place in summed):
        return False
    if form.summands:
        return summed.issubset(form.summands)
    return len(sweep.results[0].shape) == len(form.shape) and len(summed) < 2 and summed.issubset(form.factors)


def _is_own(node: Conditional, lanes: Lanes) -> bool:
    """Whether each lane has one element of the flag, and its blocks change only what belongs to that."""
    own = lanes.of_sweeps[node.flag]
    if any(size > 1 and axis not in own for axis, size in enumerate(node.flag.form.shape)):
        return False
    wanted = set(own.values())
    written = (x for x in node.carried if x in lanes.of_storages and x not in lanes.sums)
    wider = (x for block in node.blocks for x in sweeps_in(block) if not set(lanes.of_sweeps[x].values()) >= wanted)
    return all(lanes.of_storages[x].keys() >= wanted for x in written) and not any(
        _adds_to_a_sum(x, lanes) for x in wider
    )


def _adds_to_a_sum(sweep: Sweep, lanes: Lanes) -> bool:
    """Whether it brings in anything but the terms that the lanes already hold."""
    summed = summed_inputs(sweep, lanes.sums)
    if not any(x.storage in lanes.sums for x in sweep.results):
        return False
    others = (sweep.inputs[place] for place in sweep.form.summands if place not in summed)
    return any(isinstance(x, View) or is_per_call(x) or x != 0 for x in others) if sweep.form.summands else not summed
