"""Substitution: in one launch for a narrow triangle, and else by halves, with a product between them."""

from __future__ import annotations

from typing import Any

from clarrays._codegen.walk import ceil_div, next_power_of_two, round_up
from clarrays._core.array import CLArray
from clarrays._linalg.matrix_parts import new
from clarrays._primitives.factor.calls import launch, subtract_product
from clarrays._primitives.factor.forms import Form, single_items

LEAF = 32


def solved(a: CLArray, b: CLArray, *, lower: bool, unit: bool) -> CLArray:
    if a.shape[-1] > LEAF:
        x = b.copy()
        solve_in_place(a.copy("K"), x, lower=lower, unit=unit)
    else:
        x = new(b, *b.shape[1:])
        substitute(a, x, lower=lower, unit=unit, b=b)
    return x


def solve_in_place(a: CLArray, x: CLArray, *, lower: bool, unit: bool) -> None:
    n = a.shape[-1]
    if n <= LEAF:
        substitute(a, x, lower=lower, unit=unit)
        return
    middle = round_up(n // 2, LEAF)
    first, second = (slice(middle), slice(middle, None))[:: 1 if lower else -1]
    solve_in_place(a[:, first, first], x[:, first], lower=lower, unit=unit)
    subtract_product(x[:, second], a[:, second, first], x[:, first])
    solve_in_place(a[:, second, second], x[:, second], lower=lower, unit=unit)


def substitute(
    a: CLArray,
    x: CLArray,
    *,
    lower: bool,
    unit: bool = False,
    b: CLArray | None = None,
    inverses: CLArray | None = None,
) -> None:
    """Solve for `x` in place, or from `b`. `inverses` takes the place of the diagonal, and has its reciprocals."""
    n, way = a.shape[-1], slice(None, None, 1 if lower else -1)  # an upper triangle is a lower one, read backwards
    reads = {"a": a[:, way, way]} | {key: v[:, way] for key, v in [("b", b), ("inverses", inverses)] if v is not None}
    width = min(max(next_power_of_two(n), 8), LEAF)
    if a.device._capabilities.is_serial:
        form, width, parts = single_items(a.device), LEAF, ceil_div(x.shape[-1], 16)
    else:
        form, parts = Form(width, max(width, 32)), ceil_div(x.shape[-1], width)
    sizes = {"n": n, "columns": x.shape[-1], "parts": parts}
    diagonal = "unit" if unit else "stored" if inverses is None else "inverted"
    options: dict[str, Any] = {"width": width, "in_place": b is None, "diagonal": diagonal}
    launch("substitution", "substitution", form, reads, {"x": x[:, way]}, sizes, parts, **options)
