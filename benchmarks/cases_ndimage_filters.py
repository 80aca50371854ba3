"""Filters and grey morphology, on planes of 12 M pixels and volumes of 16 M."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.harness import Case, Form, randoms

_MODULES = {"clarrays": "clarrays.ndimage", "cupy": "cupyx.scipy.ndimage", "numpy": "scipy.ndimage"}
_PLANE, _VOLUME = (3000, 4000), (256, 256, 256)
_DISC = np.hypot(*np.ogrid[-5:6, -5:6]) <= 5


def _plane() -> list[np.ndarray]:
    return randoms(_PLANE)


def _volume() -> list[np.ndarray]:
    return randoms(_VOLUME)


def _bytes() -> list[np.ndarray]:
    return [((randoms(_PLANE)[0] + 0.25) * 255).astype(np.uint8)]


def _case(name: str, inputs: Callable[[], list[np.ndarray]], call: Callable[..., Any]) -> Case:
    def form(module: str) -> Form:
        return lambda xp, *arrays: call(import_module(module), xp, *arrays)

    forms = {library: [form(module)] for library, module in _MODULES.items()}
    return Case(name, inputs, forms["numpy"][0], forms | {"torch": [], "jax": []}, 2)


CASES = [
    _case("gaussian_filter, sigma 2, plane", _plane, lambda nd, xp, x: nd.gaussian_filter(x, 2)),
    _case("gaussian_filter, sigma 8, plane", _plane, lambda nd, xp, x: nd.gaussian_filter(x, 8)),
    _case("gaussian_filter, sigma 2, volume", _volume, lambda nd, xp, x: nd.gaussian_filter(x, 2)),
    _case("uniform_filter, 5, plane", _plane, lambda nd, xp, x: nd.uniform_filter(x, 5)),
    _case("uniform_filter, 51, plane", _plane, lambda nd, xp, x: nd.uniform_filter(x, 51)),
    _case("correlate, 7 x 7, plane", lambda: randoms(_PLANE, (7, 7)), lambda nd, xp, x, w: nd.correlate(x, w)),
    _case("sobel, plane", _plane, lambda nd, xp, x: nd.sobel(x)),
    _case("laplace, volume", _volume, lambda nd, xp, x: nd.laplace(x)),
    _case("maximum_filter, 7, volume", _volume, lambda nd, xp, x: nd.maximum_filter(x, 7)),
    _case(
        "grey_opening, disc of 11, uint8 plane",
        _bytes,
        lambda nd, xp, x: nd.grey_opening(x, footprint=xp.asarray(_DISC)),
    ),
    _case("median_filter, 5 x 5, plane", _plane, lambda nd, xp, x: nd.median_filter(x, 5)),
    _case("median_filter, 15 x 15, uint8 plane", _bytes, lambda nd, xp, x: nd.median_filter(x, 15)),
    _case("median_filter, 3 x 3 x 3, volume", _volume, lambda nd, xp, x: nd.median_filter(x, 3)),
    _case("median_filter, 5 x 5 x 5, volume", _volume, lambda nd, xp, x: nd.median_filter(x, 5)),
]
