"""Turns a call with nested arguments, and the user's rules for it, into ones of arrays alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex, is_inexact
from clarrays._core.op import users_rule
from clarrays._core.stack import innermost_scope
from clarrays._core.traced_number import current_call
from clarrays._core.trees import (
    holds_no_values,
    is_record,
    leaves,
    leaves_like,
    leaves_matching,
    outline,
    paths,
    tree_map,
    with_leaves,
)
from clarrays._core.views import layout_of
from clarrays._transforms.autodiff.sweep import as_gradient
from clarrays._transforms.captures.bodies import stateless
from clarrays._transforms.custom_rules.pushing import PushRules
from clarrays._transforms.custom_rules.rules import Rules, called

_ARRAY = object()  # holds an array's place in a tree


class _Whole:
    """Keeps a dataclass among the residuals from being taken apart."""

    def __init__(self, record: Any) -> None:
        self.record = record


class Call:
    """The user's functions, as ones of the lists of arrays that are in the arguments and in the result."""

    decorator: str

    def __init__(
        self, owner: Any, arguments: tuple[Any, ...], options: Mapping[str, Any], objects: Sequence[Any]
    ) -> None:
        self._owner, self._name, self._options = owner, owner._name, options
        self._objects = objects  # the dataclasses among the arguments that stay the same ones
        self._arguments = tree_map(_placeholder, arguments, self._is_object)
        self.result: Any = None
        self._shapes: list[tuple[int, ...]] | None = None  # of the function's own results, once it has run
        self._made_in = current_call()
        self._is_repeated = bool((scope := innermost_scope()) and scope.repetitions)

    def on(self, arrays: Sequence[CLArray]) -> Any:
        results = iter(called(self.rules(), arrays))
        return tree_map(lambda x: next(results) if x is _ARRAY else x, self.result)

    def rules(self) -> Rules | PushRules:
        raise NotImplementedError

    def _is_object(self, x: Any) -> bool:
        return any(x is other for other in self._objects)

    def _filled(self, arrays: Sequence[CLArray]) -> Any:
        if self._made_in is not current_call():  # a pullback runs it again, and `jit` has not seen it begin
            users_rule(partial(self._owner, self._arguments, self._options))
        remaining = iter(arrays)
        return tree_map(lambda x: next(remaining) if x is _ARRAY else x, self._arguments, self._is_object)

    def _users_rules(self, definition: str) -> Sequence[Callable[..., Any]]:
        rules: Sequence[Callable[..., Any]] | None = self._owner._rules
        if rules is None:
            raise TypeError(f"{self.decorator}: {self._name} has no gradient yet; call its {definition}")
        # They may run once the loop or the batch has ended, and stand for all its runs.
        return [stateless(self.decorator, rule) for rule in rules] if self._is_repeated else rules

    def function(self, arrays: Sequence[CLArray]) -> list[CLArray]:
        result = self._owner._function(*self._filled(arrays), **self._options)
        found = [x for x in leaves(result) if isinstance(x, CLArray)]
        self.result, self._shapes = tree_map(_placeholder, result), [x.shape for x in found]
        return found

    def _result_of_rule(self, returned: Any, rule: str, second: str) -> Any:
        """The first of the pair that a rule has returned, nested as the function's own result if that is known."""
        if not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise TypeError(f"{self.decorator}: the {rule} of {self._name} must return a pair (result, {second})")
        result = returned[0]
        for x in leaves(result, holds_no_values):
            if not isinstance(x, CLArray) and is_inexact(np.asarray(x).dtype):
                raise TypeError(
                    f"{self.decorator}: no gradient can flow through the {type(x).__name__} that {self._name} returns; "
                    "convert it with clarrays.asarray"
                )
        if self._shapes is None:
            self.result = tree_map(_placeholder, result)
            return result
        what = f"{self.decorator}: the result from the {rule} of {self._name}"
        found = leaves_like(self.result, result, what)
        if (shapes := [x.shape for x in found if isinstance(x, CLArray)]) != self._shapes:
            raise ValueError(f"{what} has arrays of the shapes {shapes}, but the function's own has {self._shapes}")
        return with_leaves(self.result, found)


class ReverseCall(Call):
    decorator = "custom_vjp"

    def rules(self) -> Rules:
        return Rules(self._name, self.function, self.forward, self.backward)

    def forward(self, arrays: Sequence[CLArray]) -> tuple[list[CLArray], Any]:
        arguments, self._recorded_in = self._filled(arrays), current_call()
        forward, self._backward = self._users_rules("defvjp(forward, backward)")
        returned = forward(*arguments, **self._options)
        result = self._result_of_rule(returned, "forward rule", "residuals")
        residuals = tree_map(
            lambda x: _Whole(x) if is_record(x) else x, returned[1], lambda x: self._is_object(x) or holds_no_values(x)
        )
        return [x for x in leaves(result) if isinstance(x, CLArray)], residuals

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


class ForwardCall(Call):
    decorator = "custom_jvp"

    def rules(self) -> PushRules:
        return PushRules(self._name, self.function, self.push)

    def push(self, arrays: Sequence[CLArray], given: Sequence[CLArray]) -> tuple[list[CLArray], list[CLArray | None]]:
        primals, remaining = self._filled(arrays), iter(given)
        tangents = tree_map(
            lambda x: next(remaining) if x is _ARRAY else _zero_for(x), self._arguments, self._is_object
        )
        (rule,), count = self._users_rules("defjvp(rule)"), len(primals)
        if not all(-count <= place < count for place in self._owner._constants):
            raise TypeError(
                f"custom_jvp: nondiff_argnums is {self._owner._constants}, but {self._name} has {count} arguments"
            )
        constants = sorted({place % count for place in self._owner._constants})
        pair = (tuple(x for place, x in enumerate(each) if place not in constants) for each in (primals, tangents))
        returned = rule(*(primals[place] for place in constants), *pair, **self._options)
        result = self._result_of_rule(returned, "rule", "tangent")
        own = tangents_of(result, returned[1], f"custom_jvp: the tangent from the rule of {self._name}")
        pairs = [(x, tangent) for x, tangent in zip(leaves(result), own, strict=True) if isinstance(x, CLArray)]
        return [x for x, _ in pairs], [tangent for _, tangent in pairs]


def tangents_of(result: Any, tangent: Any, what: str) -> list[CLArray | None]:
    """What a user's `tangent` has for each leaf of `result`, checked. Only floats on the device have one."""
    found: list[CLArray | None] = []
    for x, own, path in zip(leaves(result), leaves_matching(result, tangent, what), paths(result, what), strict=True):
        if own is None or not (isinstance(x, CLArray) and is_inexact(x.dtype)):
            found.append(None)
            continue
        if isinstance(own, tuple | list | dict):
            raise ValueError(f"{path} must be a single array, as the result is, not a {type(own).__name__}")
        if np.iscomplexobj(own) and not is_complex(x.dtype):
            raise TypeError(f"{path} is complex, but the result is {x.dtype}")
        found.append(as_gradient(own, layout_of(x), x.device, path).astype(x.dtype, copy=False))
    return found


def _zero_for(x: Any) -> Any:
    """The tangent of an argument that is not on the device."""
    if isinstance(x, np.ndarray | np.generic):
        return np.zeros_like(x)[()]
    return 0.0 if isinstance(x, Number) else None


def _placeholder(x: Any) -> Any:
    return _ARRAY if isinstance(x, CLArray) else x
