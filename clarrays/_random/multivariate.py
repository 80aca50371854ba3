"""The distributions of vectors, which lie along a new last axis."""

from __future__ import annotations

import warnings
from typing import Any

import ml_dtypes
import numpy as np

from clarrays._codegen.scalar import flat, promoted
from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64, DType, inferred, is_integer, is_real_float
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import Shape, ShapeLike, as_shape
from clarrays._linalg.decompositions import eigh
from clarrays._linalg.solving import cholesky
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import empty
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.operands import on_its_side
from clarrays._numpy.ufuncs.slopes import divide_or_zero
from clarrays._numpy.ufuncs.transcendental import sqrt
from clarrays._numpy.ufuncs.ufunc import helper
from clarrays._random.continuous import Continuous
from clarrays._random.discrete import HYPERGEOMETRIC, as_pair
from clarrays._random.distribution import Distribution, continuous, discrete, draw_op
from clarrays._random.domains import COUNT, ITEM_COUNT, MOST_ITEMS, NOT_NEGATIVE, POSITIVE, PROBABILITY, REAL
from clarrays._random.gamma import FIRST_SLOPE
from clarrays._random.parameters import as_parameter
from clarrays._random.source import shape_for
from clarrays._runtime.device import Device
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.custom_rules.decorator import custom_vjp

# Gamma values pass through their logarithms, as for small shapes all of a row may underflow. The first operation
# divides by max(alpha, 1) and the second multiplies by it, so both leave that out of their gradients.
_LOG_GAMMA = continuous(
    "dirichlet",
    "relative_log_gamma_random($stream, alpha)",
    {"alpha": NOT_NEGATIVE},
    slopes={"alpha": lambda again, x, alpha: again(FIRST_SLOPE, alpha)},
)
_gamma_over = helper(
    "dirichlet_weight", promoted, {"f": "z == 0 ? 0 : fmax(z, 1) * exp(x - y)"}, lambda g, out: g * out, flat, flat
)

# How many of n trials fall to the first of two categories, as `HYPERGEOMETRIC` tells for items that are not put back.
_RARER = "(first == 0 ? 0 : fmin(first, second) / (first + second))"
_SHARE = discrete(
    "multinomial",
    f"binomial_random($stream, n, {as_pair(_RARER)}, first > second)",
    {"first": NOT_NEGATIVE, "second": NOT_NEGATIVE, "n": COUNT},
    is_single=True,
)
# What the others' sum y leaves. Where the given x is that but for the rounding z, it has more digits, or is exactly 0.
_last_probability = helper("last_probability", promoted, {"f": "fabs(1 - y - x) > z ? fmax(1 - y, 0) : x"}, *[flat] * 3)


