"""`repeat`, `tile` and their adjoint.

Along each axis the result is the input seen as (outer, n, inner), with strides of zero for the two counts.
So repeating is one copy of a broadcast view, and its adjoint is one sum over the same axes.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from clarrays._codegen.scalar import COPY
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import INT64, is_exact
from clarrays._core.host_reads import worked_out
from clarrays._core.layout import Shape, ShapeLike, as_integers, as_shape
from clarrays._core.views import as_ndarray, layout_of, read_only_view
from clarrays._numpy.arguments import device_of
from clarrays._numpy.creation.conversion import as_input, asarray
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.manipulation.shapes import reshape
from clarrays._numpy.mathematics.cumulative import cumsum
from clarrays._numpy.operands import on_its_side
from clarrays._primitives.indexing.repeat_each import RepeatEach
from clarrays._primitives.map.op import map_op
from clarrays._primitives.reduce.op import SUM, reduce_op
from clarrays._runtime.settings import is_deterministic

_COPY_IN_C_ORDER = map_op(COPY, order="C")


class _Repetition:
    """The axes of a repeated array, each split into those of (outer, n, inner) that are not 1."""

    def __init__(self, shape: Shape, inner: Shape, outer: Shape) -> None:
        aligned = [outer, shape, inner]
        rank = max(map(len, aligned))
        outers, self.input_shape, inners = ((1,) * (rank - len(sizes)) + sizes for sizes in aligned)
        triples = list(zip(outers, self.input_shape, inners, strict=True))
        self.result_shape = tuple(before * size * after for before, size, after in triples)
        parts = [
            (size, axis if place == 1 else None)
            for axis, triple in enumerate(triples)
            for place, size in enumerate(triple)
            if size != 1
        ]
        self.split_shape = tuple(size for size, _ in parts)
        self.input_axes = [axis for _, axis in parts]  # None for a count


_repetition = lru_cache(maxsize=256)(_Repetition)


def _counts(name: str, given: Any) -> Shape:
    try:
        counts = () if given is None else as_integers(given)
    except TypeError:
        raise TypeError(f"{name}: counts must be integers, not {given!r}") from None
    if counts and min(counts) < 0:
        raise ValueError(f"{name}: counts must not be negative, as in {given!r}")
    return counts


def _repeated(name: str, x: CLArray, inner: ShapeLike | None, outer: ShapeLike | None) -> CLArray:
    repetition = _repetition(x.shape, _counts(name, inner), _counts(name, outer))
    own = layout_of(reshape(as_ndarray(x), repetition.input_shape)).strides
    strides = tuple(0 if axis is None else own[axis] for axis in repetition.input_axes)
    spread = read_only_view(x, repetition.split_shape, strides)
    return reshape(as_ndarray(bind(_COPY_IN_C_ORDER, (spread,))), repetition.result_shape)


def repeat(
    a: Any,
    repeats: Any = None,
    axis: int | None = None,
    *,
    inner: ShapeLike | None = None,
    outer: ShapeLike | None = None,
) -> CLArray:
    """Repeat each element of `a` `repeats` times along `axis`, or in the flattened array.

    Unlike NumPy's, it can instead take the tuples `inner` and `outer`, to repeat along every axis at once: each element
    `inner` times, and then the whole array `outer` times. An axis of length n becomes `out[i] = a[(i // inner) % n]`
    for i below `n * inner * outer`. The tuples align with the last axes and may add leading ones. Either may be left
    out.
    """
    a = as_input(a) if isinstance(a, CLArray) else asarray(a, device=device_of([a, repeats]))
    if repeats is None:
        if axis is not None or (inner is None and outer is None):
            raise TypeError("repeat: give `repeats` (with an optional axis), or `inner` and `outer`")
        return _repeated("repeat", a, inner, outer)
    if inner is not None or outer is not None:
        raise TypeError("repeat: give either `repeats` or `inner` and `outer`, not both")
    a = a if a.ndim else reshape(a, 1)
    place = None if axis is None else normalize_axis_index(axis, a.ndim)
    counts = on_its_side(repeats)
    if counts.size != 1 or counts.ndim > 1:
        return _repeat_each(a, counts, place)
    (count,) = _counts("repeat", counts.item())
    if place is None:
        return reshape(_repeated("repeat", a, count, None), -1)
    return _repeated("repeat", a, (count,) + (1,) * (a.ndim - 1 - place), None)


def _repeat_each(x: CLArray, counts: Any, axis: int | None) -> CLArray:
    x, axis = (reshape(x, -1), 0) if axis is None else (x, axis)
    if not is_exact(counts.dtype) and counts.size:
        raise TypeError(f"repeat: counts must be integers, not {counts.dtype}")
    if counts.shape != (x.shape[axis],):
        raise ValueError(f"repeat: an axis of length {x.shape[axis]} cannot take counts of shape {counts.shape}")
    if not counts.size:
        return x.copy()
    counts = asarray(counts, device=device_of([counts, x]))
    ends = cumsum(counts, dtype=INT64)
    length = worked_out(_total, counts, shortcuts=[ends])
    return bind(RepeatEach(axis, length), (x, ends))


def _total(counts: CLArray, ends: CLArray | None = None) -> int:
    ends = cumsum(counts, dtype=INT64) if ends is None else ends
    # If the total overflows, one of the running sums is negative.
    smallest, lowest_end, length = asarray([counts.astype(INT64, copy=False).min(), ends.min(), ends[-1, ...]]).tolist()
    if min(smallest, lowest_end) < 0:
        raise ValueError(f"repeat: counts must not be negative or overflow, but they reach {min(smallest, lowest_end)}")
    return int(length)


def tile(A: Any, reps: ShapeLike) -> CLArray:
    """The whole of `A`, repeated `reps` times along its last axes."""
    return as_ndarray(_repeated("tile", asarray(A), None, _counts("tile", reps)))


def repeat_adjoint(
    g: Any, shape: ShapeLike, *, inner: ShapeLike | None = None, outer: ShapeLike | None = None
) -> CLArray:
    """Sum the copies of each element in `g`, which is shaped like `repeat(x, inner=, outer=)` for an `x` of `shape`.

    The result has `shape`. This is the transpose of `repeat`, and its gradient. NumPy has no such function.
    """
    g, sizes = asarray(g), as_shape(shape)
    repetition = _repetition(sizes, _counts("repeat_adjoint", inner), _counts("repeat_adjoint", outer))
    if g.shape != repetition.result_shape:
        raise ValueError(
            f"repeat_adjoint: repeating shape {sizes} with inner={inner} and outer={outer} "
            f"gives shape {repetition.result_shape}, but g has shape {g.shape}"
        )
    if not g.size:
        return zeros(sizes, g.dtype, device=g.device)
    copies = tuple(place for place, axis in enumerate(repetition.input_axes) if axis is None)
    op = reduce_op(SUM, copies, g.dtype, atomic=not is_deterministic())
    return reshape(bind(op, (reshape(g, repetition.split_shape),)).astype(g.dtype, copy=False), sizes)
