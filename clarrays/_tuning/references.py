"""The layers that NumPy lacks, written in NumPy, to check kernels against."""

from __future__ import annotations

import numpy as np


def convolution(x: np.ndarray, w: np.ndarray, groups: int) -> np.ndarray:
    """Along one axis, with a stride of two and a padding of one."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (1, 1), (0, 0)]), len(w), 1)[:, ::2]
    grouped = windows.reshape(*windows.shape[:2], groups, -1, len(w)), w.reshape(*w.shape[:2], groups, -1)
    return np.einsum("npgit,tigo->npgo", *grouped).reshape(*windows.shape[:2], -1)


def attention(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, g: np.ndarray, is_seen: np.ndarray | bool = True
) -> tuple[np.ndarray, ...]:
    """Of one head: the result, and the gradients for q, k and v when the result's is `g`."""
    scale = q.shape[1] ** -0.5
    scores = np.where(is_seen, q @ k.T * scale, -np.inf)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    weights /= weights.sum(1, keepdims=True)
    slopes = weights * (g @ v.T - (weights * (g @ v.T)).sum(1, keepdims=True)) * scale
    return weights @ v, slopes @ k, slopes.T @ q, weights.T @ g
