"""The dtypes and windows of spectra."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT32, FLOAT64, DType, computed_as, inferred, is_complex, is_inexact, real_part
from clarrays._numpy.creation.conversion import asarray
from clarrays._signal.designs import designs

_LONGEST_KEPT_WINDOW = 1 << 16


def float_dtype(x: CLArray) -> DType:
    return computed_as(x.dtype) if is_inexact(x.dtype) else inferred(FLOAT64, x.device)


def spectrum_precision(*signals: CLArray) -> DType:
    """As in SciPy, integers of up to 16 bits have spectra in single precision."""
    return inferred(real_part(np.result_type(FLOAT32, *(computed_as(x.dtype) for x in signals))), signals[0].device)


def in_precision(x: Any, precision: DType, beside: CLArray) -> CLArray:
    """`x` on the device of `beside`, real or complex as it was."""
    dtype = np.promote_types(precision, np.complex64) if is_complex(x.dtype) else precision
    return asarray(x, dtype, device=beside.device)


def _designed(name: str, window: Any, length: int) -> np.ndarray:
    return designs(name).get_window(window, length)


_kept = lru_cache(maxsize=32)(_designed)


def named_window(name: str, window: Any, length: int) -> np.ndarray:
    """SciPy's table for a name, or a tuple of a name and parameters. It is shared, so it must not be changed."""
    parts = window if isinstance(window, tuple) else (window,)
    is_kept = length <= _LONGEST_KEPT_WINDOW and all(isinstance(part, str | int | float) for part in parts)
    if not is_kept:
        return _designed(name, window, length)
    # A float argument of `jit` is a stand-in, which must not outlive its trace as a key.
    key = tuple(float(part) if isinstance(part, float) else part for part in parts)
    return _kept(name, key if isinstance(window, tuple) else key[0], length)


def given_window(name: str, window: Any, length: int | None) -> Any:
    """An array of floats, on the side that it came from."""
    table = window if isinstance(window, CLArray) else np.asarray(window)
    if table.ndim != 1 or not table.size:
        raise ValueError(f"{name}: window must be 1-D and not empty, but has the shape {table.shape}")
    if length not in (None, table.size):
        raise ValueError(f"{name}: window must have the length {length}, not {table.size}")
    return table.astype(computed_as(table.dtype) if is_inexact(table.dtype) else float, copy=False)
