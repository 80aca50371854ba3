"""Gather and scatter of single elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Expression, Function
from clarrays._codegen.scalar_form import FLAG, Core, LaneCode, ScalarForm, keeps_sums, spread
from clarrays._core.dtypes import INT64
from clarrays._core.layout import Layout
from clarrays._primitives.indexing.indexed import Indexed

_COST = 4  # for each index


def gather_form(indexed: Indexed, result: Layout) -> ScalarForm:
    type = CType(result.dtype)

    def element(code: LaneCode, table: Core, *indices: ir.Term) -> list[ir.Term]:
        place, is_found = _located(code, table, indices)
        return [code.once(type, ir.select(is_found, table.read(*place), ir.zero(type)))]

    table, *indices = _layouts(indexed)
    return ScalarForm(
        indexed.shape, [table, *indices], [result], element, _COST * len(indices), indexes=True, summands=[0]
    )


def scatter_form(indexed: Indexed, values: Any, cast: Expression, combine: Function | None) -> ScalarForm:
    def element(code: LaneCode, value: ir.Term, *rest: Any) -> list[ir.Term]:
        *indices, table = rest
        (value,), (place, is_found) = code.evaluate(cast, [value]), _located(code, table, indices)
        table.write(place, code.call(combine, table.read(*place), value) if combine else value, is_found)
        return []

    (table, *indices), given = _layouts(indexed), cast.inputs[0].type
    sums = bool(combine and combine.name == "add")
    return ScalarForm(
        indexed.shape,
        [spread(values, indexed.shape) if isinstance(values, Layout) else given, *indices],
        [table],
        element,
        _COST * len(indices),
        indexes=True,
        reads_results=bool(combine),
        sums=sums,
        summands=[0] if (sums or not combine) and keeps_sums([given.dtype, table.dtype]) else (),
    )


def _layouts(indexed: Indexed) -> list[Layout]:
    return [
        spread(indexed.table, indexed.shape, len(indexed.indices)),
        *(spread(x, indexed.shape) for x in indexed.indices),
    ]


def _located(code: LaneCode, table: Core, indices: Sequence[ir.Term]) -> tuple[list[ir.Term], ir.Term]:
    """An element that is safe to read, and whether it is the one that the indices name."""
    place: list[ir.Term] = []
    found = []
    for index, size in zip(indices, table.shape, strict=True):
        index = code.once(CType(INT64), ir.operation("(long){0} + ((long){0} >> 63 & {1})", index, size))
        found.append(code.once(FLAG, ir.operation("(ulong){} < {}", index, size)))
        place.append(code.once(code.index, ir.select(found[-1], index, 0)))
    return place, ir.all_of(found)
