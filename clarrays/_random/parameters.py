"""Converts a distribution's parameters, and refuses bad ones on the side where they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from clarrays._codegen.scalar import flat
from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, FLOAT32, FLOAT64, INT64, kind_of
from clarrays._core.host_reads import refuse_if
from clarrays._core.saved import watchers_of
from clarrays._core.stack import innermost_scope
from clarrays._core.traced_number import SCALAR_TYPES, computed
from clarrays._core.views import layout_of, offset_of
from clarrays._numpy.arguments import device_of
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.operands import on_its_side
from clarrays._numpy.ufuncs.ufunc import helper
from clarrays._random.distribution import Distribution
from clarrays._random.domains import Domain
from clarrays._runtime.device import Device
from clarrays._transforms.autodiff.gradients import stop_gradient

_NO_FLOAT64 = "in float32, which this device computes in"


def checked(distribution: Distribution, given: Sequence[Any], device: Device) -> list[Any]:
    """Each of `given` as a parameter, if they also satisfy the distribution's relation."""
    name, domains = distribution.name, distribution.parameters
    # As in NumPy, NaN is refused only where the result cannot hold it.
    parameters = [
        as_parameter(name, label, x, domain, device, admits_nan=not distribution.is_discrete)
        for (label, domain), x in zip(domains.items(), given, strict=True)
    ]
    if not (relation := distribution.relation):
        return parameters
    rule = f"{name}: the parameters must satisfy {relation.condition.replace('&&', 'and')}"
    if device_of(parameters):
        widened = [
            asarray(x, int if domain.is_count else float, device=device) if isinstance(x, CLArray | np.ndarray) else x
            for x, domain in zip(parameters, domains.values(), strict=True)
        ]
        refuse_if(relation.is_broken(*widened), rule)
    elif np.any(relation.is_broken(*parameters)):
        raise ValueError(f"{rule}, but are {parameters}")
    elif not device.has_float64 and np.any(relation.is_broken(*(computed(_rounded, x) for x in parameters))):
        raise ValueError(f"{rule}, but {parameters} do not {_NO_FLOAT64}")
    return parameters


def as_parameter(operation: str, name: str, x: Any, domain: Domain, device: Device, *, admits_nan: bool = False) -> Any:
    """`x`, if it lies in `domain`. Host data becomes a Python number, or int64 or float64 in NumPy."""
    if domain.is_count and isinstance(x, list | tuple) and not device_of(x):
        x = np.asarray(x, INT64)  # NumPy truncates floats in a list, but refuses an array of them
    elif type(x) not in SCALAR_TYPES:
        x = on_its_side(x)
        x = x.item() if isinstance(x, np.ndarray) and not x.ndim else x
    is_array = isinstance(x, CLArray | np.ndarray)
    dtype = x.dtype if is_array else np.dtype(x.__class__)
    if kind_of(dtype) not in ("biu" if domain.is_count and is_array else "biuf"):
        wanted, found = "integers" if domain.is_count else "reals", dtype if is_array else repr(x)
        raise TypeError(f"{operation}: {name} must hold {wanted}, not {found}")
    if isinstance(x, CLArray):
        _check_on_device(f"{operation}: {name} must be {domain}", x, domain, admits_nan)
        return x
    if is_array:
        x = x.astype(INT64 if domain.is_count else FLOAT64, copy=False)
    elif not domain.is_count:
        x = computed(float, x)
    elif abs(x) < 2**63:
        x = int(x)
    else:
        raise (OverflowError if x == x else ValueError)(f"{operation}: {name} must fit in int64, but is {x}")
    if (bad := _first(x, domain.excludes(x, admits_nan=admits_nan))) is not None:
        raise ValueError(f"{operation}: {name} must be {domain}, not {bad}")
    if not device.has_float64 and not domain.is_count:
        rounded = computed(_rounded, x)
        is_lost = domain.excludes(rounded, admits_nan=True) | ((abs(rounded) == np.inf) & (abs(x) < np.inf))
        if (bad := _first(x, is_lost)) is not None:
            raise ValueError(f"{operation}: {name} is out of range, as {bad} is {_rounded(float(bad))} {_NO_FLOAT64}")
    return x


def _first(x: Any, is_chosen: Any) -> Any:
    """The first chosen element of a number or a NumPy array, or None."""
    if isinstance(x, np.ndarray):
        return x[is_chosen][0] if np.any(is_chosen) else None
    return x if is_chosen else None


def _rounded(x: Any) -> Any:
    """Host data as a device without float64 sees it. Such a device may also take denormals for zero."""
    if np.result_type(x) != FLOAT64:
        return x
    with np.errstate(over="ignore", under="ignore"):
        rounded = np.where(abs(x) < float(np.finfo(FLOAT32).tiny), 0, np.asarray(x, FLOAT32)).astype(FLOAT64)
    return rounded if rounded.ndim else float(rounded)


def _check_on_device(rule: str, x: CLArray, domain: Domain, admits_nan: bool) -> None:
    if admits_nan and not domain.bounds:
        return
    find_outside = _outside(domain, admits_nan)
    if innermost_scope():
        refuse_if(find_outside(x), rule)
        return
    # The answer is kept until the array is written to, so that further draws from it need no wait.
    facts, view = watchers_of(x).facts, (layout_of(x), offset_of(x))
    if facts.get((domain, admits_nan)) != view:
        if (is_outside := find_outside(x)).any():
            raise ValueError(f"{rule}, not {stop_gradient(x)[is_outside][0].item()}")
        facts[domain, admits_nan] = view


@cache
def _outside(domain: Domain, admits_nan: bool) -> Callable[..., CLArray]:
    """`domain.excludes` as one kernel, in the type that the draw converts the parameter to."""
    code = f"!({' && '.join(domain.conditions('x')) or 'x == x'})" + " && x == x" * admits_nan
    return helper("is_outside", lambda *_: [INT64 if domain.is_count else FLOAT64, BOOL], {"if": code}, flat)
