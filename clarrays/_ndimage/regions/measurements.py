"""Statistics of labelled regions.

Each takes all of `input` if there are no `labels`, the elements with a positive label if there is no `index`, and else
those with the label `index`, or with each label in it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.dtypes import FLOAT64, INT32, INT64, DType, inferred, is_complex, is_exact, requested
from clarrays._core.host_reads import refuse_if
from clarrays._core.views import has_values
from clarrays._ndimage.regions.groups import Groups, OneGroup, grouped
from clarrays._ndimage.regions.labelling import unravelled
from clarrays._numpy.creation.filled import full, zeros
from clarrays._numpy.creation.grids import indices
from clarrays._numpy.creation.ranges import arange, linspace
from clarrays._numpy.manipulation.joining import stack
from clarrays._numpy.mathematics.cumulative import cumsum
from clarrays._numpy.ordering.searching import flatnonzero, where
from clarrays._numpy.ordering.sorting import argsort, lexsort, searchsorted
from clarrays._numpy.statistics.reductions import highest
from clarrays._numpy.ufuncs.logic import isnan
from clarrays._numpy.ufuncs.powers import sqrt
from clarrays._primitives.indexing.op import gather
from clarrays._primitives.indexing.precise_sums import add_precisely


def _precise(image: CLArray) -> DType:
    return inferred(np.dtype(complex) if is_complex(image.dtype) else FLOAT64, image.device)


def _is_readable(x: CLArray) -> bool:
    """Whether it can be given as Python's numbers, which no transform could follow."""
    return has_values(x) and not is_differentiated(x)


def _as_points(coordinates: list[CLArray]) -> Any:
    """A tuple, or a list of them. Under a transform, an array with the coordinates along its last axis."""
    if not coordinates:
        return ()
    points = stack(coordinates, axis=-1)
    points = points.reshape(-1, len(coordinates)) if points.ndim > 1 else points
    if not _is_readable(points):
        return points
    return list(map(tuple, points.tolist())) if points.ndim > 1 else tuple(points.tolist())


def sum_labels(input: Any, labels: Any = None, index: Any = None) -> CLArray:
    """The sum of each region. For an array of indices it is float64, and otherwise as `sum` gives it."""
    image, groups = grouped("sum_labels", input, labels, index)
    if isinstance(groups, OneGroup):
        return groups.sums(image, None)
    return groups.picked(groups.sums(image, _precise(image)))


def sum(input: Any, labels: Any = None, index: Any = None) -> CLArray:
    """An older name of `sum_labels`."""
    return sum_labels(input, labels, index)


def _ratio(totals: CLArray, counts: CLArray) -> CLArray:
    return totals / counts.astype(inferred(FLOAT64, totals.device))


def mean(input: Any, labels: Any = None, index: Any = None) -> CLArray:
    """The mean of each region, or NaN for one that is absent."""
    image, groups = grouped("mean", input, labels, index)
    return _ratio(groups.picked(groups.sums(image, _precise(image))), groups.picked(groups.counts()))


def variance(input: Any, labels: Any = None, index: Any = None) -> CLArray:
    """The mean square of the distances from each region's mean, or NaN for one that is absent."""
    image, groups = grouped("variance", input, labels, index)
    dtype, counts = _precise(image), groups.counts()
    deviations = image.astype(dtype, copy=False) - groups.at_pixels(_ratio(groups.sums(image, dtype), counts.clip(1)))
    squares = deviations * (deviations.conj() if is_complex(dtype) else deviations)
    return _ratio(groups.picked(groups.sums(squares, dtype)), groups.picked(counts))


def standard_deviation(input: Any, labels: Any = None, index: Any = None) -> CLArray:
    """The square root of each region's `variance`."""
    return sqrt(variance(input, labels, index))


def center_of_mass(input: Any, labels: Any = None, index: Any = None) -> Any:
    """Each region's mean coordinates, weighted by `input`: a tuple or a list of them, or under a transform an array."""
    image, groups = grouped("center_of_mass", input, labels, index)
    dtype = _precise(image)
    masses = groups.picked(groups.sums(image, dtype))
    places = indices(image.shape, dtype, sparse=True, device=image.device)
    return _as_points([groups.picked(groups.sums(image * place, dtype)) / masses for place in places])


def _ordered(name: str, input: Any, labels: Any, index: Any) -> tuple[CLArray, OneGroup | Groups]:
    image, groups = grouped(name, input, labels, index)
    if is_complex(image.dtype):
        raise TypeError(f"{name}: Complex type not supported")
    return image, groups


class _Extremes:
    """The least and the greatest values of regions, and where they first occur."""

    def __init__(self, name: str, input: Any, labels: Any, index: Any) -> None:
        self._image, self._groups = _ordered(name, input, labels, index)
        self._counts = self._groups.counts()
        if isinstance(self._groups, OneGroup):
            refuse_if(self._counts == 0, f"{name}: the region has no elements")

    def table(self, is_least: bool) -> CLArray:
        image, groups = self._image, self._groups
        if not is_least or is_exact(image.dtype) or isinstance(groups, OneGroup):
            return groups.extremes(image, is_least)
        # Here SciPy counts NaN as the greatest value.
        is_nan = isnan(image)
        least = groups.extremes(where(is_nan, highest(image.dtype), image), True)
        return where(groups.sums(is_nan, self._counts.dtype) == self._counts, np.nan, least)

    def values(self, table: CLArray) -> CLArray:
        return self._groups.picked(where(self._counts > 0, table, table.dtype.type(0)))

    def positions(self, table: CLArray) -> Any:
        image, wanted = self._image, self._groups.at_pixels(table)
        is_found = image == wanted if is_exact(image.dtype) else (image == wanted) | (isnan(image) & isnan(wanted))
        own = arange(image.size, dtype=INT32 if image.size < 2**31 else INT64, device=image.device)
        firsts = self._groups.extremes(where(is_found, own.reshape(image.shape), image.size), True)
        return _as_points(unravelled(self.values(firsts).astype(INT64), image.shape))


