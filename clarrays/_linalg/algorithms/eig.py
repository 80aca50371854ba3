"""The eigenvalues and eigenvectors of general matrices, through Schur's form. One team does all of a matrix."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from clarrays._codegen.walk import ceil_div
from clarrays._codegen.work import traffic
from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT32, INT64, is_complex, real_part
from clarrays._linalg.matrix_parts import (
    failure_numbers,
    identities,
    new,
    new_zeros,
    scaled_or_zero,
    unit_scale,
)
from clarrays._numpy.ufuncs.logic import isnan
from clarrays._primitives.factor.calls import launch
from clarrays._primitives.factor.forms import Form, single_items, whole_group
from clarrays._runtime import pacing
from clarrays._runtime.capabilities import GROUP_SIZE

_LARGEST_ALONE = 8  # for one work-item
# The kernels' time is counted in turns of a team's loop along a row or a column. In one, each member moves about
# this many elements.
_ELEMENTS_IN_A_TURN = 4
_RESERVE = 8  # times the usual number of shifts
_COUNTERS = 10  # in the `progress` of `schur.mako`


def eig(a: CLArray, has_vectors: bool) -> list[CLArray]:
    """The complex eigenvalues, the `failure_numbers` of the matrices that have none, and any unscaled eigenvectors."""
    n, device = a.shape[-1], a.device
    form = single_items(device) if n <= _LARGEST_ALONE else whole_group(device, 64 if n <= 64 else GROUP_SIZE)
    scale = unit_scale(a, (1, 2))
    h, z, failed = scaled_or_zero(a, scale), identities(a, n, n), new(a, dtype=INT64)
    _to_schur_form(form, h, z, failed)
    h, z = (x.astype(np.result_type(a.dtype, 1j), copy=False) for x in (h, z))
    writes = {"h": h, "z": z, "eigenvalues": new(h, n)} | ({"x": new(h, n, n)} if has_vectors else {})
    options = {"was_real": not is_complex(a.dtype), "has_vectors": has_vectors}
    row = ceil_div(n, form.team) * _work_of_a_turn(h, form)
    rotations, substitutions = [4 * row] * n, [(1 + below * has_vectors) * row / 4 for below in range(n)]
    for first, end, work in _stretches(h, rotations + substitutions):
        sizes = {"n": n, "first": first, "end": end}
        launch("eigenvectors", "eigenvectors", form, {}, writes, sizes, 1, work=work, **options)
    failed = failure_numbers((failed != 0) | isnan(scale[:, 0, 0]))
    return [writes["eigenvalues"] * (1 / scale[:, 0]), failed, *([z @ writes["x"]] if has_vectors else [])]


def _work_of_a_turn(h: CLArray, form: Form) -> int:
    return form.team * _ELEMENTS_IN_A_TURN * traffic(h.dtype)


def _to_schur_form(form: Form, h: CLArray, z: CLArray, failed: CLArray) -> None:
    """The host does not know how long a stage takes. So each has spare launches, and its last has no bound."""
    (count, n, _), turn, writes = h.shape, _work_of_a_turn(h, form), {"h": h, "z": z, "failed": failed}
    row = ceil_div(n, form.team)
    usual = n * n * (3 * row + 1)  # turns for Hessenberg's form, and again for the shifts
    if not pacing.has_watchdog(h.device) or 2 * usual * turn <= pacing.MOST_WORK_OF_A_GROUP:
        launch("schur", "schur", form, {}, writes, {"n": n}, work=2 * usual * turn, stage="whole")
        return
    writes |= {"progress": new_zeros(h, _COUNTERS, dtype=INT32), "norms": new(h, dtype=real_part(h.dtype))}
    # A whole stack keeps within the bound, as timing a spare launch would show a false speed.
    work = int(min(pacing.MOST_WORK_OF_A_GROUP, pacing.MOST_WORK / count))
    allowance = ceil_div(work, turn)
    most_steps_and_turns = {
        "isolate": (n, n**3 // 48 + n * (n + 3 * row)),
        "balance": (21 * n, 21 * n * (n // 8 + 1 + 3 * row)),
        "reduce": (n, usual),
        "iterate": (2 * _RESERVE * n, _RESERVE * usual),
    }
    for stage, (steps, turns) in most_steps_and_turns.items():
        launches = 1 + min(steps, turns // allowance)
        sizes = {"n": n, "allowance": allowance, "launches": launches}
        launch("schur", "schur", form, {}, writes, sizes, work=work, times=launches, stage=stage)


def _stretches(h: CLArray, works: Sequence[float]) -> Iterator[tuple[int, int, float]]:
    """For steps with these works, each launch's first step, its end and its work."""
    most = pacing.MOST_WORK_OF_A_GROUP if pacing.has_watchdog(h.device) else math.inf
    first, total = 0, 0.0
    for step, work in enumerate(works):
        if total and total + work > most:
            yield first, step, total
            first, total = step, 0
        total += work
    yield first, len(works), total
