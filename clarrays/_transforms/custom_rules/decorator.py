"""`custom_vjp` and `custom_jvp`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from inspect import Signature, signature
from typing import TYPE_CHECKING, Any, TypeVar

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.layout import as_integers
from clarrays._core.stack import active_trace, innermost_scope, open_transforms
from clarrays._core.trees import (
    holds_no_values,
    is_passed_whole,
    is_record,
    leaves,
    reachable_from,
    with_leaves,
)
from clarrays._core.unsized import Unsized
from clarrays._transforms.custom_rules.calls import Call, ForwardCall, ReverseCall, tangents_of
from clarrays._transforms.custom_rules.rules import needs_rules
from clarrays._transforms.wrappers import P, R, Wrapper

Rule = TypeVar("Rule", bound=Callable[..., Any])


class _WithRules(Wrapper[P, R]):
    __slots__ = ("_name", "_rules")

    def __init__(self, function: Callable[P, R]) -> None:
        if not callable(function):
            raise TypeError(f"{type(self).__name__}: needs a function, not {type(function).__name__}")
        super().__init__(function)
        self._name = getattr(function, "__name__", "the function")
        self._rules: tuple[Callable[..., Any], ...] | None = None

    def _recipe(self) -> tuple[Any, ...]:
        return *super()._recipe(), {"_rules": self._rules}

    def _call_as(self, kind: type[Call], arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
        if trace := active_trace():
            trace.has_custom_rules = True
        if not open_transforms:
            return self._function(*arguments, **options)
        arguments, options = self._by_position(arguments, options)
        if any(isinstance(x, CLArray) and is_differentiated(x) for x in leaves(options, is_passed_whole)):
            raise TypeError(f"{kind.decorator}: pass the arrays that {self._name} is differentiated for by position")
        for x in leaves([arguments, options], is_passed_whole):
            if isinstance(x, Unsized) and needs_rules([x._values]):
                raise x._refusal(f"is passed to {self._name}, whose {kind.decorator} would be given no length")
        found = leaves(arguments, _stays_whole)
        arrays = [x for x in found if isinstance(x, CLArray)]
        if not needs_rules(arrays):
            return self._function(*arguments, **options)
        call = kind(self, arguments, options, list(filter(is_record, found)))
        return call.on(arrays)

    def _by_position(self, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
        """The arguments as the rules get them."""
        return arguments, options


class custom_vjp(_WithRules[P, R]):
    """A decorator that lets you give a function your own gradient rule, by calling its `defvjp`.

    The function must not write to its arguments, and must take every differentiated array as a positional argument.
    As a method, it passes `self` first, to the rules as well.
    """

    __slots__ = ()

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """Set the function's gradient rule.

        `forward(*arguments)` returns `(result, residuals)`. `backward(residuals, g)` returns a tuple of one
        gradient for each positional argument, in which None stands for zero. `g` is the gradient of the result, and
        `residuals` is whatever `backward` needs from the forward pass.
        """
        self._rules = forward, backward

    if not TYPE_CHECKING:

        def __call__(self, /, *arguments: Any, **options: Any) -> Any:
            return self._call_as(ReverseCall, arguments, options)


class custom_jvp(_WithRules[P, R]):
    """A decorator that lets you give a function your own derivative, for both modes, by calling its `defjvp`.

    The arguments at the positions `nondiff_argnums` count as constants, and may be functions or any other objects. The
    function must not write to its arguments, and must take every differentiated array as one that may be positional.
    """

    __slots__ = ("_constants", "_signature")

    def __init__(self, function: Callable[P, R], nondiff_argnums: int | Sequence[int] = ()) -> None:
        super().__init__(function)
        self._constants = as_integers(nondiff_argnums)
        self._signature: Signature | None = None
        with suppress(ValueError):  # some built-in functions have none
            self._signature = signature(function)

    def defjvp(self, rule: Rule) -> Rule:
        """Set the function's derivative. It returns `rule`, so it can decorate that.

        `rule(primals, tangents)` gets a tuple of the arguments, defaults included, and one of their tangents. It
        returns `(result, tangent)`, where the tangent is nested and shaped as the result is, or None for zero. For
        `grad` it must be linear in `tangents`. Any `nondiff_argnums` are left out of both tuples, and come before them.
        """
        if not callable(rule):
            raise TypeError(f"defjvp: needs a function, not {type(rule).__name__}")
        self._rules = (rule,)
        return rule

    def defjvps(self, *rules: Callable[..., Any] | None) -> None:
        """Set the function's derivative as a sum, with a rule for each argument, or None if that adds nothing.

        `rule(tangent, result, *arguments)` returns the part of the result's tangent that is due to its argument's.
        """
        if self._constants:
            raise TypeError(f"defjvps: {self._name} has nondiff_argnums, so it needs defjvp")
        self.defjvp(partial(_sum_of_parts, self, rules))

    def _recipe(self) -> tuple[Any, ...]:
        kind, arguments, state = super()._recipe()
        return kind, (*arguments, self._constants), state

    def _by_position(self, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
        if self._signature is None:
            return arguments, options
        bound = self._signature.bind(*arguments, **options)
        bound.apply_defaults()
        return bound.args, {name: x for name, x in bound.kwargs.items() if name in options}

    if not TYPE_CHECKING:

        def __call__(self, /, *arguments: Any, **options: Any) -> Any:
            return self._call_as(ForwardCall, arguments, options)


def _sum_of_parts(
    function: custom_jvp[..., Any], rules: Sequence[Any], primals: Any, tangents: Any, /, **options: Any
) -> tuple[Any, Any]:
    if len(rules) != len(primals):
        raise TypeError(f"defjvps: {function._name} has {len(primals)} arguments, but was given {len(rules)} rules")
    result = function(*primals, **options)
    given = [rule(x, result, *primals, **options) for rule, x in zip(rules, tangents, strict=True) if rule is not None]
    parts = [tangents_of(result, part, f"defjvps: the tangent of {function._name}") for part in given]
    terms = ([x for x in each if x is not None] for each in zip(*parts, strict=True))
    return result, with_leaves(result, (sum(x[1:], x[0]) if x else None for x in terms)) if parts else None


def _stays_whole(x: Any) -> bool:
    """Whether the rules get this very dataclass. A model is taken apart only if a transform may follow its arrays."""
    if holds_no_values(x):
        return True
    if not is_passed_whole(x):
        return False
    scope, arrays = innermost_scope(), [part for part in reachable_from(x) if isinstance(part, CLArray)]
    return not (scope and scope.batches) and not needs_rules(arrays)
