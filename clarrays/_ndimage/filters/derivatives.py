"""Filters that estimate derivatives."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, is_exact
from clarrays._ndimage.arguments import chosen_axes, per_axis, written_to
from clarrays._ndimage.filters.linear import correlate1d, gaussian_filter, result_dtype, separable
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import empty
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import maximum
from clarrays._numpy.ufuncs.transcendental import sqrt


def sobel(input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> CLArray:
    """The central difference along `axis`, smoothed by [1, 2, 1] along the others."""
    return _smoothed_difference("sobel", [1, 2, 1], input, axis, output, mode, cval)


def prewitt(input: Any, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> CLArray:
    """The central difference along `axis`, smoothed by [1, 1, 1] along the others."""
    return _smoothed_difference("prewitt", [1, 1, 1], input, axis, output, mode, cval)


def laplace(input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None) -> CLArray:
    """The sum of the second differences along the axes."""
    return _over_axes("laplace", _total, input, _second_difference, output, mode, cval, axes)


def gaussian_laplace(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> CLArray:
    """The Laplacian of the image after a Gaussian filter, which takes the `kwargs`."""
    name, x = "gaussian_laplace", asarray(input)
    axes = chosen_axes(name, axes, x.ndim)
    sigmas = per_axis(name, "sigma", sigma, len(axes))
    if len(axes) < x.ndim:
        sigmas = [sigmas[axes.index(axis)] if axis in axes else 0 for axis in range(x.ndim)]
    return _over_axes(name, _total, x, _gaussian_derivative(2, sigmas, kwargs), output, mode, cval, axes)


def gaussian_gradient_magnitude(
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> CLArray:
    """The length of the gradient along `axes`, after a Gaussian filter along all axes, which takes the `kwargs`."""
    derivative = _gaussian_derivative(1, sigma, kwargs)
    return _over_axes("gaussian_gradient_magnitude", _length, input, derivative, output, mode, cval, axes)


def generic_laplace(
    input: Any,
    derivative2: Callable[..., Any],
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: Any = None,
) -> CLArray:
    """The sum of `derivative2(input, axis, output, mode, cval, ...)` over the axes."""
    derivative = _users(derivative2, extra_arguments, extra_keywords or {})
    return _over_axes("generic_laplace", _total, input, derivative, output, mode, cval, axes)


def generic_gradient_magnitude(
    input: Any,
    derivative: Callable[..., Any],
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: Any = None,
) -> CLArray:
    """The root of the sum of the squares of `derivative(input, axis, output, mode, cval, ...)` over the axes."""
    derivative = _users(derivative, extra_arguments, extra_keywords or {})
    return _over_axes("generic_gradient_magnitude", _length, input, derivative, output, mode, cval, axes)


def _smoothed_difference(
    name: str, smoothing: Sequence[int], input: Any, axis: int, output: Any, mode: Any, cval: Any
) -> CLArray:
    x = asarray(input)
    axis, dtype = normalize_axis_index(axis, x.ndim), result_dtype(name, output, x)
    modes = per_axis(name, "mode", mode, x.ndim)
    others = [(other, smoothing, modes[other]) for other in range(x.ndim) if other != axis]
    return written_to(name, output, separable(name, x, [(axis, [-1, 0, 1], modes[axis]), *others], cval, dtype))


def _second_difference(x: CLArray, axis: int, dtype: DType, mode: str, cval: Any) -> CLArray:
    return correlate1d(x, [1, -2, 1], axis, dtype, mode, cval)


def _gaussian_derivative(order: int, sigma: Any, options: Mapping[str, Any]) -> Callable[..., CLArray]:
    def derivative(x: CLArray, axis: int, dtype: DType, mode: str, cval: Any) -> CLArray:
        orders = [order * (each == axis) for each in range(x.ndim)]
        return gaussian_filter(x, sigma, orders, dtype, mode, cval, **options)

    return derivative


def _users(function: Callable[..., Any], extra: Sequence[Any], keywords: Mapping[str, Any]) -> Callable[..., CLArray]:
    """It may write to its `output`, or return its result."""

    def derivative(x: CLArray, axis: int, dtype: DType, mode: str, cval: Any) -> CLArray:
        output = empty(x.shape, dtype, device=x.device)
        returned = function(x, axis, output, mode, cval, *extra, **keywords)
        if returned is not None and returned is not output:
            output[...] = returned
        return output

    return derivative


def _over_axes(
    name: str,
    combine: Callable[[Iterator[CLArray]], CLArray],
    input: Any,
    derivative: Callable[..., CLArray],
    output: Any,
    mode: Any,
    cval: Any,
    axes: Any,
) -> CLArray:
    x = asarray(input)
    axes, dtype = chosen_axes(name, axes, x.ndim), result_dtype(name, output, x)
    modes = per_axis(name, "mode", mode, len(axes))
    parts = (derivative(x, axis, dtype, own, cval) for axis, own in zip(axes, modes, strict=True))
    return written_to(name, output, combine(parts) if axes else x.astype(dtype))


def _total(parts: Iterator[CLArray]) -> CLArray:
    return sum(parts, next(parts))


def _length(parts: Iterator[CLArray]) -> CLArray:
    squares = _total(part * part for part in parts)
    if not is_exact(squares.dtype):
        return sqrt(squares)
    rough = sqrt(squares).astype(squares.dtype)
    if squares.itemsize <= 2 or squares.device.has_float64:
        return rough
    # From a float32's root, Newton's step gives the whole root or one more.
    root = (rough + squares // maximum(rough, 1)) // 2
    return where(squares > 0, where(root > squares // maximum(root, 1), root - 1, root), rough)
