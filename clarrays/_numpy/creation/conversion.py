"""Turning data into arrays, and arrays into other dtypes and memory orders."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray, allocate, upload
from clarrays._core.bind import bind
from clarrays._core.dtypes import DType, inferred, is_complex, kind_of, requested, requested_or_default
from clarrays._core.layout import Shape, as_order, contiguous, require_rank
from clarrays._core.traced_number import is_per_call
from clarrays._core.views import as_ndarray, as_scalar, is_scalar, layout_of
from clarrays._numpy.arguments import device_of, on_host, taken_in
from clarrays._numpy.data_types import result_type
from clarrays._numpy.indexing.masked import Masked, call_on_values
from clarrays._primitives.map.filling import ASSIGN, filled
from clarrays._runtime.selection import DeviceLike, find_device

# Other objects whose data is on a device already: for each test, a function of such an object and of the device that is
# asked for. It returns a `CLArray` over the same memory, and the device that the result belongs on.
other_arrays: dict[Callable[[Any], bool], Callable[[Any, DeviceLike | None], tuple[CLArray, DeviceLike | None]]] = {}


def _is_other_array(x: Any) -> bool:
    return any(takes(x) for takes in other_arrays)


def asarray(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> CLArray:
    """`a` as an array on a device. A `CLArray` is copied only if it has to be, or if `copy` is true.

    As in NumPy, a scalar such as `x.sum()` gives a new 0-d array. With `copy=False` that shares its memory.
    """
    if type(a) is not CLArray and type(a) is not np.ndarray:
        for takes, shared in other_arrays.items():
            a, device = shared(a, device) if takes(a) else (a, device)
    if not isinstance(a, CLArray) or (device is not None and find_device(device) is not a.device):
        if copy is False:
            raise ValueError("asarray: moving data to a device takes a copy; drop copy=False")
        a, dtype, copy = _moved(on_host(a), dtype, device), None, None
    elif layout_of(a).is_scalar:  # a write to the array must not reach it
        a, copy = as_ndarray(a), copy is not False
    if dtype is None and order is None and not copy:
        return a
    order = as_order(order, "K")
    if order == "A" and not copy:  # any order will do
        order = "K"
    converted = astype(a, a.dtype if dtype is None else dtype, order=order, copy=bool(copy))
    if copy is False and converted is not a:
        raise ValueError(
            f"asarray: converting {a.dtype} to {converted.dtype} in order {order!r} takes a copy; drop copy=False"
        )
    return converted


def asnumpy(a: Any, *, order: str = "C", out: np.ndarray | None = None) -> np.ndarray:
    """`a` as a NumPy array, as in CuPy. A device array is fetched, and host data is converted only if it has to be."""
    host: np.ndarray = np.asarray(on_host(asarray(a) if _is_other_array(a) else a), order=cast(Any, order))
    if out is None:
        return host
    if not isinstance(out, np.ndarray) or out.dtype != host.dtype:
        raise TypeError(f"asnumpy: out must be a NumPy array of {host.dtype}")
    if out.shape != host.shape:
        raise ValueError(f"asnumpy: out must have the shape {host.shape}, not {out.shape}")
    out[...] = host
    return out


def as_input(a: Any) -> CLArray:
    """As `asarray`, but a scalar stays as it is. For a function that returns no array that is a view of `a`."""
    return a if type(a) is CLArray else asarray(a)


def _moved(given: Any, dtype: DTypeLike | None, device: DeviceLike | None) -> CLArray:
    if isinstance(given, list | tuple) and given and _is_other_array(given[0]):
        given = [asarray(item, device=device) for item in given]
    if (nested := device_of([given])) is not None:
        return _assemble(given, dtype, nested if device is None else device)
    target = find_device(device)
    if is_per_call(given):
        return filled(target, requested_or_default(dtype, np.result_type(given), target), (), given)
    host = np.asarray(taken_in(given), None if dtype is None else requested(dtype, target))
    # An array's own float64 is asked for; a Python float's is only NumPy's default.
    choose = requested if hasattr(given, "dtype") else inferred
    return upload(target, host, choose(host.dtype, target))


def _assemble(items: Any, dtype: DTypeLike | None, device: DeviceLike) -> CLArray:
    """A sequence that holds device arrays, joined without a trip through the host."""
    parts = [asarray(as_ndarray(item) if is_scalar(item) else item, dtype, device=device) for item in items]
    shapes = dict.fromkeys(part.shape for part in parts)
    if len(shapes) > 1:
        raise ValueError(f"asarray: the items have different shapes, {', '.join(map(str, shapes))}")
    joined = allocate(find_device(device), contiguous(result_type(*parts), (len(parts), *parts[0].shape)))
    for row, part in enumerate(parts):
        joined[row] = part
    return joined


def array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = None,
    ndmin: int = 0,
    device: DeviceLike | None = None,
) -> CLArray:
    """A new array on a device with the data of `object`, and with at least `ndmin` axes.

    With `copy=None` it copies only if it has to, as `asarray` does. NumPy's `ndmax` is not supported.
    """
    require_rank(ndmin)
    result = asarray(object, dtype, order, device=device, copy=copy)
    return result if result.ndim >= ndmin else result[(None,) * (ndmin - result.ndim)]


def axis_order(x: CLArray, order: str | None) -> Shape:
    """The axes of a copy of `x` in NumPy's memory `order`, the slowest first."""
    layout, ascending, order = layout_of(x), tuple(range(x.ndim)), as_order(order, "K")
    if order == "A":
        order = "F" if layout.is_f_contiguous and not layout.is_c_contiguous else "C"
    return layout.order if order == "K" else ascending if order == "C" else ascending[::-1]


