"""The case of `check` for `signal`'s filters, which must do without SciPy."""

from __future__ import annotations

from typing import Any

import numpy as np

import clarrays as ca


def _echoed(x: np.ndarray, delay: int, gain: float) -> np.ndarray:
    y = x.astype(float)
    for at in range(delay, len(y)):
        y[at] += gain * y[at - delay]
    return y.astype(x.dtype)


def recursions(xp: Any, x: Any, i: Any) -> Any:
    """A recursion by chunks that a tree of two levels joins, one of a high order, and a change of rate."""
    line, taps = xp.resize(x, 2201), np.arange(1, 8).astype(x.dtype) / 8
    if xp is ca:
        sections = np.array([[1, 0, 0, 1, -0.875, 0], [1, 0, 0, 1, 0, -0.5]], x.dtype)
        comb = np.array([1, *[0] * 39, -0.5], x.dtype)
        return (
            ca.signal.sosfilt(sections, line),
            ca.signal.lfilter(comb[:1], comb, line[:90]),
            ca.signal.upfirdn(taps, line[:300], 1, 2),
        )
    return _echoed(_echoed(line, 1, 0.875), 2, 0.5), _echoed(line[:90], 40, 0.5), np.convolve(line[:300], taps)[::2]
