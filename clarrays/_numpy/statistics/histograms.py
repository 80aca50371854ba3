"""Histograms in any number of dimensions."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.dtypes import INT64, inferred, is_boolean, is_inexact, is_integer
from clarrays._core.host_reads import refuse_if
from clarrays._core.stack import open_transforms
from clarrays._core.trees import leaves
from clarrays._core.views import has_values
from clarrays._numpy.arguments import device_of, on_host
from clarrays._numpy.creation.conversion import array, asarray
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.creation.ranges import linspace
from clarrays._numpy.data_types import result_type
from clarrays._numpy.manipulation.shapes import reshape
from clarrays._numpy.mathematics.cumulative import diff
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ordering.sorting import searchsorted
from clarrays._numpy.statistics.bin_widths import RULES, Sample, distance
from clarrays._numpy.ufuncs.logic import isfinite
from clarrays._primitives.indexing.precise_sums import add_precisely
from clarrays._transforms.autodiff.gradients import stop_gradient


def _range_on_host(low: Any, high: Any) -> tuple[Any, Any]:
    """A histogram's range, checked, and widened if it is a single point."""
    low, high = (x.get()[()] if isinstance(x, CLArray) else x for x in (low, high))
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise ValueError(f"histogram: the range must be finite and in order, not [{low}, {high}]")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def _range_on_device(low: Any, high: Any) -> tuple[Any, Any]:
    """The same, for ends that cannot be read, or whose gradient a read would lose."""
    is_point = low == high
    refuse_if(~(isfinite(low) & isfinite(high) & (low <= high)), "histogram: the range must be finite and in order")
    return where(is_point, low - 0.5, low), where(is_point, high + 0.5, high)


def _count_by_rule(rule: str, a: CLArray, range: Any, weights: Any) -> int:
    if rule not in RULES:
        raise ValueError(f"histogram: {rule!r} is no rule for the bins; the rules are {', '.join(RULES)}")
    if weights is not None:
        raise TypeError(f"histogram: the rule {rule!r} takes no weights; give a number of bins, or their edges")
    if not a.size:
        return 1
    a, range = stop_gradient((a, range)) if open_transforms else (a, range)
    a = reshape(a.astype("uint8") if is_boolean(a.dtype) else a, -1)
    ends = _range_on_host(*((a.min(), a.max()) if range is None else on_host(range)))
    a = a if range is None else a[(a >= ends[0]) & (a <= ends[1])]
    width = RULES[rule](Sample(a, lambda count: histogram(a, count, ends)[0])) if a.size else 0
    if not width:
        return 1
    return math.ceil(distance(*ends) / (max(width, 1) if is_integer(a.dtype) else width))


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> CLArray:
    """The bin edges that `histogram` would use. `bins` is a number of equal bins, a rule for it, or the edges.

    The rules are NumPy's: "auto", "fd", "doane", "scott", "stone", "rice", "sturges" and "sqrt". They read a few
    statistics to the host, so `jit` and `vmap` refuse them.
    """
    a = asarray(a)
    if isinstance(bins, str):
        bins = _count_by_rule(bins, a, range, weights)
    return _edges(a, bins, range, a.dtype)


def _edges(a: CLArray, bins: Any, range: Any, *dtypes: Any) -> CLArray:
    """Equal bins take the common dtype of `dtypes` and their ends."""
    if isinstance(bins, str):
        raise TypeError(f"histogramdd: takes no rule such as {bins!r}; give it the edges from histogram_bin_edges")
    if np.ndim(bins):
        edges = asarray(bins, device=a.device)
        refuse_if(
            edges.ndim != 1 or (edges[1:] < edges[:-1]).any(), "histogram: the bins must be a vector that never falls"
        )
        return edges
    if (count := operator.index(bins)) < 1:
        raise ValueError(f"histogram: the number of bins must be positive, not {count}")
    ends = range if range is not None else asarray([a.min(), a.max()]) if a.size else (0, 1)
    if all(has_values(x) and not is_differentiated(x) for x in leaves(ends) if isinstance(x, CLArray)):
        low, high = _range_on_host(*on_host(ends))
    else:
        low, high = _range_on_device(*ends)
    dtype = result_type(low, high, *dtypes)
    edges = linspace(
        low, high, count + 1, dtype=inferred(dtype if is_inexact(dtype) else float, a.device), device=a.device
    )
    return edges


