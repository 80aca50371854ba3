"""`custom_vjp`, which turns a call with nested arguments into one of arrays alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.dtypes import is_inexact
from clarrays._core.op import users_rule
from clarrays._core.stack import active_trace, innermost_scope, open_transforms
from clarrays._core.traced_number import current_call
from clarrays._core.trees import (
    holds_no_values,
    is_passed_whole,
    is_record,
    leaves,
    leaves_matching,
    outline,
    reachable_from,
    tree_map,
)
from clarrays._core.unsized import Unsized
from clarrays._transforms.captures.bodies import stateless
from clarrays._transforms.custom_rules.rules import Rules, called, needs_rules
from clarrays._transforms.wrappers import Wrapper

_ARRAY = object()  # holds an array's place in a tree


class custom_vjp(Wrapper):
    """A decorator that lets you give a function your own gradient rule, by calling its `defvjp`.

    The function must not write to its arguments, and must take every differentiated array as a positional argument.
    As a method, it passes `self` first, to the rules as well.
    """

    __slots__ = ("_name", "_rules")

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._name = getattr(function, "__name__", "the function")
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """Set the function's gradient rule.

        `forward(*arguments)` returns `(result, residuals)`. `backward(residuals, g)` returns a tuple of one
        gradient for each positional argument, in which None stands for zero. `g` is the gradient of the result, and
        `residuals` is whatever `backward` needs from the forward pass.
        """
        self._rules = forward, backward

    def _recipe(self) -> tuple[Any, ...]:
        return *super()._recipe(), {"_rules": self._rules}

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if trace := active_trace():
            trace.has_custom_rules = True
        if not open_transforms:
            return self._function(*arguments, **options)
        if any(isinstance(x, CLArray) and is_differentiated(x) for x in leaves(options, is_passed_whole)):
            raise TypeError(f"custom_vjp: pass the arrays that {self._name} is differentiated for by position")
        for x in leaves([arguments, options], is_passed_whole):
            if isinstance(x, Unsized) and needs_rules([x._values]):
                raise x._refusal(f"is passed to {self._name}, whose custom_vjp would be given no length")
        found = leaves(arguments, _stays_whole)
        arrays = [x for x in found if isinstance(x, CLArray)]
        if not needs_rules(arrays):
            return self._function(*arguments, **options)
        call = _Call(self, arguments, options, list(filter(is_record, found)))
        results = iter(called(Rules(self._name, call.function, call.forward, call.backward), arrays))
        return tree_map(lambda x: next(results) if x is _ARRAY else x, call.result)


def _stays_whole(x: Any) -> bool:
    """Whether the rules get this very dataclass. A model is taken apart only if a transform may follow its arrays."""
    if holds_no_values(x):
        return True
    if not is_passed_whole(x):
        return False
    scope, arrays = innermost_scope(), [part for part in reachable_from(x) if isinstance(part, CLArray)]
    return not (scope and scope.batches) and not needs_rules(arrays)


class _Whole:
    """Keeps a dataclass among the residuals from being taken apart."""

    def __init__(self, record: Any) -> None:
        self.record = record


class _Call:
    """The user's three functions, as ones of the lists of arrays that are in the arguments and in the result."""

    def __init__(
        self, owner: custom_vjp, arguments: tuple[Any, ...], options: Mapping[str, Any], objects: Sequence[Any]
    ) -> None:
        self._owner, self._name, self._options = owner, owner._name, options
        self._objects = objects  # the dataclasses among the arguments that stay the same ones
        self._arguments = tree_map(_placeholder, arguments, self._is_object)
        self.result: Any = None
        self._made_in = current_call()
        self._is_repeated = bool((scope := innermost_scope()) and scope.repetitions)

    def _is_object(self, x: Any) -> bool:
        return any(x is other for other in self._objects)

    def _filled(self, arrays: Sequence[CLArray]) -> Any:
        if self._made_in is not current_call():  # a pullback runs it again, and `jit` has not seen it begin
            users_rule(partial(self._owner, self._arguments, self._options))
        remaining = iter(arrays)
        return tree_map(lambda x: next(remaining) if x is _ARRAY else x, self._arguments, self._is_object)

    def _arrays_of(self, result: Any) -> list[CLArray]:
        self.result = tree_map(_placeholder, result)
        return [x for x in leaves(result) if isinstance(x, CLArray)]

    def function(self, arrays: Sequence[CLArray]) -> list[CLArray]:
        return self._arrays_of(self._owner._function(*self._filled(arrays), **self._options))

    def forward(self, arrays: Sequence[CLArray]) -> tuple[list[CLArray], Any]:
        if self._owner._rules is None:
            raise TypeError(f"custom_vjp: {self._name} has no gradient yet; call its defvjp(forward, backward)")
        arguments, (forward, self._backward) = self._filled(arrays), self._owner._rules
        self._recorded_in = current_call()
        if self._is_repeated:  # they may run once the loop or the batch has ended, and stand for all its runs
            forward, self._backward = (stateless("custom_vjp", rule) for rule in self._owner._rules)
        returned = forward(*arguments, **self._options)
        if not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise TypeError(f"custom_vjp: the forward rule of {self._name} must return a pair (result, residuals)")
        for x in leaves(returned[0], holds_no_values):
            if not isinstance(x, CLArray) and is_inexact(np.asarray(x).dtype):
                raise TypeError(
                    f"custom_vjp: no gradient can flow through the {type(x).__name__} that {self._name} returns; "
                    "convert it with clarrays.asarray"
                )
        residuals = tree_map(
            lambda x: _Whole(x) if is_record(x) else x, returned[1], lambda x: self._is_object(x) or holds_no_values(x)
        )
        return self._arrays_of(returned[0]), residuals

    def backward(self, residuals: Any, cotangents: Sequence[Any]) -> list[Any]:
        what, remaining = f"what the backward rule of {self._name} returns", iter(cotangents)
        residuals = tree_map(lambda x: x.record if type(x) is _Whole else x, residuals)
        if self._recorded_in is not current_call():  # `jit` has not seen the objects among them go in
            users_rule(partial(self._backward, residuals))
        returned = users_rule(self._backward)(
            residuals, tree_map(lambda x: next(remaining) if x is _ARRAY else None, self.result)
        )
        if returned is None:
            raise ValueError(f"{what} must be a tuple of one gradient an argument, not None")
        model = outline(self._arguments, self._is_object)
        pairs = zip(leaves(self._arguments, self._is_object), leaves_matching(model, returned, what), strict=True)
        return [gradient for x, gradient in pairs if x is _ARRAY]


def _placeholder(x: Any) -> Any:
    return _ARRAY if isinstance(x, CLArray) else x
