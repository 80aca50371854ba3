"""What a matrix product's kernels are specialised on."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from clarrays._core.dtypes import FLOAT16, DType, computed_as
from clarrays._primitives.c_types import CType
from clarrays._primitives.expression import ROUND_TO_HALF, Function, Functions, conversion
from clarrays._primitives.scalar import ScalarOp, promoted

MULTIPLY_ADD = ScalarOp(
    "multiply_add",
    promoted,
    {"b": "(x & y) | z", "iu": "(U)x * (U)y + (U)z", "f": "fma(x, y, z)", "c": "complex_multiply(x, y) + z"},
    vectorises=True,
)


def casts(*dtypes: DType) -> tuple[Function, ...]:
    """The conversions of a value through these dtypes in turn."""
    return tuple(conversion(source, target) for source, target in pairwise(dtypes) if source != target)


def _applied(functions: Sequence[Function], value: str) -> str:
    return reduce(lambda inner, function: f"{function.c_name}({inner})", functions, value)


class Factor(NamedTuple):
    """How an operand is read."""

    stored: CType
    casts: tuple[Function, ...]
    runs_along_k: bool = False
    width: int = 1  # above 1 it is read in aligned vectors, and has no casts

    def load(self, pointer: str, index: str) -> str:
        if self.width == 1:
            return _applied(self.casts, self.stored.load(pointer, index))
        if self.stored.dtype == FLOAT16:
            return f"vloada_half{self.width}(0, {pointer} + {index})"
        return f"*(__global const {self.stored.vector(self.width)} *)({pointer} + {index})"


class Product(NamedTuple):
    a: Factor
    b: Factor
    out: CType
    dtype: DType  # NumPy's for the product
    multiply_add: Function
    batch_rank: int

    @property
    def total(self) -> CType:
        return CType(computed_as(self.dtype))

    @property
    def out_casts(self) -> tuple[Function, ...]:
        converted = casts(self.dtype, self.out.dtype)
        return (ROUND_TO_HALF, *converted) if converted and self.dtype == FLOAT16 else converted

    @property
    def functions(self) -> Functions:
        return Functions.of([*self.a.casts, *self.b.casts, self.multiply_add, *self.out_casts])

    @property
    def types(self) -> list[CType]:
        return [self.a.stored, self.b.stored, self.total, self.out]

    def store(self, pointer: str, index: str, value: str) -> str:
        return self.out.store(pointer, index, _applied(self.out_casts, value))


class Tiling(NamedTuple):
    """A group's tile of the result, the depth of a slab, and a work-item's block of the tile."""

    tile_m: int
    tile_n: int
    tile_k: int
    item_m: int
    item_n: int

    @property
    def group_size(self) -> int:
        return (self.tile_m // self.item_m) * (self.tile_n // self.item_n)

    def width(self, product: Product) -> int:
        total = product.total.dtype
        return 1 if total.kind == "c" else min(16 // total.itemsize, 4, self.item_m, self.item_n)
