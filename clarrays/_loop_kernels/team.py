"""How the work-items of one lane share elements, wait for each other, and take totals. A team may be of one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import TypeAlias

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.scalar_form import FLAG, LaneCode, Total
from clarrays._codegen.walk import ceil_div
from clarrays._core.dtypes import INT64
from clarrays._core.layout import Shape
from clarrays._loop_kernels.homes import Memory, Place
from clarrays._loop_kernels.placement import MOST_CHUNKS, MOST_UNROLLED_TERMS
from clarrays._loop_kernels.vectors import takes_vectors, vectorised

Point: TypeAlias = Sequence[ir.Term]
State: TypeAlias = Sequence[ir.Term]  # of a total: its value, and for one that locates, a position

_CHAINS = 8  # of a long total, which overlap each other's latency and keep rounding errors small
_FAN_IN, _PIECE = 16, 64


def point_of(number: ir.Term, shape: Shape) -> Point:
    """In C order."""
    places = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return [number // place % shape[axis] if axis else number // place for axis, place in enumerate(places)]


class Team:
    def __init__(self, code: LaneCode, size: int, member: ir.Term, has_vectors: bool) -> None:
        self._code, self.size, self.member, self._has_vectors = code, size, member, has_vectors
        self.chunk = 0  # which of its own elements the member is at
        self.arrays: dict[tuple[CType, int, int], Memory] = {}  # in local memory, for totals
        self._read: set[ir.Array] = set()  # since the last barrier
        self._written: set[ir.Array] = set()

    # Waiting

    def will_use(self, reads: Iterable[Place], writes: Iterable[Place]) -> None:
        read, written = ({x.array for x in own if isinstance(x, Memory) and x.is_shared} for own in (reads, writes))
        if (read | written) & self._written or written & self._read:
            self.wait()
        self._read |= read
        self._written |= written

    def wait(self) -> None:
        """At either end of a block too, so that all ways into the next statement are alike."""
        if pending := self._read | self._written:
            self._code.add(ir.Barrier(any(x.space == "global" for x in pending)))
        self._read, self._written = set(), set()

    # Sharing elements

    def spread(self, shape: Shape, visit: Callable[[Point], None], start: int = 0, idle_may_work: bool = False) -> None:
        """Element e, counting from `start`, is member e % size's. If idle members may work too, there is no branch."""
        code, count = self._code, math.prod(shape)
        if self._has_vectors:
            self.in_turn(shape[:-1], lambda outer: self._in_vectors(shape[-1], lambda last: visit([*outer, last])))
        elif self.size == 1:
            self.in_turn(shape, visit)
        elif count > MOST_CHUNKS * self.size:
            with code.for_(code.index, self.member, count, self.size) as counter:
                visit(point_of(counter, shape))
        else:
            for self.chunk in range(start // self.size, ceil_div(start + count, self.size)):  # noqa: B020
                first = self.chunk * self.size - start
                number = self.member + first
                if 0 <= first <= count - self.size:
                    visit(point_of(number, shape))
                    continue
                # It stays in range for idle members too, so that a load can move ahead of the loop.
                inside = ir.operation("clamp({}, {}, {})", number, *(ir.cast(code.index, x) for x in (0, count - 1)))
                with code.if_(1 if idle_may_work else ir.operation("{} == {}", inside, number)):
                    visit(point_of(inside if count > 1 else 0, shape))

    def in_turn(self, shape: Shape, visit: Callable[[Point], None], outer: Point = ()) -> None:
        if not shape:
            visit(outer)
        elif shape[0] == 1:
            self.in_turn(shape[1:], visit, [*outer, 0])
        else:
            with self._code.for_(self._code.index, 0, shape[0]) as counter:
                self.in_turn(shape[1:], visit, [*outer, counter])

    def _in_vectors(self, count: int, visit: Callable[[ir.Term], None]) -> None:
        code = self._code
        first, counter = (ir.Variable(code.name("k"), code.index) for _ in range(2))
        with code.block() as body:
            visit(first + counter)
        if any(map(takes_vectors, body)):
            live = ir.operation("min({}, {})", count - first, ir.cast(code.index, _PIECE))
            code.add(ir.For(first, 0, count, vectorised(body, counter, live, _PIECE), _PIECE))
        else:
            code.statements += ir.Declare(first, 0, is_constant=True), ir.For(counter, 0, count, body)

    # Totals

    def total_alone(self, total: Total, start: State, shape: Shape, term: Callable[[Point], State]) -> State:
        code, count = self._code, math.prod(shape)
        chains, done = [start] * min(ceil_div(count, _CHAINS), _CHAINS), 0
        if count > MOST_UNROLLED_TERMS:
            variables, done = [self._variables(total, start) for _ in chains], count // _CHAINS * _CHAINS
            with code.for_(code.index, 0, done, _CHAINS) as first:
                for place, own in enumerate(variables):
                    self._assign(own, self._fold(total, own, term(point_of(first + place, shape))))
            chains = list(variables)
        for number, place in zip(range(done, count), itertools.cycle(range(len(chains)))):
            chains[place] = self._fold(total, chains[place], term(point_of(number, shape)))
        return self._joined(total, chains)

    def total_together(self, total: Total, start: State, shape: Shape, term: Callable[[Point], State]) -> State:
        """Every member gets it."""
        own = self._variables(total, start)
        self.spread(shape, lambda point: self._assign(own, self._fold(total, self._now(own), term(point))))
        state: State = own
        count = self.size
        while True:
            arrays = [self._array(type, count, place) for place, type in enumerate(_types(total))]
            self.will_use([], arrays)
            is_active = ir.operation("{} < {}", self.member, count) if count < self.size else 1
            for array, x in zip(arrays, state, strict=True):
                array.write(self._code, self.member, x, is_active)
            self.will_use(arrays, [])
            left = 1 if count <= 2 * _FAN_IN else count // _FAN_IN
            places = (self.member % left + place for place in range(0, count, left))
            state = self._joined(total, [[array.read(self._code, place) for array in arrays] for place in places])
            if (count := left) == 1:
                return state

    def _array(self, type: CType, size: int, place: int) -> Memory:
        array = ir.Array(f"totals_{type.suffix}_{size}_{place}", type, "local", size)
        return self.arrays.setdefault((type, size, place), Memory(array, type, is_shared=True))

    def _variables(self, total: Total, start: State) -> list[ir.Variable]:
        return [self._code.variable(type, x, "total") for type, x in zip(_types(total), start, strict=True)]

    def _assign(self, variables: Sequence[ir.Variable], state: State) -> None:
        for variable, x in zip(variables, state, strict=True):
            self._code.add(ir.Assign(variable, x))

    def _now(self, variables: Sequence[ir.Variable]) -> State:
        return [self._code.constant(x.type, x) for x in variables]

    def _fold(self, total: Total, state: State, term: State) -> State:
        if total.multiply_add:
            return [self._code.call(total.multiply_add, *term, *state)]
        return self._join(total, state, term)

    def _joined(self, total: Total, states: Sequence[State]) -> State:
        while len(states) > 1:
            pairs = (states[first : first + 2] for first in range(0, len(states), 2))
            states = [reduce(lambda x, y: self._join(total, x, y), pair) for pair in pairs]
        return states[0]

    def _join(self, total: Total, old: State, new: State) -> State:
        code = self._code
        if not total.locates:
            return [code.call(total.combine, *old, *new)]
        beats, is_beaten = (code.call(total.combine, x[0], y[0]) for x, y in ((new, old), (old, new)))
        wins = code.once(FLAG, ir.operation("{} | (!{} & ({} < {}))", beats, is_beaten, new[1], old[1]))
        return [code.once(type, ir.select(wins, x, y)) for type, x, y in zip(_types(total), new, old, strict=True)]


def _types(total: Total) -> list[CType]:
    return [total.type, CType(INT64)][: 1 + total.locates]
