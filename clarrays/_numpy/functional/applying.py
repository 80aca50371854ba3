"""Functions that apply a user's function to parts of an array."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.layout import ShapeLike, as_integers
from clarrays._core.stack import innermost_scope, run_in
from clarrays._core.trace import Call, Trace
from clarrays._core.views import storage_of
from clarrays._numpy.arguments import device_of
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import empty, zeros_like
from clarrays._numpy.creation.grids import indices
from clarrays._numpy.indexing.masked import Masked
from clarrays._numpy.manipulation.shapes import expand_dims, moveaxis, reshape
from clarrays._numpy.ordering.searching import truth_of
from clarrays._runtime.selection import DeviceLike
from clarrays._transforms.batching.vmap import vmap
from clarrays._transforms.captures.observer import observed
from clarrays._transforms.captures.outside import Outside


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> CLArray:
    """Call `func1d(line, *args, **kwargs)` for each line along `axis`. The axes of its result replace that axis.

    A function that neither reads arrays to the host nor changes anything runs for all lines at once, as in `vmap`.
    Any other is called for each line, which is slow. Under `jit`, `vmap` and loops it always runs as in `vmap`.
    """
    arr = asarray(arr)
    axis = normalize_axis_index(axis, arr.ndim)
    lines = moveaxis(arr, axis, -1)
    stack = lines.shape[:-1]
    if 0 in stack:
        raise ValueError(f"apply_along_axis: shape {arr.shape} has no line along axis {axis}, so the result is unknown")

    of_line = partial(_of_line, func1d, args, kwargs)
    of_all: Callable[[CLArray], CLArray] = of_line
    for _ in stack:
        of_all = vmap(of_all)
    if not stack or innermost_scope():
        results = of_all(lines) if stack else of_line(lines).copy()
    else:
        results = _at_once_if_pure(of_line, of_all, lines)
    own = results.ndim - len(stack)
    return moveaxis(results, range(len(stack), results.ndim), range(axis, axis + own))


def _of_line(function: Callable[..., Any], args: Any, kwargs: Any, line: CLArray) -> CLArray:
    return asarray(function(line, *args, **kwargs), device=line.device)


def _at_once_if_pure(
    of_line: Callable[[CLArray], CLArray], of_all: Callable[[CLArray], CLArray], lines: CLArray
) -> CLArray:
    """The call for the first line shows whether it is safe to try the function out. Its result decides the dtype."""
    first, outside = (0,) * (lines.ndim - 1), Outside()
    outside.lose_track_of(outside.add(of_line, "the function"), "the function")
    result = observed(outside, partial(of_line, lines[first]))
    if not outside.why_unrepeatable() and _only_computes(partial(of_all, lines)):
        with suppress(IndexError):  # `vmap` refuses a slice that NumPy would cut short
            return of_all(lines)
    results = empty(lines.shape[:-1] + result.shape, result.dtype, device=lines.device)
    results[first] = result
    for index in itertools.islice(np.ndindex(lines.shape[:-1]), 1, None):
        results[index] = of_line(lines[index])
    return results


def _only_computes(call: Callable[[], Any]) -> bool:
    """Whether `call` can be traced with the same results, and writes to no array from outside. Nothing is launched."""
    trace = Trace()
    try:
        run_in(trace, call)
    except Exception:  # if tracing is not the cause, the real call will raise it
        return False
    written = {storage_of(x) for step in trace.steps if isinstance(step, Call) for x in step.overwritten}
    return not trace.departures and written.isdisjoint(trace.captured.values())


def apply_over_axes(func: Callable[[CLArray, int], Any], a: Any, axes: ShapeLike) -> CLArray:
    """Apply `func(a, axis)` for each of `axes` in turn. If it removes the axis, that is put back with length one."""
    a = asarray(a)
    for axis in as_integers(axes):
        axis = normalize_axis_index(axis, a.ndim)
        result = asarray(func(a, axis), device=a.device)
        if result.ndim not in (a.ndim, a.ndim - 1):
            raise ValueError(f"apply_over_axes: the function may drop one axis, but made {a.shape} into {result.shape}")
        a = result if result.ndim == a.ndim else expand_dims(result, axis)
    return a


def fromfunction(
    function: Callable[..., Any],
    shape: ShapeLike,
    *,
    dtype: DTypeLike = float,
    device: DeviceLike | None = None,
    **kwargs: Any,
) -> Any:
    """Call `function` once, with an array of `shape` for each axis that holds the coordinates along it."""
    return function(*indices(shape, dtype, device=device), **kwargs)


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> CLArray:
    """For each condition, its function of the elements of `x` that meet it, or its constant. The last to hold wins.

    One more function serves the elements that meet none, which are otherwise zero. Under `jit` and `vmap` the
    functions must be elementwise.
    """
    x = asarray(x, device=device_of([x, condlist]))
    is_sequence = isinstance(condlist, list | tuple) or np.ndim(condlist)
    is_single = not is_sequence or (x.ndim and len(condlist) and not np.ndim(condlist[0]))
    masks = [truth_of(asarray(each, device=x.device)) for each in ([condlist] if is_single else condlist)]
    if not masks or len(funclist) - len(masks) not in (0, 1):
        raise ValueError(f"piecewise: {len(masks)} conditions take as many functions or one more, not {len(funclist)}")
    if len(funclist) > len(masks):
        masks.append(~asarray(masks).any(0))
    values, masks = (x, masks) if x.ndim else (reshape(x, 1), [reshape(mask, 1) for mask in masks])
    result = zeros_like(values)
    for mask, piece in zip(masks, funclist, strict=True):
        if not callable(piece):
            result[mask] = piece
        elif type(chosen := values[mask]) is Masked or chosen.size:
            result[mask] = piece(chosen, *args, **kw)
    return reshape(result, x.shape)