def _places(a: CLArray, edges: CLArray) -> CLArray:
    """Each value's bin, counted from 1. Below the first edge it is 0, and above the last it is `len(edges)`."""
    places: CLArray = searchsorted(edges[:-1], a, "right") + ~(a <= edges[-1, ...])
    return places


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[CLArray, CLArray]:
    """A pair: the number of values (or the sum of their weights) in each bin, and the edges of the bins.

    `bins` is a number of equal bins, a rule of `histogram_bin_edges` such as "auto", or the edges. The last bin
    includes its right edge.
    """
    a, *weighted = as_arrays([a] if weights is None else [a, weights])
    if any(x.shape != a.shape for x in weighted):
        raise ValueError(f"histogram: weights of shape {weighted[0].shape} do not match shape {a.shape}")
    a = reshape(a.astype("uint8") if is_boolean(a.dtype) else a, -1)
    edges = histogram_bin_edges(a, bins, range, weights)
    # An extra bin at each end collects the values outside the range.
    padded = zeros(edges.size + 1, weighted[0].dtype if weighted else INT64, device=a.device)
    add_precisely(padded[None], [_places(a, edges)], reshape(weighted[0], -1) if weighted else 1)
    counts = padded[1:-1]
    return counts / diff(edges).astype(float) / counts.sum() if density else counts, edges


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[CLArray, list[CLArray]]:
    """A pair: the number of points (or the sum of their weights) in each bin, as floats, and the edges on each axis.

    `sample` is a matrix with a row for each point, or a list of the coordinates' vectors. `bins` is a number, or for
    each axis a number or the edges. `range` has a pair or None for each axis.
    """
    is_by_point = len(getattr(sample, "shape", ())) == 2
    sample = array(sample, copy=None, ndmin=2, device=device_of([sample, weights]))
    vectors = sample.T if is_by_point else sample
    vectors, rank = vectors.astype("uint8") if is_boolean(vectors.dtype) else vectors, len(vectors)
    bins = bins if isinstance(bins, list | tuple) or np.ndim(bins) else [bins] * rank
    ranges = [None] * rank if range is None else range
    if vectors.ndim != 2 or not rank or len(bins) != rank or len(ranges) != rank:
        raise ValueError(
            f"histogramdd: needs a matrix of samples, and bins and any range for each of its coordinates, "
            f"not shape {sample.shape} with {len(bins)} and {len(ranges)}"
        )
    if weights is not None:
        weights = asarray(weights, device=sample.device).astype(float, casting="same_kind", copy=False)
        if weights.shape != vectors.shape[1:]:
            raise ValueError(f"histogramdd: {vectors.shape[1]} points cannot take weights of shape {weights.shape}")
    edges = [_edges(*axis) for axis in zip(vectors, bins, ranges, strict=True)]
    places = [_places(*axis) for axis in zip(vectors, edges, strict=True)]
    counts = zeros([len(each) - 1 for each in edges], INT64 if weights is None else float, device=sample.device)
    # An index past the end is skipped. Extra bins, as in `histogram`, would multiply the memory with every axis.
    inside = [where(place > 0, place - 1, size) for place, size in zip(places, counts.shape, strict=True)]
    add_precisely(counts[None], inside, 1 if weights is None else weights)
    counts = counts.astype(float, copy=False)
    if density:
        total = counts.sum()
        for axis, each in enumerate(edges):
            counts = counts / diff(each).reshape(-1, *[1] * (rank - 1 - axis))
        counts = counts / total
    return counts, edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[CLArray, CLArray, CLArray]:
    """`histogramdd` of the points `(x, y)`, with the two vectors of edges apart. `bins` may be the edges of both."""
    x, y = as_arrays([x, y])
    if x.ndim != 1 or x.shape != y.shape:
        raise ValueError(f"histogram2d: needs two vectors of one length, not shapes {x.shape} and {y.shape}")
    is_shared = (isinstance(bins, list | tuple) or np.ndim(bins)) and len(bins) > 2
    counts, (x_edges, y_edges) = histogramdd([x, y], [bins, bins] if is_shared else bins, range, density, weights)
    return counts, x_edges, y_edges
