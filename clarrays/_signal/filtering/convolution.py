"""Convolution and correlation of two arrays. Each mode is a box within the full convolution."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.dtypes import BOOL, computed_as, is_complex, is_exact
from clarrays._ndimage.filters.boundaries import Boundary
from clarrays._ndimage.filters.sums import by_parts, weighted_sum
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.creation.grids import sliding_window_view
from clarrays._numpy.data_types import result_type
from clarrays._numpy.manipulation.joining import flip
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.mathematics import convolution as vectors
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.ufuncs.arithmetic import rint
from clarrays._signal.filtering.lines import as_lines, filtered_as
from clarrays._signal.filtering.polyphase import polyphase
from clarrays._signal.filtering.spectra import by_blocks, by_spectra
from clarrays._transforms.control_flow.functions import checkpoint
from clarrays._transforms.jit.jitted import jit

Box = tuple[slice, ...]

# The method "auto" sums directly up to so many products for each element of the full convolution, or in all.
_MOST_TERMS_EACH, _FEW_TERMS = 100, 1 << 20
_TERMS_IN_A_BLOCK = 1 << 22
_PADDINGS = {"fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap"}
_PADDINGS |= {"symm": "symmetric", "symmetric": "symmetric"}


def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> CLArray:
    """The convolution of two arrays with equally many axes.

    `mode` is "full" for all of it, "same" for its middle in the shape of `in1`, or "valid" for the part where the two
    overlap completely. `method` is "direct", "fft", or "auto", which takes spectra for large arrays of floats.
    """
    return _convolved("convolve", *_pair("convolve", in1, in2), mode, method)


def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> CLArray:
    """The cross-correlation of two arrays, which is `convolve` with `in2` reversed and conjugated."""
    a, b = _pair("correlate", in1, in2)
    return _convolved("correlate", a, _mirrored(b), mode, method)


def convolve2d(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> CLArray:
    """The direct convolution of two matrices. Beyond its edges `in1` is `fillvalue`, or goes on by "wrap" or "symm"."""
    return _of_matrices("convolve2d", *_pair("convolve2d", in1, in2), mode, boundary, fillvalue, leans_late=False)


def correlate2d(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> CLArray:
    """The direct cross-correlation of two matrices, with the edges of `convolve2d`."""
    a, b = _pair("correlate2d", in1, in2)
    return _of_matrices("correlate2d", a, _mirrored(b), mode, boundary, fillvalue, leans_late=True)


def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> CLArray:
    """`convolve` by Fourier transforms, along `axes`. The other axes are broadcast, and integers become floats."""
    return _transformed("fftconvolve", by_spectra, *_pair("fftconvolve", in1, in2), mode, axes)


def oaconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> CLArray:
    """`fftconvolve` in overlapping blocks, which is faster if one array is much longer than the other."""
    return _transformed("oaconvolve", by_blocks, *_pair("oaconvolve", in1, in2), mode, axes)


def _pair(name: str, in1: Any, in2: Any) -> tuple[CLArray, CLArray]:
    a, b = as_arrays([in1, in2])
    if a.ndim != b.ndim:
        raise ValueError(f"{name}: in1 and in2 should have the same dimensionality, not shapes {a.shape} and {b.shape}")
    dtype = result_type(a, b)
    return a.astype(dtype, copy=False), b.astype(dtype, copy=False)


def _mirrored(x: CLArray) -> CLArray:
    return flip(x.conj() if is_complex(x.dtype) else x)


def _box(name: str, a: CLArray, b: CLArray, mode: str, axes: Sequence[int], *, leans_late: bool = False) -> Box:
    """A "same" box that cannot be centred lies half an element early, unless it `leans_late`."""
    sizes = list(zip(a.shape, b.shape, strict=True))
    full = [m + n - 1 if axis in axes or 1 in (m, n) else m for axis, (m, n) in enumerate(sizes)]
    if mode == "full":
        return tuple(slice(0, size) for size in full)
    if mode == "same":
        starts = [(size - own + leans_late) // 2 for size, own in zip(full, a.shape, strict=True)]
        return tuple(slice(start, start + own) for start, own in zip(starts, a.shape, strict=True))
    if mode != "valid":
        raise ValueError(f"{name}: mode must be 'valid', 'same' or 'full', not {mode!r}")
    if any(a.shape[k] < b.shape[k] for k in axes) and any(a.shape[k] > b.shape[k] for k in axes):
        raise ValueError(
            f"{name}: for 'valid' mode, one must be at least as large as the other in every dimension, "
            f"but the shapes are {a.shape} and {b.shape}"
        )
    return tuple(slice(min(pair) - 1, max(pair)) if k in axes else slice(0, full[k]) for k, pair in enumerate(sizes))


def _transformed(name: str, full: Callable[..., CLArray], a: CLArray, b: CLArray, mode: str, axes: Any) -> CLArray:
    dtype = filtered_as(a)
    if not a.size or not b.size:
        return zeros(0, dtype, device=a.device)
    chosen = range(a.ndim) if axes is None else normalize_axis_tuple(axes, a.ndim)
    if axes is not None and not chosen:
        raise ValueError(f"{name}: when provided, axes cannot be empty")
    unbroadcast = [k for k in range(a.ndim) if 1 not in (a.shape[k], b.shape[k])]
    if any(a.shape[k] != b.shape[k] for k in unbroadcast if k not in chosen):
        raise ValueError(f"{name}: incompatible shapes for in1 and in2: {a.shape} and {b.shape}")
    axes = [k for k in unbroadcast if k in chosen]
    box = _box(name, a, b, mode, axes)
    result: CLArray = full(a.astype(dtype, copy=False), b.astype(dtype, copy=False), axes)[box]
    return result


def _convolved(name: str, a: CLArray, b: CLArray, mode: str, method: str) -> CLArray:
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f"{name}: method must be 'auto', 'direct' or 'fft', not {method!r}")
    box = _box(name, a, b, mode, range(a.ndim))
    terms = math.prod(part.stop - part.start for part in box) * min(a.size, b.size)
    full_size = math.prod(m + n - 1 for m, n in zip(a.shape, b.shape, strict=True))
    is_large = terms > max(_MOST_TERMS_EACH * full_size, _FEW_TERMS)
    if method == "direct" or (method == "auto" and (is_exact(a.dtype) or not is_large)):
        return _direct(name, a, b, box)
    result = _transformed(name, by_blocks, a, b, mode, None)
    return (rint(result) if is_exact(a.dtype) else result).astype(a.dtype, copy=False)


def _of_matrices(
    name: str, a: CLArray, b: CLArray, mode: str, boundary: str, fillvalue: Any, *, leans_late: bool
) -> CLArray:
    if a.ndim != 2:
        raise ValueError(f"{name}: inputs must both be 2-D arrays, not of shapes {a.shape} and {b.shape}")
    if boundary not in _PADDINGS:
        raise ValueError(f"{name}: boundary must be 'fill', 'wrap' or 'symm', not {boundary!r}")
    box, options = _box(name, a, b, mode, (0, 1), leans_late=leans_late), {}
    if _PADDINGS[boundary] == "constant":
        fill = fillvalue if isinstance(fillvalue, CLArray) else np.asarray(fillvalue)
        if fill.size != 1 or (is_complex(fill.dtype) and not is_complex(a.dtype)):
            raise ValueError(f"{name}: `fillvalue` must be one number that can be cast to {a.dtype}")
        if not isinstance(fill, CLArray) and not fill.any():
            return _direct(name, a, b, box)
        options["constant_values"] = fill.reshape(()).astype(a.dtype)
    if mode == "valid" or not a.size or not b.size:
        return _direct(name, a, b, box)
    a = pad(a, _margins(a, b, box), _PADDINGS[boundary], **options)
    return _direct(name, a, b, _box(name, a, b, "valid", (0, 1)))


def _margins(x: CLArray, taps: CLArray, box: Box) -> list[tuple[int, int]]:
    """How far the box's terms reach beyond `x`."""
    return [(n - 1 - part.start, part.stop - m) for m, n, part in zip(x.shape, taps.shape, box, strict=True)]


