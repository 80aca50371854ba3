"""One run of a function's Python under a trace, and whether that trace may serve later calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import ContextVar, copy_context
from functools import cached_property, partial
from types import FunctionType
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.op import Op
from clarrays._core.stack import run_in
from clarrays._core.trace import Trace
from clarrays._core.trees import branches_of, holds_no_values, is_record, is_sparse, leaves, reachable_from
from clarrays._core.unsized import Unsized
from clarrays._core.views import parts_of, storage_of
from clarrays._transforms.captures.kinds import EXACT, PLAIN, is_inert
from clarrays._transforms.captures.observer import observed
from clarrays._transforms.captures.outside import Outside
from clarrays._transforms.captures.places import class_attribute, is_frozen_record, own_attributes
from clarrays._transforms.captures.values import UNKNOWN, Value, Values
from clarrays._transforms.jit.arguments import Arguments
from clarrays._transforms.jit.escaped import Origins, settle_numbers, settle_stand_ins


class TracedCall:
    """With an `outside`, the function gets stand-ins and is observed. Without, the trace serves only this call.

    If it raises an `error`, the trace has the steps up to there.
    """

    def __init__(self, function: Callable[..., Any], arguments: Arguments, outside: Outside | None) -> None:
        self.arguments, self.trace = arguments, Trace()
        tree, self.parameters = arguments.stand_ins(self.trace) if outside else (arguments.on_device(), [])
        if outside:
            outside.stand_ins = dict(zip(map(id, self.parameters), arguments.arrays, strict=True))
        self.error: Exception | None = None
        self.returned: list[Any] = []  # the leaves of `result`
        try:
            self.result = called(function, arguments, tree, self.trace, outside)
            self._look_at_result(outside)
        except Exception as error:
            self.error, self.result, self.returned = error, None, []

    def _look_at_result(self, outside: Outside | None) -> None:
        if outside and outside.refusal:
            raise TypeError(f"jit: {outside.refusal}; use a name or a position instead")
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

    @property
    def origins(self) -> Origins:
        given = zip(self.parameters, self.arguments.storages, self.arguments.starts, strict=False)
        captured: Origins = {own: (real, 0) for real, own in self.trace.captured.items()}
        return captured | {storage_of(x): (real, start) for x, real, start in given}

    def discard(self) -> None:
        """For a trace that will not run. The function may have stored its arguments outside."""
        settle_stand_ins(self.origins)
        settle_numbers(self.trace.numbers)

    def why_unrepeatable(self, outside: Outside) -> str | None:
        outside.take_in(self.trace.hosts)
        if cause := outside.why_unrepeatable():
            return cause
        for x in filter(is_record, self.returned):  # an equal argument may hold 2.0 for its 2
            outside.read_all_attributes(x, "an argument")
        new = next((x for x in self.returned if x not in outside and not _never_changes(x)), None)
        return None if new is None else f"it returns a new {type(new).__name__}, which each call must have to itself"


def called(
    function: Callable[..., Any], arguments: Arguments, tree: Any, trace: Trace | None, outside: Outside | None
) -> Any:
    """The result of `function` for `tree`, which may be a copy of the arguments' containers."""
    trees = [] if tree is arguments.tree else [tree, arguments.tree]
    passed = [x for each in trees for x, _ in _contents(each, arguments)]
    settings: dict[ContextVar[Any], Any] = {}

    def noting_settings() -> Any:
        before, result = copy_context(), function(*tree[0], **tree[1])
        settings.update((var, x) for var, x in copy_context().items() if x is not before.get(var, settings))
        return result

    call = partial(run_in, trace, noting_settings)
    if outside:
        direct = [*tree[0], *tree[1].values()]
        for x, is_copied in _contents(tree, arguments):
            if not is_copied and type(x) not in PLAIN:
                outside.add(x, "an argument")
                if all(x is not each for each in direct):  # the function may take it out of its container unseen
                    outside.lose(x, "an argument")
        name = getattr(function, "__name__", "the function")
        given = [Value(x, "an argument") for x in direct if x in outside]
        Values(outside).call(Value(outside.add(function, name), name), [UNKNOWN, UNKNOWN, *given])
    result = observed(outside, call) if outside and outside.is_following else call()
    for variable, value in settings.items():  # the function ran in a copy of the context
        if not variable.name.startswith("clarrays_"):
            variable.set(value)
            if outside:
                outside.give_up(f"sets `{variable.name}`")
    if [_identity(x) for each in trees for x, _ in _contents(each, arguments)] != list(map(_identity, passed)):
        raise TypeError(
            "jit: the function replaces an item of a list, dict, dataclass or sparse array that it was passed, "
            "which its caller would not see; write into the array with `[...] =`, or return the new one"
        )
    return result


def _contents(tree: Any, arguments: Arguments) -> Iterator[tuple[Any, bool]]:
    """The containers, their leaves and keys, and their other attributes. With each, whether a trace gets a copy."""
    branches = None if type(tree) is CLArray or arguments.is_object(tree) else branches_of(tree)
    yield tree, branches is not None or arguments.is_array(tree)
    for key, branch in (branches or {}).items():
        yield key, False
        yield from _contents(branch, arguments)
    if branches is not None and type(tree) not in (dict, list, tuple) and not is_sparse(tree):
        for name in [*own_attributes(tree), *getattr(tree, "__dataclass_fields__", ()), "default_factory"]:
            if name not in branches and not isinstance(class_attribute(type(tree), name), cached_property):
                yield getattr(tree, name, None), False


def _identity(x: Any) -> Any:
    return parts_of(x) if type(x) is CLArray else (type(x), x) if type(x) in EXACT else id(x)


def _never_changes(x: Any) -> bool:
    def is_constant(part: Any) -> bool:
        return type(part) is tuple or is_frozen_record(part) or (is_inert(part) and type(part) is not FunctionType)

    return isinstance(x, Op) or all(map(is_constant, reachable_from(x)))
