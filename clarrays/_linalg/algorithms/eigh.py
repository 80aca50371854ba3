"""The eigenvalues and eigenvectors of Hermitian matrices.

A small one is rotated until it is diagonal. A large one is made tridiagonal, and then divided and conquered.
"""

from __future__ import annotations

from clarrays._codegen.walk import ceil_div, log2, next_power_of_two
from clarrays._codegen.work import arithmetic, traffic
from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT32, real_part
from clarrays._linalg.algorithms.qr import groups_for_each, multiply_by_q, steps_in_a_launch, work_of_a_reflection
from clarrays._linalg.matrix_parts import (
    diagonal_of,
    hermitian_from_lower,
    nan_where_unscaled,
    new,
    new_zeros,
    scaled_or_zero,
    unit_scale,
)
from clarrays._numpy.ordering.sorting import argsort
from clarrays._primitives.factor.calls import launch
from clarrays._primitives.factor.forms import Form, single_items, small_form, whole_group
from clarrays._primitives.indexing.op import gather

_LARGEST_SMALL, _LARGEST_LEAF = 40, 16  # rotations take several times the arithmetic of the other way
_REGISTERS = 64
_ROWS_PER_GROUP, _LONGEST_ALONE = 8, 48
_PADDING = 4  # above every eigenvalue of a tridiagonal matrix whose entries are below 1


def eigh(a: CLArray, has_vectors: bool) -> list[CLArray]:
    """The ascending eigenvalues of the lower triangles, and any eigenvectors. NaN if an entry is not finite."""
    n = a.shape[-1]
    form = small_form(a.device, a.dtype, n * (1 + has_vectors), n, _REGISTERS, spreads=True, n=n)
    if form and n <= _LARGEST_SMALL:
        results = {"eigenvalues": new(a, n, dtype=real_part(a.dtype))}
        results |= {"eigenvectors": new(a, n, n)} if has_vectors else {}
        work = work_of_rotations(a)
        launch("small_eigh", "small_eigh", form, {"a": a}, results, {"n": n}, work=work, has_vectors=has_vectors)
        return list(results.values())
    whole = hermitian_from_lower(a)
    scale = unit_scale(whole, (1, 2))
    values, *vectors = largest_of_scaled(scaled_or_zero(whole, scale).copy(), n, has_vectors)
    return [values / scale[:, 0], *(nan_where_unscaled(x, scale) for x in vectors)]


def work_of_rotations(a: CLArray) -> int:
    """For about 8 sweeps, each of which turns every pair of columns."""
    _, m, n = a.shape
    return 8 * n * n * (8 * (m + n) + 32) * arithmetic(a.dtype)


def largest_of_scaled(work: CLArray, wanted: int, has_vectors: bool) -> list[CLArray]:
    """The last `wanted` eigenvalues and any vectors, of whole matrices with entries of about 1. It overwrites those."""
    n = work.shape[-1]
    levels = log2(next_power_of_two(ceil_div(n, _LARGEST_LEAF)))
    padded = ceil_div(n, 1 << levels) << levels
    lines = new_zeros(work, 2, padded, dtype=real_part(work.dtype))  # the diagonal, and the line beside it
    v, tau = _tridiagonalised(work, lines[:, 0], lines[:, 1])
    scale = unit_scale(lines, (1, 2))
    lines *= scale
    lines[:, 0, n:] = _PADDING
    values, vectors = _divide_and_conquer(lines[:, 0].copy(), lines[:, 1].copy(), levels, has_vectors)
    order = argsort(values)[:, n - wanted : n]
    values = gather(values[:, None], [order]) / scale[:, 0]
    if not has_vectors:
        return [values]
    vectors = gather(vectors[:, :n, None], [order[:, None]]).astype(work.dtype, copy=False)
    multiply_by_q(v.mT[:, 1:, :-1], tau[:, :-1], vectors[:, 1:])
    return [values, vectors]


def _tridiagonalised(work: CLArray, diagonal: CLArray, beside: CLArray) -> tuple[CLArray, CLArray]:
    """Fills the two lines, and returns the reflections' vectors, as rows, and their taus."""
    (count, n, _), device = work.shape, work.device
    v, tau = new_zeros(work, n, n), new(work, n)
    writes = {"a": work, "v": v, "tau": tau, "products": new_zeros(work, 2, n), "diagonal": diagonal, "beside": beside}
    first = 0
    while first < n:
        parts = groups_for_each(device, count, n - first, _ROWS_PER_GROUP, _LONGEST_ALONE, n)
        step = work_of_a_reflection(work, n - first, n - first)
        end = first + steps_in_a_launch(device, parts, n - first, step)
        sizes = {"n": n, "first": first, "end": end, "parts": parts}
        launch(
            "tridiagonalise", "tridiagonalise", whole_group(device), {}, writes, sizes, parts, work=(end - first) * step
        )
        first = end
    return v, tau


def _divide_and_conquer(diagonal: CLArray, beside: CLArray, levels: int, has_vectors: bool) -> tuple[CLArray, CLArray]:
    """Unsorted. Without `has_vectors` it keeps only the first and last rows of the vectors, which the merges need."""
    leaf = diagonal.shape[-1] >> levels
    cuts = abs(beside[:, leaf - 1 : -1 : leaf])
    diagonal[:, leaf - 1 : -1 : leaf] -= cuts
    diagonal[:, leaf::leaf] -= cuts
    lines = diagonal.reshape(-1, leaf)
    leaves = new_zeros(lines, leaf, leaf)
    diagonal_of(leaves)[...], diagonal_of(leaves, -1)[...] = lines, beside.reshape(-1, leaf)[:, :-1]
    values, vectors = eigh(leaves, True)
    for size in (leaf << level for level in range(1, levels + 1)):
        if not has_vectors:
            vectors = vectors[:, :: vectors.shape[1] - 1].copy()
        values, transform = _merged(values.reshape(-1, size), vectors, beside.reshape(-1, size)[:, size // 2 - 1])
        vectors = (vectors @ transform.reshape(-1, size // 2, size)).reshape(len(values), -1, size)
    return values, vectors


def _merged(d: CLArray, halves: CLArray, coupling: CLArray) -> tuple[CLArray, CLArray]:
    n, device = d.shape[-1], d.device
    state = {"reals": new(d, 8, n), "integers": new(d, 2, n, dtype=INT32), "kept": new(d, dtype=INT32)}
    values, transform, each = new(d, n), new(d, n, n), single_items(device)

    def stage(name: str, form: Form, teams: int, reads: dict[str, CLArray], writes: dict[str, CLArray]) -> None:
        passes = 8 * d.itemsize if name == "roots" else 1  # one for each bit
        reads, work = {"coupling": coupling} | reads, n * n * (16 * passes * arithmetic(d.dtype) + traffic(d.dtype))
        launch("merge", f"merge_{name}", form, reads, writes, {"n": n}, teams, work=work, stage=name)

    stage("deflate", whole_group(device), 1, {"d": d, "last_row": halves[::2, -1], "first_row": halves[1::2, 0]}, state)
    stage("roots", device._capabilities.choose(cpu=each, gpu=Form(16, 64)), n, {}, state)
    stage("weights", each, n, {}, state)
    stage("vectors", each, n, state, {"eigenvalues": values, "transform": transform})
    return values, transform
