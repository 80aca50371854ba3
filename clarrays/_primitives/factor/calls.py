"""Notes a factorisation's launches in the trace that its algorithm runs under.

They are steps with a plan and no operation, as no transform ever sees them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache, partial

from clarrays._codegen import ir, walk
from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import ExpressionBuilder
from clarrays._codegen.fused import POSITION, TOTAL, Around, Fused
from clarrays._codegen.walk import any_is_wide, ceil_div, pack, round_up
from clarrays._codegen.work import arithmetic, traffic
from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, is_complex
from clarrays._core.layout import Layout, Shape
from clarrays._core.op import Op
from clarrays._core.plan import Plan
from clarrays._core.stack import active_trace
from clarrays._core.trace import Call
from clarrays._core.views import alignment, layout_of
from clarrays._primitives.factor.forms import Form
from clarrays._primitives.matmul.op import Matmul
from clarrays._primitives.matmul.tilings import Tiling, default_tilings
from clarrays._runtime.capabilities import GROUP_SIZE
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import first_working
from clarrays._runtime.launches import ArrayArgument, Launch, flattened
from clarrays._runtime.programs import program
from clarrays._runtime.ranking import nominal_speed

_WIDEST_PANEL = 64
_DEEPEST_SHARED, _SECONDS_OF_A_LAUNCH = 128, 5e-6


def launch(
    template: str,
    name: str,
    forms: Form | Sequence[Form],
    reads: Mapping[str, CLArray],
    writes: Mapping[str, CLArray],
    sizes: Mapping[str, int],
    teams: int = 1,
    *,
    work: float = 0,
    times: int = 1,
    **parameters: Hashable,
) -> None:
    """Run `teams` teams on each matrix, by the first of the `forms` that works. See `kernels/factor/common.mako`.

    The first array gives the dtype and the number of matrices. A kernel with several forms must idle on sizes of zero.
    `work` is that for each matrix, if it is not about that of an elimination. The same launch is made `times` times.
    """
    operands = {key: _as_matrices(layout_of(x)) for key, x in {**reads, **writes}.items()}
    first = next(iter({**reads, **writes}.values()))
    device, count, dtype = first.device, len(first), first.dtype
    wide = any_is_wide(*operands.values()) or count * teams >= walk.NARROW_LIMIT // GROUP_SIZE
    struct = pack([count, *sizes.values(), *(stride for x in operands.values() for stride in x.strides)], wide)
    work = count * (work or max(map(_work_of_elimination, operands.values())))

    def of_form(form: Form) -> Launch:
        built = program(
            device,
            f"factor/{template}",
            form=form,
            type=CType(dtype),
            is_complex=is_complex(dtype),
            wide=wide,
            arrays=tuple((key, CType(x.dtype), key in writes) for key, x in operands.items()),
            sizes=tuple(sizes),
            **parameters,
        )
        items = round_up(count * teams * form.team, form.group)
        made = Launch(built.kernel(name), items, form.group, (struct,), work)
        return made if isinstance(forms, Form) else made.tried_out()

    def launches_on(*arguments: ArrayArgument) -> list[Launch]:
        *optional, plainest = (partial(of_form, form) for form in ([forms] if isinstance(forms, Form) else forms))
        return [first_working(optional, plainest).on(*flattened(arguments))] * times

    if teams:
        _note(list(reads.values()), list(writes.values()), launches_on)


def _work_of_elimination(matrices: Layout) -> int:
    _, m, n = matrices.shape
    return m * n * (8 * min(m, n, _WIDEST_PANEL) * arithmetic(matrices.dtype) + 4 * traffic(matrices.dtype))


def _as_matrices(layout: Layout) -> Layout:
    rank = len(layout.shape)
    return layout.permuted([0, *[None] * (3 - rank), *range(1, rank)])


def _note(inputs: Sequence[CLArray], outs: Sequence[CLArray], launches_on: Callable[..., Iterable[Launch]]) -> None:
    trace = active_trace()
    assert trace
    plan = Plan(outs[0].device, list(map(layout_of, inputs)), list(map(layout_of, outs)), launches_on)
    trace.steps.append(Call(Op(), plan, inputs, outs, [True] * len(outs)))


def subtract_product(target: CLArray, a: CLArray, b: CLArray) -> None:
    """`target -= a @ b`, in the product's own kernel. `target` runs forwards in memory, and overlaps neither factor."""
    if not target.size or not a.size:
        return
    device, layouts = target.device, list(map(layout_of, (a, b, target)))
    alignments, shared = (alignment(a), alignment(b)), _shared_tiling(device, target.dtype, target.shape, a.shape[-1])

    def launches_on(left: ArrayArgument, right: ArrayArgument, out: ArrayArgument) -> list[Launch]:
        def by(tiling: Tiling | None) -> list[Launch]:
            op, operands = Matmul(target.dtype, True, tiling, alignments), (left, right, ArrayArgument(None))
            return list(op.launches(device, layouts, operands, Around(_subtraction(target.dtype), out, out)))

        return first_working([partial(by, shared)] if shared else [], partial(by, None))

    _note([a, b], [target], launches_on)


def _shared_tiling(device: Device, dtype: DType, shape: Shape, depth: int) -> Tiling | None:
    """One for all products that take about as long as a launch does, whichever tiling they have.

    As the rest of a matrix shrinks, its products would otherwise pass through every tiling, and each is a program.
    """
    *stack, m, n = shape
    if device._capabilities.is_serial or min(m, n) == 1 or depth > _DEEPEST_SHARED:
        return None
    by_role = default_tilings(device, dtype)
    tiling = by_role.get("little") or by_role["small"]
    tiles = math.prod(stack) * ceil_div(m, tiling.tile_m) * ceil_div(n, tiling.tile_n)
    elements = tiles * tiling.tile_m * tiling.tile_n
    is_wasteful = tiles > device.compute_units and elements > 2 * math.prod(shape)
    seconds = 2 * elements * (depth + tiling.idle_depth) * (dtype.itemsize // 4) / nominal_speed(device)
    return None if is_wasteful or seconds > _SECONDS_OF_A_LAUNCH else tiling


@cache
def _subtraction(dtype: DType) -> Fused:
    build = ExpressionBuilder()
    table = build.input("table", dtype)
    old = ir.Load(ir.Array(table.name, table.type, "global"), POSITION)
    return Fused(build.finish(), (CType(dtype),), (None, None), (), (old - TOTAL,), (POSITION,))
