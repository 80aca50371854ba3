"""Compares a vendor's form with the portable one, before its first use on a card and driver."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

import clarrays as ca
from clarrays._runtime.device import Device
from clarrays._runtime.programs import DriverError
from clarrays._runtime.racing import FASTER, REFUSED, SLOWER, WRONG
from clarrays._tuning.search import seconds_per_call

Calls: TypeAlias = list[Callable[[], Any]]  # the first is timed, and the others reach the kernel's other paths

_NOISE = 1.05
_ROUNDS = 2  # of timing each in turn, as a card's clock and its other users come and go
# Of a result's largest value. Attention rounds its weights to 16 bits. All else works on whole numbers, and is exact.
_ATTENTION_TOLERANCE = 1 / 64


def _whole_numbers(dtype: str, *shapes: tuple[int, ...]) -> list[ca.CLArray]:
    rng = np.random.default_rng(0)
    return [ca.asarray(rng.integers(-2, 3, shape, np.int8).astype(dtype)) for shape in shapes]


def _with_gradients(function: Callable[..., ca.CLArray], *arrays: ca.CLArray) -> Any:
    """The last array is the gradient of the result."""
    result, pullback = ca.vjp(function, *arrays[:-1])
    return result, pullback(arrays[-1])


def _products(size: int, dtype: str) -> Calls:
    a, b = _whole_numbers(dtype, (32 * size, 1024), (1024, 1024))
    return [lambda: a @ b, lambda: b.mT[1:200, 3:] @ a.mT[3:, 1:150]]


def _convolutions(size: int, dtype: str) -> Calls:
    images = size // 4 + 1, 31, 33, 64
    arrays = _whole_numbers(dtype, images, (3, 3, 64, 64), images)
    return [partial(_with_gradients, partial(ca.nn.conv, padding=1), *arrays)]


def _attention(size: int, dtype: str) -> Calls:
    arrays = _whole_numbers(dtype, *[(size // 2 + 1, 500, 64)] * 4)
    return [partial(_with_gradients, partial(ca.nn.attention, causal=True), *arrays)]


def _atomic_sums(size: int, dtype: str) -> Calls:
    (values,) = _whole_numbers(dtype, (size << 14,))
    places = ca.asarray(np.random.default_rng(0).integers(0, 50_000, values.size))

    def added() -> ca.CLArray:
        ca.add.at(totals := ca.zeros(50_000, dtype), places, values)
        return totals

    return [added]


def _votes(size: int) -> Calls:
    return [partial(ca.argsort, ca.asarray(np.random.default_rng(0).integers(0, 1 << 20, size << 14, np.int32)))]


def _shuffles(size: int) -> Calls:
    (x,), centred = _whole_numbers("float32", (size << 7, 301)), ca.jit(lambda x: x - x.max(axis=1, keepdims=True))
    return [lambda: (x.sum(axis=1), x @ x[0], centred(x)), lambda: (x.sum(), x.argmax(axis=1), x.max(axis=0))]


_TRIALS: dict[str, Callable[..., Calls]] = {
    "products on matrix units": _products,
    "convolutions on matrix units": _convolutions,
    "attention on matrix units": _attention,
    "atomic sums": _atomic_sums,
    "votes in sorts": _votes,
    "shuffles": _shuffles,
}


def _with_only(device: Device, form: tuple[str, ...]) -> Device:
    """The same card and queue, with plans of its own, which use no other vendor's form."""
    twin = replace(device, _capabilities=replace(device._capabilities, is_judged=False, on_trial=form))
    vars(twin)["_queue"] = device._queue
    return twin


def _prepared(device: Device, name: str, *options: str) -> tuple[Callable[[], float], list[np.ndarray], set[str]]:
    """A function that times the trial, its results, and the sources of its kernels."""
    with ca.use_device(device), ca.profile() as profile:
        calls = _TRIALS[name](min(device.compute_units, 128), *options)
        results = [x.get().astype(np.float64) for x in ca.tree.leaves([call() for call in calls])]

    def seconds() -> float:
        with ca.use_device(device):
            return seconds_per_call(calls[0])

    return seconds, results, {run.source for run in profile.kernels}


def try_form(device: Device, form: tuple[str, ...]) -> str:
    """`form` has the name of a trial, and any dtype."""
    time_portable, expected, portable_kernels = _prepared(_with_only(device, ()), *form)
    try:
        time_own, found, kernels = _prepared(_with_only(device, form), *form)
    except DriverError:
        return REFUSED
    if kernels == portable_kernels:  # the form gave way to the portable one
        return REFUSED
    tolerance = _ATTENTION_TOLERANCE if _TRIALS[form[0]] is _attention else 0
    if not all(abs(x - right).max() <= tolerance * abs(right).max() for x, right in zip(found, expected, strict=True)):
        return WRONG
    portable, own = np.min([(time_portable(), time_own()) for _ in range(_ROUNDS)], axis=0)
    return FASTER if own <= _NOISE * portable else SLOWER
