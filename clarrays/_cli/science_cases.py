"""The cases of `check` for special functions, distributions and sparse algebra, which must do without SciPy."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any

import numpy as np

import clarrays as ca


def _binomial_tail(n: int, least: int, p: np.ndarray) -> np.ndarray:
    return np.sum([float(math.comb(n, k)) * p**k * (1 - p) ** (n - k) for k in range(least, n + 1)], axis=0)


def _poisson_head(count: int, mean: np.ndarray) -> np.ndarray:
    return np.sum([np.exp(k * np.log(mean) - mean - math.lgamma(k + 1)) for k in range(count)], axis=0)


def probabilities(xp: Any, x: Any, i: Any) -> Any:
    """At whole parameters, small and large, the incomplete functions are finite sums."""
    z, p = 4 * x[0], (x[0] + 2.01) / 4.02
    if xp is ca:
        special = ca.special
        incomplete = [(special.gammaincc(n, 2 * n * p), special.betainc(n, n + 1, p)) for n in (3, 40)]
        return *incomplete[0], *incomplete[1], special.ndtri(p), special.log_ndtr(z), special.erfcx(abs(z))
    z, p = z.astype(float), p.astype(float)
    sums = [(_poisson_head(n, 2 * n * p), _binomial_tail(2 * n, n, p)) for n in (3, 40)]
    erfc, quantile = np.vectorize(math.erfc), np.vectorize(NormalDist().inv_cdf)
    normal = quantile(p), np.log(erfc(-z / math.sqrt(2)) / 2), erfc(abs(z)) * np.exp(z * z)
    return tuple(each.astype(x.dtype) for each in (*sums[0], *sums[1], *normal))


def bessel_functions(xp: Any, x: Any, i: Any) -> Any:
    """Each is a mean over half a turn."""
    z = 10 * x[0]
    if xp is ca:
        return ca.special.i0e(z), ca.special.i1e(z), ca.special.j0(z), ca.special.j1(z)
    t = (np.arange(64)[:, None] + 0.5) * np.pi / 64
    scaled = np.exp(z * np.cos(t) - abs(z))
    terms = scaled, scaled * np.cos(t), np.cos(z * np.sin(t)), np.cos(t - z * np.sin(t))
    return tuple(each.mean(0).astype(x.dtype) for each in terms)


# Those drawn by rejection, with parameters for each of their methods, and their mean and variance.
_DISTRIBUTIONS: dict[str, list[tuple[tuple[float, ...], float, float]]] = {
    "gamma": [((0.3,), 0.3, 0.3), ((50.0,), 50, 50)],
    "poisson": [((3.0,), 3, 3), ((1e6,), 1e6, 1e6)],
    "binomial": [((10, 0.5), 5, 2.5), ((1000, 0.7), 700, 210)],
    "hypergeometric": [((50, 50, 45), 22.5, 6.25)],
    "zipf": [((6.0,), 1.0193, 0.025)],
}


def distributions(xp: Any, x: Any, i: Any) -> Any:
    """Whether each mean is within five standard errors."""
    moments = [(name, *each) for name, own in _DISTRIBUTIONS.items() for each in own]
    if xp is np:
        return np.ones(len(moments), bool)
    rng = ca.random.default_rng(0)
    errors = [
        (getattr(rng, name)(*parameters, size=x.size) - mean).mean() / math.sqrt(variance / x.size)
        for name, parameters, mean, variance in moments
    ]
    return abs(ca.stack(errors)) < 5


def sparse_algebra(xp: Any, x: Any, i: Any) -> Any:
    a, b = xp.where(x > 1.8, x, 0), xp.where(x < -1.8, x, 0)[::-1]
    if xp is np:
        return ((a + b) @ a.T)[::2], (a * x[0]).sum(0)
    a, b = ca.sparse.csr_array(a), ca.sparse.coo_array(b)
    return ((a + b) @ a.T)[::2].toarray(), (a * x[0]).sum(0)


def solvers(xp: Any, x: Any, i: Any) -> Any:
    n = len(x)
    a = 4 * xp.eye(n, dtype=x.dtype) - xp.eye(n, k=1, dtype=x.dtype) - xp.eye(n, k=-1, dtype=x.dtype)
    if xp is np:
        return (np.linalg.solve(a, x[:, 0]),) * 3
    matrix, linalg = ca.sparse.csr_array(a), ca.sparse.linalg
    return tuple(solve(matrix, x[:, 0], rtol=1e-6)[0] for solve in (linalg.cg, linalg.bicgstab, linalg.gmres))
