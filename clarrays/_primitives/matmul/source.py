"""What a matrix product's kernels are specialised on."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import ROUNDINGS, Function, Functions, conversion
from clarrays._codegen.fused import Fused
from clarrays._codegen.scalar import ADD, ScalarOp, promoted
from clarrays._core.dtypes import DType, computed_as

_MULTIPLY_ADD = ScalarOp(
    "multiply_add",
    promoted,
    # Factors that are read in vectors or from a sparse matrix skip `CType.load`, so true may be any byte but zero.
    {
        "b": "((x != 0) & (y != 0)) | z",
        "iu": "(U)x * (U)y + (U)z",
        "f": "fma(x, y, z)",
        "c": "complex_multiply(x, y) + z",
    },
    vectorises=True,
)


def casts(source: DType, target: DType) -> tuple[Function, ...]:
    return () if source == target else (conversion(source, target),)


def _applied(functions: Sequence[Function], value: str) -> str:
    return reduce(lambda inner, function: f"{function.c_name}({inner})", functions, value)


class Factor(NamedTuple):
    """How an operand is read."""

    stored: CType
    casts: tuple[Function, ...]
    runs_along_k: bool = False
    width: int = 1  # above 1 it is read in aligned vectors, and has no casts
    computed: str = ""  # if it is not in memory: the call that gives an element, with {} for its address

    @staticmethod
    def of(stored: DType, dtype: DType, runs_along_k: bool = False, width: int = 1) -> Factor:
        rounding = (ROUNDINGS[dtype],) if dtype in ROUNDINGS and dtype != stored else ()
        return Factor(CType(stored), casts(stored, dtype) + rounding, runs_along_k, width)

    def load(self, pointer: str, index: str) -> str:
        if self.computed:
            return _applied(self.casts, self.computed.format(f"{pointer} + ({index})"))
        if self.width == 1:
            return _applied(self.casts, self.stored.load(pointer, index))
        return self.stored.load_vector(f"{pointer} + {index}", self.width)


class Product(NamedTuple):
    a: Factor
    b: Factor | None  # None for a plain sum of `a`
    out: CType
    dtype: DType  # NumPy's for the product
    batch_rank: int
    width: int = 1  # of the vectors that `multiply_add` takes
    atomic: str | None = None  # results are added to `out`, by this method of `codegen/atomics.mako`
    fused: Fused | None = None
    window_rank: int = 0  # above 0, `a` is read through a window with this many axes of space
    rows_are_taps: bool = False  # of that window
    has_out_window: bool = False

    @property
    def finishes(self) -> bool:
        """Whether results go through fused code, in place of being stored to `out`."""
        return bool(self.fused and self.fused.outs)

    @property
    def total(self) -> CType:
        return CType(computed_as(self.dtype))

    @property
    def multiply_add(self) -> Function:
        return _MULTIPLY_ADD.function([self.total.dtype] * 4, self.width)

    @property
    def add(self) -> Function:
        return ADD.function([self.total.dtype] * 3)

    @property
    def out_casts(self) -> tuple[Function, ...]:
        converted = casts(self.dtype, self.out.dtype)
        return (ROUNDINGS[self.dtype], *converted) if converted and self.dtype in ROUNDINGS else converted

    @property
    def functions(self) -> Functions:
        reading = [function for factor in (self.a, self.b) if factor for function in factor.casts]
        return Functions.of(
            [*reading, self.multiply_add, self.add, *self.out_casts, *(self.fused.calls if self.fused else ())]
        )

    @property
    def types(self) -> list[CType]:
        fused = [*self.fused.inputs.types, *self.fused.outs, *self.functions.types] if self.fused else []
        return [self.a.stored, (self.b or self.a).stored, self.total, self.out, *fused]

    def store(self, pointer: str, index: str, value: str) -> str:
        if self.atomic:
            return f"update_atomically({pointer} + ({index}), {value}, 0)"
        return self.out.store(pointer, index, _applied(self.out_casts, value))

    def store_vector(self, pointer: str, values: Sequence[str]) -> str:
        """To a `pointer` that is aligned for the vector."""
        return self.out.store_vector(pointer, [_applied(self.out_casts, value) for value in values])
