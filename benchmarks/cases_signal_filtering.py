"""Filters, convolutions and resampling of float32 signals."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import scipy.signal

from benchmarks.harness import Case, Form, randoms

_MODULES = {"clarrays": "clarrays.signal", "cupy": "cupyx.scipy.signal", "numpy": "scipy.signal"}
_LONG, _MANY = (20_000_000,), (2000, 10_000)
_SOS = scipy.signal.butter(6, 0.1, output="sos").astype(np.float32)
_B, _A = (each.astype(np.float32) for each in scipy.signal.butter(3, 0.2))


def _case(name: str, call: Callable[..., Any], *shapes: tuple[int, ...], tables: tuple[np.ndarray, ...] = ()) -> Case:
    """`call` takes a library's `signal`, the tables and random arrays."""

    def form(module: str) -> Form:
        return lambda xp, *arrays: call(import_module(module), *arrays)

    forms = {library: [form(module)] for library, module in _MODULES.items()}
    forms.update(torch=[], jax=[])
    return Case(name, lambda: [*tables, *randoms(*shapes)], forms["numpy"][0], forms, 0.9, "cupy", tolerance=1e-4)


CASES = [
    _case("sosfilt, order 6, 20 M", lambda s, sos, x: s.sosfilt(sos, x), _LONG, tables=(_SOS,)),
    _case("sosfilt, order 6, 2000 × 10,000", lambda s, sos, x: s.sosfilt(sos, x), _MANY, tables=(_SOS,)),
    _case("sosfiltfilt, order 6, 20 M", lambda s, sos, x: s.sosfiltfilt(sos, x), _LONG, tables=(_SOS,)),
    _case("lfilter, order 3, 20 M", lambda s, b, a, x: s.lfilter(b, a, x), _LONG, tables=(_B, _A)),
    _case("resample_poly, 3 / 2, 20 M", lambda s, x: s.resample_poly(x, 3, 2), _LONG),
    _case("decimate by 4, 20 M", lambda s, x: s.decimate(x, 4), _LONG),
    _case("oaconvolve, 20 M by 1001", lambda s, x, h: s.oaconvolve(x, h), _LONG, (1001,)),
    _case("fftconvolve, 2000² by 65²", lambda s, x, h: s.fftconvolve(x, h, "same"), (2000, 2000), (65, 65)),
    _case("convolve2d, 4000² by 7²", lambda s, x, h: s.convolve2d(x, h, "same"), (4000, 4000), (7, 7)),
    _case("savgol_filter, 31 wide, 20 M", lambda s, x: s.savgol_filter(x, 31, 3), _LONG),
]
