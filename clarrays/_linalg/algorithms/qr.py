"""Householder's QR factorisation. A large one goes by panels, whose reflections are applied together as products."""

from __future__ import annotations

import numpy as np

from clarrays._codegen.walk import ceil_div, round_up
from clarrays._codegen.work import arithmetic, traffic
from clarrays._core.array import CLArray
from clarrays._linalg.algorithms.triangular import LEAF, substitute
from clarrays._linalg.matrix_parts import (
    adjoint,
    conjugate,
    identities,
    new,
    new_zeros,
    triangle,
    unit_scale,
)
from clarrays._numpy.ufuncs.arithmetic import multiply
from clarrays._primitives.factor.calls import launch, subtract_product
from clarrays._primitives.factor.forms import small_form, whole_group
from clarrays._runtime import pacing
from clarrays._runtime.device import Device

_PANEL = LEAF
_ROWS_PER_GROUP, _MOST_PARTS = 64, 256
_LONGEST_ALONE = 256  # for so few rows, one group takes a step sooner than the host can launch it
_REGISTERS = 64
_RUN = 256


def qr(a: CLArray, mode: str) -> list[CLArray]:
    """As NumPy's modes: Q and R, or R alone. For "raw", R with the reflections below it, and their taus."""
    _, m, n = a.shape
    steps = min(m, n)
    q_columns, r_rows = {"reduced": (steps, steps), "complete": (m, m), "r": (0, steps), "raw": (0, m)}[mode]
    sizes = {"m": m, "n": n, "q_columns": q_columns, "r_rows": r_rows}
    if form := small_form(a.device, a.dtype, m, max(n, q_columns), _REGISTERS, False, **sizes):
        results = {"q": new(a, m, q_columns)} if q_columns else {}
        results |= {"r": new(a, r_rows, n)} | ({"tau": new(a, steps)} if mode == "raw" else {})
        launch("small_qr", "small_qr", form, {"a": a}, results, sizes, is_raw=mode == "raw", has_q=bool(q_columns))
        return list(results.values())
    r, v, tau = _blocked(a, r_rows)
    if mode == "raw":
        r[..., :steps] += triangle(v, lower=True, strict=True)
        return [r, tau]
    if not q_columns:
        return [r]
    q = identities(a, m, q_columns)
    multiply_by_q(v, tau, q, is_identity=True)
    return [q, r]


def _blocked(a: CLArray, r_rows: int) -> tuple[CLArray, CLArray, CLArray]:
    _, m, n = a.shape
    steps, scale = min(m, n), unit_scale(a, (1,))  # scaling a column leaves Q as it is
    work = multiply(a, scale, out=new(a, m, round_up(n, 4))[..., :n])
    r, v, tau = new_zeros(a, r_rows, n), new_zeros(a, m, round_up(steps, 4))[..., :steps], new(a, steps)
    for start in range(0, steps, _PANEL):
        end = min(start + _PANEL, steps)
        panel = np.s_[:, start:, start:end]
        _factor_panel(work[panel], r[panel], v[panel], tau[:, start:end])
        if end < n:
            _reflect(v[panel], conjugate(tau[:, start:end]), work[:, start:, end:], is_adjoint=True)
            r[:, start:end, end:] = work[:, start:end, end:]
    r *= 1 / scale
    return r, v, tau


def _factor_panel(panel: CLArray, r: CLArray, v: CLArray, tau: CLArray) -> None:
    (count, m, n), device = panel.shape, panel.device
    parts = groups_for_each(device, count, m, _ROWS_PER_GROUP, _LONGEST_ALONE, _MOST_PARTS)
    writes = {
        "a": panel,
        "r": r,
        "v": v,
        "tau": tau,
        "current": new(panel, 2, m),
        "sums": new(panel, 2 * parts, _PANEL),
    }
    step = work_of_a_reflection(panel, m, n)
    steps = steps_in_a_launch(device, parts, n + 1, step)
    for first in range(-1, n, steps):
        end = min(first + steps, n)
        sizes, work = {"m": m, "n": n, "first": first, "end": end, "parts": parts}, (end - first) * step
        launch("qr_panel", "qr_panel", whole_group(device), {}, writes, sizes, parts, work=work, width=_PANEL)


def work_of_a_reflection(a: CLArray, rows: int, columns: int) -> int:
    return rows * columns * (8 * arithmetic(a.dtype) + 2 * traffic(a.dtype))


def steps_in_a_launch(device: Device, groups: int, steps: int, work_of_each: int) -> int:
    """Several `groups` on one matrix can wait for each other only between launches."""
    return 1 if groups > 1 else pacing.steps_at_once(device, steps, work_of_each, pacing.MOST_WORK_OF_A_GROUP)


def groups_for_each(device: Device, count: int, rows: int, rows_per_group: int, longest_alone: int, most: int) -> int:
    """How many groups share the rows of each of `count` matrices. With more than one, each step is a launch."""
    enough = device._capabilities.choose(cpu=1, gpu=4) * device.compute_units // count
    is_short = rows <= longest_alone * device._capabilities.choose(cpu=4, gpu=1)
    return 1 if is_short else max(min(ceil_div(rows, rows_per_group), enough, most), 1)


def multiply_by_q(v: CLArray, tau: CLArray, x: CLArray, *, is_identity: bool = False) -> None:
    """`x = Q @ x`, for the Q of the reflections in the columns of `v`. An identity has zeros that can be skipped."""
    for start in reversed(range(0, v.shape[-1], _PANEL)):
        block = slice(start, start + _PANEL)
        _reflect(v[:, start:, block], tau[:, block], x[:, start:, start * is_identity :], is_adjoint=False)


def _reflect(v: CLArray, tau: CLArray, x: CLArray, *, is_adjoint: bool) -> None:
    """Their product is I - V T V*, where T's inverse is the upper triangle of V* V with 1 / tau on its diagonal."""
    rows = adjoint(v)
    weights = _long_product(rows, x)
    substitute(_long_product(rows, v), weights, lower=is_adjoint, inverses=tau)
    subtract_product(x, v, weights)


def _long_product(a: CLArray, b: CLArray) -> CLArray:
    """`a @ b`, in runs on a CPU. One sum over thousands of like terms would hide a tall matrix's rank in its errors."""
    (count, rows, length), runs = a.shape, a.shape[-1] // _RUN
    if runs < 4 or not a.device._capabilities.is_serial:
        return a @ b
    end = runs * _RUN
    left, right = (
        a[..., :end].reshape(count, rows, runs, _RUN).swapaxes(1, 2),
        b[:, :end].reshape(count, runs, _RUN, -1),
    )
    total = (left @ right).sum(1)
    return total if end == length else total + a[..., end:] @ b[:, end:]
