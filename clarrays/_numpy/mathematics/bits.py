"""Packing flags into bytes, and back."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_exact
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import arange
from clarrays._numpy.manipulation.joining import along
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.manipulation.shapes import expand_dims, reshape
from clarrays._numpy.ordering.searching import truth_of


def _lines_and_shifts(name: str, a: CLArray, axis: int | None, bitorder: str) -> tuple[CLArray, int, CLArray]:
    """`a`, its axis, and the place in a byte of each of 8 flags, along a new axis after that one."""
    if bitorder not in ("big", "little"):
        raise ValueError(f"{name}: bitorder must be 'big' or 'little', not {bitorder!r}")
    a = reshape(a, -1) if axis is None or not a.ndim else a
    axis = normalize_axis_index(axis or 0, a.ndim)
    shifts = arange(8, dtype=np.uint8, device=a.device)[:: -1 if bitorder == "big" else 1]
    return a, axis, shifts.reshape(8, *[1] * (a.ndim - 1 - axis))


def _lengthened(a: CLArray, axis: int, extra: int) -> CLArray:
    return pad(a, [(0, extra * (place == axis)) for place in range(a.ndim)]) if extra else a


def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> CLArray:
    """Every 8 flags along `axis`, or of the flattened array, as one uint8. The last byte is filled with zeros."""
    if not is_exact((a := asarray(a)).dtype):
        raise TypeError(f"packbits: needs booleans or integers, not {a.dtype}; compare the values with zero")
    flags, axis, shifts = _lines_and_shifts("packbits", truth_of(a), axis, bitorder)
    flags = _lengthened(flags, axis, -flags.shape[axis] % 8)
    octets = reshape(flags, (*flags.shape[:axis], flags.shape[axis] // 8, 8, *flags.shape[axis + 1 :]))
    packed: CLArray = (octets << shifts).sum(axis + 1, np.uint8)
    return packed


def unpackbits(a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> CLArray:
    """The 8 bits of each uint8 along `axis`, or of the flattened array.

    `count` is how many to return, with zeros beyond the end. A negative one is how many to drop.
    """
    if (a := asarray(a)).dtype != np.uint8:
        raise TypeError(f"unpackbits: needs uint8, not {a.dtype}; convert or view the array as that")
    a, axis, shifts = _lines_and_shifts("unpackbits", a, axis, bitorder)
    length = 8 * a.shape[axis]
    count = length if count is None else operator.index(count)
    if count < -length:
        raise ValueError(f"unpackbits: cannot drop {-count} of {length} bits")
    bits = reshape(expand_dims(a, axis + 1) >> shifts & 1, (*a.shape[:axis], length, *a.shape[axis + 1 :]))
    return _lengthened(bits, axis, max(count - length, 0))[along(axis, slice(count))]
