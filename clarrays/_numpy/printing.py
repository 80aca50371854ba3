"""Arrays and numbers as text, in NumPy's formats. Only the elements that are shown are fetched."""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._core.array import CLArray, to_host


def _shown(x: CLArray, threshold: int | None, edge: int | None) -> tuple[np.ndarray, int]:
    """The elements to print, and the threshold at which NumPy then prints them as it would all of `x`."""
    options = np.get_printoptions()
    threshold, edge = (
        options["threshold"] if threshold is None else threshold,
        options["edgeitems"] if edge is None else edge,
    )
    if x.size <= threshold:
        return to_host(x), threshold
    # One extra element in the middle makes NumPy print "..." for that axis. With no edge it still shows the last.
    last = max(edge, 1)
    ends = [[*range(edge + 1), *range(size - last, size)] if size > 2 * edge else slice(None) for size in x.shape]
    return to_host(x.oindex[tuple(ends)]), 0


def text_of(x: CLArray, *, is_repr: bool) -> str:
    if is_repr:
        return array_repr(x)
    host, threshold = _shown(x, None, None)
    with np.printoptions(threshold=threshold):
        return str(host)


def array2string(
    a: Any, *arguments: Any, threshold: int | None = None, edgeitems: int | None = None, **options: Any
) -> str:
    """The elements as text. It takes the arguments of `numpy.array2string`."""
    if isinstance(a, CLArray):
        a, threshold = _shown(a, threshold, edgeitems)
    return np.array2string(a, *arguments, threshold=threshold, edgeitems=edgeitems, **options)


def array_str(
    a: Any, max_line_width: int | None = None, precision: int | None = None, suppress_small: bool | None = None
) -> str:
    """`str(a)`, with these print options."""
    return array2string(a, max_line_width, precision, suppress_small) if np.ndim(a) else str(a)


def array_repr(
    arr: Any, max_line_width: int | None = None, precision: int | None = None, suppress_small: bool | None = None
) -> str:
    """`repr(arr)`, with these print options."""
    if not isinstance(arr, CLArray):
        return np.array_repr(arr, max_line_width, precision, suppress_small)
    text = array2string(arr, max_line_width, precision, suppress_small, ", ", "CLArray(")
    hides_shape = arr.size > np.get_printoptions()["threshold"] or (not arr.size and arr.ndim != 1)
    return f"CLArray({text}{f', shape={arr.shape}' * hides_shape}, dtype={arr.dtype})"


def _number(x: Any) -> Any:
    """A NumPy scalar, whose dtype decides how many digits it needs."""
    return to_host(x._as_scalar())[()] if isinstance(x, CLArray) else x


def format_float_positional(x: Any, *arguments: Any, **options: Any) -> str:
    """A number or a 0-d array as a decimal. It takes the arguments of `numpy.format_float_positional`."""
    return np.format_float_positional(_number(x), *arguments, **options)


def format_float_scientific(x: Any, *arguments: Any, **options: Any) -> str:
    """A number or a 0-d array with an exponent. It takes the arguments of `numpy.format_float_scientific`."""
    return np.format_float_scientific(_number(x), *arguments, **options)