def _direct(name: str, a: CLArray, b: CLArray, box: Box) -> CLArray:
    if not a.size or not b.size:
        raise ValueError(f"{name}: the inputs cannot be empty, but their shapes are {a.shape} and {b.shape}")
    if not a.ndim:
        return a * b
    (x, taps), dtype = sorted((a, b), key=lambda each: each.size, reverse=True), a.dtype
    starts, shape = [part.start for part in box], [part.stop - part.start for part in box]
    if x.ndim == 1:
        if shape[0] == len(x) - len(taps) + 1:
            return vectors.convolve(x, taps, "valid")
        if is_exact(dtype) or len(taps) > _MOST_TERMS_EACH:
            return vectors.convolve(x, taps)[box]
        h = taps.astype(computed_as(dtype), copy=False)[None]
        return polyphase(as_lines(x, h.dtype), h, 1, 1, starts[0], shape[0])[0, 0].astype(dtype, copy=False)
    if is_exact(dtype) or 4 * math.prod(shape) < x.size:
        # `ndimage` would round large integers, and would compute a result for every element of `x`.
        margins = _margins(x, taps, box)
        reached = x[tuple(slice(max(-before, 0), part.stop) for (before, _), part in zip(margins, box, strict=True))]
        return _by_rows_of_weights(pad(reached, np.maximum(margins, 0)), flip(taps), shape)
    growth = [(0, max(count - size, 0)) for count, size in zip(shape, x.shape, strict=True)]
    shifts = (starts - np.argwhere(np.ones(taps.shape, bool))).astype(np.int32)
    x = Boundary().extend(x, growth)
    return by_parts(partial(weighted_sum, name, shifts), x, taps.reshape(-1), Boundary(), dtype)[
        tuple(map(slice, shape))
    ]


def _by_rows_of_weights(x: CLArray, weights: CLArray, shape: Sequence[int]) -> CLArray:
    """The gradient for `x` stores every product, so it takes a few rows of the weights at a time."""
    most = max(_TERMS_IN_A_BLOCK // math.prod([*shape, *weights.shape[1:]]), 1)
    rows = most if is_differentiated(x) else len(weights)
    parts = (_by_windows(x[k : k + rows + shape[0] - 1], weights[k : k + rows]) for k in range(0, len(weights), rows))
    total: CLArray = sum(parts, next(parts))
    return total


@jit
@checkpoint
def _by_windows(x: CLArray, weights: CLArray) -> CLArray:
    """The products are summed as they are made, and take no memory. The checkpoint keeps that so under transforms."""
    terms, axes = sliding_window_view(x, weights.shape) * weights, tuple(range(-x.ndim, 0))
    total: CLArray = terms.any(axes) if x.dtype == BOOL else terms.sum(axes, x.dtype)
    return total
