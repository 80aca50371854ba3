"""Turns the statements of one lane into those of several adjacent ones, in loops that a CPU's compiler vectorises.

It vectorises only innermost loops, and no call of a built-in function. So each run of plain statements gets a loop over
the lanes, inside any loop over turns, and such a call is made on explicit vectors. Arrays carry values between them.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from clarrays._codegen import ir


def vectorised(block: ir.Block, lane: ir.Variable, live: ir.Term, width: int) -> list[ir.Statement]:
    """`lane` runs from 0 to `live`, which is at most `width`. The bounds of a `for` are the same in all the lanes."""
    places: defaultdict[ir.Variable, set[int]] = defaultdict(set)
    declared = set[ir.Term]()
    for number, run in enumerate(_all_runs(block)):
        for statement in ir.statements_in(run):
            declared.update([statement.target] if isinstance(statement, ir.Declare) else ())
            for x in ir.symbols_of(statement):
                if isinstance(x, ir.Variable):
                    places[x].update([number, -1] if takes_vectors(run[0]) else [number])
    arrays = {x: ir.Array(x.name, x.type, "private", width) for x in places if x in declared and len(places[x]) > 1}
    elements: dict[ir.Term, ir.Term] = {x: ir.Load(array, lane) for x, array in arrays.items()}

    def across(block: ir.Block) -> Iterator[ir.Statement]:
        for run in _runs(block):
            first = run[0]
            if isinstance(first, ir.For):
                yield first._replace(body=list(across(first.body)))
                continue
            yield from (ir.Declare(arrays[x.target]) for x in run if isinstance(x, ir.Declare) and x.target in arrays)
            if takes_vectors(first):
                yield _on_vectors(first, arrays, lane, live)
            else:
                yield ir.For(lane, 0, live, _with_elements(run, elements))

    return list(across(block))


def takes_vectors(statement: ir.Statement) -> bool:
    return (
        isinstance(statement, ir.Declare)
        and isinstance(statement.value, ir.Call)
        and statement.value.function.width > 1
    )


def with_scalar_calls(block: ir.Block) -> list[ir.Statement]:
    """For the calls that `vectorised` has left."""

    def narrowed(statement: Any) -> Any:
        if takes_vectors(statement):
            call = statement.value
            return statement._replace(value=replace(call, function=call.function._replace(width=1)))
        return _with_blocks(statement, with_scalar_calls)

    return list(map(narrowed, block))


def _with_blocks(statement: Any, change: Callable[[ir.Block], ir.Block]) -> Any:
    names = ("body", "otherwise")[: len(ir.blocks_of(statement))]
    return statement._replace(**{name: change(getattr(statement, name)) for name in names})


def _runs(block: ir.Block) -> Iterator[list[ir.Statement]]:
    """A branch is a run alone too, so that it keeps no other from being vectorised."""
    for is_alone, run in itertools.groupby(block, lambda x: takes_vectors(x) or bool(ir.blocks_of(x))):
        statements = list(run)
        yield from ([x] for x in statements) if is_alone else [statements]


def _all_runs(block: ir.Block) -> Iterator[list[ir.Statement]]:
    for run in _runs(block):
        yield from _all_runs(run[0].body) if isinstance(run[0], ir.For) else [run]


def _on_vectors(statement: Any, arrays: Mapping[ir.Variable, ir.Array], start: ir.Variable, live: ir.Term) -> ir.For:
    function = statement.value.function
    width = function.width
    vectors = (
        ir.operation(f"vload{width}(0, {{}} + {{}})", arrays[x], start)
        if x in arrays
        else ir.operation(f"({type.vector(width)})({{}})", x)
        for x, type in zip(statement.value.arguments, function.arguments, strict=True)
    )
    result = ir.Call(function, tuple(vectors))
    store = ir.operation(f"vstore{width}({{}}, 0, {{}} + {{}})", result, arrays[statement.target], start)
    return ir.For(start, 0, live, [ir.Do(store)], width)


def _with_elements(x: Any, elements: Mapping[ir.Term, ir.Term]) -> Any:
    """A statement, a block or a term, with an array's element in place of each variable that has become one."""
    match x:
        case ir.Declare(target, value) if target in elements:
            return _with_elements(ir.Assign(target, value), elements)  # type: ignore[arg-type]
        case ir.Variable():
            return elements.get(x, x)
        case ir.Operation(pattern, operands):
            return ir.Operation(pattern, tuple(_with_elements(each, elements) for each in operands))
        case ir.Call(function, arguments):
            return ir.Call(function, tuple(_with_elements(each, elements) for each in arguments))
        case ir.Load(array, index):
            return ir.Load(array, _with_elements(index, elements))
        case list() | tuple():
            parts = [_with_elements(each, elements) for each in x]
            return type(x)(*parts) if isinstance(x, ir.Statement) else parts
    return x
