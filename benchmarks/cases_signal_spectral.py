"""Spectra, trends and peaks of one long channel."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from benchmarks.harness import Case, Form, randoms

_MODULES = {"clarrays": "clarrays.signal", "cupy": "cupyx.scipy.signal", "numpy": "scipy.signal"}


def _case(name: str, call: Callable[..., Any], signals: int = 1) -> Case:
    def form(module: str) -> Form:
        return lambda xp, *arrays: call(import_module(module), *arrays)

    forms: dict[str, list[Form]] = {"torch": [], "jax": []}
    forms |= {library: [form(module)] for library, module in _MODULES.items()}
    return Case(
        f"{name}, 20 M float32",
        lambda: randoms(*[(20_000_000,)] * signals),
        forms["numpy"][0],
        forms,
        2,
        "cupy",
    )


CASES = [
    _case("welch", lambda signal, x: signal.welch(x)[1]),
    _case("csd", lambda signal, x, y: signal.csd(x, y)[1], signals=2),
    _case("stft", lambda signal, x: signal.stft(x)[2]),
    _case("stft and istft", lambda signal, x: signal.istft(signal.stft(x)[2])[1]),
    _case("spectrogram", lambda signal, x: signal.spectrogram(x)[2]),
    _case("hilbert", lambda signal, x: signal.hilbert(x)),
    _case("resample", lambda signal, x: signal.resample(x, len(x) * 3 // 4)),
    _case("detrend", lambda signal, x: signal.detrend(x)),
    _case("find_peaks by prominence", lambda signal, x: signal.find_peaks(x, prominence=0.9, wlen=1001)[0]),
]
