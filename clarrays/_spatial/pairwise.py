"""`cdist` and `pdist`. `jit` fuses each metric into its reduction, so the pairs' differences are never stored."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.dtypes import FLOAT64, DType, computed_as, inferred, is_complex, is_inexact
from clarrays._core.host_reads import refuse_if
from clarrays._linalg.solving import inv
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import ones, zeros
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.mathematics.elementwise import clip
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.statistics.moments import cov
from clarrays._primitives.map.filling import counting
from clarrays._spatial.condensed import condensed, looked_up, pairs
from clarrays._spatial.metrics import METRICS, MOST_COLUMNS_OF_A_FUSED_FORM
from clarrays._transforms.batching.vmap import vmap
from clarrays._transforms.control_flow.functions import checkpoint, scan
from clarrays._transforms.jit.jitted import jit

_POWERS = {1: "cityblock", 2: "euclidean", math.inf: "chebyshev"}
_TERMS_IN_A_BLOCK = 1 << 23
_LONGEST_SUM_ON_A_CPU = 128  # a longer one stores partial sums
_LEFT_OUT = "dice", "jensenshannon", "rogerstanimoto", "russellrao", "sokalsneath", "yule"


def _in_blocks(function: Callable[..., CLArray], rows: list[CLArray], most: int) -> CLArray:
    """`function(*rows)`, computed from at most so many of the rows at a time."""
    count = len(rows[0])
    if count <= most:
        return function(*rows)
    blocks = -(-count // most)
    chosen = clip(counting(rows[0].device, blocks * -(-count // blocks)), 0, count - 1).reshape(blocks, -1)
    _, found = scan(lambda _, block: (None, checkpoint(function)(*block)), None, [x[chosen] for x in rows])
    return found.reshape(chosen.size, -1)[:count]


def _all_pairs(between: Callable[..., CLArray], is_fused: bool, a: CLArray, b: CLArray | None = None) -> CLArray:
    """A metric that `jit` may not fuse whole gets a block of the pairs at a time, which bounds what it stores."""
    most = len(a) if is_fused else max(_TERMS_IN_A_BLOCK // max((a if b is None else b).size, 1), 1)
    if b is not None:
        return _in_blocks(lambda rows: between(rows[:, None], b[None]), [a], most)
    # The triangle's lower half, turned about, fills the room beside its upper half. So no pair is computed in vain.
    n, turned = len(a), a[::-1]
    half, line = n // 2, counting(a.device, n)

    def folded(numbers: CLArray, upper: CLArray, lower: CLArray) -> CLArray:
        is_upper = (numbers[:, None] < line)[..., None]
        return between(where(is_upper, upper[:, None], lower[:, None]), where(is_upper, a, turned))

    table = _in_blocks(folded, [line[:half], a[:half], turned[1 : half + 1]], most)
    i, j = pairs(a.device, n)
    return looked_up(table, where(i < half, i * n + j, (n - 2 - i) * n + (n - 1 - j)))


@jit
def _by_name(name: str, points: list[CLArray], table: CLArray | None, *extras: Any) -> CLArray:
    metric, (a, *others) = METRICS[name], points
    prepared = [metric.prepare(x, table, *extras) for x in points]
    is_stored = name == "minkowski" or (name == "mahalanobis" and a.shape[1] > MOST_COLUMNS_OF_A_FUSED_FORM)
    is_fused = not is_stored and not (a.device._capabilities.is_serial and a.shape[1] > _LONGEST_SUM_ON_A_CPU)
    # The checkpoint keeps the work fused under every transform, and keeps no differences for the gradient.
    compute = checkpoint(partial(_all_pairs, lambda u, v: metric.between(u, v, table, *extras), is_fused))
    if not others and is_differentiated(a):  # the gradient of the folded triangle would store its points
        return condensed(compute(*prepared, *prepared))
    return compute(*prepared)


def _by_function(function: Callable[..., Any], points: list[CLArray], dtype: DType) -> CLArray:
    def between(u: CLArray, v: CLArray) -> CLArray:
        axes = (0, None) if u.shape[:2] != v.shape[:2] else (0, 0)
        rows = vmap(function, in_axes=axes[::-1])
        found = vmap(rows, in_axes=axes)(*((u[:, 0], v[0]) if None in axes else (u, v)))
        if not isinstance(found, CLArray) or found.ndim != 2:
            raise ValueError("a metric must return one number for two points")
        return found.astype(dtype, copy=False)

    return jit(checkpoint(partial(_all_pairs, between, False)))(*points)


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
    if option == "w":
        refuse_if((weights < 0).any(), f"{caller}: the weights w must not be negative")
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
        name = _metric_name(caller, metric)
        power: list[float] = []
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
