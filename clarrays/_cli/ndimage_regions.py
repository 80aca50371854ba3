"""The cases of `check` for labels and distances, which must do without SciPy."""

from __future__ import annotations

from typing import Any

import numpy as np

import clarrays as ca


def _labels_by_spreading(flags: np.ndarray, structure: np.ndarray) -> np.ndarray:
    """Each pixel takes the least position among its neighbours', until a region's all have that of its first."""
    firsts = np.where(flags, np.arange(flags.size).reshape(flags.shape), flags.size)
    while True:
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(firsts, 1, constant_values=flags.size), (3, 3))
        least = np.where(flags, windows[..., structure].min(axis=-1), flags.size)
        if np.array_equal(least, firsts):
            return np.where(flags, np.searchsorted(np.unique(firsts), firsts) + 1, 0).astype("int32")
        firsts = least


def labels(xp: Any, x: Any, i: Any) -> Any:
    flags = x[:40, :131] > 0
    structures = [ca.ndimage.generate_binary_structure(2, connectivity) for connectivity in (1, 2)]
    return tuple(_labels_by_spreading(flags, s) if xp is np else ca.ndimage.label(flags, s)[0] for s in structures)


def distances(xp: Any, x: Any, i: Any) -> Any:
    flags = x[:40, :70] < 1.95
    if xp is ca:
        return ca.ndimage.distance_transform_edt(flags).astype(x.dtype), ca.ndimage.distance_transform_cdt(flags)
    ways = abs(np.indices(flags.shape)[..., None] - np.argwhere(~flags).T[:, None, None])
    return np.hypot(*ways).min(axis=-1).astype(x.dtype), ways.max(axis=0).min(axis=-1).astype("int32")
