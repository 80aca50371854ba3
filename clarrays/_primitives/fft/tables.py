"""The roots of unity that transforms read, and the bounded cache that holds them with their plans."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from threading import Lock
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, upload
from clarrays._core.dtypes import DType
from clarrays._core.stack import run_in
from clarrays._primitives.fft.lengths import Stage
from clarrays._runtime.device import Device

_MOST_LENGTHS, _MOST_BYTES, _MOST_PLANS = 64, 256 << 20, 64


class Tables:
    """Those of one length, and the plans that refer to them.

    They depend on sizes alone, so the host makes them. A maker takes the real type to compute in, and then the sizes.
    """

    def __init__(self) -> None:
        self.plans: dict[Any, Any] = {}
        self.nbytes = 0
        self._arrays: dict[Hashable, CLArray] = {}

    def array(self, device: Device, dtype: DType, maker: Callable[..., np.ndarray], *arguments: Hashable) -> CLArray:
        key = device, dtype, maker, arguments
        if key not in self._arrays:
            wider = np.float64 if dtype == np.complex64 else np.longdouble
            made = self._arrays[key] = run_in(None, upload, device, maker(wider, *arguments).astype(dtype), dtype)
            self.nbytes += made.nbytes
        return self._arrays[key]


_by_length: OrderedDict[int, Tables] = OrderedDict()
_lock = Lock()


def tables_for(length: int) -> Tables:
    """The lengths that were used longest ago make room for a new one."""
    with _lock:
        if (tables := _by_length.get(length)) is None:
            while len(_by_length) >= _MOST_LENGTHS or sum(x.nbytes for x in _by_length.values()) > _MOST_BYTES:
                _by_length.popitem(last=False)
            tables = _by_length[length] = Tables()
        _by_length.move_to_end(length)
    if len(tables.plans) > _MOST_PLANS:
        tables.plans.clear()
    return tables


def roots(real: type, exponents: np.ndarray, order: int) -> np.ndarray:
    """exp(-2πi exponents / order). The angle is first brought near a quarter turn, so those are exact."""
    quarters = (8 * exponents + order) // (2 * order)
    angles = (4 * exponents - quarters * order) * (np.arccos(real(0)) / order)
    result: np.ndarray = np.exp(-1j * angles) * np.array([1, -1j, -1, 1j])[quarters % 4]
    return result


def twiddles(real: type, stages: Sequence[Stage]) -> np.ndarray:
    parts = (roots(real, np.outer(np.arange(1, x.radix), np.arange(x.done)), x.done * x.radix).ravel() for x in stages)
    return np.concatenate([*parts, [1]])


def low_bits(order: int) -> int:
    return order.bit_length() // 2


def in_two_levels(real: type, order: int) -> np.ndarray:
    """For the kernels' `root`: about 2√order numbers, from which one product gives any root of that order."""
    step = 1 << low_bits(order)
    return np.concatenate(
        [
            np.expm1(-4j * np.arccos(real(0)) / order * np.arange(step)),
            roots(real, np.arange(0, order + 1, step), order),
        ]
    )


def chirp(real: type, n: int) -> np.ndarray:
    places = np.arange(n, dtype=np.uint64)
    return roots(real, (places * places % np.uint64(2 * n)).astype(np.int64), 2 * n)


def chirp_spectrum(real: type, n: int, padded: int) -> np.ndarray:
    """The transform of what Bluestein's method convolves with, divided by its length."""
    own = chirp(real, n).conj()
    wrapped = np.zeros(padded, own.dtype)
    wrapped[:n], wrapped[padded - n + 1 :] = own, own[:0:-1]
    return np.fft.fft(wrapped, norm="forward")
