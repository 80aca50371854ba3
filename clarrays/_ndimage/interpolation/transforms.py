"""Geometric transforms. Each works out a geometry for the sampler, with the roundings that SciPy's has."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT64, INT64, DType, is_complex, is_inexact
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import Shape, as_shape
from clarrays._core.views import arranged
from clarrays._ndimage.arguments import output_dtype, per_axis, written_to
from clarrays._ndimage.interpolation.arguments import as_numbers, numbers_per_axis, uploaded
from clarrays._ndimage.interpolation.resampling import Points, Spline, resampled
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.grids import indices
from clarrays._numpy.manipulation.joining import stack
from clarrays._numpy.manipulation.shapes import broadcast_to
from clarrays._numpy.operands import as_arrays
from clarrays._runtime.selection import use_device


def _result_dtype(name: str, output: Any, image: CLArray, shape: Shape) -> DType:
    if not image.ndim or not shape:
        raise RuntimeError(f"{name}: input and output rank must be > 0")
    return output_dtype(name, output, image, shape, needs_complex=is_complex(image.dtype))


def _geometry(image: CLArray, *parts: Any) -> list[CLArray]:
    """The parts that are on the host share one upload."""
    hosts = [x for x in parts if isinstance(x, np.ndarray)]
    if not hosts:
        return list(parts)
    joined, start, geometry = uploaded(np.concatenate(hosts, axis=None, dtype=FLOAT64), image.device), 0, []
    for x in parts:
        if isinstance(x, np.ndarray):
            x, start = joined[start : start + x.size].reshape(x.shape), start + x.size
        geometry.append(x)
    return geometry


def _at_coordinates(spline: Spline, image: CLArray, coordinates: CLArray, output: Any) -> CLArray:
    shape = coordinates.shape[1:]
    dtype = _result_dtype(spline.name, output, image, shape)
    if len(coordinates) != image.ndim:
        raise RuntimeError(
            f"{spline.name}: invalid shape for coordinate array: {coordinates.shape}, for an input of {image.ndim} axes"
        )
    return resampled(
        spline, image, Points(shape, [arranged(coordinates, [*range(1, coordinates.ndim), 0])]), output, dtype
    )


def map_coordinates(
    input: Any,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> CLArray:
    """`input` interpolated at `coordinates`, whose first axis has an entry for each axis of `input`."""
    spline = Spline.of("map_coordinates", order, mode, cval, prefilter)
    numbers = as_numbers(spline.name, "coordinates", coordinates)
    image = as_arrays([input, numbers])[0] if isinstance(numbers, CLArray) else asarray(input)
    return _at_coordinates(spline, image, uploaded(numbers, image.device), output)


def geometric_transform(
    input: Any,
    mapping: Callable[..., Sequence[Any]],
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: dict[str, Any] | None = None,
) -> CLArray:
    """`input` interpolated where `mapping` sends each index of the result.

    `mapping` is called once, with a tuple of integer arrays that broadcast to `output_shape`. It returns an array or a
    number for each axis of `input`.
    """
    spline, image = Spline.of("geometric_transform", order, mode, cval, prefilter), asarray(input)
    shape = image.shape if output_shape is None else as_shape(output_shape)
    if not image.ndim or not shape:
        raise RuntimeError(f"{spline.name}: input and output rank must be > 0")
    if not callable(mapping):
        raise RuntimeError(f"{spline.name}: function parameter is not callable: {mapping!r}")
    with use_device(image.device):
        mapped = mapping(tuple(indices(shape, INT64, sparse=True)), *extra_arguments, **(extra_keywords or {}))
        parts = [broadcast_to(asarray(x), shape) for x in mapped]
    if len(parts) != image.ndim:
        raise RuntimeError(f"{spline.name}: the mapping must return {image.ndim} coordinates, not {len(parts)}")
    return _at_coordinates(spline, image, as_numbers(spline.name, "coordinates", stack(parts)), output)


def _check_last_row(name: str, matrix: Any) -> None:
    expected = [0] * (len(matrix) - 1) + [1]
    message = f"{name}: a homogeneous matrix of shape {matrix.shape} must have the bottom row {expected}"
    refuse_if((matrix[-1] != expected).any(), message)


def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> CLArray:
    """`input` interpolated at `matrix @ index + offset`, for each index of the result.

    `matrix` may also be a vector, for a diagonal, or hold the offset as a last column. Both may be device arrays.
    """
    spline, image = Spline.of("affine_transform", order, mode, cval, prefilter), asarray(input)
    name, rank = spline.name, image.ndim
    shape = (output if isinstance(output, CLArray) else image).shape if output_shape is None else as_shape(output_shape)
    dtype = _result_dtype(name, output, image, shape)
    matrix = as_numbers(name, "matrix", matrix)
    if matrix.ndim not in (1, 2) or not len(matrix):
        raise RuntimeError(f"{name}: no proper affine matrix provided: its shape is {matrix.shape}")
    if matrix.shape in ((rank, rank + 1), (rank + 1, rank + 1)):
        if len(matrix) > rank:
            _check_last_row(name, matrix)
        matrix, offset = matrix[:rank, :rank], matrix[:rank, rank]
    if len(matrix) != rank:
        raise RuntimeError(f"{name}: affine matrix has wrong number of rows: {len(matrix)}, for {rank} axes")
    if matrix.shape[-1] != len(shape):
        raise RuntimeError(f"{name}: affine matrix has wrong number of columns: {matrix.shape[-1]}, not {len(shape)}")
    parts = [numbers_per_axis(name, "offset", offset, rank), matrix]
    if matrix.ndim == 1:
        parts.append(np.zeros(rank))
        if all(isinstance(x, np.ndarray) for x in parts):  # SciPy adds offset / matrix first, and then multiplies
            with np.errstate(all="ignore"):
                origin = parts[0] / matrix
            parts = [np.where(np.isfinite(origin), 0, parts[0]), matrix, np.where(np.isfinite(origin), origin, 0)]
    return resampled(spline, image, Points(shape, _geometry(image, *parts)), output, dtype)


def shift(
    input: Any,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> CLArray:
    """`input` moved by `shift` pixels along each axis. `shift` may be a device array."""
    spline, image = Spline.of("shift", order, mode, cval, prefilter), asarray(input)
    dtype = _result_dtype(spline.name, output, image, image.shape)
    distances = numbers_per_axis(spline.name, "shift", shift, image.ndim)
    offset = -(distances if is_inexact(distances.dtype) else distances.astype(INT64))
    geometry = _geometry(image, offset, np.ones(image.ndim), np.zeros(image.ndim))
    return resampled(spline, image, Points(image.shape, geometry), output, dtype)


def zoom(
    input: Any,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> CLArray:
    """`input` enlarged by the factors `zoom`.

    The centres of the first and last pixels stay in place, or with `grid_mode` their outer edges do.
    """
    spline, image = Spline.of("zoom", order, mode, cval, prefilter), asarray(input)
    factors = per_axis(spline.name, "zoom", zoom, image.ndim)
    shape = as_shape([int(round(size * factor)) for size, factor in zip(image.shape, factors, strict=True)])  # noqa: RUF046
    dtype = _result_dtype(spline.name, output, image, shape)
    if prefilter and all(factor == 1 for factor in factors):
        return written_to(spline.name, output, image.astype(dtype))
    if grid_mode and mode in ("constant", "wrap"):
        warnings.warn(f"It is recommended to use mode = grid-{mode} instead of {mode} with grid_mode", stacklevel=2)
    ends, half = (0, np.full(image.ndim, 0.5)) if grid_mode else (1, np.zeros(image.ndim))
    steps = [(old - ends) / (new - ends) if new != ends else 1.0 for old, new in zip(image.shape, shape, strict=True)]
    return resampled(spline, image, Points(shape, _geometry(image, -half, np.array(steps), half)), output, dtype)


def _cosine_and_sine(degrees: float) -> tuple[float, float]:
    """Exact at multiples of 90."""
    if not math.isfinite(degrees):
        raise ValueError(f"rotate: the angle must be finite, not {degrees}")
    quarters = math.floor(abs(degrees) / 90 + 0.5)
    rest = math.radians(abs(degrees) - 90 * quarters)
    cosine, sine = math.cos(rest), math.sin(rest)
    for _ in range(quarters % 4):
        cosine, sine = -sine, cosine
    return cosine, -sine if degrees < 0 else sine


def rotate(
    input: Any,
    angle: float,
    axes: Sequence[int] = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> CLArray:
    """`input` turned by `angle` degrees in the plane of `axes`. With `reshape`, the result grows to hold all of it."""
    spline, image, axes = Spline.of("rotate", order, mode, cval, prefilter), asarray(input), list(axes)
    if image.ndim < 2:
        raise ValueError(f"rotate: input array should be at least 2D, but its shape is {image.shape}")
    if len(axes) != 2 or not all(float(axis).is_integer() for axis in axes):
        raise ValueError(f"rotate: axes should contain exactly two integer values, not {axes}")
    plane = tuple(sorted({int(axis) % image.ndim for axis in axes if -image.ndim <= axis < image.ndim}))
    if len(plane) != 2:
        raise ValueError(f"rotate: invalid rotation plane specified: {axes}, for {image.ndim} axes")
    cosine, sine = _cosine_and_sine(float(angle))
    matrix, old = np.array([[cosine, sine], [-sine, cosine]]), np.array([image.shape[axis] for axis in plane])
    new = (np.abs(matrix) @ old + 0.5).astype(int) if reshape else old
    offset = (old - 1) / 2 - matrix @ ((new - 1) / 2)
    sizes = dict(zip(plane, new.tolist(), strict=True))
    shape = tuple(sizes.get(axis, size) for axis, size in enumerate(image.shape))
    dtype = _result_dtype(spline.name, output, image, shape)
    return resampled(spline, image, Points(shape, _geometry(image, offset, matrix), plane), output, dtype)
