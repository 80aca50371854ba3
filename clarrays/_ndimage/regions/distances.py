"""Distance transforms: how far each element is from the nearest zero. They are exact, and take one axis at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, FLOAT64, INT32, INT64, UINT32, DType, inferred
from clarrays._core.layout import Shape
from clarrays._ndimage.arguments import output_dtype, per_axis, written_to
from clarrays._ndimage.regions.nearest_op import Metric, Nearest, unreached
from clarrays._ndimage.regions.structures import as_structure, generate_binary_structure
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.grids import indices as grid_of
from clarrays._numpy.creation.ranges import arange
from clarrays._numpy.manipulation.joining import flip, stack
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.powers import sqrt
from clarrays._primitives.indexing.op import gather

_METRICS: dict[str, Metric] = {
    "taxicab": "taxicab",
    "cityblock": "taxicab",
    "manhattan": "taxicab",
    "chessboard": "chessboard",
}


class _Wanted(NamedTuple):
    """Which results the caller asks for, and the arrays that it gives for them."""

    name: str
    has_distances: bool
    has_indices: bool
    distances: Any
    indices: Any

    def check(self, image: CLArray, dtype: DType, error: type[Exception] = RuntimeError) -> None:
        if not self.has_distances and not self.has_indices:
            raise RuntimeError(f"{self.name}: at least one of return_distances/return_indices must be True")
        self._check_array("distances", self.distances, self.has_distances, image, image.shape, dtype, error)
        self._check_array("indices", self.indices, self.has_indices, image, (image.ndim, *image.shape), INT32, error)

    def _check_array(
        self, what: str, out: Any, is_wanted: bool, image: CLArray, shape: Shape, dtype: DType, error: type[Exception]
    ) -> None:
        if out is None:
            return
        if not is_wanted:
            raise RuntimeError(f"{self.name}: return_{what} must be True if {what} is supplied")
        if not isinstance(out, CLArray):
            raise TypeError(f"{self.name}: {what} must be a CLArray, not {type(out).__name__}")
        if (out.shape, out.dtype) != (shape, dtype):
            raise error(f"{self.name}: {what} must be {dtype} of shape {shape}, not {out.dtype} of shape {out.shape}")
        output_dtype(self.name, out, image, shape)  # refuses one that is read-only

    def delivered(self, distances: CLArray | None, indices: CLArray | None) -> Any:
        returned = []
        for result, out in (distances, self.distances), (indices, self.indices):
            if result is not None:
                written = written_to(self.name, out, result)
                returned += [written] if out is None else []
        return tuple(returned) if len(returned) > 1 else returned[0] if returned else None


def _as_flags(image: Any) -> CLArray:
    flags: CLArray = asarray(image).astype(BOOL, copy=False)
    return flags if flags.ndim else flags[None]


def _as_sampling(name: str, sampling: Any, rank: int) -> list[float]:
    steps = [abs(float(step)) for step in per_axis(name, "sampling", 1 if sampling is None else sampling, rank)]
    if not all(0 < step < math.inf for step in steps):
        raise ValueError(f"{name}: sampling must be finite and not zero, but is {sampling}")
    return steps


def _transform(
    flags: CLArray, metric: Metric, sampling: Sequence[float], has_indices: bool, *, has_outside_zero: bool = False
) -> tuple[CLArray, CLArray | None]:
    """The distances, squared if they are Euclidean, and the coordinates of the nearest zeros.

    With `has_outside_zero`, an image that has no zero gets one at (-1, 0, 0, ...).
    """
    if max(flags.shape) >= 2**31:
        raise ValueError(f"distance transform: the indices of shape {flags.shape} do not fit int32")
    farthest = sum(length ** (2 if metric == "euclidean" else 1) for length in flags.shape)
    if set(sampling) == {1} and farthest < unreached(INT64):
        dtype = INT32 if farthest < unreached(INT32) else INT64
    else:
        dtype = inferred(FLOAT64, flags.device)
    costs, sources = where(flags, unreached(dtype), dtype.type(0)), []
    for axis, step in enumerate(sampling):
        costs, source = Nearest(axis - flags.ndim, metric, step)(costs)
        if has_outside_zero and not axis and flags.size:
            line, has_none = (slice(None), *[0] * (flags.ndim - 1)), flags.all()
            ways = arange(1, len(flags) + 1, dtype=dtype, device=flags.device) * dtype.type(step)
            costs[line], source[line] = where(has_none, ways * ways, costs[line]), where(has_none, -1, source[line])
        sources += [source] if has_indices else []
    return costs, _followed(sources) if has_indices else None


def _followed(sources: Sequence[CLArray]) -> CLArray:
    """Where each element ends up by going to its source along the last axis, from there along the one before, ..."""
    last = sources[-1]
    own, found = grid_of(last.shape, INT32, sparse=True, device=last.device), [last]
    for axis in reversed(range(last.ndim - 1)):
        found.insert(0, gather(sources[axis][(None,) * last.ndim], [*own[: axis + 1], *found]))
    return stack(found)


def distance_transform_edt(
    input: Any,
    sampling: Any = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: CLArray | None = None,
    indices: CLArray | None = None,
) -> Any:
    """The exact Euclidean distance from each element to the nearest zero, that zero's coordinates, or both.

    `sampling` is the spacing of the elements, along all axes or each. A result that is written to `distances` or
    `indices` is not returned.
    """
    wanted = _Wanted("distance_transform_edt", return_distances, return_indices, distances, indices)
    flags = _as_flags(input)
    dtype, sampling = inferred(FLOAT64, flags.device), _as_sampling(wanted.name, sampling, flags.ndim)
    wanted.check(flags, dtype)
    squares, nearest = _transform(flags, "euclidean", sampling, return_indices, has_outside_zero=True)
    return wanted.delivered(sqrt(squares, dtype=dtype) if return_distances else None, nearest)


def _chamfer_metric(metric: Any, rank: int) -> Metric:
    if isinstance(metric, str):
        if metric not in _METRICS:
            raise ValueError(f"distance_transform_cdt: invalid metric provided: {metric!r}")
        return _METRICS[metric]
    structure = as_structure(metric, rank)
    if structure.shape != (3,) * rank:
        raise ValueError(f"distance_transform_cdt: metric sizes must be equal to 3, not {structure.shape}")
    for name, connectivity in ("taxicab", 1), ("chessboard", rank):
        if np.array_equal(structure, generate_binary_structure(rank, connectivity)):
            return _METRICS[name]
    raise NotImplementedError("distance_transform_cdt: a metric's structure must be the taxicab or the chessboard one")


def distance_transform_cdt(
    input: Any,
    metric: Any = "chessboard",
    return_distances: bool = True,
    return_indices: bool = False,
    distances: CLArray | None = None,
    indices: CLArray | None = None,
) -> Any:
    """As `distance_transform_edt`, for the "chessboard" or "taxicab" metric. With no zero, the distances are -1."""
    wanted = _Wanted("distance_transform_cdt", return_distances, return_indices, distances, indices)
    flags = _as_flags(input)
    wanted.check(flags, INT32, ValueError)
    steps, nearest = _transform(flags, _chamfer_metric(metric, flags.ndim), [1] * flags.ndim, return_indices)
    has_none = flags.all()
    if nearest is not None:
        nearest = where(has_none, grid_of(flags.shape, INT32, device=flags.device), nearest)
    return wanted.delivered(where(has_none, -1, steps).astype(INT32, copy=False) if return_distances else None, nearest)


def distance_transform_bf(
    input: Any,
    metric: str = "euclidean",
    sampling: Any = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: CLArray | None = None,
    indices: CLArray | None = None,
) -> Any:
    """As `distance_transform_edt`, and as fast, for the "euclidean", "chessboard" or "taxicab" metric."""
    wanted = _Wanted("distance_transform_bf", return_distances, return_indices, distances, indices)
    flags, is_euclidean = _as_flags(input), metric.lower() == "euclidean"
    if not is_euclidean and metric.lower() not in _METRICS:
        raise RuntimeError(f"{wanted.name}: distance metric not supported: {metric!r}")
    dtype = inferred(FLOAT64, flags.device) if is_euclidean else UINT32
    wanted.check(flags, dtype)
    sampling, has_none = _as_sampling(wanted.name, sampling if is_euclidean else None, flags.ndim), flags.all()
    # Turned round, so that of equally near zeros the last is found, as in SciPy.
    costs, nearest = _transform(
        flip(flags).T, _METRICS.get(metric.lower(), "euclidean"), sampling[::-1], return_indices
    )
    found = flip(costs).T.astype(dtype, order="C")
    found = sqrt(where(has_none, np.finfo(dtype).max, found)) if is_euclidean else where(has_none, 2**32 - 1, found)
    if nearest is not None:
        places = [length - 1 - flip(place).T for length, place in zip(flags.shape, nearest[::-1], strict=True)]
        nearest = where(has_none, 0, stack(places))
    return wanted.delivered(found if return_distances else None, nearest)
