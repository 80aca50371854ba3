"""A product as a total of single terms."""

from __future__ import annotations

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import reading
from clarrays._codegen.scalar import ADD, ScalarOp, promoted
from clarrays._codegen.scalar_form import LaneCode, ScalarForm, Total, keeps_sums, spread
from clarrays._core.dtypes import computed_as
from clarrays._core.layout import Layout
from clarrays._runtime.device import Device

_CODE = {"b": "x & y | z", "iu": "(U)x * (U)y + (U)z", "c": "complex_multiply(x, y) + z"}
# Every GPU has a fused instruction, but a CPU without one would call a slow function.
_ON_A_CPU = ScalarOp("multiply_add", promoted, _CODE | {"f": "x * y + z"})
_ON_A_GPU = ScalarOp("multiply_add", promoted, _CODE | {"f": "fma(x, y, z)"})


def product_form(device: Device, a: Layout, b: Layout, result: Layout) -> ScalarForm:
    shape, total = (*result.shape, a.shape[-1]), computed_as(result.dtype)
    casts = [reading(x.dtype, result.dtype) for x in (a, b)]

    def along(layout: Layout, *last: int | None) -> Layout:
        rank = len(layout.shape) - 2
        return spread(layout.permuted([*range(rank), *(None if x is None else rank + x for x in last)]), shape)

    def factors(code: LaneCode, *given: ir.Term) -> list[ir.Term]:
        return [code.evaluate(cast, [x])[0] for cast, x in zip(casts, given, strict=True)]

    multiply_add = device._capabilities.choose(cpu=_ON_A_CPU, gpu=_ON_A_GPU).function([total] * 4)
    return ScalarForm(
        shape,
        [along(a, 0, None, 1), along(b, None, 1, 0)],
        [along(result, 0, 1, None)],
        factors,
        total=Total(ADD.function([total] * 3), 0, CType(total), multiply_add=multiply_add),
        sums=keeps_sums([result.dtype]),
        factors=[0, 1] if keeps_sums([a.dtype, b.dtype, result.dtype]) else (),
    )
