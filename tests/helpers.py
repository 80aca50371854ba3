"""Comparisons with NumPy, and with finite differences."""

import os
from pathlib import Path

import numpy as np

import clarrays as ca

# Matrix Market files that are not part of the project. Tests that need one skip without it.
DATA = Path(os.environ.get("CLARRAYS_TEST_DATA", "absent"))

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
INEXACT = ["float16", "float32", "float64", "complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *INEXACT]


class Tally(list):
    """What was printed to it. That counts a function's runs without being a change which `jit` must repeat."""

    def write(self, text):
        self.extend([text] if text else [])

    @property
    def pairs(self):
        """A function that prints here is run twice for each trace: on its real arguments, and on stand-ins."""
        return len(self) / 2


def sample(rng, shape, dtype="float32"):
    """Random values: between -2 and 2, or over the whole range of an integer dtype."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    values = rng.uniform(-2, 2, shape) + (1j * rng.uniform(-2, 2, shape) if dtype.kind == "c" else 0)
    return np.asarray(values, dtype)


def ufunc_of(xp, name):
    """C leaves open the exponent of inf and NaN. NumPy's `frexp` gives -1 on Windows, and elsewhere 0."""
    if xp is np and name == "frexp":
        return lambda x: (np.frexp(x)[0], np.frexp(x)[1] * np.isfinite(x))
    return getattr(xp, name)


def assert_same(actual, expected, ulps=0, scale=0):
    """The same shape, dtype and values, to `ulps` units in the last place of each value or of `scale`."""
    assert isinstance(actual, ca.CLArray)
    actual, expected = actual.get(), np.asarray(expected)
    if not ca.default_device().has_float64 and expected.dtype in ("float64", "complex128"):
        # float32 takes its place there, and rounds where NumPy did not.
        scale = scale or float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        expected, ulps = expected.astype(expected.dtype.char.replace("d", "f").replace("D", "F")), min(ulps or 2, 64)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if ulps and expected.dtype.kind in "fc":
        info = np.finfo(expected.dtype)
        tolerance = ulps * float(info.eps)
        floor = max(tolerance * scale, ulps * float(info.smallest_subnormal))
        wide = np.result_type(expected, np.float64)
        np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), rtol=tolerance, atol=floor)
    else:
        np.testing.assert_array_equal(actual, expected)


def compare(function, *hosts, ulps=0, scale=0):
    """`function(namespace, *arrays)` gives in clarrays what it gives in NumPy."""
    with np.errstate(all="ignore"):
        expected = function(np, *(host.copy("K") for host in hosts))
    actual = function(ca, *map(ca.asarray, hosts))
    if not isinstance(expected, tuple | list):
        actual, expected = [actual], [expected]
    for ours, theirs in zip(actual, expected, strict=True):
        assert_same(ours, theirs, ulps, scale)


def check_gradients(function, *hosts, order=1, tolerance=1e-6):
    """Gradients of `function(namespace, *arrays)` match central differences along random directions.

    The first are taken of NumPy's values, and each higher order of the gradient before it.
    """
    rng = np.random.default_rng(7)
    shape_of_result = function(np, *(host.copy() for host in hosts))
    weights = sample(rng, np.shape(shape_of_result), np.asarray(shape_of_result).dtype)
    places = tuple(range(len(hosts)))

    def weighted(xp):
        return lambda *arrays: xp.real(function(xp, *arrays) * weights).sum()

    def reference(*arrays):
        return weighted(np)(*arrays)

    scalar = weighted(ca)
    for _ in range(order):
        directions = [sample(rng, host.shape, host.dtype) for host in hosts]
        gradients = ca.grad(scalar, places)(*map(ca.asarray, hosts))
        for place, (gradient, host) in enumerate(zip(gradients, hosts, strict=True)):
            assert (gradient.shape, gradient.dtype) == (host.shape, host.dtype)
            ahead, behind = (
                float(reference(*(np.asarray(x + step * directions[i] * (i == place)) for i, x in enumerate(hosts))))
                for step in (1e-6, -1e-6)
            )
            slope = np.vdot(gradient.get(), directions[place]).real
            np.testing.assert_allclose(slope, (ahead - behind) / 2e-6, rtol=tolerance, atol=tolerance)

        def along(*arrays, inner=scalar, directions=directions):
            parts = ca.grad(inner, places)(*arrays)
            return sum((part * np.conj(way)).real.sum() for part, way in zip(parts, directions, strict=True))

        scalar = reference = along


def counting(function):
    """The function under `jit`, with a change that makes its Python run in each call."""
    calls = []
    return ca.jit(lambda *arguments: calls.append(None) or function(*arguments))
