"""The scalar forms of the factorisations, for matrices that fit a work-item's registers.

They leave every doubtful matrix to the operation's own kernels, by giving up.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.scalar_form import FLAG, Core, LaneCode, ScalarForm, spread
from clarrays._core.dtypes import is_complex
from clarrays._core.layout import Layout
from clarrays._core.plan import Plan

_LARGEST = 8
_DIVISION = 8  # its cost
_NO_FAILURE = ir.operation("0L")


class _Arithmetic:
    def __init__(self, code: LaneCode, layout: Layout) -> None:
        self.code, self.type, self.epsilon = code, CType(layout.dtype), float(np.finfo(layout.dtype).eps)
        self.smallest = "DBL_MIN" if self.type.is_double else "FLT_MIN"

    def __call__(self, pattern: str, *operands: ir.Term) -> ir.Term:
        return self.code.once(self.type, ir.operation(pattern, *operands))

    def number(self, value: int) -> ir.Term:
        return ir.cast(self.type, value)

    def quotient(self, x: ir.Term, y: ir.Term) -> ir.Term:
        return self("DIVIDE({}, {})", x, y)

    def by_pivot(self, x: ir.Term, pivot: ir.Term) -> ir.Term:
        """A division is slow, so a pivot's reciprocal is taken once. Newton's step then mends the rounding."""
        reciprocal = self("1 / {}", pivot)
        rough = self("{} * {}", x, reciprocal)
        return self("isfinite({0}) ? fma(fma(-{0}, {1}, {2}), {3}, {0}) : {0}", rough, pivot, x, reciprocal)

    def minus_products(self, value: ir.Term, xs: Sequence[ir.Term], ys: Sequence[ir.Term]) -> ir.Term:
        for x, y in zip(xs, ys, strict=True):
            value = self("fma(-{}, {}, {})", x, y, value)
        return value


def _form(
    plan: Plan, element: Callable[..., Sequence[ir.Term]], cores: Sequence[int], may_give_up: bool = True
) -> ScalarForm | None:
    """`cores` has each operand's number of core axes."""
    a = plan.inputs[0]
    assert isinstance(a, Layout)
    n, stack = a.shape[-1], a.shape[:-2]
    if n > _LARGEST or is_complex(a.dtype):
        return None
    layouts = [spread(x, stack, core) for x, core in zip([*plan.inputs, *plan.results], cores, strict=True)]  # type: ignore[arg-type]
    count, cost = len(plan.inputs), n**3 + _DIVISION * n * n
    return ScalarForm(
        stack, layouts[:count], layouts[count:], _given_arithmetic(element, a), cost, may_give_up=may_give_up
    )


def _given_arithmetic(element: Callable[..., Sequence[ir.Term]], a: Layout) -> Callable[..., Sequence[ir.Term]]:
    return lambda code, *operands: element(_Arithmetic(code, a), *operands)


def _by_column(plan: Plan, element: Callable[..., Sequence[ir.Term]], may_give_up: bool) -> ScalarForm | None:
    """Each right side is an element, so that they can be lanes. What they have in common is written only once."""
    a, b, x, *failed = (each for each in (*plan.inputs, *plan.results) if isinstance(each, Layout))
    n, rank = a.shape[-1], len(a.shape) - 2
    if n > _LARGEST or is_complex(a.dtype):
        return None
    stack, shape = range(rank), (*a.shape[:-2], b.shape[-1])
    inputs = [spread(a.permuted([*stack, None, rank, rank + 1]), shape, 2), b.permuted([*stack, rank + 1, rank])]
    results = [x.permuted([*stack, rank + 1, rank]), *(spread(y.permuted([*stack, None]), shape) for y in failed)]
    cost = 2 * n * n + _DIVISION * n + n**3 // min(b.shape[-1], n)
    return ScalarForm(shape, inputs, results, _given_arithmetic(element, a), cost, may_give_up=may_give_up)


def _rows(a: Core) -> list[list[ir.Term]]:
    return [[a.read(i, j) for j in range(a.shape[1])] for i in range(a.shape[0])]