class Multivariate(Continuous):
    def dirichlet(self, alpha: Any, size: ShapeLike | None = None) -> CLArray:
        """Random vectors that sum to 1, with means proportional to the vector `alpha`."""
        device = self._place(alpha)
        alpha = as_parameter("dirichlet", "alpha", alpha, NOT_NEGATIVE, device, admits_nan=True)
        if np.ndim(alpha) != 1:
            raise ValueError(f"dirichlet: alpha must be a vector, not of shape {np.shape(alpha)}; use vmap for several")
        if isinstance(alpha, np.ndarray) and alpha.any():  # they must not all round to 0 on the device
            as_parameter("dirichlet", "the largest alpha", alpha.max(), POSITIVE, device, admits_nan=True)
        alpha = asarray(alpha, float, device=device)
        logarithms = self._fill(draw_op(_LOG_GAMMA), empty((*_leading(size), alpha.size), device=device), alpha)
        if not alpha.size:
            return logarithms
        weights = _gamma_over(logarithms, logarithms.max(-1, keepdims=True), alpha)
        return divide_or_zero(weights, weights.sum(-1, keepdims=True))

    def multinomial(self, n: Any, pvals: Any, size: ShapeLike | None = None) -> CLArray:
        """How many of `n` random trials fall in each category, whose probabilities lie along the last axis of `pvals`.

        As in NumPy, the last category has the probability that the others leave.
        """
        device, pvals = self._place(n, pvals), on_its_side(pvals)
        n = as_parameter("multinomial", "n", n, COUNT, device)
        p = as_parameter("multinomial", "pvals", pvals, PROBABILITY, device)
        if not pvals.ndim or not pvals.shape[-1]:
            raise ValueError(f"multinomial: pvals must have a last axis that is not empty, not the shape {pvals.shape}")
        slack = max(1e-12, 8 * _epsilon(pvals.dtype, device))
        weights = asarray(p, float, device=device, copy=True)
        others = weights[..., :-1].sum(-1)
        is_over = others > 1 + slack if isinstance(p, CLArray) else np.any(p[..., :-1].sum(-1) > 1 + slack)
        refuse_if(is_over, "multinomial: pvals[..., :-1] must not sum to more than 1")
        shape = shape_for("multinomial", size, [n, weights[..., 0]])
        weights[..., -1] = _last_probability(weights[..., -1], others, slack)
        return self._dealt(_SHARE, n, weights, shape)

    def multivariate_hypergeometric(
        self, colors: Any, nsample: Any, size: ShapeLike | None = None, method: str = "marginals"
    ) -> CLArray:
        """How many items of each colour are among `nsample` taken at random, from as many as the vector `colors` says.

        Both of NumPy's methods give the same counts here.
        """
        name, device, shape = "multivariate_hypergeometric", self._place(colors, nsample), _leading(size)
        if method not in ("marginals", "count"):
            raise ValueError(f"{name}: the method must be 'marginals' or 'count', not {method!r}")
        colors, given = on_its_side(colors), on_its_side(nsample)
        if (
            colors.ndim != 1
            or given.ndim
            or not is_integer(given.dtype)
            or (colors.size and not is_integer(colors.dtype))
        ):
            raise ValueError(f"{name}: colors must be a vector of integers, and nsample one integer")
        colors = as_parameter(name, "colors", colors.astype(INT64, copy=False), ITEM_COUNT, device)
        nsample = as_parameter(name, "nsample", given, COUNT, device)
        total = colors.sum()
        rule = f"{name}: colors must sum to at least nsample and to below {MOST_ITEMS}"
        refuse_if((total < nsample) | (total >= MOST_ITEMS), rule)
        if not colors.size:
            return empty((*shape, 0), INT64, device=device)
        return self._dealt(HYPERGEOMETRIC, nsample, asarray(colors, device=device), shape)

    def _dealt(self, share: Distribution, totals: Any, weights: CLArray, shape: Shape) -> CLArray:
        """Deals each total out to the categories, in rounds that each split every group of them in two."""
        counts, rounds = empty((*shape, weights.shape[-1]), INT64, device=weights.device), []
        while (length := weights.shape[-1]) > 1:  # group i is joined with group i + kept
            kept = (length + 1) // 2
            upper, lower = weights[..., kept:], weights[..., : length - kept]
            rounds.append((upper, lower, counts[..., kept:length]))
            weights = concatenate([lower + upper, weights[..., kept - 1 : kept]], -1) if length % 2 else lower + upper
        counts[..., 0] = totals
        for upper, lower, moved in reversed(rounds):
            joined = counts[..., : moved.shape[-1]]
            drawn = self._fill(draw_op(share), empty(moved.shape, INT64, device=moved.device), upper, lower, joined)
            moved[...], joined[...] = drawn, joined - drawn
        return counts

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: ShapeLike | None = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> CLArray:
        """Normal random vectors with this mean and covariance matrix.

        The methods "svd" and "eigh" both use the symmetric square root of `cov`. A `cov` on the device that is not
        positive semidefinite is a `ValueError` in place of the warning.
        """
        name, device = "multivariate_normal", self._place(mean, cov)
        if method not in ("svd", "eigh", "cholesky"):
            raise ValueError(f"{name}: the method must be 'svd', 'eigh' or 'cholesky', not {method!r}")
        if check_valid not in ("warn", "raise", "ignore"):
            raise ValueError(f"{name}: check_valid must be 'warn', 'raise' or 'ignore', not {check_valid!r}")
        mean, given = on_its_side(mean), on_its_side(cov)
        if mean.ndim != 1 or given.shape != mean.shape * 2:
            raise ValueError(
                f"{name}: mean must be a vector, and cov a square matrix of its length, "
                f"not of shapes {mean.shape} and {given.shape}"
            )
        mean, cov = (
            asarray(as_parameter(name, label, x, REAL, device, admits_nan=True), float, device=device)
            for label, x in [("mean", mean), ("cov", given)]
        )
        if method == "cholesky":
            factor = cholesky(cov).T
        else:
            factor = _symmetric_root((cov + cov.T) / 2)
            if check_valid != "ignore" and mean.size:
                _check_covariance(given, factor, cov, check_valid, tol)
        return self.standard_normal(out=empty((*_leading(size), mean.size), device=device)) @ factor + mean


