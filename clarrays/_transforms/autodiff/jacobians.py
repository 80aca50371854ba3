"""`jacrev`, `jacfwd` and `hessian`: one pass in either direction, batched over all the unit vectors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex, is_real_float
from clarrays._core.trees import leaves, tree_map, with_leaves, without_kept_zeros
from clarrays._core.views import as_scalar
from clarrays._primitives.map.filling import counting
from clarrays._transforms.autodiff.gradients import Recording, differentiable_copy, with_chosen
from clarrays._transforms.autodiff.tangents import pushed_forward
from clarrays._transforms.batching.vmap import mapped
from clarrays._transforms.wrappers import P, Transformed, Wrapper


def jacrev(f: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Wrapper[P, Any]:
    """A function that returns the Jacobian of `f`'s real result, by reverse mode. It suits few results.

    The Jacobian has the axes of the result and then those of the positional argument `argnums`. It is nested as the
    result is, with each leaf nested as the argument is, or as a tuple of them. With `has_aux`, `f` returns `(result,
    aux)`, and the new function `(jacobian, aux)`.
    """
    argnums = copy(argnums)

    def jacobian(*arguments: Any, **options: Any) -> Any:
        recording = Recording("jacrev", *with_chosen("jacrev", f, argnums, arguments, options), has_aux)
        results = _real_leaves(recording.result, "jacrev: the result must be real floats", "jacfwd")
        rows = mapped(partial(recording.pull_back, once=True), 0, 0, draws_apart=False)(_unit_vectors(results))
        blocks = [
            tree_map(lambda x, part=part, y=y: as_scalar(x[part].reshape(y.shape + x.shape[1:])), rows)  # type: ignore[misc]
            for part, y in zip(_parts(results), results, strict=True)
        ]
        found = with_leaves(recording.result, [x if np.ndim(argnums) else x[0] for x in blocks])
        return (found, recording.returned[1]) if has_aux else found

    return Transformed(jacobian, jacrev, f, argnums, has_aux)


def jacfwd(f: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Wrapper[P, Any]:
    """A function that returns the Jacobian of `f` for real arguments, by forward mode. It suits few inputs.

    Its arguments and its result are those of `jacrev`.
    """
    argnums = copy(argnums)

    def jacobian(*arguments: Any, **options: Any) -> Any:
        of_chosen, given = with_chosen("jacfwd", f, argnums, arguments, options)
        primals = tree_map(partial(differentiable_copy, "jacfwd"), without_kept_zeros(given, "jacfwd"))
        inputs = _real_leaves(primals, "jacfwd: the arguments must be real floats", "jacrev")

        def push(directions: Sequence[CLArray]) -> Any:
            _, tangents, *aux = pushed_forward("jacfwd", of_chosen, primals, with_leaves(primals, directions), has_aux)
            return tangents, aux

        def blocks(columns: CLArray) -> Any:
            own = zip(_parts(inputs), inputs, strict=True)
            found = with_leaves(
                primals, [as_scalar(columns[..., part].reshape(columns.shape[:-1] + x.shape)) for part, x in own]
            )
            return found if np.ndim(argnums) else found[0]

        columns, aux = mapped(push, 0, (-1, None), draws_apart=False)(_unit_vectors(inputs))
        return (tree_map(blocks, columns), *aux) if has_aux else tree_map(blocks, columns)

    return Transformed(jacobian, jacfwd, f, argnums, has_aux)


def hessian(f: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Wrapper[P, Any]:
    """A function that returns the second derivatives of `f`: `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(f, argnums, has_aux), argnums, has_aux)


def _real_leaves(tree: Any, requirement: str, other: str) -> list[CLArray]:
    found = leaves(tree)
    if not found:
        raise ValueError(f"{requirement}, but there are no arrays")
    for x in found:
        if not is_real_float(x.dtype):
            advice = f"; use {other}, or its real and imaginary parts" if is_complex(x.dtype) else ""
            raise TypeError(f"{requirement}, not {x.dtype}{advice}")
    return found


def _parts(arrays: Sequence[CLArray]) -> list[slice]:
    """Where each array's elements are, when those of all are counted in turn."""
    return list(itertools.starmap(slice, pairwise(itertools.accumulate((x.size for x in arrays), initial=0))))


def _unit_vectors(arrays: Sequence[CLArray]) -> list[CLArray]:
    """For each array, a stack with an item for each element of them all, which is one there and zero elsewhere."""
    parts = _parts(arrays)
    stacks = []
    for x, part in zip(arrays, parts, strict=True):
        numbers = counting(x.device, parts[-1].stop)
        stacks.append((numbers[:, None] == numbers[part]).astype(x.dtype).reshape(len(numbers), *x.shape))
    return stacks
