"""The arrays of one attention, and what its kernels are specialised on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from clarrays._codegen.c_types import CType
from clarrays._codegen.walk import any_is_wide, pack, round_up
from clarrays._core.dtypes import DType, computed_as
from clarrays._core.layout import Shape
from clarrays._primitives.matmul.operand import Operand
from clarrays._primitives.matmul.source import Factor
from clarrays._runtime.launches import flattened

_PADDED_TO = 16  # which every grid of work-items divides


class Source(NamedTuple):
    qk_width: int
    v_width: int
    is_causal: bool = False
    q: Factor | None = None
    k: Factor | None = None
    v: Factor | None = None
    mask: Factor | None = None
    g: Factor | None = None

    @property
    def inputs(self) -> dict[str, Factor]:
        return {name: factor for name in ("q", "k", "v", "mask", "g") if (factor := getattr(self, name))}

    @property
    def hides_keys(self) -> bool:
        return self.is_causal or self.mask is not None

    @property
    def larger_width(self) -> int:
        return max(self.qk_width, self.v_width)

    @property
    def qk_padded(self) -> int:
        return round_up(self.qk_width, _PADDED_TO)

    @property
    def v_padded(self) -> int:
        return round_up(self.v_width, _PADDED_TO)


class Problem(NamedTuple):
    """`arrays` has stacks of matrices, by their names in `Source` and in that order. The stacks broadcast."""

    dtype: DType
    stack: Shape
    queries: int
    keys: int
    arrays: dict[str, Operand]
    is_causal: bool = False
    scale: float = 1.0

    @property
    def total(self) -> DType:
        return computed_as(self.dtype)

    @property
    def source(self) -> Source:
        factors = {name: self._factor(name, x) for name, x in self.arrays.items()}
        qk_width = self.arrays["q"].layout.shape[-1] if "q" in self.arrays else 0
        return Source(qk_width, self.arrays["v"].layout.shape[-1], self.is_causal, **factors)

    def _factor(self, name: str, x: Operand) -> Factor:
        *strides, last = x.layout.strides_within(x.layout.shape)
        is_whole = last == 1 and not any(number % 4 for number in (x.alignment, x.layout.shape[-1], *strides))
        is_vector = is_whole and name != "mask" and computed_as(x.layout.dtype) == self.total
        return Factor(CType(x.layout.dtype), (), width=4 if is_vector else 1)

    def strides(self, name: str) -> Shape:
        """Along the stack, the rows and the columns: zero where it is broadcast, or absent."""
        if name not in self.arrays:
            return (0,) * (len(self.stack) + 2)
        layout = self.arrays[name].layout
        return layout.strides_within(self.stack + layout.shape[-2:])

    def stack_axes(self, *others: Shape) -> Iterator[tuple[int, Shape]]:
        """Each with the strides of the arrays, and then with those of `others`, which start with the stack's."""
        rows = [*map(self.strides, self.arrays), *others]
        return ((size, tuple(row[axis] for row in rows)) for axis, size in enumerate(self.stack))

    @property
    def is_wide(self) -> bool:
        return any_is_wide(*(x.layout for x in self.arrays.values()))

    @property
    def arguments(self) -> list[object]:
        return flattened(x.argument for x in self.arrays.values())

    @property
    def packed_scale(self) -> bytes:
        return CType(self.total).pack(self.scale)

    def struct(self, wide: bool) -> bytes:
        strides = (stride for name in ("q", "k", "v", "mask") for stride in self.strides(name)[-2:])
        return pack([self.queries, self.keys, *strides], wide)
