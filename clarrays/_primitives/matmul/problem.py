"""The geometry of a matrix product, and the rearrangements that leave its result unchanged."""

from __future__ import annotations

from typing import NamedTuple

from clarrays._codegen.fused import Fused
from clarrays._codegen.walk import Axes, any_is_wide, ceil_div
from clarrays._codegen.work import arithmetic, traffic
from clarrays._core.dtypes import DType, computed_as
from clarrays._core.layout import Layout, contiguous
from clarrays._primitives.matmul.window import Window


class Side(NamedTuple):
    """A factor. Its rows are the result's m (for `a`) or n (for `b`), and the factor's other axis is k."""

    dtype: DType
    rows: int
    row_stride: int
    k_stride: int
    out_stride: int  # the result's, along those rows
    # In place of the strides. Its rows are the window's places and k its taps, or with `rows_are_taps` the reverse.
    window: Window | None = None
    rows_are_taps: bool = False

    @property
    def runs_along_k(self) -> bool:
        if self.window:
            return self.window.has_adjacent_taps != self.rows_are_taps
        return self.rows == 1 or 0 < abs(self.k_stride) <= abs(self.row_stride)


class Problem(NamedTuple):
    dtype: DType
    out_dtype: DType
    a: Side
    b: Side
    k: int
    k_per_part: int
    batch: Axes  # with the strides of a, b and the result, and then the position along k
    wide: bool
    accumulates: bool = False  # the result is added atomically to what is there
    fused: Fused | None = None
    out_window: Window | None = None  # the result's rows are its places, and the columns its taps

    @staticmethod
    def of(dtype: DType, a: Layout, b: Layout, result: Layout) -> Problem:
        *stack, m, n = result.shape
        k = a.shape[-1]
        whole = [a.strides_within((*stack, m, k)), b.strides_within((*stack, k, n)), result.strides]
        (a_m, a_k), (b_k, b_n), (out_m, out_n) = (strides[-2:] for strides in whole)
        batch = Axes(tuple(stack), (*(strides[:-2] for strides in whole), (0,) * len(stack))).merged()
        wide = any_is_wide(a, b, result)
        sides = Side(a.dtype, m, a_m, a_k, out_m), Side(b.dtype, n, b_n, b_k, out_n)
        return Problem(dtype, result.dtype, *sides, k, k, batch, wide)

    @staticmethod
    def sum_of(dtype: DType, parts: int, part_stride: int, elements: Axes, wide: bool) -> Problem:
        """The sum of partial results, as `a`. `elements` has their strides within a part, and those of the result."""
        single, (read, written), nothing = (
            Side(computed_as(dtype), 1, 0, part_stride, 0),
            elements.strides,
            (0,) * elements.rank,
        )
        return Problem(
            dtype, dtype, single, single, parts, parts, Axes(elements.shape, (read, nothing, written, nothing)), wide
        )

    @property
    def outputs(self) -> int:
        return self.batch.size * self.a.rows * self.b.rows

    @property
    def work(self) -> int:
        terms = self.batch.size * self.k_per_part * self.work_of_a_term(self.a.rows, self.b.rows)
        return terms + self.outputs * traffic(self.out_dtype)

    def work_of_a_term(self, m: int, n: int) -> int:
        """Of one step along k, for m × n results."""
        return 2 * m * n * arithmetic(self.dtype) + (m + n) * traffic(self.dtype)

    @property
    def windows(self) -> list[Window]:
        """Only `a` is ever read through one."""
        return [window for window in (self.a.window, self.out_window) if window]

    def transposed(self) -> Problem:
        """The same result as (b.T @ a.T).T, for which the operands change places."""
        a, b, *rest = self.batch.strides
        fused = self.fused and self.fused._replace(prologues=self.fused.prologues[::-1])
        return self._replace(a=self.b, b=self.a, batch=Axes(self.batch.shape, (b, a, *rest)), fused=fused)

    def with_batch_as_rows(self) -> Problem:
        """Where a stack of matrices shares one `b` and lies like one tall matrix, that matrix."""
        count, a = self.batch.shape[-1], self.a
        a_stride, b_stride, out_stride, _ = (strides[-1] for strides in self.batch.strides)
        if a.rows == 1:
            a = a._replace(row_stride=a_stride, out_stride=out_stride)
        if count == 1 or b_stride or (a_stride, out_stride) != (a.rows * a.row_stride, a.rows * a.out_stride):
            return self
        rest = self.batch.taken(range(self.batch.rank - 1)).merged()
        return self._replace(a=a._replace(rows=a.rows * count), batch=rest)

    def as_elements(self) -> Axes:
        """The batch, m and n as one space, with the strides of `batch`."""
        a, b = self.a, self.b
        columns = [(a.row_stride, 0), (0, b.row_stride), (a.out_stride, b.out_stride), (0, 0)]
        strides = tuple(row + more for row, more in zip(self.batch.strides, columns, strict=True))
        return Axes((*self.batch.shape, a.rows, b.rows), strides).merged()

    def in_accumulating_parts(self, k_per_part: int) -> Problem:
        """A product for each part of k, all of them added to the one result."""
        steps = k_per_part * self.a.k_stride, k_per_part * self.b.k_stride, 0, k_per_part
        strides = tuple((step, *row) for step, row in zip(steps, self.batch.strides, strict=True))
        batch = Axes((ceil_div(self.k, k_per_part), *self.batch.shape), strides)
        return self._replace(k_per_part=k_per_part, batch=batch, accumulates=True)

    def in_separate_parts(self, k_per_part: int) -> tuple[Problem, Problem]:
        """A product for each part of k, into a dense array, and the sum of those with that array as `a`."""
        total, split = computed_as(self.dtype), self.in_accumulating_parts(k_per_part)
        shape = (*split.batch.shape, self.a.rows, self.b.rows)
        *dense, m_stride, n_stride = contiguous(total, shape).strides
        a, b, _, positions = split.batch.strides
        products = split._replace(
            out_dtype=total,
            a=self.a._replace(out_stride=m_stride),
            b=self.b._replace(out_stride=n_stride),
            batch=Axes(shape[:-2], (a, b, tuple(dense), positions)),
            accumulates=False,
            fused=self.fused and self.fused._replace(outs=()),
        )
        results = (*self.batch.strides[2], self.a.out_stride, self.b.out_stride)
        elements = Axes(shape[1:], ((*dense[1:], m_stride, n_stride), results))
        fused = self.fused and self.fused._replace(prologues=(None, None), totals=())
        summed = Problem.sum_of(self.dtype, shape[0], dense[0], elements, self.wide)
        return products, summed._replace(out_dtype=self.out_dtype, fused=fused)
