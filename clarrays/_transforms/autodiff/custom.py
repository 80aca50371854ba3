"""`custom_vjp`: a user's own gradient rule."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_inexact
from clarrays._core.saved import Saved
from clarrays._core.tape import Region, Tape, tapes_following
from clarrays._core.trace import active_trace
from clarrays._core.trees import leaves, leaves_matching, tree_map, with_leaves
from clarrays._transforms.autodiff.sweep import Sweep


class custom_vjp:
    """Decorates a function that does not write to its arguments, to give it a gradient with `defvjp`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = function
        self._name = getattr(function, "__name__", "the function")
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """Set the rule.

        `forward(*arguments)` returns `(result, residuals)`. `backward(residuals, g)` returns a tuple of one
        gradient for each positional argument, in which None stands for zero.
        """
        self._rules = forward, backward

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method, it passes `self` first, to the rules as well."""
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if trace := active_trace():
            trace.has_custom_rules = True
        if tapes_following(leaves(options)):
            raise TypeError(f"custom_vjp: pass the arrays that {self._name} is differentiated for by position")
        tapes = tapes_following(leaves(arguments))
        if not tapes:
            return self._function(*arguments, **options)
        if self._rules is None:
            raise TypeError(f"custom_vjp: {self._name} has no gradient yet; call its defvjp(forward, backward)")
        forward, backward = self._rules
        # The rule serves the innermost gradient. Outer ones differentiate `forward` and `backward` themselves.
        tape = max(tapes, key=lambda tape: tape.depth)
        sources = [tape.region(x) for x in leaves(arguments)]
        returned = forward(*tree_map(lambda x: _hidden_from(tape, x), arguments), **options)
        if not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise TypeError(f"custom_vjp: the forward rule of {self._name} must return a pair (result, residuals)")
        result, residuals = returned
        if any(other.depth >= tape.depth for other in tapes_following(leaves(result))):
            raise TypeError(
                f"custom_vjp: {self._name} uses a differentiated array that is not its argument; pass it in"
            )
        for x in leaves(result):
            if not isinstance(x, CLArray) and is_inexact(np.asarray(x).dtype):
                raise TypeError(
                    f"custom_vjp: no gradient can flow through the {type(x).__name__} that {self._name} returns; "
                    "convert it with clarrays.asarray"
                )
        result = tree_map(_copied, result)  # it may be a constant
        targets = [tape.follow(x) if isinstance(x, CLArray) and is_inexact(x.dtype) else None for x in leaves(result)]
        kept = tree_map(lambda x: Saved(x) if isinstance(x, CLArray) else _copied(x), residuals)
        outlines = (tree_map(lambda _: 0, tree) for tree in (arguments, result))
        tape.entries.append(_Entry(self._name, backward, kept, sources, targets, *outlines))
        return result


def _copied(x: Any) -> Any:
    return x.copy("K") if isinstance(x, CLArray | np.ndarray) else x


def _hidden_from(tape: Tape, x: Any) -> Any:
    if tape.region(x):
        x = x.copy("K")
        tape.forget(x._storage)
    return x


class _Entry(NamedTuple):
    name: str
    rule: Callable[..., Any]
    residuals: Any
    sources: list[Region | None]
    targets: list[Region | None]
    argument_structure: Any
    result_structure: Any

    def backward(self, sweep: Sweep) -> None:
        if not any(target and target in sweep.adjoints for target in self.targets):
            return
        # Copies, as the rule may write to them.
        gradients = (target and sweep.gradient(target).copy("K") for target in self.targets)
        cotangent = with_leaves(self.result_structure, gradients)
        residuals = tree_map(lambda x: x.array if isinstance(x, Saved) else x, self.residuals)
        what = f"what the backward rule of {self.name} returns"
        returned = self.rule(residuals, cotangent)
        if returned is None:
            raise ValueError(f"{what} must be a tuple of one gradient an argument, not None")
        for source, gradient in zip(
            self.sources, leaves_matching(self.argument_structure, returned, what), strict=True
        ):
            if source:  # a copy, as the rule may write to the same array on its next call
                sweep.add_from_user(source, _copied(gradient), what)
