"""Fourier transforms alone, and in programs under `jit`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import clarrays as ca
from benchmarks.cases_jit import jitted
from benchmarks.harness import Case, Form, randoms
from examples import turbulence


def _signal(shape: tuple[int, ...], dtype: str) -> list[np.ndarray]:
    real, imaginary = randoms(shape, shape)
    imaginary[..., [0, -1]] = 0  # libraries differ on what `irfft` does with these
    return [(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype, copy=False)]


def _alone(name: str, *shape: int, dtype: str = "complex64", target: float | None = None) -> Case:
    def form(xp: Any, x: Any) -> Any:
        return getattr(xp.fft, name)(x)

    title = f"{name}, {' × '.join(f'{size:,}' for size in shape)}, {dtype}"
    return Case(title, partial(_signal, shape, dtype), form, {"jax": []}, target=target)


def _program(name: str, inputs: Any, form: Form) -> Case:
    return Case(name, inputs, form, {"clarrays": jitted(form), "torch": []}, target=1.2, rival="jax")


def _filter_inputs(rows: int, n: int) -> list[np.ndarray]:
    return randoms((rows, n)) + _signal((n // 2 + 1,), "complex64")


def _filtered(xp: Any, x: Any, h: Any) -> Any:
    return xp.fft.irfft(xp.fft.rfft(x) * h)


def _flow_inputs(n: int) -> list[np.ndarray]:
    return [np.fft.rfft2(randoms((n, n))[0])]


def _flow(xp: Any, spectrum: Any) -> Any:
    return turbulence.step(spectrum, 1e-3, 1e-3, xp)


def turbulence_step(n: int) -> Case:
    return _program(f"a step of turbulence, {n} × {n}", partial(_flow_inputs, n), _flow)


def cases() -> list[Case]:
    less = 1 if ca.default_device().kind == "gpu" else 8
    return [
        _alone("fft", 16_000 // less, 1024, target=0.9),
        _alone("rfft", 32_000 // less, 1000, dtype="float32", target=0.85),
        _alone("fft", 4000 // less, 1009, target=0.7),
        _alone("fft", 2**24 // less, target=0.75),
        _alone("fftn", 240 // less, 240, 240, dtype="complex128", target=0.75),
        _program(
            "irfft(rfft(x) * h) under jit, rows of 1,000", partial(_filter_inputs, 32_000 // less, 1000), _filtered
        ),
        *(_alone("fft", 16_000_000 // less // n, n) for n in (12, 100, 343, 2310, 4096, 6000, 50_000, 100_003)),
        _alone("irfft", 32_000 // less, 513),
        _alone("rfft", 32_000 // less, 999, dtype="float32"),
        _alone("rfft", 20_000_000 // less, dtype="float32"),
        _alone("fft", 8000 // less, 1000, dtype="complex128"),
        _alone("fft2", 4096 // less, 4096),
        _alone("rfft2", 16 // less, 1080, 1920, dtype="float32"),
    ]
