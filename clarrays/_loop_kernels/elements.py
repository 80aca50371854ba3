"""Writes the statements of one sweep: the reads, the operation's scalar form, any total, and the writes."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.scalar_form import LaneCode
from clarrays._core.dtypes import INT64, real_part
from clarrays._core.layout import Shape
from clarrays._core.storage import Storage
from clarrays._loop_kernels.homes import Memory, Place, Registers
from clarrays._loop_kernels.lanes import scales_a_sum, summed_inputs
from clarrays._loop_kernels.nest import Sweep
from clarrays._loop_kernels.passes import Access, Pass, all_of_lane
from clarrays._loop_kernels.placement import MOST_UNROLLED_TERMS, Home, Mode, Placement
from clarrays._loop_kernels.team import Point, Team

_MOST_LOADED_ONCE = 64  # each takes a register for the whole kernel


@dataclass
class _Cursor:
    """An operand at one point of a pass. It is what a scalar form gets as a `Core`."""

    elements: Elements
    place: Place
    access: Access
    address: ir.Term
    core_strides: Shape
    counts: ir.Term = 1  # where this is false it reads as zero

    @property
    def shape(self) -> Shape:
        return self.access.core

    def read(self, *index: ir.Term) -> ir.Term:
        code, value, type = self.elements.code, self._whole(index), self.place.type
        if self.access.part:
            type = CType(real_part(type.dtype))
            value = code.once(type, ir.operation(f"({{}}).{self.access.part}", value))
        return masked(code, type, value, self.counts)

    def write(self, index: Sequence[ir.Term], value: ir.Term, condition: ir.Term = 1) -> None:
        code, type = self.elements.code, self.place.type
        if part := self.access.part:
            parts = "{0}, ({1}).y" if part == "x" else "({1}).x, {0}"
            value = code.once(type, ir.operation(f"({type.value})({parts})", value, self._whole(index)))
        if self.access.storage in self.elements.placement.lanes.growing:
            code.note_sign(value, type)
        self.place.write(code, self.address + _dot(index, self.core_strides), value, condition)

    def _whole(self, index: Sequence[ir.Term]) -> ir.Term:
        return self.elements.read(self.access.storage, self.place, self.address + _dot(index, self.core_strides))


def masked(code: LaneCode, type: CType, value: ir.Term, counts: ir.Term) -> ir.Term:
    return value if counts == 1 else code.once(type, ir.select(counts, value, ir.zero(type)))


def _dot(point: Iterable[ir.Term], strides: Iterable[int]) -> ir.Term:
    return sum(map(operator.mul, point, strides))


@dataclass
class Elements:
    code: LaneCode
    placement: Placement
    team: Team
    lane: Point
    places: Mapping[Storage, Place]
    scalar: Callable[[Any, CType], ir.Term]

    def __post_init__(self) -> None:
        self.loaded_once: dict[ir.Load, ir.Variable] = {}  # before all else
        terms = [ir.Do(x) for x in (*self.lane, self.team.member)]
        self._fixed = {x for term in terms for x in ir.symbols_of(term)}
        self._is_in_loop = False

    @contextmanager
    def inside_loop(self) -> Iterator[None]:
        before, self._is_in_loop = self._is_in_loop, True
        yield
        self._is_in_loop = before

    def is_first(self, lanes: Iterable[int]) -> ir.Term:
        return ir.all_of(ir.operation("({} == 0)", self.lane[which]) for which in lanes)

    def read(self, storage: Storage, place: Place, address: ir.Term) -> ir.Term:
        if storage in self.placement.lanes.of_storages:
            return place.read(self.code, address)
        if isinstance(place, Registers):
            return ir.zero(place.type)
        load = ir.Load(place.array, address)
        has_room = self._is_in_loop and load not in self.loaded_once and len(self.loaded_once) < _MOST_LOADED_ONCE
        if has_room and all(x in self._fixed for x in ir.symbols_of(ir.Do(address)) if isinstance(x, ir.Variable)):
            self.loaded_once[load] = ir.Variable(self.code.name("fixed"), place.type)
        return self.loaded_once.get(load) or self.code.once(place.type, load)

    def flag(self, sweep: Sweep) -> ir.Term:
        each = self.placement.passes[sweep]
        self.team.will_use([self.places[x.storage] for x in each.inputs], [])
        return self._cursor(each.inputs[0], [0, 0]).read()

    def copy(self, storage: Storage, source: Place, target: Place, counts: ir.Term = 1) -> None:
        """A lane's part of a storage, from one place to another."""
        shape, access = all_of_lane(storage, self.placement.lanes)
        self.team.will_use([source], [target])

        def visit(point: Point) -> None:
            self._cursor(access, point, target).write((), self._cursor(access, point, source, counts).read())

        is_unrolled = isinstance(target, Registers) or (isinstance(source, Registers) and self.team.size == 1)
        (_unrolled if is_unrolled else self.team.spread)(shape, visit)

    def sweep(self, sweep: Sweep) -> None:
        each, mode = self.placement.passes[sweep], self.placement.modes[sweep]
        reads = [self.places[x.storage] for x in each.inputs if isinstance(x, Access)]
        self.team.will_use(reads, [self.places[x.storage] for x in each.results])
        if mode is Mode.SPREAD:
            homes, lanes = self.placement.homes, self.placement.lanes
            are_own = all(
                homes[x.storage] is Home.OWNED and lanes.size_in_lane(x.storage) == each.size for x in each.results
            )
            is_harmless = are_own and not (lanes.growing or sweep.form.may_give_up or scales_a_sum(sweep, lanes.sums))
            self.team.spread(each.kept, partial(self._at, each), self.placement.start_of(each), is_harmless)
            return
        for kept in itertools.product(*map(range, each.kept)):
            self.team.will_use(reads if mode is Mode.TOGETHER else (), [])  # again, after a total's barriers
            self._at(each, kept)

    def _at(self, each: Pass, kept: Point) -> None:
        total, team = each.sweep.form.total, self.team
        if total:
            start = [self.scalar(total.identity, total.type), ir.zero(CType(INT64))][: 1 + total.locates]
            take = team.total_together if self.placement.modes[each.sweep] is Mode.TOGETHER else team.total_alone
            state = take(total, start, each.combined, lambda term: self._evaluated(each, [*kept, *term]))
            result = self.code.rounded(state[-1], CType(each.sweep.form.results[0].dtype))
            self._store(each, [*kept, *[0] * len(each.combined)], [result])
            return

        def visit(term: Point) -> None:
            self._store(each, [*kept, *term], self._evaluated(each, [*kept, *term]))

        in_registers = any(isinstance(self.places[x.storage], Registers) for x in each.results)
        (_unrolled if in_registers or each.terms <= MOST_UNROLLED_TERMS else team.in_turn)(each.combined, visit)

    def _evaluated(self, each: Pass, point: Point) -> Sequence[ir.Term]:
        form, summed = each.sweep.form, summed_inputs(each.sweep, self.placement.lanes.sums)
        arguments: list[Any] = []
        if x := each.position:
            position = _dot([*self.lane, *point], [*x.lane_strides, *x.strides])
            arguments.append(self.code.once(CType(INT64), position))
        for place, (x, type) in enumerate(zip(each.inputs, form.inputs, strict=True)):
            counts = self._counts(each) if place in form.summands and place not in summed else 1
            if isinstance(type, CType):
                arguments.append(masked(self.code, type, self.scalar(x, type), counts))
            else:
                cursor = self._cursor(x, point, counts=counts)
                arguments.append(cursor if x.core else cursor.read())
        return form.element(self.code, *arguments, *(self._cursor(x, point) for x in each.results if x.core))

    def _store(self, each: Pass, point: Point, values: Sequence[ir.Term]) -> None:
        form, is_scaled = each.sweep.form, scales_a_sum(each.sweep, self.placement.lanes.sums)
        counts = 1 if form.summands or summed_inputs(each.sweep, self.placement.lanes.sums) else self._counts(each)
        plain = ((x, layout) for x, layout in zip(each.results, form.results, strict=True) if not x.core)
        for (x, layout), value in zip(plain, values, strict=True):
            self._cursor(x, point).write((), masked(self.code, CType(layout.dtype), value, counts))
            if is_scaled:  # an infinite factor would make NaN of terms that have both signs
                test = "any(isnan({0} - {0}))" if real_part(layout.dtype) != layout.dtype else "(isnan({0} - {0}))"
                self.code.give_up_if(ir.operation(test, value))

    def _counts(self, each: Pass) -> ir.Term:
        """A value that many lanes have must enter a sum only in the first of them."""
        lanes = self.placement.lanes
        if not any(x.storage in lanes.sums for x in each.results):
            return 1
        return self.is_first(x for x in range(len(lanes.shape)) if x not in lanes.of_sweeps[each.sweep].values())

    def _cursor(self, access: Access, point: Point, place: Place | None = None, counts: ir.Term = 1) -> _Cursor:
        place = place or self.places[access.storage]
        offset: ir.Term
        lanes = self.placement.lanes
        if access.storage not in lanes.of_storages or (isinstance(place, Memory) and place.array.space == "global"):
            offset, strides = access.offset + _dot(self.lane, access.lane_strides), access.strides
        else:
            offset, strides = lanes.in_lane(access.storage, access.offset, access.strides)
        return _Cursor(self, place, access, offset + _dot(point, strides), strides[len(point) :], counts)


def _unrolled(shape: Shape, visit: Callable[[Point], None]) -> None:
    for point in itertools.product(*map(range, shape)):
        visit(point)
