"""The methods `at`, `reduce`, `reduceat`, `accumulate` and `outer` of ufuncs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import inferred, is_boolean
from clarrays._numpy.arguments import as_axes, device_of, unwrapped
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import full
from clarrays._numpy.indexing.accumulation import apply_at
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.manipulation.shapes import broadcast_to, expand_dims, moveaxis
from clarrays._numpy.mathematics.cumulative import cumprod, cumsum
from clarrays._numpy.operands import as_arrays, as_mask
from clarrays._numpy.ordering.searching import where as select
from clarrays._numpy.statistics import reductions
from clarrays._numpy.ufuncs.segments import reduce_at
from clarrays._numpy.ufuncs.ufunc import Ufunc

# The ufuncs whose `reduce` or `accumulate` has a kernel of its own.
_REDUCTIONS: dict[str, Callable[..., CLArray]] = {
    "add": reductions.sum,
    "multiply": reductions.prod,
    "maximum": reductions.max,
    "minimum": reductions.min,
}
_SCANS = {"add": cumsum, "multiply": cumprod}
# These may combine their terms in any order, so they need few launches. The rest take one for each step along the axis.
_REORDERABLE = {
    *_REDUCTIONS,
    *("fmax", "fmin", "logaddexp", "logaddexp2", "hypot", "gcd"),
    *(f"{kind}_{name}" for kind in ("logical", "bitwise") for name in ("and", "or", "xor")),
}


class UfuncMethods:
    """These are copied to `Ufunc`, so each `self` is one."""

    def at(self: Any, x: CLArray, indices: Any, values: Any = None, /) -> None:
        """Do `x[indices] = self(x[indices], values)` in place, once for every occurrence of an index.

        `add`, `subtract`, `multiply`, `maximum` and `minimum` combine the updates of one element in parallel. For them,
        floats into integers are a `TypeError`, and outside `clarrays.deterministic()` the last bits of floats may
        differ between runs. Every other ufunc applies an element's updates one after the other, as NumPy does.
        """
        apply_at(self, x, indices, values)

    def reduce(
        self: Any,
        array: Any,
        axis: Any = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> CLArray:
        """Combine the elements along `axis` with this ufunc, so that `add.reduce` is a sum.

        A ufunc whose terms cannot be reordered, such as `subtract`, takes one kernel launch for each step along the
        axis.
        """
        return _reduce(self, array, axis, dtype, out, keepdims, initial, where)

    def reduceat(
        self: Any, array: Any, indices: Any, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None
    ) -> CLArray:
        """`reduce` over each slice `indices[i] : indices[i + 1]` along `axis`. The last one runs to the end.

        An empty slice gives the element at `indices[i]`. A ufunc whose terms cannot be reordered, such as `subtract`,
        has one work-item step through each slice, and has no gradient.
        """
        return _reduceat(self, array, indices, axis, dtype, out)

    def accumulate(self: Any, array: Any, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None) -> CLArray:
        """The running results of this ufunc along `axis`, so that `add.accumulate` is a cumulative sum."""
        return _accumulate(self, array, axis, dtype, out)

    def outer(self: Any, a: Any, b: Any, /, **options: Any) -> CLArray:
        """This ufunc applied to every pair of an element of `a` and one of `b`, with shape `a.shape + b.shape`."""
        return _outer(self, a, b, options)


def _builtin_name(ufunc: Ufunc) -> str | None:
    return None if ufunc._scalar.is_users else ufunc.__name__


def _terms(ufunc: Ufunc, method: str, array: Any, dtype: Any) -> CLArray:
    """`array`, cast to the dtype of the ufunc's result, since each result is the next step's input."""
    if (ufunc.nin, ufunc.nout) != (2, 1):
        raise ValueError(f"{ufunc.__name__}.{method}: only a function of two inputs and one result has this method")
    x = asarray(array, dtype)
    result = ufunc._scalar.dtypes([x.dtype] * 2, None, None, "same_kind")[-1]
    if is_boolean(result) and not is_boolean(x.dtype) and not ufunc.__name__.startswith("logical"):
        raise TypeError(f"{ufunc.__name__}.{method}: its result is boolean, so it cannot go on with {x.dtype}")
    return x.astype(inferred(result, x.device), copy=False)


def _reduce(
    ufunc: Ufunc, array: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, initial: Any, where: Any
) -> CLArray:
    name = f"{ufunc.__name__}.reduce"
    if own := _REDUCTIONS.get(_builtin_name(ufunc) or ""):
        array, options = (
            (array, {"dtype": dtype}) if own in (reductions.sum, reductions.prod) else (asarray(array, dtype), {})
        )
        result: CLArray = own(array, axis, out=out, keepdims=keepdims, initial=initial, where=where, **options)
        return result
    x, in_any_order = _terms(ufunc, "reduce", array, dtype), _builtin_name(ufunc) in _REORDERABLE
    axes = as_axes(axis, x.ndim) if x.ndim else ()
    if len(axes) > 1 and not in_any_order:
        raise ValueError(f"{name}: its terms cannot be reordered, so it takes one axis at most")
    kept = [size for place, size in enumerate(x.shape) if place not in axes]
    shape = math.prod(x.shape[place] for place in axes), *kept
    terms, mask = (
        moveaxis(broadcast_to(y, x.shape), axes, range(len(axes))).reshape(shape)
        for y in (x, as_mask(name, where, x.device))
    )
    first = ufunc.identity if initial is None else initial
    if first is None and (where is not True or not len(terms)):
        raise ValueError(f"{name}: it has no identity, so an empty or masked axis needs `initial`")
    total = None if first is None else full(kept, np.asarray(first).astype(x.dtype), x.dtype, device=x.device)
    if in_any_order and len(terms) and (where is True or ufunc.identity is not None):
        terms = terms if where is True else select(mask, terms, np.asarray(ufunc.identity).astype(x.dtype))
        while (count := len(terms)) > 1:
            pairs = ufunc(terms[: count // 2], terms[count // 2 : count // 2 * 2])
            terms = concatenate([pairs, terms[-1:]]) if count % 2 else pairs
        where = True
    for step in range(len(terms)):
        term = terms[step, ...]
        combined = term.copy() if total is None else ufunc(total, term)
        total = combined if where is True else select(mask[step, ...], combined, total)
    assert total is not None
    return deliver(name, expand_dims(total, axes) if keepdims else total, out)


def _reduceat(ufunc: Ufunc, array: Any, indices: Any, axis: int, dtype: Any, out: Any) -> CLArray:
    name, own = f"{ufunc.__name__}.reduceat", _builtin_name(ufunc)
    x = asarray(array, device=device_of([array, indices]))
    x = _terms(ufunc, "reduceat", x, reductions.accumulator(x, dtype, unwrapped(out)) if own in _SCANS else dtype)
    loop = ufunc._scalar.dtypes([x.dtype] * 2, None, None, "same_kind")
    if any(inferred(each, x.device) != x.dtype for each in loop):
        raise TypeError(f"{name}: it does not combine two values of {x.dtype} into a third")
    return deliver(name, reduce_at(ufunc, x, indices, axis, own in _REORDERABLE), out)


def _accumulate(ufunc: Ufunc, array: Any, axis: int, dtype: Any, out: Any) -> CLArray:
    axis = normalize_axis_index(axis, np.ndim(array))
    if own := _SCANS.get(_builtin_name(ufunc) or ""):
        result: CLArray = own(array, axis, dtype, out)
        return result
    result = _terms(ufunc, "accumulate", array, dtype).copy()
    terms = moveaxis(result, axis, 0)
    if _builtin_name(ufunc) in _REORDERABLE:
        _scan_in_place(ufunc, terms)
    else:
        for step in range(1, len(terms)):
            terms[step] = ufunc(terms[step - 1, ...], terms[step, ...])
    return deliver(f"{ufunc.__name__}.accumulate", result, out)


def _scan_in_place(ufunc: Ufunc, terms: CLArray) -> None:
    """Combine neighbours in pairs and scan those, which gives the odd positions. The even ones follow from them."""
    if len(terms) > 1:
        odd, even = terms[1::2], terms[2::2]
        odd[...] = ufunc(terms[:-1:2], odd)
        _scan_in_place(ufunc, odd)
        even[...] = ufunc(odd[: len(even)], even)


def _outer(ufunc: Ufunc, a: Any, b: Any, options: dict[str, Any]) -> CLArray:
    if (ufunc.nin, ufunc.nout) != (2, 1):
        raise ValueError(f"{ufunc.__name__}.outer: only a function of two inputs and one result has this method")
    a, b = as_arrays([a, b])
    return ufunc(a[(..., *[None] * b.ndim)], b, **options)
