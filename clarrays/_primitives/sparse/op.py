"""Sparse × dense products, and dense × dense sampled at a sparse pattern. Each is the other's gradient."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import is_complex
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Backward, Batched, Op
from clarrays._core.plan import Plan
from clarrays._core.views import broadcast_view, layout_of, offset_of
from clarrays._primitives.matmul.bilinear import Bilinear
from clarrays._primitives.sparse.forms import Outline
from clarrays._primitives.sparse.launches import Options, outlined_launches, sddmm_launches, spmm_indices, spmm_launches
from clarrays._primitives.sparse.pattern import Pattern
from clarrays._runtime.device import Device

_MOST_PLANS = 64  # for one pattern


def spmm(
    pattern: Pattern,
    data: CLArray,
    x: CLArray,
    out: CLArray | None = None,
    *,
    padded: bool = False,
    skips_zeros: bool = False,
) -> CLArray:
    """The matrix with these blocks, shaped (blocks, rows, columns), times the matrix `x` of the same dtype.

    With `skips_zeros`, a stored zero adds nothing even where it meets an infinity or a NaN.
    """
    if offset_of(data) % 4 or not layout_of(data).is_dense or layout_of(data).order != (0, 1, 2):
        data = data.copy()  # kernels read it in aligned vectors
    if _is_reread_across(pattern, x):
        x = x.copy()
    return bind(_Spmm(pattern, Options(offset_of(x) % 4 == 0, padded, skips_zeros)), (data, x), out)


def spmm_transposed(
    pattern: Pattern, data: CLArray, x: CLArray, out: CLArray | None = None, *, skips_zeros: bool = False
) -> CLArray:
    """As `spmm`, with the sparse matrix transposed."""
    flipped, order = pattern.transposed
    return spmm(flipped, data.mT[order], x, out, skips_zeros=skips_zeros)


def sddmm(pattern: Pattern, a: CLArray, b: CLArray) -> CLArray:
    """The pattern's blocks of `a @ b`, for matrices of one dtype."""
    a = a.copy() if _is_reread_across(pattern, a) else a
    b = b.T.copy().T if _is_reread_across(pattern, b.T) else b
    return bind(_Sddmm(pattern), (a, b))


def _is_reread_across(pattern: Pattern, x: CLArray) -> bool:
    """Whether the rows of `x` are not contiguous, and are read often enough to be worth a contiguous copy."""
    strides = layout_of(x).strides
    return (
        strides[1] not in (0, 1)
        and strides[0] != 0
        and x.shape[1] > 1
        and pattern.blocks * max(pattern.block) > 2 * x.shape[0]
    )


@dataclass(unsafe_hash=True, slots=True)  # one is made for each call, and freezing it would double that cost
class _SparseOp(Bilinear):
    pattern: Pattern

    keeps_plans = holds_memory = True

    def __str__(self) -> str:
        return "sparse product"

    @property
    def options(self) -> Any:
        """The parameters other than the pattern that this operation's plans depend on."""
        return None

    def own_plans(self) -> tuple[dict[Any, Any], Any]:
        if len(self.pattern.plans) > _MOST_PLANS:
            self.pattern.plans.clear()
        return self.pattern.plans, self.options


@dataclass(unsafe_hash=True, slots=True)
class _Spmm(_SparseOp):
    given: Options

    @property
    def options(self) -> Any:
        return self.given

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        x, pattern, options = inputs[1], weakref.proxy(self.pattern), self.options  # the pattern keeps this plan
        result = outs[0] or contiguous(x.dtype, (pattern.shape[0], x.shape[1]))
        return Plan(device, inputs, [result], partial(spmm_launches, device, pattern, x, result, options))

    def backward(self, call: Backward) -> None:
        gradient = call.gradient
        data, x = self.conjugated_inputs(call)
        dtype = (x if data is None else data).dtype
        gradient = (gradient if is_complex(dtype) else gradient.real).astype(dtype, copy=False)
        if call.wants(0):
            call.accumulate(0, sddmm(self.pattern, gradient, x.T))
        if call.wants(1):
            call.accumulate(1, spmm_transposed(self.pattern, data, gradient, skips_zeros=self.given.skips_zeros))

    def batched(self, call: Batched) -> Sequence[CLArray]:
        (data, x), (rows, columns) = call.inputs, call.plan.results[0].shape
        times = partial(spmm, skips_zeros=self.given.skips_zeros)
        if call.is_batched[0]:
            product = times(self.pattern.repeated(call.size), _joined(data, call.size), _joined(x, call.size))
            return [product.reshape(call.size, rows, columns)]
        side_by_side = x.swapaxes(0, 1).reshape(x.shape[1], len(x) * columns)
        return [times(self.pattern, data[0], side_by_side).reshape(rows, len(x), columns).swapaxes(0, 1)]


@dataclass(frozen=True)
class _OutlinedSpmm(Op):
    """It takes the pattern's arrays as further inputs, so one trace serves all patterns with the same outline."""

    outline: Outline
    options: Options

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        x = inputs[1]
        result = outs[0] or contiguous(x.dtype, (self.outline.shape[0], x.shape[1]))
        return Plan(device, inputs, [result], partial(outlined_launches, device, self.outline, x, result, self.options))


def without_pattern(op: Any, operands: Sequence[Layout]) -> tuple[Any, list[CLArray]]:
    """For a sparse × dense product: an operation that holds no pattern and has no rules, and its further inputs.

    `operands` are the layouts of the inputs and the result. Any other operation is returned as it is.
    """
    if not isinstance(op, _Spmm):
        return op, []
    return _OutlinedSpmm(Outline.of(op.pattern), op.options), spmm_indices(op.pattern, *operands[1:])


def _joined(x: CLArray, count: int) -> CLArray:
    """The examples one after the other, as the operand of a matrix that has one of them in each diagonal block."""
    return broadcast_view(x, (count, *x.shape[1:])).reshape(count * x.shape[1], *x.shape[2:])


class _Sddmm(_SparseOp):
    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        pattern = weakref.proxy(self.pattern)
        result = contiguous(inputs[0].dtype, (pattern.blocks, *pattern.block))
        return Plan(device, inputs, [result], partial(sddmm_launches, device, pattern, *inputs))

    def backward(self, call: Backward) -> None:
        gradient = call.gradient
        a, b = self.conjugated_inputs(call)
        if call.wants(0):
            call.accumulate(0, spmm(self.pattern, gradient, b.T))
        if call.wants(1):
            call.accumulate(1, spmm_transposed(self.pattern, gradient, a).T)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        a, b = call.inputs
        blocks = sddmm(self.pattern.repeated(call.size), _joined(a, call.size), _joined(b.mT, call.size).T)
        return [blocks.reshape(call.size, *call.plan.results[0].shape)]
