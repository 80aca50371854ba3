"""From an image and a geometry to the result: the precision, the prefilter, and the calls of the sampler."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clarrays._codegen.c_types import CType
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import BOOL, INT64, DType, inferred, is_complex, is_inexact, real_part
from clarrays._core.layout import Shape
from clarrays._core.views import arranged
from clarrays._ndimage.arguments import Mode, as_mode, written_to
from clarrays._ndimage.float64 import is_emulated
from clarrays._ndimage.interpolation.arguments import as_spline_order, by_parts, working_dtype
from clarrays._ndimage.interpolation.prefilter import coefficients, filtered_axes
from clarrays._ndimage.interpolation.sampler import Sample, Sampling
from clarrays._numpy.creation.filled import full
from clarrays._numpy.manipulation.padding import pad

# The prefilter has no exact form for "nearest" and "grid-constant", so SciPy extends the image by so many pixels.
_MARGIN = 12
_MOST_TAPS = 2**16  # for one point


class Spline(NamedTuple):
    """The options that all the functions share."""

    name: str
    order: int
    mode: Mode
    cval: complex
    prefilter: bool

    @staticmethod
    def of(name: str, order: Any, mode: Any, cval: Any, prefilter: Any) -> Spline:
        if isinstance(cval, str | bytes):
            raise TypeError(f"{name}: cval must be a number, not {cval!r}")
        order = as_spline_order(name, order)
        return Spline(name, order, as_mode(name, mode), complex(cval), bool(prefilter) and order > 1)


class Points(NamedTuple):
    """Where an image is sampled. `Sampling` describes the geometry, whose leading axes may be left out here."""

    shape: Shape
    geometry: Sequence[CLArray]
    plane: Shape | None = None  # the only axes that are interpolated, if the result keeps the others

    @property
    def is_diagonal(self) -> bool:
        return len(self.geometry) == 3


def resampled(spline: Spline, image: CLArray, points: Points, output: Any, dtype: DType) -> CLArray:
    """The result in `dtype`, which is written to `output` if that is an array."""
    own = real_part(dtype)
    if is_complex(image.dtype):
        real = _of_real(spline._replace(cval=spline.cval.real), image.real, points, own)
        result = by_parts(real, _of_real(spline._replace(cval=spline.cval.imag), image.imag, points, own))
    elif spline.cval.imag:
        raise TypeError(f"{spline.name}: cval is complex, but the input is {image.dtype}")
    else:
        result = _of_real(spline, image, points, own)
    return written_to(spline.name, output, result.astype(dtype, copy=False))


def _cast(value: float, dtype: DType) -> Any:
    """As the sampler casts its sums."""
    if is_inexact(dtype):
        return value
    if dtype == BOOL or np.isnan(value):
        return abs(value) >= 1
    limits = np.iinfo(dtype)
    return int(min(max(value + (0.5 if value > 0 else -0.5), limits.min), limits.max))


def _of_real(spline: Spline, image: CLArray, points: Points, dtype: DType) -> CLArray:
    cval, count = spline.cval.real, len(points.shape)
    if not image.size:
        return full(points.shape, _cast(cval, dtype), dtype, device=image.device)
    axes = points.plane or tuple(range(image.ndim))
    total = dtype if spline.order == 0 and image.dtype == dtype else working_dtype(image, dtype)
    margin = _MARGIN if spline.prefilter and spline.mode in ("nearest", "grid-constant") else 0
    index_axes = () if len(points.geometry) == 1 else points.plane or tuple(range(count))
    sampling = Sampling(points.shape, index_axes, spline.order, spline.mode, margin, (0,) * len(axes), total)
    # Later passes interpolate the `cval` of earlier ones, which is exact only for zero.
    keeps_cval = cval == 0 or (spline.mode != "constant" and math.isfinite(cval))
    by_axis = points.is_diagonal and spline.order > 1 and keeps_cval
    if sampling.taps > _MOST_TAPS and not by_axis:
        raise NotImplementedError(
            f"{spline.name}: order {spline.order} along {len(axes)} axes would read {sampling.taps} pixels for each "
            f"result, and the limit is {_MOST_TAPS}; use a lower order"
        )

    if margin:
        widths = [(margin * (axis in axes),) * 2 for axis in range(image.ndim)]
        if spline.mode == "nearest":
            image = pad(image, widths, "edge")
        else:  # as in SciPy, this `cval` takes the image's dtype, but not where it would wrap round
            if not abs(_cast(cval, image.dtype) - cval) < 1:
                image = _widened(image, cval, total)
            image = pad(image, widths, constant_values=cval)
    if spline.prefilter and filtered_axes(image, axes):
        image = coefficients(image, spline.order, axes, spline.mode, total)
        sampling = replace(sampling, reads_bits=is_emulated(total, image.device))
    with np.errstate(over="ignore"):
        op = Sample(sampling, dtype, CType(total).pack(_cast(cval, total)))
    if by_axis:
        return _axis_by_axis(op, image, points.geometry)
    kept = [None if axis in axes or not points.plane else axis for axis in range(count)]
    geometry = [x[(None,) * count] if index_axes else x for x in points.geometry]
    return bind(op, (arranged(image, [*kept, *axes]), *geometry))


def _widened(image: CLArray, cval: float, total: DType) -> CLArray:
    """In a dtype that holds `cval` too. Without float64, int64 rounds less than float32 would."""
    both_fit = np.can_cast(image.dtype, INT64) and _cast(cval, INT64) == cval
    dtype = INT64 if both_fit and is_emulated(total, image.device) else inferred(total, image.device)
    return image.astype(dtype, copy=False)


def _axis_by_axis(op: Sample, image: CLArray, geometry: Sequence[CLArray]) -> CLArray:
    """A diagonal matrix lets each pass read a single row of taps. Axes that shrink go first."""
    shape, rank = op.sampling.shape, image.ndim
    axes = sorted(reversed(range(rank)), key=lambda axis: shape[axis] / image.shape[axis])
    for axis in axes:
        after = (*image.shape[:axis], shape[axis], *image.shape[axis + 1 :])
        sampling = replace(op.sampling, shape=after, index_axes=(axis,), derivatives=(0,))
        if axis != axes[0]:
            sampling = replace(sampling, reads_bits=is_emulated(sampling.total, image.device))
        lines = arranged(image, [*(None if own == axis else own for own in range(rank)), axis])
        rows = [x[(*(None,) * rank, slice(axis, axis + 1))] for x in geometry]
        image = bind(Sample(sampling, op.dtype if axis == axes[-1] else sampling.total, op.cval), (lines, *rows))
    return image
