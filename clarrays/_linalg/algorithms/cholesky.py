"""Cholesky's factorisation. A large one goes by blocks of columns, each updated from all those to its left."""

from __future__ import annotations

import numpy as np

from clarrays._codegen.walk import ceil_div, next_power_of_two
from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64
from clarrays._core.layout import contiguous
from clarrays._linalg.matrix_parts import adjoint, new, new_zeros
from clarrays._primitives.factor.calls import launch, subtract_product
from clarrays._primitives.factor.forms import Form, whole_group
from clarrays._primitives.map.filling import copied_as
from clarrays._runtime.families import INTELS_FAMILIES

_BLOCK = 512  # wide enough for a product at full speed. Within it, the panels are updated from their own block only
_GROUP = 128  # of a panel. A small one passes its barriers sooner


def cholesky(a: CLArray) -> tuple[CLArray, CLArray]:
    """The lower factor, and the `failure_numbers` of the matrices that are not positive definite."""
    n, device = a.shape[-1], a.device
    widest = _widest_panel(a)
    if n <= widest:
        width, factor, failed = max(next_power_of_two(n), 4), new(a, n, n), new(a, dtype=INT64)
        teams = max(min(128 // width, 16384 // (width * (width + 1) * a.itemsize)), 1)
        form = device._capabilities.choose(cpu=Form(1, 1), gpu=Form(width, width * teams))
        _factor_panel(a, factor, failed, form, width, parts=1, is_panel=False)
        return factor, failed
    work = copied_as(a, contiguous(a.dtype, a.shape, (0, 2, 1)))
    factor, failed = new_zeros(a, n, n, by_columns=True), new_zeros(a, dtype=INT64)

    def update(first: int, start: int, end: int) -> None:
        if first < start:
            left = factor[:, start:, first:start]
            subtract_product(work[:, start:, start:end], left, adjoint(left[:, : end - start]))

    for block in range(0, n, _BLOCK):
        update(0, block, block + _BLOCK)
        for start in range(block, min(block + _BLOCK, n), widest):
            update(block, start, start + widest)
            panel, rows = np.s_[:, start:, start : start + widest], n - start
            width = 16 if rows <= 16 else widest
            group = min(max(next_power_of_two(rows), 2 * width), _GROUP)
            parts = max(ceil_div(rows - width, group - width), 1)
            _factor_panel(work[panel], factor[panel], failed, whole_group(device, group), width, parts, is_panel=True)
    return factor, failed


def _widest_panel(a: CLArray) -> int:
    """As a work-item's registers can hold a row of. Intel's are the fewest."""
    capabilities = a.device._capabilities
    widest = 64 if a.itemsize == 4 and not capabilities.is_serial else 32
    return widest // 2 if capabilities.family in INTELS_FAMILIES else widest


def _factor_panel(
    a: CLArray, factor: CLArray, failed: CLArray, form: Form, width: int, parts: int, is_panel: bool
) -> None:
    name, sizes = "cholesky_panel" if is_panel else "small_cholesky", {"m": a.shape[1], "n": a.shape[2], "parts": parts}
    parameters = {"width": width, "is_panel": is_panel, "looks_left": bool(a.device._capabilities.family)}
    launch("cholesky", name, form, {"a": a}, {"l": factor, "failed": failed}, sizes, parts, **parameters)
