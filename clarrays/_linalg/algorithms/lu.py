"""Gaussian elimination with partial pivoting, for factors, solutions and determinants."""

from __future__ import annotations

from clarrays._codegen.walk import round_up
from clarrays._codegen.work import traffic
from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT32, INT64, real_part
from clarrays._linalg.algorithms.triangular import LEAF, solve_in_place
from clarrays._linalg.matrix_parts import diagonal_of, failure_numbers, new, new_zeros
from clarrays._primitives.factor.calls import launch, subtract_product
from clarrays._primitives.factor.forms import single_items, small_form, whole_group
from clarrays._runtime.capabilities import GROUP_SIZE

# One group factors a panel, so panels are narrow. The rest of the matrix is updated once for each block of them.
_PANEL, _TALL_PANEL, _TALL, _BLOCK = 16, 8, 1024, 128
_LARGE_GROUP, _ROWS_AT_ONCE = 512, 2
_UPPER_BYTES = 16 * 1024  # of local memory, for a panel's rows of U
# A kernel that fills the registers takes seconds to build, for each size. A few matrices are done as soon by teams.
_REGISTERS, _REGISTERS_FOR_FEW = 160, 40


def _small(goal: str, reads: dict[str, CLArray], writes: dict[str, CLArray]) -> bool:
    """Do it in one launch, if the matrices are small enough."""
    a = reads["a"]
    (_, m, n), right = a.shape, reads["b"].shape[-1] if "b" in reads else 0
    sizes = {"m": m, "n": n, "right": right}
    registers = _REGISTERS if len(a) > a.device.compute_units else _REGISTERS_FOR_FEW
    if form := small_form(a.device, a.dtype, m, n + right, registers, False, **sizes):
        launch("small_lu", f"small_lu_{goal}", form, reads, writes, sizes, goal=goal)
    return form is not None


def factors(a: CLArray) -> tuple[CLArray, CLArray]:
    """L below the diagonal and U above, and for each step the row that it exchanged its own with."""
    lu, pivots = new(a, *a.shape[1:]), new(a, min(a.shape[1:]), dtype=INT32)
    return (lu, pivots) if _small("factors", {"a": a}, {"lu": lu, "pivots": pivots}) else _blocked(a)[:2]


def solution(a: CLArray, b: CLArray) -> tuple[CLArray, CLArray]:
    """x with a x = b, and the `failure_numbers` of the singular matrices."""
    n, x, failed = a.shape[-1], new(b, *b.shape[1:]), new(a, dtype=INT64)
    if _small("solution", {"a": a, "b": b}, {"x": x, "failed": failed}):
        return x, failed
    if n <= LEAF or b.shape[-1] > n:
        lu, pivots = factors(a)
        x[...] = b
        exchange_rows(x, pivots, range(n))
        solve_in_place(lu, x, lower=True, unit=True)
        failed = failure_numbers((diagonal_of(lu) == 0).any(-1))
    else:  # as further columns of the matrix, `b` gets the exchanges and L's inverse in the same launches
        both, _, failed = _blocked(a, b)
        lu, x = both[..., :n], both[..., n:]
    solve_in_place(lu, x, lower=False, unit=False)
    return x, failed


def determinant(a: CLArray) -> list[CLArray]:
    """The determinant, its sign, and the logarithm of its absolute value."""
    results = {"determinant": new(a), "sign_of": new(a), "logarithm": new(a, dtype=real_part(a.dtype))}
    if not _small("determinant", {"a": a}, results):
        lu, pivots, _ = _blocked(a)
        reads = {"diagonal": diagonal_of(lu), "pivots": pivots}
        launch("determinant", "determinant_of_factors", single_items(a.device), reads, results, {"n": a.shape[-1]})
    return list(results.values())


def _blocked(a: CLArray, b: CLArray | None = None) -> tuple[CLArray, CLArray, CLArray]:
    """The factors with `b` beside them, the pivots, and for square matrices the `failure_numbers`."""
    _, m, n = a.shape
    columns, steps = n + (0 if b is None else b.shape[-1]), min(m, n)
    work, pivots = new(a, round_up(m, 4), columns, by_columns=True)[:, :m], new(a, steps, dtype=INT32)
    work[..., :n] = a
    if b is not None:
        work[..., n:] = b

    block_width = min(_BLOCK, _most_columns(a, _PANEL))
    for block in range(0, steps, block_width):
        end, width = min(block + block_width, steps), _TALL_PANEL if m - block > _TALL else _PANEL
        stop = columns if columns - block <= _most_columns(a, width) else end  # a narrow rest goes with the block
        for start in range(block, end, width):
            own = slice(start, min(start + width, end))
            _factor_panel(work[:, start:, start:stop], pivots[:, own], start, start - block, width)
            subtract_product(
                work[:, own.stop :, own.stop : stop], work[:, own.stop :, own], work[:, own, own.stop : stop]
            )
        exchange_rows(work, pivots, range(block, end), leaving=range(block, stop))
        if stop < columns:
            done = slice(block, end)
            solve_in_place(work[:, done, done], work[:, done, end:], lower=True, unit=True)
            subtract_product(work[:, end:, end:], work[:, end:, done], work[:, done, end:])
    failed = new_zeros(a, dtype=INT64)
    if m == n:
        reads, writes = {"a": a, "pivots": pivots}, {"lu": work, "failed": failed}
        launch("zero_pivots", "zero_pivots", single_items(a.device), reads, writes, {"n": n}, n)
    return work, pivots, failed


def _most_columns(a: CLArray, width: int) -> int:
    return _UPPER_BYTES // (width * a.itemsize)


def _factor_panel(panel: CLArray, pivots: CLArray, first: int, before: int, width: int) -> None:
    (_, m, columns), device = panel.shape, panel.device
    large = [_LARGE_GROUP] if min(m, device.max_group_size) >= _LARGE_GROUP else []
    is_small = m <= 128 and not device._capabilities.family  # on AMD and Intel, so few would leave a core idle
    forms = [whole_group(device, size) for size in (*large, 64 if is_small else GROUP_SIZE)]
    sizes = {"m": m, "steps": pivots.shape[-1], "columns": columns, "before": before, "first": first}
    rows_at_once = _ROWS_AT_ONCE if width == _TALL_PANEL and not device._capabilities.is_serial else 1
    options = {"width": width, "most_columns": _most_columns(panel, width), "rows_at_once": rows_at_once}
    launch("lu_panel", "lu_panel", forms, {}, {"lu": panel, "pivots": pivots}, sizes, 1, **options)


def exchange_rows(x: CLArray, pivots: CLArray, steps: range, leaving: range = range(0)) -> None:
    """Make the exchanges of these steps, in all columns but those of `leaving`."""
    columns = x.shape[-1] - len(leaving)
    sizes = {"rows": x.shape[1], "columns": columns, "gap_start": leaving.start, "gap": len(leaving)}
    sizes |= {"first": steps.start, "steps": len(steps), "step": steps.step}
    writes, work = {"x": x, "pivots": pivots}, columns * len(steps) * 16 * traffic(x.dtype)  # each far from the last
    launch("exchange_rows", "exchange_rows", single_items(x.device), {}, writes, sizes, columns, work=work)