def minimum(input: Any, labels: Any = None, index: Any = None) -> CLArray:
    """The least value of each region. In an array of indices, one that is absent gets zero."""
    extremes = _Extremes("minimum", input, labels, index)
    return extremes.values(extremes.table(is_least=True))


def maximum(input: Any, labels: Any = None, index: Any = None) -> CLArray:
    """The greatest value of each region. In an array of indices, one that is absent gets zero."""
    extremes = _Extremes("maximum", input, labels, index)
    return extremes.values(extremes.table(is_least=False))


def minimum_position(input: Any, labels: Any = None, index: Any = None) -> Any:
    """Where each region's `minimum` first occurs: a tuple or a list of them, or under a transform an array."""
    extremes = _Extremes("minimum_position", input, labels, index)
    return extremes.positions(extremes.table(is_least=True))


def maximum_position(input: Any, labels: Any = None, index: Any = None) -> Any:
    """Where each region's `maximum` first occurs: a tuple or a list of them, or under a transform an array."""
    extremes = _Extremes("maximum_position", input, labels, index)
    return extremes.positions(extremes.table(is_least=False))


def extrema(input: Any, labels: Any = None, index: Any = None) -> tuple[CLArray, CLArray, Any, Any]:
    """`minimum`, `maximum`, `minimum_position` and `maximum_position`."""
    extremes = _Extremes("extrema", input, labels, index)
    least, greatest = extremes.table(is_least=True), extremes.table(is_least=False)
    return extremes.values(least), extremes.values(greatest), extremes.positions(least), extremes.positions(greatest)


def median(input: Any, labels: Any = None, index: Any = None) -> CLArray:
    """The median of each region, or NaN for one that is absent."""
    image, groups = _ordered("median", input, labels, index)
    dtype = _precise(image) if is_exact(image.dtype) else image.dtype
    counts = groups.counts().reshape(-1)
    if not image.size or not counts.size:
        return groups.picked(full(counts.shape, np.nan, dtype, device=image.device))
    values, ends = image.ravel(), cumsum(counts)
    order = lexsort([values, groups.slots.ravel()])

    def ranked(places: CLArray) -> CLArray:
        return gather(values[None], [gather(order[None], [places])]).astype(dtype)

    low, high = ranked(ends - 1 - counts // 2), ranked(ends - counts + counts // 2)
    is_undefined = (counts == 0) | isnan(ranked(ends - 1)) if isinstance(groups, OneGroup) else counts == 0
    return groups.picked(where(is_undefined, np.nan, where(low == high, low, (low + high) / 2)))


def _require_labels(name: str, labels: Any, index: Any) -> None:
    if labels is None and index is not None:
        raise ValueError(f"{name}: index without defined labels")


def histogram(input: Any, min: Any, max: Any, bins: int, labels: Any = None, index: Any = None) -> Any:
    """Each region's counts in equal bins from `min` to `max`.

    An array of indices gives a NumPy array of objects: a device array for each region, or None for one that is absent.
    Under `jit` and `vmap` it gives one array, with the bins along its last axis.
    """
    _require_labels("histogram", labels, index)
    image, groups = _ordered("histogram", input, labels, index)
    edges = linspace(min, max, bins + 1, dtype=_precise(image), device=image.device)
    refuse_if(min > max, "histogram: min must not be above max")
    places = where((image >= edges[0]) & (image <= edges[-1]), searchsorted(edges[1:-1], image, "right"), bins)
    table = zeros((groups.length, bins), INT64, device=image.device)
    if table.size:
        add_precisely(table[(None,) * image.ndim], [groups.slots, places], 1)
    if isinstance(groups, OneGroup):
        is_absent = index is not None and _is_readable(table) and not groups.counts()
        return None if is_absent else table[0]
    table = table[groups.picks]
    if not _is_readable(table):
        return table
    rows = np.full(groups.picks.shape, None)
    for place in map(tuple, np.argwhere(groups.picked(groups.counts()).get()).tolist()):
        rows[place] = table[place]
    return rows


def labeled_comprehension(
    input: Any,
    labels: Any,
    index: Any,
    func: Callable[..., Any],
    out_dtype: Any,
    default: Any,
    pass_positions: bool = False,
) -> Any:
    """`func(values)` for each region, or `default` for one that is absent. It is one Python call for each.

    `values` is a device vector. With `pass_positions`, their positions in the flattened input follow.
    """
    _require_labels("labeled_comprehension", labels, index)
    image, groups = grouped("labeled_comprehension", input, labels, index)
    slots = groups.slots.ravel()
    positions = flatnonzero(slots < groups.length)
    positions = positions[argsort(slots[positions])]
    arguments = [image.ravel()[positions], positions][: 1 + bool(pass_positions)]
    if index is None:
        return func(*arguments)
    counts = groups.counts().reshape(-1)
    ends, sizes = (groups.picked(table).get() for table in (cumsum(counts), counts))
    results: Any
    if np.dtype(out_dtype) == object:
        results = np.full(sizes.shape, None)
        results.fill(default)
    else:
        dtype = requested(out_dtype, image.device)
        results = full(sizes.shape, np.nan if default is None else default, dtype, device=image.device)
    for place in map(tuple, np.argwhere(sizes).tolist()):
        results[place] = func(*(x[ends[place] - sizes[place] : ends[place]] for x in arguments))
    return results if sizes.ndim else results[()]
