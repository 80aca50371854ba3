"""`cdist` and `pdist`. `jit` fuses each metric into its reduction, so the pairs' differences are never stored."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT64, DType, computed_as, inferred, is_complex, is_inexact
from clarrays._core.views import has_values
from clarrays._linalg.solving import inv
from clarrays._numpy.assignment import deliver
from clarrays._numpy.conversion import asarray
from clarrays._numpy.creation import ones, zeros
from clarrays._numpy.joining import concatenate
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.searching import where
from clarrays._numpy.statistics import cov
from clarrays._primitives.map.filling import counting
from clarrays._spatial.condensed import looked_up, pairs
from clarrays._spatial.metrics import METRICS
from clarrays._transforms.batching.vmap import vmap
from clarrays._transforms.control_flow.functions import checkpoint
from clarrays._transforms.jit.jitted import jit

_POWERS = {1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}
_LEFT_OUT = "dice", "jensenshannon", "rogerstanimoto", "russellrao", "sokalsneath", "yule"


def _all_pairs(between: Callable[..., CLArray], a: CLArray, b: CLArray | None = None) -> CLArray:
    if b is not None:
        return between(a[:, None], b[None])
    # The triangle's lower half, turned about, fills the room beside its upper half. So no pair is computed in vain.
    n, turned = len(a), a[::-1]
    half, line = n // 2, counting(a.device, n)
    is_upper = (line[:half, None] < line)[..., None]
    table = between(where(is_upper, a[:half, None], turned[1 : half + 1, None]), where(is_upper, a, turned))
    i, j = pairs(a.device, n)
    return looked_up(table, where(i < half, i * n + j, (n - 2 - i) * n + (n - 1 - j)))


@jit
@checkpoint  # keeps it fused under every transform, and keeps no differences for the gradient
def _by_name(name: str, points: list[CLArray], table: CLArray | None, *power: float) -> CLArray:
    metric = METRICS[name]
    return _all_pairs(lambda u, v: metric.between(u, v, table, *power), *(metric.prepare(x, table) for x in points))


def _by_function(function: Callable[..., Any], points: list[CLArray], dtype: DType) -> CLArray:
    def between(u: CLArray, v: CLArray) -> CLArray:
        axes = (0, None) if u.shape[:2] != v.shape[:2] else (0, 0)
        rows = vmap(function, in_axes=axes[::-1])
        found = vmap(rows, in_axes=axes)(*((u[:, 0], v[0]) if None in axes else (u, v)))
        if not isinstance(found, CLArray) or found.ndim != 2:
            raise ValueError("a metric must return one number for two points")
        return found.astype(dtype, copy=False)

    return jit(checkpoint(partial(_all_pairs, between)))(*points)


def _metric_name(caller: str, metric: Any) -> str:
    if not isinstance(metric, str):
        raise TypeError(f"{caller}: metric must be a name or a function, not {type(metric).__name__}")
    if metric.lower() in _LEFT_OUT:
        raise NotImplementedError(f"{caller}: the metric {metric!r} is not there yet; pass it as a function")
    if metric.lower() not in METRICS:
        raise ValueError(f"{caller}: unknown distance metric {metric!r}; there are {', '.join(METRICS)}")
    return metric.lower()


def _estimated(caller: str, option: str, points: list[CLArray]) -> CLArray:
    """The variances, or the inverse of the covariance, of all the points."""
    x = concatenate(points)
    x = x - x[:1]  # exact far from the origin, where the mean is not
    if option == "V":
        return x.var(0, ddof=1)
    if len(x) <= x.shape[1]:
        raise ValueError(f"{caller}: the covariance of {len(x)} points in {x.shape[1]} dimensions is singular")
    return inv(cov(x.T, dtype=x.dtype).reshape(x.shape[1], x.shape[1]))


def _table(caller: str, option: str, given: Any, points: list[CLArray], dtype: DType) -> CLArray | None:
    if given is None:
        return None if option == "w" else _estimated(caller, option, points)
    table, shape = asarray(given, dtype, device=points[0].device), points[0].shape[1:] * (2 if option == "VI" else 1)
    if table.shape != shape:
        raise ValueError(f"{caller}: {option} must have the shape {shape}, not {table.shape}")
    weights = table if isinstance(given, CLArray) else np.asarray(given)
    if option == "w" and (weights is not table or has_values(table)) and (weights < 0).any():
        raise ValueError(f"{caller}: the weights w must not be negative")
    return table


def _distances(caller: str, given: list[Any], metric: Any, out: Any, options: dict[str, Any]) -> CLArray:
    points = as_arrays(given)
    if any(x.ndim != 2 for x in points) or points[0].shape[1] != points[-1].shape[1]:
        shapes = " and ".join(str(x.shape) for x in points)
        raise ValueError(f"{caller}: needs 2-dimensional arrays with the same number of columns, not {shapes}")
    device, common, n = points[0].device, np.result_type(*(computed_as(x.dtype) for x in points)), len(points[0])
    dtype = inferred(common if is_inexact(common) else FLOAT64, device)
    shape = (n, len(points[1])) if points[1:] else (n * (n - 1) // 2,)
    if is_complex(dtype):
        raise TypeError(f"{caller}: needs real points, not {dtype}")
    if callable(metric):
        compute = partial(_by_function, partial(metric, **options), points, dtype)
    else:
        name, power = _metric_name(caller, metric), []
        if name == "minkowski":
            if not (p := options.pop("p", 2)) > 0:
                raise ValueError(f"{caller}: p must be greater than 0, not {p}")
            name, power = (_POWERS[float(p)], []) if float(p) in _POWERS else (name, [float(p)])
        _, _, option, only_compares = METRICS[name]
        if unknown := options.keys() - {option}:
            raise TypeError(f"{caller}: the metric {metric!r} takes no {', '.join(sorted(unknown))}")
        points = points if only_compares else [x.astype(dtype, copy=False) for x in points]
        table = _table(caller, option, options.get(option), points, dtype) if math.prod(shape) else None
        if only_compares and table is None:
            table = ones(points[0].shape[1], dtype, device=device)
        compute = partial(_by_name, name, points, table, *power)
    return deliver(caller, compute() if math.prod(shape) else zeros(shape, dtype, device=device), out, "same_kind")


def cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **kwargs: Any) -> CLArray:
    """The distance from each row of `XA` to each row of `XB`.

    `metric` is a function of two points, which gets `kwargs` too, or one of "braycurtis", "canberra", "chebyshev",
    "cityblock", "correlation", "cosine", "euclidean", "hamming", "jaccard", "minkowski" (with `p`) and "sqeuclidean",
    which take weights `w`, or "seuclidean" (with `V`) or "mahalanobis" (with `VI`).
    """
    return _distances("cdist", [XA, XB], metric, out, kwargs)


def pdist(X: Any, metric: Any = "euclidean", *, out: Any = None, **kwargs: Any) -> CLArray:
    """The distance from each row of `X` to each later row, as one vector. See `cdist` and `squareform`."""
    return _distances("pdist", [X], metric, out, kwargs)
