"""`custom_vjp`: a user's own gradient rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import update_wrapper
from types import MethodType
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_inexact
from clarrays._core.op import Backward, Op
from clarrays._core.saved import Saved
from clarrays._core.stack import active_trace
from clarrays._core.tape import Entry, Region, tapes_following
from clarrays._core.trees import leaves, leaves_matching, tree_map, with_leaves
from clarrays._transforms.autodiff.sweep import as_gradient, zeros_for


class custom_vjp:
    """A decorator that lets you give a function your own gradient rule, by calling its `defvjp`.

    The function must not write to its arguments, and must take every differentiated array as a positional argument.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = function
        self._name = getattr(function, "__name__", "the function")
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """Set the function's gradient rule.

        `forward(*arguments)` returns `(result, residuals)`. `backward(residuals, g)` returns a tuple of one
        gradient for each positional argument, in which None stands for zero. `g` is the gradient of the result, and
        `residuals` is whatever `backward` needs from the forward pass.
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
        returned = forward(*tree_map(tape.unseen, arguments), **options)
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
        targets = tape.targets(leaves(result))
        kept = [Saved(x) if isinstance(x, CLArray) else _copied(x) for x in leaves(residuals)]
        outlines = (tree_map(lambda _: 0, tree) for tree in (arguments, result, residuals))
        tape.entries.append(Entry(_UsersRule(self._name, backward, targets, *outlines), sources, targets, kept))
        return result


def _copied(x: Any) -> Any:
    return x.copy("K") if isinstance(x, CLArray | np.ndarray) else x


@dataclass(frozen=True, eq=False)
class _UsersRule(Op):
    """One call of a `custom_vjp` function on the tape. Its `backward` passes the residuals to the user's rule."""

    name: str
    rule: Callable[..., Any]
    targets: Sequence[Region | None]
    argument_structure: Any
    result_structure: Any
    residual_structure: Any

    def backward(self, call: Backward) -> None:
        # Gradients are copied going into the rule and coming out, as it may write to them, now or in its next call.
        gradients = (
            target and (zeros_for(target) if gradient is None else gradient.copy("K"))
            for target, gradient in zip(self.targets, call.gradients, strict=True)
        )
        what = f"what the backward rule of {self.name} returns"
        residuals = with_leaves(self.residual_structure, call.inputs)
        returned = self.rule(residuals, with_leaves(self.result_structure, gradients))
        if returned is None:
            raise ValueError(f"{what} must be a tuple of one gradient an argument, not None")
        for position, gradient in enumerate(leaves_matching(self.argument_structure, returned, what)):
            if call.wants(position) and gradient is not None:
                call.accumulate(position, as_gradient(_copied(gradient), call.layout(position), None, what))
