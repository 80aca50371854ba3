"""Interpolation, the spline filter and the Fourier filters, on planes of 12 M pixels and volumes of 16 M."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.harness import Case, Form, randoms

_MODULES = {"clarrays": "clarrays.ndimage", "cupy": "cupyx.scipy.ndimage", "numpy": "scipy.ndimage"}
_PLANE, _VOLUME = (3000, 4000), (250, 256, 256)
_MATRIX = np.array([[0.98, 0.1, 0.02], [-0.1, 0.97, 0.05], [0.01, -0.04, 1.01]])


def _case(name: str, inputs: Callable[[], Any], call: Callable[..., Any]) -> Case:
    def form(module: str) -> Form:
        return lambda xp, *arrays: call(import_module(module), *arrays)

    forms: dict[str, list[Form]] = {"torch": [], "jax": []}
    forms |= {library: [form(module)] for library, module in _MODULES.items()}
    # CuPy rounds the coordinates of a float32 image to float32.
    return Case(name, inputs, forms["numpy"][0], forms, 2, tolerance=1e-3)


def _plane() -> list[np.ndarray]:
    return list(randoms(_PLANE))


def _volume() -> list[np.ndarray]:
    return list(randoms(_VOLUME))


def _warp() -> list[np.ndarray]:
    grid = np.indices(_PLANE, np.float32)
    return [*_plane(), grid + 5 * np.sin(grid[::-1] / 50)]


CASES = [
    _case("spline_filter, plane", _plane, lambda nd, x: nd.spline_filter(x, output=np.float32)),
    _case("spline_filter, volume", _volume, lambda nd, x: nd.spline_filter(x, output=np.float32)),
    _case("map_coordinates, linear", _warp, lambda nd, x, at: nd.map_coordinates(x, at, order=1)),
    _case("map_coordinates, cubic", _warp, lambda nd, x, at: nd.map_coordinates(x, at)),
    _case("zoom by 1.5, cubic", _plane, lambda nd, x: nd.zoom(x, 1.5, mode="mirror")),
    _case("shift, linear", _plane, lambda nd, x: nd.shift(x, (2.5, -7.25), order=1)),
    _case("rotate, cubic", _plane, lambda nd, x: nd.rotate(x, 17, mode="mirror")),
    _case(
        "affine_transform, linear, volume",
        lambda: [*_volume(), _MATRIX],
        lambda nd, x, matrix: nd.affine_transform(x, matrix, order=1, mode="mirror"),
    ),
    _case("fourier_gaussian", lambda: [_plane()[0].astype(np.complex64)], lambda nd, x: nd.fourier_gaussian(x, 2)),
]
