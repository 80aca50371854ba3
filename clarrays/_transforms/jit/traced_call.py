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
from clarrays._core.traced_number import is_per_call
from clarrays._core.trees import branches_of, cached_values, holds_no_values, is_record, is_sparse, leaves
from clarrays._core.unsized import Unsized
from clarrays._core.views import parts_of, storage_of
from clarrays._transforms.captures.kinds import EXACT, PLAIN, is_inert, is_python_class
from clarrays._transforms.captures.kinds import parts_of as fixed_parts_of
from clarrays._transforms.captures.observer import observed
from clarrays._transforms.captures.outside import Outside
from clarrays._transforms.captures.places import (
    ABSENT,
    Attribute,
    Cell,
    Contents,
    Elements,
    Identity,
    Item,
    Site,
    attributes_of,
    class_attribute,
    is_frozen_record,
    own_attributes,
)
from clarrays._transforms.captures.values import Values
from clarrays._transforms.jit.arguments import Arguments
from clarrays._transforms.jit.escaped import Origins, settle_numbers, settle_stand_ins

_CONTAINER, _LEAF, _BESIDE = "container", "leaf", "beside"  # the parts of a tree
_HOLDERS = (Attribute, Cell, Contents, Item)


class TracedCall:
    """With an `outside`, the function gets stand-ins and is observed. Without, the trace serves only this call.

    If it raises an `error`, the trace has the steps up to there.
    """

    def __init__(self, function: Callable[..., Any], arguments: Arguments, outside: Outside | None) -> None:
        self.arguments, self.trace = arguments, Trace()
        tree, self.parameters = arguments.stand_ins(self.trace) if outside else (arguments.on_device(), [])
        if outside:
            pairs = zip(*(_contents(each, arguments.is_object) for each in (tree, arguments.tree)), strict=True)
            outside.stand_ins.note((x, real) for (x, _), (real, _) in pairs)
        self.error: Exception | None = None
        self.is_whole: Callable[[Any], bool] = holds_no_values
        self.returned: list[Any] = []  # the leaves of `result`
        try:
            self.result = called(function, arguments, tree, self.trace, outside)
            self._look_at_result(outside)
        except Exception as error:
            self.error, self.result, self.returned = error, None, []

    def _look_at_result(self, outside: Outside | None) -> None:
        if outside and outside.refusal:
            raise TypeError(f"jit: {outside.refusal}")
        whole: set[int] = set()  # the containers that are returned as they are
        self.is_whole = lambda x: id(x) in whole

        def is_whole(x: Any) -> bool:
            if (outside and x in outside) or holds_no_values(x):
                whole.add(id(x))
            return id(x) in whole

        self.returned = leaves(self.result, is_whole)
        for x in self.returned:
            if isinstance(x, Unsized):
                raise x._refusal("is returned")
            holds_arrays = any(isinstance(part, CLArray) for part in own_attributes(x).values())
            if holds_arrays and outside and not outside.has_given_up and x not in outside and not is_record(x):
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
        parts = [(x, part) for x, part in _contents(self.result, self.is_whole) if part is not _CONTAINER]
        self._pin_equal_arguments(outside, [x for x, _ in parts])
        new = next((x for x, part in parts if x not in outside and not _serves_every_call(x, part)), None)
        return None if new is None else f"it returns a new {type(new).__name__}, which each call must have to itself"

    def _pin_equal_arguments(self, outside: Outside, returned: list[Any]) -> None:
        """If the function returns an argument or may have stored it, an equal one serves only if it is just alike."""
        stored = [x.first if type(x.first) is tuple else (x.first,) for x in outside.places if type(x) in _HOLDERS]
        held = {id(part) for own in (returned, *stored) for x in own for part in (x, *fixed_parts_of(x))}
        for x in self.arguments.by_value:
            if id(x) in held and is_frozen_record(x):
                outside.read_all_attributes(x, "an argument")
            elif id(x) in held:
                outside.watch(Identity, x, None, "an argument")


def called(
    function: Callable[..., Any], arguments: Arguments, tree: Any, trace: Trace | None, outside: Outside | None
) -> Any:
    """The result of `function` for `tree`, which may be a copy of the arguments' containers."""
    call = partial(run_in, trace, _with_settings, partial(function, *tree[0], **tree[1]))
    is_copy = tree is not arguments.tree
    changes = _Changes(arguments, tree, outside is not None) if outside or is_copy else None
    if outside:
        _introduce(outside, function, [*tree[0], *tree[1].values()], arguments)
    result, settings = observed(outside, call) if outside and outside.is_following else call()
    for variable, value in settings:
        variable.set(value)
        if outside:
            outside.give_up(f"sets `{variable.name}`")
    if changes and (deed := changes.settle()) and outside:
        outside.give_up(deed)
    if changes and outside and changes.has_changed_hosts():
        outside.refusal = (
            "the function changes a NumPy array that is also an argument, but got a copy of that; "
            "change it outside, or do not pass it"
        )
    return result


