"""Labels, distances, measurements and binary morphology, on planes of 12 M pixels and volumes of 16 M."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from scipy import ndimage

from benchmarks.harness import Case, Form, randoms

_MODULES = {"clarrays": "clarrays.ndimage", "cupy": "cupyx.scipy.ndimage", "numpy": "scipy.ndimage"}
_PLANE, _VOLUME = (3000, 4000), (256, 256, 256)


def _blobs(shape: tuple[int, ...]) -> Callable[[], list[np.ndarray]]:
    """Smooth regions some ten pixels across, which cover about a third of the image."""

    def inputs() -> list[np.ndarray]:
        smooth = ndimage.gaussian_filter(randoms(shape)[0], 4)
        return [smooth > smooth.mean() + smooth.std() / 2]

    return inputs


def _noise() -> list[np.ndarray]:
    return [randoms(_VOLUME)[0] > 0.25]


def _regions() -> list[np.ndarray]:
    labels, count = ndimage.label(*_blobs(_PLANE)())
    return [*randoms(_PLANE), labels, np.arange(1, count + 1)]


def _case(name: str, inputs: Callable[[], list[np.ndarray]], call: Callable[..., Any]) -> Case:
    def form(module: str) -> Form:
        return lambda xp, *arrays: call(import_module(module), *arrays)

    forms = {library: [form(module)] for library, module in _MODULES.items()}
    return Case(name, inputs, forms["numpy"][0], forms | {"torch": [], "jax": []}, 2)


CASES = [
    _case("label, plane", _blobs(_PLANE), lambda nd, x: nd.label(x)[0]),
    _case("label, volume", _blobs(_VOLUME), lambda nd, x: nd.label(x)[0]),
    _case("label, volume of noise", _noise, lambda nd, x: nd.label(x)[0]),
    _case("distance_transform_edt, plane", _blobs(_PLANE), lambda nd, x: nd.distance_transform_edt(x)),
    _case("distance_transform_edt, volume", _blobs(_VOLUME), lambda nd, x: nd.distance_transform_edt(x)),
    _case("binary_erosion, volume", _blobs(_VOLUME), lambda nd, x: nd.binary_erosion(x)),
    _case("binary_opening, plane", _blobs(_PLANE), lambda nd, x: nd.binary_opening(x)),
    _case("binary_fill_holes, plane", _blobs(_PLANE), lambda nd, x: nd.binary_fill_holes(x)),
    _case("mean of regions, plane", _regions, lambda nd, *arrays: nd.mean(*arrays)),
    _case("variance of regions, plane", _regions, lambda nd, *arrays: nd.variance(*arrays)),
]
