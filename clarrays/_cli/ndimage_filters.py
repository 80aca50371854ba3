"""The case of `check` for `ndimage`'s filters, which must do without SciPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import clarrays as ca


def _windows(x: np.ndarray, size: tuple[int, int], mode: Any) -> np.ndarray:
    margins = [(length // 2, (length - 1) // 2) for length in size]
    return sliding_window_view(np.pad(x, margins, mode), size).reshape(*x.shape, -1)


def filters(xp: Any, x: Any, i: Any) -> Any:
    """Sums and extremes by taps and by blocks, and ranks by a network and by bisection."""
    image = x.reshape(-1)[: 29 * 41].reshape(29, 41)
    weights, cross = np.arange(12).reshape(3, 4) / 64, np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], bool)
    levels = (image[:10, :12] * 50).astype(np.int8)
    if xp is ca:
        return (
            ca.ndimage.correlate(image, weights, mode="constant"),
            ca.ndimage.correlate1d(image, [1, 2, 1], mode="wrap"),
            ca.ndimage.minimum_filter(image, footprint=cross),
            ca.ndimage.uniform_filter1d(image, 18, 0, mode="mirror"),
            ca.ndimage.maximum_filter1d(image, 35, mode="nearest"),
            ca.ndimage.median_filter(image, 3),
            ca.ndimage.median_filter(levels, 9),
        )
    return (
        (_windows(image, (3, 4), "constant") @ weights.ravel()).astype(x.dtype),
        (_windows(image, (1, 3), "wrap") @ [1, 2, 1]).astype(x.dtype),
        _windows(image, (3, 3), "symmetric")[..., cross.ravel()].min(-1),
        _windows(image, (18, 1), "reflect").mean(-1),
        _windows(image, (1, 35), "edge").max(-1),
        np.sort(_windows(image, (3, 3), "symmetric"))[..., 4],
        np.sort(_windows(levels, (9, 9), "symmetric"))[..., 40],
    )
