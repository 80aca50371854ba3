"""`grad`, `value_and_grad`, `vjp` and `stop_gradient`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import is_inexact, is_real_float
from clarrays._core.layout import Role, as_integers
from clarrays._core.op import users_rule
from clarrays._core.stack import adopted
from clarrays._core.tape import Tape, residuals_of, with_residuals
from clarrays._core.traced_number import current_call
from clarrays._core.trees import (
    leaves,
    leaves_matching,
    outline,
    require_declared_arrays,
    tree_map,
    with_leaves,
    without_kept_zeros,
)
from clarrays._core.unsized import Unsized
from clarrays._core.views import in_role, role_of
from clarrays._primitives.map.filling import DETACH, filled
from clarrays._transforms.autodiff.sweep import Sweep
from clarrays._transforms.wrappers import P, Transformed, Wrapper


class Recording:
    """One call of a function, on a tape."""

    def __init__(self, name: str, function: Callable[..., Any], arguments: tuple[Any, ...], has_aux: bool) -> None:
        require_declared_arrays(arguments, name)
        # Copies have storages of their own, so arguments that alias each other or a constant stay apart.
        copies = tree_map(lambda x: differentiable_copy(name, x), without_kept_zeros(arguments, name))
        self.structure = outline(copies)
        tape = Tape()

        def call() -> None:
            self._arguments = [tape.follow(x) for x in leaves(copies)]
            self.returned = function(*copies)
            self.result = split_aux(name, self.returned, has_aux)
            self._results = [tape.region(adopted(x)) for x in leaves(self.result)]

        self._entries = tape.record(call)

    def pull_back(self, cotangents: Sequence[Any], *, once: bool) -> tuple[Any, ...]:
        return self._swept(_popped(self._entries) if once else reversed(self._entries), cotangents)

    def residuals(self) -> list[Any]:
        """The arrays and traced numbers that the backward pass reads."""
        return residuals_of(self._entries)

    def pull_back_with(self, residuals: Sequence[Any], cotangents: Sequence[Any]) -> tuple[Any, ...]:
        """The gradients for another call that took the same path, and left these `residuals`."""
        return self._swept(reversed(with_residuals(self._entries, residuals)), cotangents)

    def _swept(self, entries: Iterator[Any], cotangents: Sequence[Any]) -> tuple[Any, ...]:
        sweep = Sweep()
        for region, cotangent in zip(self._results, cotangents, strict=True):
            sweep.add_cotangent(region, cotangent)
        copy_context().run(sweep.run, entries)  # so that Ctrl-C leaves none of its settings behind
        found = (in_role(sweep.gradient(region), region.layout.role) for region in self._arguments)
        gradients: tuple[Any, ...] = with_leaves(self.structure, found)
        return gradients


def _popped(entries: list[Any]) -> Iterator[Any]:
    """The entries, last first. Each is removed from the list, so that its saved arrays can be freed."""
    while entries:
        yield entries.pop()


def differentiable_copy(name: str, x: Any) -> CLArray:
    role = role_of(x) if isinstance(x, CLArray) else Role.ARRAY if isinstance(x, np.ndarray) else Role.SCALAR
    copy = in_role(CLArray(x, copy=True), role)
    if not is_inexact(copy.dtype):
        raise TypeError(
            f"{name}: cannot differentiate with respect to an argument of dtype {copy.dtype}; "
            "convert it to a float, or leave it out of argnums"
        )
    return copy


def with_chosen(
    name: str, function: Callable[..., Any], argnums: Any, arguments: Sequence[Any], options: Mapping[str, Any]
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """`function` as one of only the arguments `argnums`, and their values in this call."""
    chosen, count = as_integers(argnums), len(arguments)
    if not all(-count <= place < count for place in chosen):
        raise TypeError(f"{name}: argnums is {argnums}, but the call has {count} positional arguments")
    places = [place % count for place in chosen]
    if len(set(places)) < len(places):
        raise ValueError(f"{name}: argnums names an argument twice: {argnums}")

    def of_chosen(*copies: Any) -> Any:
        replaced = dict(zip(places, copies, strict=True))
        return function(*(replaced.get(place, given) for place, given in enumerate(arguments)), **options)

    return of_chosen, tuple(arguments[place] for place in places)


def split_aux(name: str, returned: Any, has_aux: bool) -> Any:
    """The result, without any `aux`, checked to hold only arrays."""
    if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise TypeError(f"{name}: with has_aux=True the function must return a pair (result, aux)")
    result = returned[0] if has_aux else returned
    for x in leaves(result):
        if not isinstance(x, CLArray):
            raise TypeError(f"{name}: the function must return CLArrays, not {type(x).__name__}")
    return result


def vjp(function: Callable[..., Any], *arguments: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Call `function(*arguments)`, and return `(result, pullback)` for its vector-Jacobian products.

    `pullback(g)` takes a gradient `g` shaped like the result, and returns a tuple with the gradient of each argument.
    It may be called many times. With `has_aux`, `function` returns `(result, aux)`, and `vjp` returns `(result,
    pullback, aux)`.
    """
    recording = Recording("vjp", function, arguments, has_aux)
    structure, made_in = outline(recording.result), current_call()

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        if made_in is not current_call():  # `jit` has not seen the keys and static fields that the gradients get
            users_rule(partial(with_leaves, recording.structure))
        return recording.pull_back(leaves_matching(structure, cotangent, "the cotangent"), once=False)

    return (recording.result, pullback, recording.returned[1]) if has_aux else (recording.result, pullback)


