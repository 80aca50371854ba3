"""SciPy's cosine transforms, each by a real Fourier transform of the same length (Makhoul, 1980)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex
from clarrays._fft.arguments import as_length, as_signal, lengths_and_axes, scale_for
from clarrays._fft.fourier import along
from clarrays._numpy.creation.filled import empty, empty_like
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.manipulation.shapes import moveaxis
from clarrays._primitives.fft.tables import roots, tables_for


def _quarter_turns(real: type, n: int) -> np.ndarray:
    return roots(real, np.arange(n // 2 + 1), 4 * n)


def _turns_for(x: CLArray) -> CLArray:
    n = x.shape[-1]
    return tables_for(n).array(x.device, np.result_type(x.dtype, 1j), _quarter_turns, n)


def _second(x: CLArray, scale: float, first_scale: float) -> CLArray:
    n, last = x.shape[-1], x.ndim - 1
    reordered = concatenate([x[..., ::2], x[..., 1::2][..., ::-1]], -1)
    half = along(reordered, "from_real", n, last, False, 2 * scale) * _turns_for(x)
    return concatenate(
        [half.real[..., :1] * first_scale, half.real[..., 1:], -half.imag[..., (n - 1) // 2 : 0 : -1]], -1
    )


def _third(x: CLArray, scale: float, first_scale: float) -> CLArray:
    n, turns = x.shape[-1], _turns_for(x)
    half = empty((*x.shape[:-1], n // 2 + 1), turns.dtype, device=x.device)
    half[..., :1] = x[..., :1] / first_scale
    half[..., 1:] = x[..., 1 : n // 2 + 1] + 1j * x[..., : (n - 1) // 2 : -1]
    reordered, result = along(half * turns, "to_real", n, x.ndim - 1, False, scale), empty_like(x)
    result[..., ::2], result[..., 1::2] = reordered[..., : (n + 1) // 2], reordered[..., : (n - 1) // 2 : -1]
    return result


def _transformed(
    name: str, a: Any, type: int, s: Any, axes: Any, norm: str | None, orthogonalize: bool | None, *, is_inverse: bool
) -> CLArray:
    if type in (1, 4):
        raise NotImplementedError(f"{name}: only types 2 and 3 are there yet, not {type}")
    if type not in (2, 3):
        raise ValueError(f"{name}: invalid DCT type {type!r}; use 2 or 3")
    x, transform = as_signal(a), _second if (type == 2) != is_inverse else _third
    if is_complex(x.dtype):
        real, imaginary = (
            _transformed(name, part, type, s, axes, norm, orthogonalize, is_inverse=is_inverse)
            for part in (x.real, x.imag)
        )
        result = real.astype(x.dtype)
        result.imag = imaginary
        return result
    pairs = lengths_and_axes(name, x, s, axes)
    if len({axis for _, axis in pairs}) < len(pairs):
        raise ValueError(f"{name}: all axes must be unique, not {axes}")
    first_scale = math.sqrt(0.5) if (norm == "ortho" if orthogonalize is None else orthogonalize) else 1.0
    for n, axis in pairs:
        length, lines = as_length(name, x.shape[axis] if n is None else n), moveaxis(x, axis, -1)
        missing = length - lines.shape[-1]
        lines = pad(lines, [(0, 0)] * (x.ndim - 1) + [(0, missing)]) if missing > 0 else lines[..., :length]
        x = moveaxis(transform(lines, scale_for(name, norm, 2 * length, is_inverse), first_scale), -1, axis)
    return x


def dct(
    x: Any,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> CLArray:
    """The discrete cosine transform of type 2 or 3 along `axis`, as in `scipy.fft`. It never overwrites `x`."""
    return _transformed("dct", x, type, [n], [axis], norm, orthogonalize, is_inverse=False)


def idct(
    x: Any,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> CLArray:
    """The inverse of `dct` of the same type."""
    return _transformed("idct", x, type, [n], [axis], norm, orthogonalize, is_inverse=True)


def dctn(
    x: Any,
    type: int = 2,
    s: Any = None,
    axes: Any = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> CLArray:
    """`dct` over several axes, all by default, with the lengths `s`."""
    return _transformed("dctn", x, type, s, axes, norm, orthogonalize, is_inverse=False)


def idctn(
    x: Any,
    type: int = 2,
    s: Any = None,
    axes: Any = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> CLArray:
    """The inverse of `dctn` of the same type."""
    return _transformed("idctn", x, type, s, axes, norm, orthogonalize, is_inverse=True)
