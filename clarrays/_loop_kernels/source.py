"""Puts a loop's kernel together: its parameters, a work-item's lane, and the way of the state into and out of it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from clarrays._codegen import ir, walk
from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Function, Functions, Procedure
from clarrays._codegen.scalar_form import LaneCode
from clarrays._core.dtypes import INT32, INT64
from clarrays._core.storage import Storage
from clarrays._loop_kernels.elements import Elements
from clarrays._loop_kernels.homes import Memory, Place, Registers
from clarrays._loop_kernels.nest import Conditional, Repeat, Task
from clarrays._loop_kernels.placement import Home, Placement
from clarrays._loop_kernels.scalars import MOST_ARGUMENTS, Scalars
from clarrays._loop_kernels.spares import Spare
from clarrays._loop_kernels.team import Team, point_of
from clarrays._loop_kernels.vectors import vectorised, with_scalar_calls
from clarrays._loop_kernels.writer import STATUS, Writer
from clarrays._runtime.argument_limit import room_for_numbers

_MOST_INLINED_CALLS, _LONG_FUNCTION = 8, 2000  # the second in characters
_LONG = CType(INT64)
# What a launch is to do: its turns, its first lane or piece of lanes, and the work that nested `while`s may take.
BOUNDS = [ir.Variable(x, _LONG) for x in ("begin", "end", "all_turns", "first", "allowance")]
BEGIN, END, ALL_TURNS, FIRST, ALLOWANCE = BOUNDS


class Source:
    def __init__(self, task: Task, placement: Placement, spares: Sequence[Spare]) -> None:
        self._placement, self._is_serial = placement, task.device._capabilities.is_serial
        self.is_wide = _is_wide(placement, spares)
        self._code = LaneCode(ir.signed(self.is_wide))
        self.operands = {
            x: ir.Array(f"operand{place}", CType(x.layout.dtype), "global")
            for place, x in enumerate(task.outside)
            if x in placement.homes
        }
        self.spares = {x: ir.Array(f"spare{place}", CType(x.layout.dtype), "global") for place, x in enumerate(spares)}
        # Numbers that find no room beside the arrays are written into the code.
        per_call = sum(not isinstance(x, Storage) for x in task.inputs)
        arrays = len(self.operands) + len(self.spares) + 1
        self.scalars = Scalars(min(MOST_ARGUMENTS, room_for_numbers(task.device, arrays) - len(BOUNDS) - per_call))
        self.statements = with_scalar_calls(self._kernel(task.given))

    @property
    def functions(self) -> Functions:
        return Functions.of(ir.functions_in(self.statements))

    @property
    def outlined(self) -> frozenset[Function | Procedure]:
        """The long ones with many calls. A GPU's compiler takes seconds over the copies, which are no faster."""
        calls = Counter(x.function for x in self._symbols() if isinstance(x, ir.Call) and not self._is_serial)
        often = (function for function, count in calls.items() if count > _MOST_INLINED_CALLS)
        return frozenset(x for x in often if sum(map(len, Functions.of([x]).helpers)) > _LONG_FUNCTION)

    def _symbols(self) -> Iterator[ir.Term]:
        return (x for statement in ir.statements_in(self.statements) for x in ir.symbols_of(statement))

    @property
    def types(self) -> frozenset[CType]:
        named = (*self._symbols(), *self.operands.values(), *self.spares.values(), *self.scalars.arguments)
        return frozenset(self.functions.types | {x.type for x in named if isinstance(x, ir.Variable | ir.Array)})

    def _kernel(self, given: Collection[Storage]) -> list[ir.Statement]:
        code, (team_size, _, width, has_stack) = self._code, self._placement.style
        shape, slot = self._placement.lanes.shape, ir.Variable("lane", code.index)
        pieces = (*shape[:-1], walk.ceil_div(shape[-1], width)) if shape else ()
        own = ir.operation("get_global_id(0)" if team_size == 1 else "get_group_id(0)")
        piece = code.constant(code.index, FIRST + own)
        member = code.constant(code.index, ir.operation("get_local_id(0)")) if team_size > 1 else 0
        self._lane: list[ir.Term] = [code.constant(code.index, x) for x in point_of(piece, pieces)]
        if width > 1:
            left = shape[-1] - self._lane[-1] * width
            live = code.constant(code.index, ir.operation("min({}, {})", left, ir.cast(code.index, width)))
            self._lane[-1] = self._lane[-1] * width + slot
        team = Team(code, team_size, member, has_stack)
        arrays = self._place_storages(team)
        elements = Elements(code, self._placement, team, self._lane, self._places, self.scalars.term)
        with code.block() as body:
            self._all_of_lane(elements, given)
        body = [*(ir.Declare(x, load, True) for load, x in elements.loaded_once.items()), *body]
        if width > 1:
            body = vectorised(body, slot, live if shape[-1] % width else width, width)
        elif team_size == 1 and not self._is_serial:
            body = [ir.If(ir.operation("{} < {}", piece, math.prod(pieces)), body)]
        return [*map(ir.Declare, [*arrays, *(x.array for x in team.arrays.values())]), *code.statements, *body]

    def _place_storages(self, team: Team) -> list[ir.Array]:
        """Returns the arrays to declare."""
        placement, is_team = self._placement, team.size > 1
        arrays = {
            x: ir.Array(f"near{x.number}", CType(x.dtype), "local" if is_team else "private", size)
            for x, size in placement.near_sizes.items()
        }
        declared, self._memories = list(arrays.values()), self._global_memories(is_team)
        self._places: dict[Storage, Place] = {}
        for storage, home in placement.homes.items():
            type = CType(storage.layout.dtype)
            if home is Home.REGISTERS:
                self._places[storage] = Registers(type, placement.lanes.size_in_lane(storage))
            elif home is Home.OWNED:
                chunks = walk.ceil_div(placement.lanes.size_in_lane(storage), team.size)
                declared.append(ir.Array(self._code.name("own"), type, "private", chunks))
                self._places[storage] = Memory(declared[-1], type, lambda _: team.chunk)
                self._code.statements += (ir.Assign(ir.Load(declared[-1], x), ir.zero(type)) for x in range(chunks))
            elif home is Home.NEAR:
                self._places[storage] = Memory(arrays[placement.near[storage]], type, is_shared=is_team)
            else:
                self._places[storage] = self._memories[storage] if home is Home.GLOBAL else Registers(type, 1)
        return declared

    def _global_memories(self, is_team: bool) -> dict[Storage, Memory]:
        lanes, top, memories = self._placement.lanes, self._placement.top, {}
        for storage, array in self.operands.items():
            is_written = storage in lanes.of_storages
            is_shared = is_team and is_written and not (top and storage in top.results)
            is_first = self._is_first(storage) if is_written else 1
            memories[storage] = Memory(array, array.type, is_shared=is_shared, may_write=is_first)
        for spare, array in self.spares.items():
            copy: ir.Term = 0
            for which in lanes.lacking(spare.storage):
                copy = copy * lanes.shape[which] + self._lane[which]
            between, scale = spare.layout.strides

            def index(address: ir.Term, start: ir.Term = copy * between, scale: int = scale) -> ir.Term:
                return address * scale + start

            memories[spare.storage] = Memory(array, array.type, index, is_team)
        return memories

    def _is_first(self, storage: Storage) -> ir.Term:
        """Whether this is the first of the lanes that have the same part of a storage."""
        return ir.all_of(ir.operation("({} == 0)", self._lane[x]) for x in self._placement.lanes.lacking(storage))

    def _all_of_lane(self, elements: Elements, given: Collection[Storage]) -> None:
        code, placement = self._code, self._placement
        code.statements += (ir.Declare(x, 0) for x in code.alarms)
        fuel = code.variable(_LONG, ALLOWANCE, "fuel")
        for storage in (x.storage for x in self.spares if x.storage in given):
            operand = Memory(self.operands[storage], self.operands[storage].type)
            counts = self._is_first(storage) if storage in placement.lanes.sums else 1
            with code.if_(ir.operation("{} == 0", BEGIN)):
                elements.copy(storage, operand, self._memories[storage], counts)
        moved = [x for x in self.operands if placement.homes[x] is not Home.GLOBAL]
        for storage in filter(given.__contains__, moved):
            elements.copy(storage, self._memories[storage], self._places[storage])
        writer, top = Writer(code, placement, elements, fuel, loads_ahead=not self._is_serial), placement.top
        if isinstance(top, Repeat):
            writer.repeat(top, *(ir.cast(code.index, x) for x in (BEGIN, END, ALL_TURNS)))
        elif isinstance(top, Conditional):
            goes_on = writer.repeat_while(top, code.variable(CType(INT32), END - BEGIN, "turns"), 1)
            with code.if_(goes_on):
                code.add(ir.Assign(ir.Load(STATUS, len(code.alarms)), END))
        else:
            writer.block(placement.nodes)
        for storage in moved:
            elements.copy(storage, self._places[storage], self._memories[storage])
        code.give_up_if(ir.operation("({} <= 0)", fuel))
        for place, alarm in enumerate(code.alarms[: 3 if placement.lanes.growing else placement.may_give_up]):
            with code.if_(alarm):
                code.add(ir.Assign(ir.Load(STATUS, place), 1))


def _is_wide(placement: Placement, spares: Sequence[Spare]) -> bool:
    counts = [math.prod(sweep.form.shape) for sweep in placement.passes]
    counts += [x.layout.size for x in spares] + [x.layout.highest - x.layout.lowest for x in placement.homes]
    counts += [placement.top.length] if isinstance(placement.top, Repeat) else []
    return max(counts, default=0) >= walk.NARROW_LIMIT