def _leading(size: ShapeLike | None) -> Shape:
    return () if size is None else as_shape(size)


def _epsilon(dtype: DType, device: Device) -> float:
    """The relative rounding of data of this dtype, once it is on the device."""
    return max(float(ml_dtypes.finfo(x).eps) for x in (dtype, inferred(float, device)) if is_real_float(x))


def _check_covariance(given: Any, root: CLArray, cov: CLArray, check_valid: str, tol: float) -> None:
    """Refuses or warns of a matrix that is no covariance. A check on the device cannot warn, so it refuses."""
    message = "multivariate_normal: the covariance is not symmetric positive-semidefinite"
    relative = max(tol, 8 * len(cov) * _epsilon(given.dtype, cov.device))
    if isinstance(given, CLArray):
        is_wrong = ~(abs(root @ root - cov).max() <= tol + relative * abs(cov).max())
    else:
        host = given.astype(float)
        is_wrong = max(abs(host - host.T).max(), -np.linalg.eigvalsh(host)[0]) > tol + relative * abs(host).max()
    if check_valid == "raise" or isinstance(is_wrong, CLArray):
        refuse_if(is_wrong, message)
    elif is_wrong:
        warnings.warn(message, RuntimeWarning, stacklevel=3)


# Unlike the eigenvectors, this root is the same on every device, and has derivatives where eigenvalues are equal. So
# the decomposition is a constant, and each rule is written in terms of the root itself.
def _symmetric_root(a: CLArray) -> CLArray:
    values, vectors = eigh(stop_gradient(a))
    root: CLArray = _root(a, (sqrt(abs(values)), vectors))
    return root


@custom_vjp
def _root(a: CLArray, parts: Any) -> CLArray:
    roots, vectors = parts
    product: CLArray = (vectors * roots) @ vectors.T
    return product


@custom_vjp
def _sylvester(root: CLArray, right: CLArray, parts: Any) -> CLArray:
    """The x with root @ x + x @ root == right."""
    roots, vectors = parts
    x: CLArray = vectors @ divide_or_zero(vectors.T @ right @ vectors, roots + roots[:, None]) @ vectors.T
    return x


def _sylvester_gradient(kept: Any, g: CLArray) -> tuple[CLArray, CLArray, None]:
    root, x, parts = kept
    for_right = _sylvester(root, g, parts)
    return -(for_right @ x.T + x.T @ for_right), for_right, None


_root.defvjp(
    lambda a, parts: ((root := _root(a, parts)), (root, parts)), lambda kept, g: (_sylvester(kept[0], g, kept[1]), None)
)
_sylvester.defvjp(
    lambda root, right, parts: ((x := _sylvester(root, right, parts)), (root, x, parts)), _sylvester_gradient
)
