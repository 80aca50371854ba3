"""The metrics, as reductions along the last axes of two arrays that broadcast.

All start from the differences of coordinates. A matrix product would be faster, but cancels for points that are near
each other and far from the origin.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._linalg.norms import vector_norm
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.arithmetic import square
from clarrays._numpy.ufuncs.corners import root_of_squares, side_product, squared_side, weighted_square
from clarrays._numpy.ufuncs.slopes import divide_or_zero
from clarrays._transforms.autodiff.gradients import stop_gradient

MOST_COLUMNS_OF_A_FUSED_FORM = 4  # a larger quadratic form takes a matrix product of stored differences


def _total(terms: CLArray, w: CLArray | None) -> CLArray:
    return (terms if w is None else terms * w).sum(-1)


def _mean(terms: CLArray, w: CLArray | None) -> CLArray:
    return _total(terms, w) / (terms.shape[-1] if w is None else w.sum())


def _sqeuclidean(u: CLArray, v: CLArray, w: CLArray | None) -> CLArray:
    return _total(square(u - v), w)


def _length(x: CLArray, w: CLArray | None) -> CLArray:
    return root_of_squares((squared_side(x) if w is None else weighted_square(x, w)).sum(-1))


def _euclidean(u: CLArray, v: CLArray, w: CLArray | None) -> CLArray:
    return _length(u - v, w)


def _cityblock(u: CLArray, v: CLArray, w: CLArray | None) -> CLArray:
    return _total(abs(u - v), w)


def _chebyshev(u: CLArray, v: CLArray, w: CLArray | None) -> CLArray:
    return (abs(u - v) if w is None else where(w > 0, abs(u - v), 0)).max(-1, initial=0)


def _minkowski(u: CLArray, v: CLArray, w: CLArray | None, p: float) -> CLArray:
    # In units of the largest difference, no power overflows.
    largest = stop_gradient(_chebyshev(u, v, w))
    unit = where((largest > 0) & (largest < float("inf")), largest, 1)
    differences = u - v if w is None else (u - v) * where(w > 0, where(w > 0, w, 1) ** (1 / p), 0)
    return vector_norm(differences / unit[..., None], axis=-1, ord=p) * unit


def _of_directions(u: CLArray, v: CLArray, w: CLArray | None) -> CLArray:
    """For unit vectors this is 1 - u · v, without its cancellation at small angles."""
    return _sqeuclidean(u, v, w) / 2


def _hamming(u: CLArray, v: CLArray, w: CLArray) -> CLArray:
    return _mean(u != v, w)


def _jaccard(u: CLArray, v: CLArray, w: CLArray) -> CLArray:
    return divide_or_zero(_total(u != v, w), _total(u | v, w))


def _canberra(u: CLArray, v: CLArray, w: CLArray | None) -> CLArray:
    return _total(divide_or_zero(abs(u - v), abs(u) + abs(v)), w)


def _braycurtis(u: CLArray, v: CLArray, w: CLArray | None) -> CLArray:
    apart, together = _total(abs(u - v), w), _total(abs(u + v), w)
    return where(together == 0, stop_gradient(apart / together), divide_or_zero(apart, together))


def _mahalanobis(u: CLArray, v: CLArray, inverse: CLArray) -> CLArray:
    apart, d = u - v, len(inverse)
    if d <= MOST_COLUMNS_OF_A_FUSED_FORM:
        squared = side_product(apart[..., :, None] * inverse, apart[..., None, :]).sum((-2, -1))
    else:
        squared = side_product(apart @ inverse, apart).sum(-1)
    # Only rounding may make that negative. A matrix that does so gives NaN.
    size = _total(square(apart), abs(inverse.diagonal())) * d
    is_rounding = (squared <= 0) & (-squared <= size * (d * np.finfo(u.dtype).eps)) & (u != v).any(-1)
    return root_of_squares(where(is_rounding, 0, squared))


def _directions(x: CLArray, w: CLArray | None) -> CLArray:
    x = x / stop_gradient(abs(x).max(-1, keepdims=True, initial=0))  # so that the squares stay in range
    return x / _length(x, w)[:, None]


def _centred_directions(x: CLArray, w: CLArray | None) -> CLArray:
    x = x - x[:, :1]  # exact far from the origin, where the mean is not
    return _directions(x - _mean(x, w)[:, None], w)


class Metric(NamedTuple):
    between: Callable[..., CLArray]  # takes the points, the weights or their like, and a power
    prepare: Callable[..., CLArray] = lambda x, *_: x  # done once for each point
    option: str = "w"
    only_compares: bool = False  # so the points keep their dtype, and the weights give the result's


METRICS = {
    "braycurtis": Metric(_braycurtis),
    "canberra": Metric(_canberra),
    "chebyshev": Metric(_chebyshev),
    "cityblock": Metric(_cityblock),
    "correlation": Metric(_of_directions, _centred_directions),
    "cosine": Metric(_of_directions, _directions),
    "euclidean": Metric(_euclidean),
    "hamming": Metric(_hamming, only_compares=True),
    "jaccard": Metric(_jaccard, lambda x, w: x != 0, only_compares=True),
    "mahalanobis": Metric(_mahalanobis, option="VI"),
    "minkowski": Metric(_minkowski),
    "seuclidean": Metric(lambda u, v, variances: _euclidean(u, v, 1 / variances), option="V"),
    "sqeuclidean": Metric(_sqeuclidean),
}
