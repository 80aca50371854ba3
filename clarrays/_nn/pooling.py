"""`max_pool` and `avg_pool`."""

from __future__ import annotations

from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex, is_inexact
from clarrays._nn.arguments import per_axis, sliding, space_of
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import zeros
from clarrays._primitives.conv.pool import Pool


def max_pool(x: Any, window: Any, stride: Any = None, padding: Any = 0) -> CLArray:
    """The largest element under each place of a window, for each channel of `x`, which is `(batch, *space, channels)`.

    `stride` is the window by default. It and `padding` are given as in `conv`, but the padding is never the largest.
    The gradient goes to the first of equal elements.
    """
    return _pooled("max_pool", asarray(x), window, stride, padding)


def avg_pool(x: Any, window: Any, stride: Any = None, padding: Any = 0) -> CLArray:
    """The mean under each place of a window, for each channel of `x`, which is `(batch, *space, channels)`.

    `stride` is the window by default. It and `padding` are given as in `conv`, and the padding's zeros count.
    """
    x = asarray(x)
    return _pooled("avg_pool", x if is_inexact(x.dtype) else x.astype(float), window, stride, padding)


def _pooled(name: str, x: CLArray, window: Any, stride: Any, padding: Any) -> CLArray:
    if is_complex(x.dtype):
        raise TypeError(f"{name} takes a real array, not {x.dtype}")
    space = space_of(name, x)
    taps = per_axis(name, "window", window, len(space))
    geometry = sliding(name, space, taps, taps if stride is None else stride, padding)
    for axis in geometry:
        if axis.before >= axis.taps or (axis.places - 1) * axis.stride - axis.before >= axis.size or not axis.size:
            raise ValueError(f"{name}: with padding {padding!r}, a window of {taps} would hold no element of {x.shape}")
    if not x.size:
        return zeros((len(x), *(axis.places for axis in geometry), x.shape[-1]), x.dtype, device=x.device)
    return Pool("max" if name == "max_pool" else "mean", geometry)(x)
