"""One run of a function's Python under a trace, and whether that trace may serve later calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from types import FunctionType
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.op import Op
from clarrays._core.stack import run_in
from clarrays._core.trace import Trace
from clarrays._core.trees import branches_of, holds_no_values, is_record, leaves, reachable_from
from clarrays._core.unsized import Unsized
from clarrays._core.views import parts_of
from clarrays._transforms.captures.kinds import EXACT, is_inert
from clarrays._transforms.captures.observer import observed
from clarrays._transforms.captures.outside import Outside
from clarrays._transforms.captures.places import class_attribute, is_frozen_record, own_attributes
from clarrays._transforms.captures.values import UNKNOWN, Value, Values
from clarrays._transforms.jit.arguments import Arguments


class TracedCall:
    """With an `outside`, the function gets stand-ins and is observed. Without, the trace serves only this call."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments, outside: Outside | None) -> None:
        self.arguments, self.trace = arguments, Trace()
        tree, self.parameters = arguments.stand_ins(self.trace) if outside else (arguments.on_device(), [])
        self.result = called(function, arguments, tree, self.trace, outside)
        whole: set[int] = set()  # the containers that are returned as they are
        self.is_whole: Callable[[Any], bool] = lambda x: id(x) in whole

        def is_whole(x: Any) -> bool:
            if (outside and x in outside) or holds_no_values(x):
                whole.add(id(x))
            return id(x) in whole

        self.returned = leaves(self.result, is_whole)
        for x in self.returned:
            if isinstance(x, Unsized):
                raise x._refusal("is returned")
            holds_arrays = any(isinstance(part, CLArray) for part in own_attributes(x).values())
            if holds_arrays and outside and outside.is_following and x not in outside and not is_record(x):
                raise TypeError(
                    f"jit: cannot return the arrays in a {type(x).__name__}; use a dict, a named tuple or a dataclass"
                )

    def why_unrepeatable(self, outside: Outside) -> str | None:
        outside.take_in(self.trace.hosts)
        if cause := outside.why_unrepeatable():
            return cause
        new = next((x for x in self.returned if x not in outside and not _never_changes(x)), None)
        return None if new is None else f"it returns a new {type(new).__name__}, which each call must have to itself"


def called(
    function: Callable[..., Any], arguments: Arguments, tree: Any, trace: Trace | None, outside: Outside | None
) -> Any:
    """The result of `function` for `tree`, which is a copy of the arguments' containers."""
    passed = list(_contents(tree, arguments))
    call = partial(run_in, trace, partial(function, *tree[0], **tree[1]))
    if outside:
        direct = [*tree[0], *tree[1].values()]
        for x in passed:
            if not _is_container(x, arguments) and not arguments.is_array(x):
                outside.add(x, "an argument")
                if all(x is not each for each in direct):  # the function may take it out of its container unseen
                    outside.lose(x, "an argument")
        name = getattr(function, "__name__", "the function")
        given = [Value(x, "an argument") for x in direct if x in outside]
        Values(outside).call(Value(outside.add(function, name), name), [UNKNOWN, UNKNOWN, *given])
    result = observed(outside, call) if outside and outside.is_following else call()
    if list(map(_identity, _contents(tree, arguments))) != list(map(_identity, passed)):
        raise TypeError(
            "jit: the function replaces an item of a list, dict, dataclass or sparse array that it was passed, "
            "which its caller would not see; write into the array with `[...] =`, or return the new one"
        )
    return result


def _is_container(x: Any, arguments: Arguments) -> bool:
    is_opened_record = is_record(x) and not arguments.is_object(x)
    return is_opened_record or isinstance(x, dict | list | tuple) or hasattr(type(x), "_with_leaf")


def _contents(tree: Any, arguments: Arguments) -> Iterator[Any]:
    """The containers, and all that they hold: their leaves and keys, and any attributes that are no branches."""
    yield tree
    if type(tree) is not CLArray and _is_container(tree, arguments):
        branches = branches_of(tree) or {}
        for key, branch in branches.items():
            yield key
            yield from _contents(branch, arguments)
        if type(tree) not in (dict, list, tuple) and not hasattr(tree, "_with_leaf"):
            names = [*own_attributes(tree), *getattr(tree, "__dataclass_fields__", ()), "default_factory"]
            for name in names:
                if name not in branches and not isinstance(class_attribute(type(tree), name), cached_property):
                    yield getattr(tree, name, None)


def _identity(x: Any) -> Any:
    return parts_of(x) if type(x) is CLArray else (type(x), x) if type(x) in EXACT else id(x)


def _never_changes(x: Any) -> bool:
    def is_constant(part: Any) -> bool:
        return type(part) is tuple or is_frozen_record(part) or (is_inert(part) and type(part) is not FunctionType)

    return isinstance(x, Op) or all(map(is_constant, reachable_from(x)))