class _Changes:
    """What a call does to its arguments' containers, of which it may have got copies, and to their NumPy arrays."""

    def __init__(self, arguments: Arguments, tree: Any, watches_hosts: bool) -> None:
        self._is_object, self._trees = arguments.is_object, (tree, arguments.tree)
        self._items = self._all_items()
        pairs = zip(*(_contents(each, self._is_object) for each in self._trees), strict=True)
        self._caches = [
            (x, real, cached_values(x)) for (x, part), (real, _) in pairs if part is _CONTAINER and is_record(x)
        ]
        self._hosts = [Elements(x, ..., "", Site("", False)) for x in arguments.hosts if watches_hosts]

    def _all_items(self) -> list[Any]:
        return [x for tree in self._trees for x, _ in _contents(tree, self._is_object)]

    def has_changed_hosts(self) -> bool:
        return any(place.has_changed() for place in self._hosts)

    def settle(self) -> str | None:
        """What the call changed. The caller's dataclasses get the values that their copies have cached."""
        deed = None
        if list(map(_identity, self._all_items())) != list(map(_identity, self._items)):
            if self._trees[0] is not self._trees[1]:
                raise TypeError(
                    "jit: the function replaces an item of a list, dict, dataclass or sparse array that it was passed, "
                    "which its caller would not see; write into the array with `[...] =`, or return the new one"
                )
            deed = "changes a container that it was passed"
        for x, real, before in self._caches:
            now = cached_values(x)
            for name in (name for name in before | now if before.get(name, ABSENT) is not now.get(name, ABSENT)):
                deed = f"changes the cached `{name}` of an argument; make that a plain property"
                if name in now:
                    vars(real)[name] = now[name]
                else:
                    vars(real).pop(name, None)
        return deed


def _with_settings(call: Callable[[], Any]) -> tuple[Any, list[tuple[ContextVar[Any], Any]]]:
    """The result, and the context variables that the call set. It runs in a copy of its caller's context."""
    before, result = copy_context(), call()
    changed = ((variable, x) for variable, x in copy_context().items() if x is not before.get(variable, ABSENT))
    return result, [(variable, x) for variable, x in changed if not variable.name.startswith("clarrays_")]


def _introduce(outside: Outside, function: Callable[..., Any], given: list[Any], arguments: Arguments) -> None:
    """Tell `outside` of the function, and of the objects in its arguments that the signature does not describe."""
    for argument in given:
        for x, part in _contents(argument, arguments.is_object, with_cached=True):
            if part is _CONTAINER and x is not argument and is_python_class(type(x)):
                outside.lose_track_of(type(x), "an argument")
            if part is not _CONTAINER and type(x) not in PLAIN and not (part is _LEAF and arguments.is_array(x)):
                outside.add(x, "an argument")
                if x is not argument:  # the function may take it out of its container unseen
                    outside.lose_track_of(x, "an argument")
    Values(outside).start(function, [x for x in given if x in outside])


def _contents(tree: Any, is_leaf: Callable[[Any], bool], with_cached: bool = False) -> Iterator[tuple[Any, str]]:
    """The containers and the leaves, and beside those their keys and their other attributes."""
    branches = None if type(tree) is CLArray or is_leaf(tree) else branches_of(tree)
    yield tree, _LEAF if branches is None else _CONTAINER
    for key, branch in (branches or {}).items():
        yield key, _BESIDE
        yield from _contents(branch, is_leaf, with_cached)
    if branches is not None and type(tree) not in (dict, list, tuple) and not is_sparse(tree):
        for name, x in attributes_of(tree).items():
            is_cached = isinstance(class_attribute(type(tree), name), cached_property)
            if name not in branches and (with_cached or not is_cached):
                yield x, _BESIDE


def _identity(x: Any) -> Any:
    return parts_of(x) if type(x) is CLArray else (type(x), x) if type(x) in EXACT else id(x)


def _serves_every_call(x: Any, part: str) -> bool:
    """Whether a part of the result never changes, or is one that a replay makes anew."""
    if type(x) is CLArray or is_per_call(x):
        return part is _LEAF
    if not isinstance(x, Op) and (type(x) is tuple or is_frozen_record(x)):
        return all(_serves_every_call(each, _BESIDE) for each in (x if type(x) is tuple else attributes_of(x).values()))
    return isinstance(x, Op) or (is_inert(x) and type(x) is not FunctionType)
