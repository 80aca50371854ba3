"""Thick-restart Lanczos (Wu and Simon), for a few eigenpairs at the ends of a Hermitian spectrum.

The Krylov space of one vector holds a single copy of each eigenvalue. So once the wanted pairs have converged, they
alone are kept, and the search goes on from a random vector. That repeats until a search finds nothing better.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType, real_part
from clarrays._linalg.decompositions import eigh
from clarrays._numpy.creation.filled import arange, eye, full_like, ones_like, zeros, zeros_like
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import isfinite, maximum
from clarrays._numpy.ufuncs.transcendental import sqrt
from clarrays._primitives.indexing.op import Scatter
from clarrays._sparse.linalg.operators import conjugated
from clarrays._sparse.linalg.system import inner, norm, normalized, power_of_two
from clarrays._transforms.batching.vmap import vmap
from clarrays._transforms.control_flow.functions import fori_loop, while_loop

Product: TypeAlias = Callable[[CLArray], CLArray]

# In units of ε times the matrix's norm. The last two grow with the root of the number of restarts, as rounding does.
_CONVERGED, _SAME_VALUE, _TRUE_RESIDUAL = 4, 16, 200
_KEPT_SHARE = 0.7  # a vector that keeps less of its norm is orthogonalised again
_OVERLOOKED = 1e-3  # how far below its usual share of a random vector an eigenvector may be, and still be found


class Search(NamedTuple):
    wanted: int
    which: str
    width: int  # of the basis


class Eigenpairs(NamedTuple):
    values: CLArray  # ascending
    vectors: CLArray  # as rows
    has_converged: CLArray  # for each pair, by its true residual
    is_complete: CLArray  # all have, and no better one was found
    is_interior: CLArray  # "SM" was asked of an indefinite matrix


class _Lanczos(NamedTuple):
    vector: CLArray  # the next row of the basis
    is_orthogonal: CLArray  # if it is not, a step only orthogonalises it again
    beta: CLArray
    coupling: CLArray  # times `beta`, what the projected matrix has to the left of that row's diagonal
    previous: CLArray  # `coupling @ basis`
    projected: CLArray  # its lower triangle
    rows: CLArray  # how many are filled
    seed: CLArray


class _Cycle(NamedTuple):
    lanczos: _Lanczos
    locked: CLArray  # the merits of the wanted values, when this search began
    matrix_norm: CLArray
    turns: CLArray
    is_complete: CLArray
    is_interior: CLArray
    goes_on: CLArray


def noise(size: int, seed: CLArray, dtype: DType) -> CLArray:
    """Numbers in [-1, 1], from a hash that fuses with its use. `seed` is a uint32."""
    bits = arange(size, dtype="uint32", device=seed.device) + seed * 0x9E3779B9
    for _ in range(3):
        bits = (bits ^ (bits >> 16)) * 0x45D9F3B
    return (bits.astype(real_part(dtype)) * 2.0**-31 - 1).astype(dtype, copy=False)


def eigenpairs(
    search: Search, A: Product, start: CLArray | None, like: CLArray, seed: CLArray, tol: CLArray, maxiter: CLArray
) -> Eigenpairs:
    """`like` is a random vector, which also serves as `start` if there is none."""
    scale, inverse = power_of_two(abs(A(like)).max())

    def scaled(x: CLArray) -> CLArray:
        return A(x) * inverse

    if search.width >= len(like):  # the basis would be the whole space
        values, columns = eigh(vmap(scaled)(eye(len(like), dtype=like.dtype, device=like.device)).T)
        vectors, matrix_norm = columns.T[_ranked(search.which, values)[: search.wanted]], abs(values).max()
        turns, is_complete, is_interior = ones_like(maxiter), maxiter > 0, maxiter < 0
    else:
        vectors, (_, _, matrix_norm, turns, is_complete, is_interior, _) = _iterated(
            search, scaled, start, like, seed, tol, maxiter
        )
    vectors = vectors / _row_norms(vectors)[:, None]
    images = vmap(scaled)(vectors)
    values = (conjugated(vectors) * images).real.sum(1)
    rounding = _TRUE_RESIDUAL * np.finfo(like.dtype).eps * sqrt(turns.astype(tol.dtype)) * matrix_norm
    allowed = rounding + 2 * math.sqrt(search.wanted) * tol * abs(values).max()
    has_converged, order = _row_norms(images - values[:, None] * vectors) <= allowed, values.argsort()
    is_complete = is_complete & has_converged.all()
    return Eigenpairs(values[order] * scale, vectors[order], has_converged[order], is_complete, is_interior)


def _row_norms(x: CLArray) -> CLArray:
    return sqrt((conjugated(x) * x).real.sum(1))


def _ranked(which: str, values: CLArray) -> Any:
    """The places of ascending values, the most wanted first."""
    places = arange(len(values), device=values.device)
    if which == "BE":
        return where(places % 2 == 0, len(values) - 1 - places // 2, places // 2)
    return (-_merits(which, values)).argsort()


def _merits(which: str, values: CLArray) -> Any:
    """Higher is better. For "BE" the values must be ranked, and so be from each end in turn."""
    if which == "BE":
        return where(arange(len(values), device=values.device) % 2 == 0, values, -values)
    sizes = abs(values) if which[1] == "M" else values
    return sizes if which[0] == "L" else -sizes


def _iterated(
    search: Search, A: Product, start: CLArray | None, like: CLArray, seed: CLArray, tol: CLArray, maxiter: CLArray
) -> tuple[CLArray, _Cycle]:
    (count, which, width), eps, device = search, np.finfo(like.dtype).eps, like.device
    kept, ends = (count + width) // 2, 2 if which == "BE" else 1
    basis = zeros((width + 1, len(like)), like.dtype, device=device)  # a step after the last writes to the spare row
    places, no = arange(width, device=device), maxiter < 0

    def steps(state: _Lanczos) -> Any:
        return fori_loop(0, width - kept, lambda _, state: _extended(A, basis, state), state)

    def restarted(cycle: _Cycle) -> _Cycle:
        state = while_loop(lambda state: (state.rows < width) | ~state.is_orthogonal, steps, cycle.lanczos)
        ascending, columns = eigh(state.projected)
        order, all_errors = _ranked(which, ascending), abs(state.beta * columns[-1])
        if which == "LM":  # the other end is kept too, so that it converges until it is clearly out of reach
            other = where(abs(ascending[0]) > abs(ascending[-1]), width - 1, 0)
            order = where((places == kept - 1) & (order[:kept] != other).all(), other, order)
        values, mixes, errors = ascending[order], columns.T[order], all_errors[order]
        merits, turns = _merits(which, values), cycle.turns + 1
        matrix_norm = maximum(cycle.matrix_norm, abs(values).max())
        allowed = maximum(tol * abs(values), _CONVERGED * eps * matrix_norm)
        margin = _SAME_VALUE * eps * matrix_norm * sqrt(turns.astype(tol.dtype))
        has_converged = (errors <= allowed)[:count].all()
        has_improved = (merits[:count] > cycle.locked + margin + allowed[:count]).any()

        # The best of the rest must have converged so far that a wanted eigenvector cannot hide in it.
        last, rest = slice(max(count - ends, 0), count), slice(count, count + ends)
        gaps = merits[last] - merits[rest] if count >= ends else zeros_like(merits[rest])
        is_clear = (errors[rest] <= maximum(allowed[rest], gaps * (_OVERLOOKED / math.sqrt(len(like))))).all()
        is_settled = has_converged
        if which == "LM":
            sizes, least = abs(ascending[:: width - 1]), merits[count - 1]
            reach = sizes + all_errors[:: width - 1]
            is_settled = has_converged & ((sizes >= least) | (reach <= least + margin + allowed[0])).all()
        is_complete = is_settled & ~has_improved & is_clear
        if start is None and which != "BE":  # a further copy of the only value would change nothing
            is_complete |= is_settled & (merits[0] - merits[count - 1] <= margin)
        is_interior = (ascending[0] < -margin) & (ascending[-1] > margin) if which == "SM" else no

        locks = has_converged & has_improved
        rows = where(locks, count, full_like(state.rows, kept))
        mixes = where((places < rows)[:, None], mixes, 0)
        basis[:kept] = mixes[:kept].astype(like.dtype, copy=False) @ basis[:width]
        basis[kept:] = 0
        state = _Lanczos(
            where(locks, noise(len(like), state.seed, like.dtype), state.vector),
            ~locks,
            where(locks, 0, state.beta),
            mixes[:, -1],
            mixes[:kept, -1].astype(like.dtype, copy=False) @ basis[:kept],
            where((places[:, None] == places) & (places < rows), values, 0),
            rows,
            state.seed + 1,
        )
        goes_on = ~is_complete & ~is_interior & isfinite(matrix_norm) & (turns < maxiter)
        locked = where(locks, merits[:count], cycle.locked)
        return _Cycle(state, locked, matrix_norm, turns, is_complete, is_interior, goes_on)

    new, none = partial(zeros, dtype=tol.dtype, device=device), zeros_like(maxiter)
    first = like if start is None else start * power_of_two(abs(start).max())[1]
    state = _Lanczos(first, no, new(()), new(width), zeros_like(like), new((width, width)), none, seed + 1)
    cycle = _Cycle(state, new(count) - math.inf, new(()), none, no, no, ~no)
    cycle = while_loop(lambda cycle: cycle.goes_on, restarted, cycle)
    return basis[:count], cycle


def _extended(A: Product, basis: CLArray, state: _Lanczos) -> _Lanczos:
    """The three-term recurrence, and one pass against the whole basis, whose unfilled rows are zero.

    If that pass removes much of the vector, the next step repeats it in place of advancing, so the host need not look.
    If it removes all, the directions have run out, and a random one takes over.
    """
    width, v = len(basis) - 1, state.vector
    advances = state.is_orthogonal & (state.rows < width)
    is_live = advances | ~state.is_orthogonal
    bind(Scatter(), (where(advances, v, 0), state.rows[None]), basis.T)
    image = A(v) - state.beta * state.previous
    alpha = inner(v, image).real
    rough = where(advances, image - alpha * v, v)
    shares = conjugated(basis[:width] @ conjugated(rough))
    vector, size = normalized(rough - shares @ basis[:width])
    is_exhausted = size < np.finfo(v.dtype).eps ** 2
    places = arange(width, device=v.device)
    is_own = places == state.rows
    row = where(is_own, alpha, state.beta * state.coupling)
    return _Lanczos(
        where(is_live, where(is_exhausted, noise(len(v), state.seed, v.dtype), vector), v),
        ~(is_live & (is_exhausted | (size < _KEPT_SHARE * norm(rough)))),
        where(is_live, where(is_exhausted, 0, where(advances, size, state.beta * size)), state.beta),
        where(advances, is_own, state.coupling),
        where(advances, v, state.previous),
        where(advances & is_own[:, None], row, state.projected),
        state.rows + advances,
        state.seed + 1,
    )