def value_and_grad(
    function: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Wrapper[P, tuple[Any, Any]]:
    """A function that returns both `function`'s real, 0-dimensional result and its gradient.

    The gradient is taken for the positional argument `argnums`, or for each of a tuple of them. With `has_aux`,
    `function` returns `(result, aux)`, and the new one `((result, aux), gradient)`.
    """
    argnums = as_integers(argnums) if np.ndim(argnums) else as_integers(argnums)[0]

    def differentiated(*arguments: Any, **options: Any) -> tuple[Any, Any]:
        of_chosen, given = with_chosen("grad", function, argnums, arguments, options)
        recording = Recording("grad", of_chosen, given, has_aux)
        value = recording.result
        if not isinstance(value, CLArray) or value.ndim or not is_real_float(value.dtype):
            found = f"{value.dtype} of shape {value.shape}" if isinstance(value, CLArray) else type(value).__name__
            raise TypeError(
                f"grad: the function must return a real 0-dimensional array, not {found}; sum it, or use vjp"
            )
        gradients = recording.pull_back([filled(value.device, value.dtype, (), 1)], once=True)
        return recording.returned, gradients if np.ndim(argnums) else gradients[0]

    return Transformed(differentiated, value_and_grad, function, argnums, has_aux)


def grad(function: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Wrapper[P, Any]:
    """A function that returns the gradient of `function`'s real, 0-dimensional result.

    The gradient is taken for the positional argument `argnums`, or for each of a tuple of them, and is
    nested as that argument is. `function` works on copies of those arguments. With `has_aux`, `function`
    returns `(result, aux)`, and the new one `(gradient, aux)`.
    """
    both = value_and_grad(function, argnums, has_aux)

    def gradient(*arguments: Any, **options: Any) -> Any:
        value, gradients = both(*arguments, **options)
        return (gradients, value[1]) if has_aux else gradients

    return Transformed(gradient, grad, function, argnums, has_aux)


def stop_gradient(x: Any) -> Any:
    """A copy of an array, or of nested arrays, that counts as a constant for every gradient."""
    return tree_map(_detached, x)


def _detached(leaf: Any) -> Any:
    if isinstance(leaf, Unsized):
        return leaf._with(_detached(leaf._values))
    return in_role(bind(DETACH, (leaf,)), role_of(leaf)) if isinstance(leaf, CLArray) else leaf