def check_cast(name: str, source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"{name}: cannot cast {source} to {target} under casting={casting!r}")
    if is_complex(source) and kind_of(target) not in "cb":
        warnings.warn(
            f"{name}: casting {source} to {target} discards the imaginary part",
            np.exceptions.ComplexWarning,
            3,
        )


def astype(
    x: Any,
    dtype: DTypeLike,
    /,
    *,
    order: str = "K",
    casting: str = "unsafe",
    copy: bool = True,
    device: DeviceLike | None = None,
) -> CLArray:
    """`x` converted to `dtype`; with `copy=False`, `x` itself if nothing would change."""
    if type(x) is Masked:
        return call_on_values(astype, x, dtype, order=order, casting=casting, copy=copy, device=device)
    if is_scalar(x):
        return as_scalar(astype(as_ndarray(x), dtype, order=order, casting=casting, copy=copy, device=device))
    if type(x) is not CLArray or device is not None:
        x = asarray(x, device=device)
    target, axes = requested(dtype, x.device), axis_order(x, order)
    if target != x.dtype:
        check_cast("astype", x.dtype, target, casting)
    elif not copy and (as_order(order, "K") == "K" or layout_of(x).is_contiguous_in(axes)):
        return x
    return bind(ASSIGN, (x,), allocate(x.device, contiguous(target, x.shape, axes)))


def copy(a: Any, order: str = "K") -> CLArray:
    """A copy of `a` on the same device. By default it keeps the memory order of `a`."""
    a = a if type(a) is Masked else as_ndarray(as_input(a))
    return astype(a, a.dtype, order=order)


def ascontiguousarray(a: Any, dtype: DTypeLike | None = None) -> CLArray:
    """`a` in C order with at least one axis, copied only if it has to be."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, dtype: DTypeLike | None = None) -> CLArray:
    """`a` in Fortran order with at least one axis, copied only if it has to be."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


_REQUIREMENTS = {
    **dict.fromkeys(["C", "C_CONTIGUOUS", "CONTIGUOUS"], "C"),
    **dict.fromkeys(["F", "F_CONTIGUOUS", "FORTRAN"], "F"),
    **{spelt: name[0] for name in ("ALIGNED", "WRITEABLE", "OWNDATA", "ENSUREARRAY") for spelt in (name, name[0])},
}


def require(a: Any, dtype: DTypeLike | None = None, requirements: Any = None) -> CLArray:
    """`a` with these flags, copied only if it has to be: "C" or "F", "W" and "O". "A" and "E" always hold."""
    if unknown := [flag for flag in requirements or () if flag.upper() not in _REQUIREMENTS]:
        raise KeyError(f"require: {unknown[0]!r} is no flag; give letters of 'CFWOAE', or a list of their names")
    flags = {_REQUIREMENTS[flag.upper()] for flag in requirements or ()}
    if flags >= {"C", "F"}:
        raise ValueError("require: ask for 'C' or 'F' order, not both")
    order = "C" if "C" in flags else "F" if "F" in flags else "A"
    a = asarray(a, dtype, order)
    return copy(a, order) if ("W" in flags and not a.flags.writeable) or ("O" in flags and not a.flags.owndata) else a


def isfortran(a: Any) -> bool:
    """Whether the array is contiguous in Fortran order, and not in C order."""
    return bool(a.flags.f_contiguous and not a.flags.c_contiguous)
