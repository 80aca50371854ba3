"""`pad`."""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_integer
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import arange, empty_like
from clarrays._numpy.creation.ranges import linspace
from clarrays._numpy.manipulation.joining import along
from clarrays._numpy.manipulation.shapes import broadcast_to, moveaxis
from clarrays._numpy.mathematics.elementwise import round
from clarrays._numpy.operands import on_its_side
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.statistics.moments import mean
from clarrays._numpy.statistics.quantiles import median
from clarrays._numpy.statistics.reductions import max as amax
from clarrays._numpy.statistics.reductions import min as amin

# Each mode's option, and that option's default.
_OPTIONS: dict[str, dict[str, Any]] = {
    "constant": {"constant_values": 0},
    "edge": {},
    "empty": {},
    "linear_ramp": {"end_values": 0},
    "maximum": {"stat_length": None},
    "mean": {"stat_length": None},
    "median": {"stat_length": None},
    "minimum": {"stat_length": None},
    "reflect": {"reflect_type": "even"},
    "symmetric": {"reflect_type": "even"},
    "wrap": {},
}
_STATISTICS: dict[str, Any] = {"maximum": amax, "mean": mean, "median": median, "minimum": amin}


def pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> CLArray:
    """`array` with borders of `pad_width` added to each axis, and filled as `mode` says.

    It has all of `numpy.pad`'s named modes and their options, but `mode` cannot be a function.
    """
    array = asarray(array)
    if mode not in _OPTIONS:
        raise ValueError(f"pad: mode must be one of {', '.join(_OPTIONS)}, not {mode!r}")
    if unknown := options.keys() - _OPTIONS[mode].keys():
        raise ValueError(f"pad: mode {mode!r} does not take {', '.join(sorted(unknown))}")
    widths = _widths(pad_width, array.ndim)
    settings = _pairs(next(iter((_OPTIONS[mode] | options).values()), None), array.ndim)
    padded = empty_like(
        array, order="A", shape=[size + sum(pair) for size, pair in zip(array.shape, widths, strict=True)]
    )
    inner = [slice(before, before + size) for size, (before, _) in zip(array.shape, widths, strict=True)]
    padded[(*inner, ...)] = array
    for axis, size in enumerate(array.shape if mode != "empty" else ()):
        # The borders of earlier axes are padded too, which fills the corners.
        block = moveaxis(padded[(*[slice(None)] * (axis + 1), *inner[axis + 1 :])], axis, 0)
        before, after = widths[axis]
        if not size and before + after and mode != "constant":
            raise ValueError(f"pad: mode {mode!r} cannot extend axis {axis}, which is empty")
        for side, positions in enumerate([range(-before, 0), range(size, size + after)]):
            if positions and block.size:
                border = _border(mode, block[before : before + size], positions, settings[axis][side])
                block[along(0, slice(before + positions.start, before + positions.stop))] = border
    return padded


def _pairs(given: Any, ndim: int) -> Any:
    """A value for each side of each axis."""
    given = on_its_side(given)
    return broadcast_to(given, (ndim, 2)) if isinstance(given, CLArray) else np.broadcast_to(given, (ndim, 2)).tolist()


def _widths(given: Any, ndim: int) -> list[list[int]]:
    if isinstance(given, dict):
        chosen = np.zeros((ndim, 2), np.result_type(*map(np.asarray, given.values()), int))
        for axis, width in given.items():
            chosen[axis] = width
        given = chosen
    widths = np.asarray(given)
    if not is_integer(widths.dtype):
        raise TypeError(f"pad: widths must be integers, not {given!r}")
    if (widths < 0).any():
        raise ValueError(f"pad: widths must not be negative, as in {given!r}")
    pairs: list[list[int]] = _pairs(widths, ndim)
    return pairs


def _border(mode: str, core: CLArray, positions: range, setting: Any) -> Any:
    """The values at `positions` of the first axis, which all lie on one side of `core`."""
    if mode == "constant":
        return setting
    is_before = positions.start < 0
    edge = core[0 if is_before else -1, ...]
    if mode == "edge":
        return edge
    if mode == "linear_ramp":
        ramp = linspace(setting, edge, len(positions), endpoint=False, dtype=core.dtype)
        return ramp if is_before else ramp[::-1]
    if mode in _STATISTICS:
        if setting is not None and setting < 0:
            raise ValueError(f"pad: stat_length must not be negative, but is {setting}")
        sample = core if setting is None else (core if is_before else core[::-1])[:setting]
        statistic = _STATISTICS[mode](sample, 0)
        return round(statistic) if is_integer(core.dtype) else statistic
    size = len(core)
    period = {"wrap": size, "symmetric": 2 * size, "reflect": max(2 * size - 2, 1)}[mode]
    laps, place = divmod(arange(positions.start, positions.stop, device=core.device), period)
    mirrored = place >= size
    values = core.take(where(mirrored, period - (mode == "symmetric") - place, place), 0, mode="clip")
    if setting != "odd":
        return values
    # An odd reflection through both ends in turn shifts the values by 2 * (last - first).
    column = (-1, *[1] * (core.ndim - 1))
    first, last = core[0, ...], core[-1, ...]
    shifts = laps.reshape(column).astype(core.dtype) * 2 * (last - first)
    return where(mirrored.reshape(column), 2 * last - values, values) + shifts
