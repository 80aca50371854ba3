"""Filters given as a transfer function or as second-order sections, run forwards or both ways."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, is_complex
from clarrays._core.host_reads import refuse_if
from clarrays._core.views import has_values
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.manipulation.joining import concatenate, stack
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.manipulation.shapes import broadcast_to, moveaxis
from clarrays._signal.filtering.cascade import MOST_STATES, in_stages
from clarrays._signal.filtering.lines import as_lines, as_table, filtered_as
from clarrays._signal.filtering.polyphase import polyphase

_FREQUENCIES, _MOST_CHANGE = 4096, 0.01


def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """`x` filtered along an axis by the transfer function with numerator `b` and denominator `a`.

    `zi` is the initial state: it has `x`'s shape, but `max(len(a), len(b)) - 1` elements along the axis. If it is
    given, the result is a pair of the output and the final state.
    """
    x, axis = _along_last("lfilter", x, axis)
    (b, a), zi = _transfer_function("lfilter", b, a), None if zi is None else asarray(zi, device=x.device)
    dtype, order = filtered_as(x, b, a, zi), max(len(a), len(b)) - 1
    if zi is not None:
        wanted = (*x.shape[:axis], order, *x.shape[axis:-1])
        if zi.ndim != x.ndim or any(size not in (1, full) for size, full in zip(zi.shape, wanted, strict=True)):
            raise ValueError(f"lfilter: Unexpected shape for zi: expected {wanted}, found {zi.shape}")
        zi = moveaxis(broadcast_to(zi, wanted), axis, -1)
    y, end = _by_transfer_function(*_normalized("lfilter", b, a, dtype), x, zi, dtype)
    return moveaxis(y, -1, axis) if zi is None else (moveaxis(y, -1, axis), moveaxis(end, -1, axis))


def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    """`x` filtered along an axis by second-order sections, each a row `b0, b1, b2, 1, a1, a2` of `sos`.

    `zi` is the initial state: for each section, an array of `x`'s shape but with two elements along the axis. If it is
    given, the result is a pair of the output and the final state.
    """
    x, axis = _along_last("sosfilt", x, axis)
    sos, zi = _sections("sosfilt", sos), None if zi is None else asarray(zi, device=x.device)
    if zi is not None:
        if zi.shape != (wanted := (len(sos), *x.shape[:axis], 2, *x.shape[axis:-1])):
            raise ValueError(f"sosfilt: Invalid zi shape: expected {wanted}, found {zi.shape}")
        zi = moveaxis(zi, (0, axis + 1), (-2, -1))
    dtype = filtered_as(x, sos, zi)
    _require_precision("sosfilt", sos[:, 1], dtype)
    y, end = _by_sections(sos, x, zi, dtype)
    return moveaxis(y, -1, axis) if zi is None else (moveaxis(y, -1, axis), moveaxis(end, (-2, -1), (0, axis + 1)))


def filtfilt(
    b: Any,
    a: Any,
    x: Any,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
    method: str = "pad",
    irlen: int | None = None,
) -> CLArray:
    """`lfilter` forwards and then backwards, which shifts no phase.

    Each end first gets `padlen` more samples: its "odd" or "even" mirror image, or a "constant". Each pass starts in
    the steady state for its first sample. `irlen` belongs to the method "gust", which is not implemented.
    """
    if method == "gust":
        raise NotImplementedError("filtfilt: method='gust' is not implemented; use method='pad'")
    if method != "pad":
        raise ValueError(f"filtfilt: method must be 'pad' or 'gust', not {method!r}")
    (x, axis), (b, a) = _along_last("filtfilt", x, axis), _transfer_function("filtfilt", b, a)
    dtype, padlen = filtered_as(x, b, a), 3 * max(len(a), len(b)) if padlen is None else padlen
    b, a = _normalized("filtfilt", b, a, dtype)
    steady = asarray(_steady_state("filtfilt", _as_section(b, a))[0], dtype, device=x.device)

    def run(x: CLArray) -> CLArray:
        return _by_transfer_function(b, a, x, steady * x[..., :1], dtype)[0]

    return moveaxis(_both_ways("filtfilt", run, x.astype(dtype, copy=False), padtype, padlen), -1, axis)


def sosfiltfilt(sos: Any, x: Any, axis: int = -1, padtype: str | None = "odd", padlen: int | None = None) -> CLArray:
    """`sosfilt` forwards and then backwards, with the ends treated as in `filtfilt`."""
    (x, axis), sos = _along_last("sosfiltfilt", x, axis), _sections("sosfiltfilt", sos)
    dtype = filtered_as(x, sos)
    if padlen is None and padtype is not None:
        if isinstance(sos, CLArray) and not has_values(sos):
            raise TypeError("sosfiltfilt: give padlen, as its default depends on the values of sos, which are traced")
        padlen = 3 * (2 * len(sos) + 1 - min(int((sos[:, k, 2] == 0).sum()) for k in range(2)))
    _require_precision("sosfiltfilt", sos[:, 1], dtype)
    sos = sos.astype(dtype)
    steady = asarray(_steady_state("sosfiltfilt", sos), dtype, device=x.device)
    sos = asarray(sos, device=x.device)

    def run(x: CLArray) -> CLArray:
        return _by_sections(sos, x, steady * x[..., :1, None], dtype)[0]

    return moveaxis(_both_ways("sosfiltfilt", run, x.astype(dtype, copy=False), padtype, padlen or 0), -1, axis)


def _along_last(name: str, x: Any, axis: int) -> tuple[CLArray, int]:
    x = asarray(x)
    if not x.ndim:
        raise ValueError(f"{name}: x must be at least 1-D")
    axis = normalize_axis_index(axis, x.ndim)
    return moveaxis(x, axis, -1), axis


def _transfer_function(name: str, b: Any, a: Any) -> tuple[Any, Any]:
    b, a = as_table(b), as_table(a)
    if b.ndim > 1 or a.ndim > 1 or not b.size or not a.size:
        raise ValueError(f"{name}: b and a must be non-empty vectors, not of shapes {b.shape} and {a.shape}")
    b, a = b.reshape(-1), a.reshape(-1)
    refuse_if(a[0] == 0, f"{name}: the first coefficient of a must not be zero")
    return b, a


def _normalized(name: str, b: Any, a: Any, dtype: DType) -> tuple[Any, Any]:
    """Both divided by `a[0]`, and on the device if either is."""
    _require_precision(name, a, dtype)
    if device := next((each.device for each in (b, a) if isinstance(each, CLArray)), None):
        b, a = (asarray(each, dtype, device=device) for each in (b, a))
    else:
        b, a = b.astype(dtype), a.astype(dtype)
    return b / a[0], a / a[0]


def _require_precision(name: str, denominators: Any, dtype: DType) -> None:
    """A device with no float64 rounds the host's coefficients, which can move close poles far."""
    if isinstance(denominators, CLArray) or np.can_cast(denominators.dtype, dtype):
        return
    points = max(_FREQUENCIES, denominators.shape[-1])
    exact, change = (
        abs(np.fft.fft(each, points)) for each in (denominators, denominators - denominators.astype(dtype))
    )
    if (change > _MOST_CHANGE * exact).any():
        raise TypeError(
            f"{name}: the device has no float64, and rounding to {dtype} would change this filter's response by over "
            f"{_MOST_CHANGE:.0%}; use second-order sections or a wider band, or round the coefficients yourself"
        )


