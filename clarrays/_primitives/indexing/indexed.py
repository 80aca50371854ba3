"""The geometry that gather and scatter share.

The indexed array, the *table*, comes as a view whose last axes are the indexed ones, one for each index
array. Its other axes broadcast with the index arrays, and that shape is the selection's. Every form of
indexing, `take_along_axis` and outer indexing included, reduces to this one by adding axes of length one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from clarrays._codegen import ir, walk
from clarrays._codegen.c_types import CType
from clarrays._codegen.code import Code
from clarrays._codegen.expression import Procedure
from clarrays._core.dtypes import BOOL, INT64
from clarrays._core.layout import Layout, Shape, broadcast_shapes


class Indexed(NamedTuple):
    table: Layout
    indices: Sequence[Layout]

    @property
    def free(self) -> Layout:
        """The table without its indexed axes."""
        return self.table.permuted(range(len(self.table.shape) - len(self.indices)))

    @property
    def shape(self) -> Shape:
        return broadcast_shapes("indexing", [self.free.shape, *(index.shape for index in self.indices)])

    @property
    def index_types(self) -> tuple[CType, ...]:
        return tuple(CType(index.dtype) for index in self.indices)

    @property
    def index_strides(self) -> list[Shape]:
        return [index.strides_within(self.shape) for index in self.indices]

    @property
    def table_strides(self) -> Shape:
        return self.free.strides_within(self.shape)

    @property
    def is_wide(self) -> bool:
        return max(self.table.highest - self.table.lowest, *self.table.shape) >= walk.NARROW_LIMIT

    def lookup(self) -> Procedure:
        """For fused kernels: the element that the indices select, counting from `at`, or else zero."""
        count, type, code = len(self.indices), CType(self.table.dtype), Code()
        table, at = ir.Array("table", type, "global"), ir.Variable("at", ir.signed(self.is_wide))
        indices = [ir.Variable(f"index{axis}", CType(INT64)) for axis in range(count)]
        found: ir.Term = 1
        for index, size, stride in zip(indices, self.table.shape[-count:], self.table.strides[-count:], strict=True):
            code.add(ir.Assign(index, index + ir.operation("({} >> 63 & {})", index, size)))
            found = code.constant(CType(BOOL), ir.all_of([found, ir.operation("((ulong){} < {})", index, size)]))
            code.add(ir.Assign(at, at + ir.select(found, ir.cast(at.type, index), 0) * stride))
        element = ir.select(found, code.constant(type, ir.Load(table, at)), ir.zero(type))
        return Procedure.of("lookup", [table, at, *indices], code.statements, element, type)

    def struct(self, wide: bool) -> bytes:
        """The kernels' `IndexedAxes`."""
        count = len(self.indices)
        return walk.pack([*self.table.shape[-count:], *self.table.strides[-count:]], wide)
