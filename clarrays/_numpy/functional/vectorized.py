"""`vectorize`: a function of scalars, or of small arrays, mapped over whole arrays and compiled."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.layout import Shape, broadcast_shapes
from clarrays._core.traced_number import SCALAR_TYPES
from clarrays._core.views import arranged
from clarrays._numpy.arguments import device_of
from clarrays._numpy.creation.conversion import asarray
from clarrays._transforms.batching.vmap import vmap
from clarrays._transforms.jit.jitted import jit
from clarrays._transforms.wrappers import Transformed

Cores: TypeAlias = tuple[tuple[str, ...], ...]  # the names of each array's core axes

_ARRAY = r"\((?:\w+(?:,\w+)*)?\)"
_SIGNATURE = re.compile(rf"({_ARRAY}(?:,{_ARRAY})*)->({_ARRAY}(?:,{_ARRAY})*)")


def vectorize(
    pyfunc: Callable[..., Any] | None = None,
    otypes: Any = None,
    doc: str | None = None,
    excluded: Collection[int | str] | None = None,
    cache: bool = False,
    signature: str | None = None,
) -> Any:
    """A function of arrays that applies `pyfunc` to each of their elements, with broadcasting, as one fused kernel.

    `pyfunc` is traced as under `jit`, so an `if` on a value must be written with `where` or `cond`. A `signature` such
    as "(n),(n)->()" gives it the last axes whole. Arguments whose position or name is `excluded` are passed as they
    are, and so are numbers, strings and None. `otypes` are the results' dtypes. `cache` makes no difference.
    """
    if pyfunc is None:
        return partial(vectorize, otypes=otypes, doc=doc, excluded=excluded, signature=signature)
    if not callable(pyfunc):
        raise TypeError(f"vectorize: needs a function, not {type(pyfunc).__name__}")
    dtypes, whole = None if otypes is None else tuple(map(np.dtype, otypes)), frozenset(excluded or ())
    settings = dtypes, doc, whole, cache, signature
    mapped = partial(_mapped, pyfunc, dtypes, whole, *_parsed(signature))
    compiled = jit(Transformed(mapped, vectorize, pyfunc, *settings))
    function = Transformed(partial(_on_device, compiled, whole), vectorize, pyfunc, *settings)
    function.__doc__ = doc or pyfunc.__doc__
    return function


def _parsed(signature: str | None) -> tuple[Cores | None, Cores | None]:
    if signature is None:
        return None, None
    if not (match := _SIGNATURE.fullmatch(re.sub(r"\s", "", signature))):
        raise ValueError(f"vectorize: not a valid gufunc signature: {signature!r}; one is '(m,n),(n)->(m)'")
    inputs, results = (tuple(tuple(re.findall(r"\w+", x)) for x in re.findall(_ARRAY, side)) for side in match.groups())
    return inputs, results


def _on_device(compiled: Callable[..., Any], whole: Collection[int | str], /, *positional: Any, **named: Any) -> Any:
    """To `jit`, a list would be a tree of numbers."""
    device = device_of([*positional, *named.values()])

    def converted(key: int | str, x: Any) -> Any:
        is_kept = key in whole or x is None or type(x) in (str, CLArray) or type(x) in SCALAR_TYPES
        return x if is_kept else asarray(x, device=device)

    return compiled(*map(converted, range(len(positional)), positional), **{k: converted(k, named[k]) for k in named})


def _mapped(
    function: Callable[..., Any],
    dtypes: Sequence[Any] | None,
    whole: Collection[int | str],
    cores: Cores | None,
    result_cores: Cores | None,
    /,
    *positional: Any,
    **named: Any,
) -> Any:
    given: dict[Any, Any] = dict(enumerate(positional)) | named
    operands = {key: x for key, x in given.items() if key not in whole}
    cores = ((),) * len(operands) if cores is None else cores
    if len(cores) != len(operands):
        raise TypeError(f"vectorize: the signature has {len(cores)} inputs, but the call has {len(operands)}")
    lengths: dict[str, int] = {}
    loops = {key: _loop_shape(x, core, lengths) for (key, x), core in zip(operands.items(), cores, strict=True)}
    arrays = {key: x for key, x in operands.items() if type(x) is CLArray}
    shape, device = broadcast_shapes("vectorize", list(loops.values())), device_of(list(arrays.values()))

    def of_elements(*elements: CLArray) -> Any:
        own = given | {key: x if x.ndim else x[()] for key, x in zip(arrays, elements, strict=True)}
        returned = function(*map(own.get, range(len(positional))), **{key: own[key] for key in named})
        results = [asarray(x, device=device) for x in (returned if isinstance(returned, tuple) else [returned])]
        results = _checked(results, dtypes, result_cores, lengths)
        return tuple(results) if len(results) != 1 else results[0]

    # An array takes part only in the loops along its own axes, so what does not depend on an axis is computed once.
    inputs, mapped = list(arrays.values()), of_elements
    for axis in range(-1, -len(shape) - 1, -1):
        is_along = [len(loops[key]) >= -axis and loops[key][axis] == shape[axis] for key in arrays]
        mapped = vmap(mapped, tuple(0 if along else None for along in is_along))
    for place, key in enumerate(arrays):
        loop, x = loops[key], inputs[place]
        kept = [axis for axis in range(x.ndim) if axis >= len(loop) or loop[axis] == shape[axis - len(loop)]]
        inputs[place] = arranged(x, kept)
    return mapped(*inputs)


def _loop_shape(x: Any, core: Sequence[str], lengths: dict[str, int]) -> Shape:
    """The shape of `x` before its core axes, whose lengths must agree with those that are known."""
    shape = x.shape if type(x) is CLArray else ()
    if len(shape) < len(core):
        raise ValueError(f"vectorize: shape {shape} does not have enough dimensions for the core axes {core}")
    count = len(shape) - len(core)
    for name, length in zip(core, shape[count:], strict=True):
        if lengths.setdefault(name, length) != length:
            raise ValueError(f"vectorize: inconsistent size for core dimension {name!r}: {length} vs {lengths[name]}")
    return shape[:count]


def _checked(
    results: list[CLArray], dtypes: Sequence[Any] | None, cores: Cores | None, lengths: dict[str, int]
) -> list[CLArray]:
    for name, expected in [("otypes", dtypes), ("the signature", cores)]:
        if expected is not None and len(expected) != len(results):
            raise ValueError(f"vectorize: the function returns {len(results)} results, but {name} has {len(expected)}")
    for x, core in zip(results, cores or [()] * len(results), strict=True):
        if _loop_shape(x, core, lengths):
            raise ValueError(f"vectorize: a result has shape {x.shape}, so it needs a signature with that many axes")
    return results if dtypes is None else list(map(CLArray.astype, results, dtypes))