def _sections(name: str, sos: Any) -> Any:
    """As (sections, 2, 3)."""
    sos = as_table(sos)
    if sos.ndim not in (1, 2) or sos.shape[-1] != 6 or not sos.size:
        raise ValueError(f"{name}: sos array must be shape (n_sections, 6), not {sos.shape}")
    sos = sos.reshape(-1, 2, 3)
    refuse_if((sos[:, 1, 0] != 1).any(), f"{name}: sos[:, 3] should be all ones")
    return sos


def _as_section(b: Any, a: Any) -> Any:
    size = max(len(b), len(a))
    padded, stacked = (pad, stack) if isinstance(a, CLArray) else (np.pad, np.stack)
    return stacked([padded(each, (0, size - len(each))) for each in (b, a)])[None]


def _by_sections(sections: Any, x: CLArray, state: CLArray | None, dtype: DType) -> tuple[CLArray, CLArray]:
    """Along the last axis. The states are (*other axes, sections, order)."""
    lines, own = as_lines(x, dtype), (len(sections), sections.shape[2] - 1)
    shape = (*lines.shape[:2], *own)
    state = zeros(shape, dtype, device=x.device) if state is None else state.astype(dtype, copy=False).reshape(shape)
    y, end = in_stages(lines, asarray(sections, dtype, device=x.device)[None], state, MOST_STATES // 2)
    return y.reshape(x.shape), end.reshape(*x.shape[:-1], *own)


def _by_transfer_function(b: Any, a: Any, x: CLArray, state: CLArray | None, dtype: DType) -> tuple[CLArray, Any]:
    """Along the last axis. Without an initial state, the final one may be None."""
    length, order = x.shape[-1], max(len(a), len(b)) - 1
    if len(a) > 1 and len(b) <= max(len(a), MOST_STATES + 1):
        y, end = _by_sections(_as_section(b, a), x, state, dtype)
        return y, end[..., 0, :]
    # A long numerator needs no recursion. The state is what earlier samples add, and what spills over the end.
    count = length if state is None else length + order
    taps = asarray(b, dtype, device=x.device)[None]
    sums = polyphase(as_lines(x, dtype), taps, 1, 1, 0, count).reshape(*x.shape[:-1], count)
    if state is not None:
        sums[..., :order] += state
    y, spilled = sums[..., :length], None if state is None else sums[..., length:].copy()
    if len(a) > 1:
        y, fed_back = _by_sections(_as_section(a[:1], a), y, None, dtype)
        if spilled is not None:
            spilled[..., : len(a) - 1] += fed_back[..., 0, :]
    return y, spilled


def _steady_state(name: str, sections: Any) -> Any:
    """The states, (sections, order), that an input of ones leaves unchanged."""
    if not isinstance(sections, CLArray):
        sections = sections.astype(complex if is_complex(sections.dtype) else float)
    b, a = sections[:, 0], sections[:, 1]
    message = f"{name}: the filter has a pole at 1, so it has no steady state to start from"
    refuse_if((a.sum(1) == 0).any(), message, np.linalg.LinAlgError)
    gains = b.sum(1) / a.sum(1)
    states = (b - a * gains[:, None])[:, :0:-1].cumsum(1)[:, ::-1].copy()
    if len(states) > 1:
        states[1:] *= gains[:-1].cumprod()[:, None]
    return states


def _both_ways(name: str, run: Callable[[CLArray], CLArray], x: CLArray, padtype: str | None, padlen: int) -> CLArray:
    if padtype not in ("even", "odd", "constant", None):
        raise ValueError(f"{name}: padtype must be 'even', 'odd', 'constant' or None, not {padtype!r}")
    edge, length = 0 if padtype is None else operator.index(padlen), x.shape[-1]
    if not 0 <= edge < length:
        raise ValueError(f"{name}: padlen, which is {edge}, must be at least 0 and less than the length of x, {length}")
    if edge:

        def margin(x: CLArray) -> CLArray:
            first, mirrored = x[..., :1], x[..., edge:0:-1]
            if padtype == "constant":
                return broadcast_to(first, mirrored.shape)
            return mirrored if padtype == "even" else 2 * first - mirrored

        x = concatenate([margin(x), x, margin(x[..., ::-1])[..., ::-1]], -1)
    return run(run(x)[..., ::-1])[..., ::-1][..., edge : edge + length]
