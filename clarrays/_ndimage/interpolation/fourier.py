"""Filters that multiply an image's Fourier transform."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray
from clarrays._core.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, DType, inferred, is_complex, real_part
from clarrays._core.views import arranged
from clarrays._ndimage.arguments import output_dtype, written_to
from clarrays._ndimage.interpolation.arguments import numbers_per_axis
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.mathematics.elementwise import sinc
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.arithmetic import rint
from clarrays._numpy.ufuncs.transcendental import cos, exp, sin, sqrt
from clarrays._primitives.map.filling import counting
from clarrays._special.bessel import j1
from clarrays._transforms.jit.jitted import jit

_COMPLEX, _REAL = (COMPLEX64, COMPLEX128), (FLOAT32, FLOAT64)


def _filtered(
    name: str,
    input: Any,
    lengths: Any,
    n: int,
    axis: int,
    output: Any,
    factors: Callable[[list[CLArray], DType], list[CLArray]],
    dtypes: tuple[DType, ...] = (*_COMPLEX, *_REAL),
) -> CLArray:
    """`factors` takes, for each axis, how many cycles of each frequency fit its length. It gives that real dtype's."""
    x = asarray(input)
    dtype = output_dtype(name, output, x, x.shape, default=x.dtype if x.dtype in dtypes else dtypes[-1])
    if dtype not in dtypes or (is_complex(x.dtype) and not is_complex(dtype)):
        raise RuntimeError(f"{name}: output type not supported: {dtype}, for an input of {x.dtype}")
    axis, n = normalize_axis_index(operator.index(axis), x.ndim), operator.index(n)
    if n == 0 and x.shape[axis] > 1:
        raise ValueError(f"{name}: n is the length before a real transform, or negative for a complex one, but is 0")
    lengths, cycles = numbers_per_axis(name, "the parameter", lengths, x.ndim), []
    for own, size in enumerate(x.shape):
        is_half, bins = own == axis and n >= 0, counting(x.device, size)
        signed = (bins if is_half else bins - size * (2 * bins >= size)).astype(inferred(FLOAT64, x.device))
        length = lengths[own] if isinstance(lengths, CLArray) else float(lengths[own])
        line = signed * (length / max(n if is_half else size, 1))
        cycles.append(arranged(line, [0 if each == own else None for each in range(x.ndim)]))
    precision = FLOAT64 if FLOAT64 in (real_part(x.dtype), real_part(dtype)) else FLOAT32
    # All but the last are multiplied first, so that only one product has the size of the image.
    *leading, last = factors(cycles, precision)
    result = x * (reduce(operator.mul, leading) * last if leading else last)
    return written_to(name, output, result.astype(dtype, copy=False))


def fourier_gaussian(input: Any, sigma: Any, n: int = -1, axis: int = -1, output: Any = None) -> CLArray:
    """The spectrum `input` times that of a Gaussian.

    If `input` is from a real transform along `axis`, `n` is that axis's length before it.
    """

    def factors(cycles: list[CLArray], dtype: DType) -> list[CLArray]:
        return [exp(-2 * math.pi**2 * x * x).astype(dtype, copy=False) for x in cycles]

    return _filtered("fourier_gaussian", input, sigma, n, axis, output, factors)


def _of_box(cycles: list[CLArray], dtype: DType) -> list[CLArray]:
    return [sinc(x).astype(dtype, copy=False) for x in cycles]


def fourier_uniform(input: Any, size: Any, n: int = -1, axis: int = -1, output: Any = None) -> CLArray:
    """The spectrum `input` times that of a box. `n` and `axis` are as in `fourier_gaussian`."""
    return _filtered("fourier_uniform", input, size, n, axis, output, _of_box)


# 3 (sin r - r cos r) / r³ in powers of r², the highest first. The formula itself cancels below r = 1.
_SERIES_OF_A_BALL = [(-1) ** k * 6 * (k + 1) / math.factorial(2 * k + 3) for k in reversed(range(9))]


@jit
def _of_ball(squares: list[CLArray]) -> CLArray:
    square = reduce(operator.add, squares)
    is_small = square < 1 if len(squares) == 3 else square == 0
    r = sqrt(where(is_small, 1, square))
    if len(squares) == 2:
        return where(is_small, 1 - square / 8, 2 * j1(r) / r)
    small = where(is_small, square, 0)
    series = reduce(lambda total, coefficient: total * small + coefficient, _SERIES_OF_A_BALL)
    return where(is_small, series, 3 * (sin(r) - r * cos(r)) / (r * r * r))


def fourier_ellipsoid(input: Any, size: Any, n: int = -1, axis: int = -1, output: Any = None) -> CLArray:
    """The spectrum `input`, of at most three axes, times that of an ellipsoid. See `fourier_gaussian` for `n`."""
    x = asarray(input)
    if x.ndim > 3:
        raise NotImplementedError(f"fourier_ellipsoid: only 1d, 2d and 3d inputs are supported, not {x.ndim}d")

    def factors(cycles: list[CLArray], dtype: DType) -> list[CLArray]:
        return [_of_ball([((math.pi * each) ** 2).astype(dtype, copy=False) for each in cycles])]

    return _filtered("fourier_ellipsoid", x, size, n, axis, output, _of_box if x.ndim == 1 else factors)


def fourier_shift(input: Any, shift: Any, n: int = -1, axis: int = -1, output: Any = None) -> CLArray:
    """The spectrum of the image moved by `shift` pixels. `n` and `axis` are as in `fourier_gaussian`."""

    def factors(cycles: list[CLArray], dtype: DType) -> list[CLArray]:
        return [exp(-2j * math.pi * (x - rint(x))).astype(np.promote_types(dtype, COMPLEX64)) for x in cycles]

    return _filtered("fourier_shift", input, shift, n, axis, output, factors, _COMPLEX)
