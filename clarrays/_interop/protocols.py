"""How NumPy, SciPy and Dask hand their calls on `CLArray`s to this package."""

from __future__ import annotations

import sys
import uuid
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.namespaces import counterparts
from clarrays._core.saved import watchers_of
from clarrays._core.views import offset_of
from clarrays._numpy.arguments import DIRECT_TYPES, PandasData
from clarrays._numpy.indexing.masked import Masked

# `host @= x` spells out the default axes.
_AXES_OF_IN_PLACE_PRODUCTS = [(-2, -1)] * 3, [(-1,), (-2, -1), (-1,)]


def _are_known(types: Iterable[type], protocol: str) -> bool:
    """Whether we should handle these types. An array such as xarray's or Dask's may wrap ours, and handles the call."""
    others = (kind for kind in types if kind not in DIRECT_TYPES and kind not in (np.ndarray, Masked))
    return all(not hasattr(kind, protocol) or issubclass(kind, PandasData) for kind in others)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    name = ufunc.__name__
    is_scipys = getattr(np, name, None) is not ufunc
    if is_scipys and not hasattr(sys.modules.get("scipy.special"), name):
        return NotImplemented
    is_special = is_scipys and name not in ("cbrt", "exp2", "expm1", "log1p")
    ours = getattr(counterparts["scipy.special" if is_special else "numpy"], name, None)
    if not hasattr(ours, method) or not _are_known(map(type, [*inputs, *options.get("out", ())]), "__array_ufunc__"):
        register_with_dask()
        return NotImplemented
    if ufunc is np.matmul and options.get("axes") in _AXES_OF_IN_PLACE_PRODUCTS:
        del options["axes"]
    return getattr(ours, method)(*inputs, **options)


def call_function(function: Callable[..., Any], types: Iterable[type], arguments: Any, options: Any) -> Any:
    ours = getattr(counterparts.get(function.__module__), function.__name__, None)
    if ours is None or ours is function or not _are_known(types, "__array_function__"):
        register_with_dask()
        return NotImplemented
    return ours(*arguments, **options)


def register_with_dask() -> None:
    """Once Dask's arrays are in use, makes `CLArray` one of their chunk types. It never imports Dask."""
    if hasattr(sys.modules.get("dask.array"), "register_chunk_type"):
        _register()


@cache
def _register() -> None:
    from dask.array import register_chunk_type
    from dask.array.dispatch import percentile_lookup
    from dask.sizeof import sizeof

    register_chunk_type(CLArray)
    percentile_lookup.register(CLArray, percentile_lookup.dispatch(np.ndarray))
    sizeof.register(CLArray, lambda x: x.nbytes)


def dask_token(x: CLArray) -> tuple[Any, ...]:
    """A key by which Dask identifies the values of `x` without fetching them. A write to `x` changes the key."""
    register_with_dask()
    return watchers_of(x).facts.setdefault("token", uuid.uuid4().hex), x.dtype.str, x.shape, x.strides, offset_of(x)
