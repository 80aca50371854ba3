"""Writes the statements of one lane, for a placement."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from math import ceil
from typing import Any

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.scalar_form import LaneCode
from clarrays._core.dtypes import INT32
from clarrays._loop_kernels.costs import work
from clarrays._loop_kernels.elements import Elements
from clarrays._loop_kernels.homes import Registers
from clarrays._loop_kernels.nest import Compound, Conditional, Node, Repeat, Sweep
from clarrays._loop_kernels.placement import TURNS_OF_A_WHILE, Home, Placement

# Whether any lane has raised each of `LaneCode.alarms`, and then the `end` that any has outlasted in a `while`.
STATUS = ir.Array("status", CType(INT32), "global")
# On a GPU, rows are loaded some turns ahead, as a load takes as long as several hundred additions.
_MOST_TURNS_AHEAD, _MOST_ELEMENTS_AHEAD, _WORK_IN_A_LOAD = 16, 32, 500


class Writer:
    """Loops and branches. A nested `while` spends `fuel`, and ends early if there is none left."""

    def __init__(self, code: LaneCode, placement: Placement, elements: Elements, fuel: ir.Variable, loads_ahead: bool):
        self._code, self._placement, self._elements = code, placement, elements
        self._fuel, self._loads_ahead = fuel, loads_ahead

    def block(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if isinstance(node, Sweep):
                self._elements.sweep(node)
            elif isinstance(node, Repeat):
                self.repeat(node, 0, node.length, node.length)
            elif isinstance(node, Conditional) and node.repeats:
                is_long = node.most_turns > TURNS_OF_A_WHILE
                self.repeat_while(node, self._fuel, ceil(work(self._placement, node.blocks[0])) * is_long)
            elif isinstance(node, Conditional):
                self._branch(node)

    def repeat(self, node: Repeat, begin: ir.Term, end: ir.Term, length: ir.Term) -> None:
        code, (rows, rest) = self._code, node.blocks
        ahead, node.last_row = self._rows_ahead(rows), length - 1
        with self._carrying(node) as run:

            def turn(loaded: Collection[Sweep], number: ir.Term) -> None:
                _move_to(node, number)
                run([*(x for x in rows if x not in loaded), *rest])

            if ahead:
                begin = self._with_rows_ahead(node, ahead, begin, end, partial(turn, ahead))
            if begin is not end:
                with code.for_(code.index, begin, end, unroll=int(bool(ahead))) as number:
                    turn((), number)

    def repeat_while(self, node: Conditional, fuel: ir.Variable, cost: int) -> ir.Term:
        """Returns the flag, which is still true if the fuel ran out."""
        code = self._code
        with self._carrying(node) as run:
            flag = self._elements.flag(node.flag)
            with code.block() as body:
                code.add(ir.Assign(fuel, fuel - cost))
                run(node.blocks[0])
            code.add(ir.While(ir.operation("{} && {} > 0", flag, fuel), body))
        return flag

    def _branch(self, node: Conditional) -> None:
        flag, bodies = self._elements.flag(node.flag), []
        with self._carrying(node) as run:
            for nodes in node.blocks:
                with self._code.block() as body:
                    run(nodes)
                bodies.append(body)
            self._code.add(ir.If(flag, *bodies))

    @contextmanager
    def _carrying(self, node: Compound) -> Iterator[Callable[[Iterable[Node]], None]]:
        """Gives a variable to each register that the node writes to. Yields the function that writes a block."""
        code, team = self._code, self._elements.team
        places = self._elements.places
        variables = {
            x: [code.variable(x.type, value, "carry") for value in x.values]
            for x in map(places.get, dict.fromkeys(node.writes))
            if isinstance(x, Registers)
        }
        outside = {x: x.values for x in places.values() if isinstance(x, Registers)} | variables

        def restore() -> None:
            """No name that a block has declared may be used after it."""
            for registers, values in outside.items():
                registers.values = list(values)

        def run(nodes: Iterable[Node]) -> None:
            with self._elements.inside_loop():
                self.block(nodes)
            team.wait()
            pairs = (pair for x, own in variables.items() for pair in zip(own, x.values, strict=True))
            # One variable's new value may be another's old one.
            for variable, value in [(x, code.constant(x.type, new)) for x, new in pairs if new != x]:
                code.add(ir.Assign(variable, value))
            restore()

        team.wait()
        restore()
        yield run

    def _rows_ahead(self, rows: Iterable[Any]) -> dict[Sweep, Registers]:
        homes, ahead = self._placement.homes, {}
        for sweep in rows if self._loads_ahead else ():
            stack, row = (self._elements.places[x.storage] for x in sweep.views)
            is_far = homes[sweep.inputs[0].storage] is Home.GLOBAL and not getattr(stack, "is_shared", False)
            if is_far and isinstance(row, Registers):
                ahead[sweep] = row
        return ahead if sum(len(row.values) for row in ahead.values()) <= _MOST_ELEMENTS_AHEAD else {}

    def _with_rows_ahead(
        self, node: Repeat, rows: Mapping[Sweep, Registers], begin: ir.Term, end: ir.Term, turn: Callable[[Any], None]
    ) -> ir.Term:
        """Each block of turns starts to load the next one's rows. Returns the first turn that is left over."""
        code, types = self._code, [row.type for row in rows.values() for _ in row.values]
        enough = ceil(_WORK_IN_A_LOAD / max(work(self._placement, node.blocks[1]), 1))
        count = min(enough, _MOST_TURNS_AHEAD, _MOST_ELEMENTS_AHEAD // len(types))
        each_turn = partial(code.for_, code.index, 0, count, unroll=count)

        def arrays(prefix: str) -> list[ir.Array]:
            made = [ir.Array(code.name(prefix), type, "private", count) for type in types]
            code.statements += map(ir.Declare, made)
            return made

        def load(first: ir.Term) -> None:
            with each_turn() as place:
                _move_to(node, code.constant(code.index, ir.operation("min({}, {})", first + place, last)))
                self.block(rows)
                for array, value in zip(coming, (x for row in rows.values() for x in row.values), strict=True):
                    code.add(ir.Assign(ir.Load(array, place), value))

        last, coming = code.constant(code.index, end - 1), arrays("coming")
        stop = code.constant(code.index, end - (end - begin) % count) if count > 1 else end
        load(begin)
        with code.for_(code.index, begin, stop, count) as first:
            current = arrays("current")
            with each_turn() as place:
                code.statements += (
                    ir.Assign(ir.Load(x, place), ir.Load(y, place)) for x, y in zip(current, coming, strict=True)
                )
            load(first + count)
            # With no store in between, a compiler may move each load down to its use, where every turn waits for it.
            with code.if_(ir.operation("{} <= 0", self._fuel)):
                code.add(ir.Assign(ir.Load(STATUS, 0), 1))
            with each_turn() as place:
                values = (code.constant(x.type, ir.Load(x, place)) for x in current)
                for row in rows.values():
                    row.values = list(itertools.islice(values, len(row.values)))
                turn(first + place)
        return stop


def _move_to(node: Repeat, turn: ir.Term) -> None:
    node.row = node.last_row - turn if node.reverse else turn