def _eliminate(compute: _Arithmetic, rows: list[list[ir.Term]]) -> None:
    """Leaves U, and beside it the right sides. Each pivot is the largest of its column."""
    code, n = compute.code, len(rows)
    for k in range(n):
        for i in range(k + 1, n):
            is_larger = code.once(FLAG, ir.operation("fabs({}) > fabs({})", rows[i][k], rows[k][k]))
            for j in range(k, len(rows[k])):
                pair = rows[k][j], rows[i][j]
                rows[k][j], rows[i][j] = (code.once(compute.type, ir.select(is_larger, *x)) for x in (pair[::-1], pair))
        above = compute.number(0)
        for p in range(k):
            above = compute("fmax({}, fabs({}))", above, rows[p][k])
        # As `doubt_in` of kernels/factor/singularity.mako.
        code.give_up_if(
            ir.operation("(fabs({}) <= {} / {}L)", rows[k][k], above, round(1 / (64 * n * compute.epsilon)))
        )
        code.give_up_if(
            ir.operation(f"((fabs({{0}}) < {compute.smallest}) | (fabs({{0}}) > 1 / {compute.smallest}))", rows[k][k])
        )
        for i in range(k + 1, n):
            ratio = compute.by_pivot(rows[i][k], rows[k][k])
            for j in range(k + 1, len(rows[k])):
                rows[i][j] = compute.minus_products(rows[i][j], [ratio], [rows[k][j]])


def _substituted(
    compute: _Arithmetic,
    rows: list[list[ir.Term]],
    right: Sequence[ir.Term],
    divide: Callable[..., ir.Term] | None,
    lower: bool = False,
) -> dict[int, ir.Term]:
    x: dict[int, ir.Term] = {}
    for i in range(len(rows))[:: 1 if lower else -1]:
        value = compute.minus_products(right[i], [rows[i][p] for p in x], list(x.values()))
        x[i] = divide(value, rows[i][i]) if divide else value
    return x


def _solve(compute: _Arithmetic, a: Core, b: Core, x: Core) -> list[ir.Term]:
    rows = [[*row, b.read(i)] for i, row in enumerate(_rows(a))]
    _eliminate(compute, rows)
    for i, value in _substituted(compute, rows, [row[-1] for row in rows], compute.by_pivot).items():
        x.write([i], value)
    return [_NO_FAILURE]


def _invert(compute: _Arithmetic, a: Core, x: Core) -> list[ir.Term]:
    n = a.shape[0]
    rows = [[*row, *(compute.number(int(i == j)) for j in range(n))] for i, row in enumerate(_rows(a))]
    _eliminate(compute, rows)
    for j in range(n):
        for i, value in _substituted(compute, rows, [row[n + j] for row in rows], compute.by_pivot).items():
            x.write([i, j], value)
    return []


def _substitute(lower: bool, unit: bool, compute: _Arithmetic, a: Core, b: Core, x: Core) -> list[ir.Term]:
    right = list(map(b.read, range(a.shape[0])))
    for i, value in _substituted(compute, _rows(a), right, None if unit else compute.quotient, lower).items():
        x.write([i], value)
    return []


def _find_zero_pivots(compute: _Arithmetic, a: Core) -> list[ir.Term]:
    for i in range(a.shape[0]):
        compute.code.give_up_if(ir.operation("({} == 0)", a.read(i, i)))
    return [_NO_FAILURE]


def _cholesky(compute: _Arithmetic, a: Core, factor: Core) -> list[ir.Term]:
    n = a.shape[0]
    rows = [[compute.number(0)] * n for _ in range(n)]
    for i in range(n):
        for j in range(i + 1):
            value = compute.minus_products(a.read(i, j), rows[i][:j], rows[j][:j])
            if i == j:
                compute.code.give_up_if(ir.operation("!({} > 0)", value))
            rows[i][j] = compute("SQRT({})", value) if i == j else compute.quotient(value, rows[j][j])
        for j in range(n):
            factor.write([i, j], rows[i][j])
    return [_NO_FAILURE]


solve_form = partial(_by_column, element=_solve, may_give_up=True)
inverse_form = partial(_form, element=_invert, cores=(2, 2))
zero_pivots_form = partial(_form, element=_find_zero_pivots, cores=(2, 0))
cholesky_form = partial(_form, element=_cholesky, cores=(2, 2, 0))


def substitution_form(plan: Plan, lower: bool, unit: bool) -> ScalarForm | None:
    return _by_column(plan, partial(_substitute, lower, unit), may_give_up=False)
