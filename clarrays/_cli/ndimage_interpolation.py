"""The case of `check` for interpolation, which must do without SciPy."""

from __future__ import annotations

from typing import Any

import numpy as np

import clarrays as ca


def interpolation(xp: Any, x: Any, i: Any) -> Any:
    """A spline passes through its samples, and a linear one is their mean half way between them."""
    x = x[:19, :45]
    if xp is np:
        counts = np.full_like(x, 2)
        counts[:, 0], counts[:, -1] = 1, 3
        return np.rot90(x), np.roll(x, (3, -50), (0, 1)), (x[:, :-1] + x[:, 1:]) / 2, counts / 2
    ndimage, halves = ca.ndimage, np.indices(x.shape, "float32") + np.array([0, 0.5], "float32")[:, None, None]

    def means(image: Any) -> Any:
        return ndimage.map_coordinates(image, halves, order=1, mode="nearest")

    turned, rolled = ndimage.rotate(x, 90), ndimage.shift(x, (3, -50), order=5, mode="grid-wrap")
    return turned, rolled, means(x)[:, :-1], ca.grad(lambda image: means(image).sum())(x)
