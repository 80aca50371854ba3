"""One run of a function's Python under a trace, and whether that trace may serve later calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar, copy_context
from functools import cached_property, partial
from types import FunctionType
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.op import Op
from clarrays._core.stack import run_in
from clarrays._core.trace import Trace
from clarrays._core.traced_number import is_per_call
from clarrays._core.trees import branches_of, holds_no_values, is_record, is_sparse, leaves
from clarrays._core.unsized import Unsized
from clarrays._core.views import parts_of
from clarrays._transforms.captures.kinds import EXACT, PLAIN, is_a, is_inert, is_python_class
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
    NumPySettings,
    Site,
    attributes_of,
    class_attribute,
    is_frozen_record,
)
from clarrays._transforms.captures.values import Values
from clarrays._transforms.jit.arguments import Arguments, can_be_copied

_CONTAINER, _LEAF, _BESIDE = "container", "leaf", "beside"  # the parts of a tree
_HOLDERS = (Attribute, Cell, Contents, Item)


class TracedCall:
    """Without stand-ins for the arguments, the trace serves only this call. With an `outside`, it is observed.

    If the function raises an `error`, the trace has the steps up to there.
    """

    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, outside: Outside | None, *, on_stand_ins: bool = False
    ) -> None:
        self.arguments, self.trace = arguments, Trace()
        tree, self.parameters = arguments.stand_ins(self.trace) if on_stand_ins else (arguments.on_device(), [])
        # The way to each container that the caller should get back as its own, by the `id` of its stand-in.
        self.paths = dict(_paths(tree, arguments.tree, arguments)) if on_stand_ins else {}
        self._tree = tree  # which keeps those `id`s taken
        self.error: Exception | None = None
        self.is_whole: Callable[[Any], bool] = holds_no_values
        self.returned: list[Any] = []  # the leaves of `result`
        try:
            self.result = called(function, arguments, tree, self.trace, outside)
            self._look_at_result(outside)
        except Exception as error:
            self.error, self.result, self.returned = error, None, []

    def _look_at_result(self, outside: Outside | None) -> None:
        whole: set[int] = set()  # the containers that are returned as they are
        self.is_whole = lambda x: id(x) in whole

        def is_whole(x: Any) -> bool:
            if id(x) in self.paths or (outside and x in outside) or holds_no_values(x):
                whole.add(id(x))
            return id(x) in whole

        self.returned = leaves(self.result, is_whole)
        for x in self.returned:
            if isinstance(x, Unsized):
                raise x._refusal("is returned")

    def why_unrepeatable(self, outside: Outside) -> str | None:
        if cause := outside.why_unrepeatable():
            return cause
        for x in filter(is_record, self.returned):  # an equal argument may hold 2.0 for its 2
            outside.read_all_attributes(x, "an argument")
        contents = [
            pair for pair in _contents(self.result, self.is_whole, with_cached=True) if id(pair[0]) not in self.paths
        ]
        made = [id(x) for x, part in contents if part is _CONTAINER and _can_change(x)]
        if len(set(made)) < len(made):
            return "it returns one container twice"
        if any(len(_own_items(x, with_cached=True)) > len(_own_items(x)) for x, part in contents if part is _CONTAINER):
            return "it returns a dataclass whose cached property has a value"
        parts = [(x, part) for x, part in contents if part is not _CONTAINER]
        self._pin_equal_arguments(outside, [x for x, _ in parts])
        new = next((x for x, part in parts if x not in outside and not _serves_every_call(x, part)), None)
        outside.take_in(self.trace.hosts)  # only now, as the function may have made some of them
        return None if new is None else f"it returns a new {type(new).__name__}, which each call must have to itself"

    def _pin_equal_arguments(self, outside: Outside, returned: list[Any]) -> None:
        """If the function returns an argument or may have stored it, an equal one serves only if it is just alike."""
        stored = [x.first if type(x.first) is tuple else (x.first,) for x in outside.places if type(x) in _HOLDERS]
        held = {id(part) for own in (returned, *stored) for x in own for part in _with_fixed_parts(x)}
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
    changes = _Changes(arguments, tree) if outside or tree is not arguments.tree else None
    if outside:
        _introduce(outside, function, tree, arguments)
    result, settings = observed(outside, call) if outside and outside.is_following else call()
    if outside and outside.may_use_numpy:
        outside.read(NumPySettings, np, None, "numpy.errstate or numpy.printoptions")
    for variable, value in settings:
        variable.set(value)
        if outside:
            outside.give_up(f"sets `{variable.name}`")
    if changes and changes.were_made() and outside:
        outside.give_up("changes a container that it is passed; write into arrays with `[...] =`, or return new ones")
    return result


class _Changes:
    """What a call does to its arguments' containers, and to their NumPy arrays. It may have got copies of some."""

    def __init__(self, arguments: Arguments, tree: Any) -> None:
        parts = zip(*(_contents(each, arguments.is_object) for each in (tree, arguments.tree)), strict=True)
        containers = [(x, real) for (x, part), (real, _) in parts if part is _CONTAINER]
        self._copied = [(x, _own_items(x)) for pair in containers if pair[0] is not pair[1] for x in pair]
        self._real = [(x, _own_items(x, with_cached=True)) for _, x in containers]
        self._hosts = [Elements(x, ..., "", Site("", "")) for x, _ in arguments.hosts.values()]

    def were_made(self) -> bool:
        """It is a `TypeError` if one cannot have reached both a copy and its original."""
        if any(place.has_changed() for place in self._hosts):
            raise TypeError(
                "jit: the function changes a NumPy array that is also an argument, but got a copy of that; "
                "change it outside, or do not pass it"
            )
        if not all(_are_same(items, _own_items(x)) for x, items in self._copied):
            raise TypeError(
                "jit: the function replaces an item of a list, dict or dataclass in which it was passed a NumPy array, "
                "but got a copy of that; pass device arrays, or return the new item"
            )
        return not all(_are_same(items, _own_items(x, with_cached=True)) for x, items in self._real)


def _own_items(container: Any, with_cached: bool = False) -> list[Any]:
    return [x for x, _ in _contents(container, lambda x: x is not container, with_cached)]


def _are_same(before: list[Any], after: list[Any]) -> bool:
    return list(map(_identity, before)) == list(map(_identity, after))


def _with_settings(call: Callable[[], Any]) -> tuple[Any, list[tuple[ContextVar[Any], Any]]]:
    """The result, and the context variables that the call set. It runs in a copy of its caller's context."""
    before, result = copy_context(), call()
    changed = ((variable, x) for variable, x in copy_context().items() if x is not before.get(variable, ABSENT))
    return result, [(variable, x) for variable, x in changed if not variable.name.startswith("clarrays_")]


def _introduce(outside: Outside, function: Callable[..., Any], tree: Any, arguments: Arguments) -> None:
    """Tell `outside` of the function, and of the objects in its arguments that the signature does not describe."""
    given = [*tree[0], *tree[1].values()]
    outside.may_use_numpy |= any(is_a(x, np.generic) for x, _ in _contents(arguments.tree, arguments.is_object))
    parts = (pair for argument in given for pair in _contents(argument, arguments.is_object))
    outside.stand_ins.note(x for x, part in parts if part is not _BESIDE and not arguments.is_object(x))
    outside.stand_ins.has_uploads = bool(arguments.hosts)
    for argument in given:
        for x, part in _contents(argument, arguments.is_object, with_cached=True):
            if part is _CONTAINER and x is not argument and is_python_class(type(x)):
                outside.lose_track_of(type(x), "an argument")
            if part is not _CONTAINER and type(x) not in PLAIN and not (part is _LEAF and arguments.is_array(x)):
                outside.add(x, "an argument")
                if x is not argument:  # the function may take it out of its container unseen
                    outside.lose_track_of(x, "an argument")
    Values(outside).start(function, [x for x in given if x in outside])


def uncopiable_class(arguments: Arguments) -> type | None:
    kinds = {type(x) for x, part in _contents(arguments.tree, arguments.is_object) if part is _CONTAINER}
    return next((kind for kind in kinds if not can_be_copied(kind)), None)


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


def _paths(
    tree: Any, real: Any, arguments: Arguments, path: tuple[Any, ...] = ()
) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """For the containers that can be changed, and that the function would get uncopied. `tree` stands for `real`."""
    if type(tree) is CLArray or arguments.is_object(tree) or (branches := branches_of(tree)) is None:
        return
    if _can_change(tree) and not arguments.holds_host(real):
        yield id(tree), path
    for (key, branch), its_real in zip(branches.items(), (branches_of(real) or {}).values(), strict=True):
        yield from _paths(branch, its_real, arguments, (*path, key))


def _can_change(container: Any) -> bool:
    return container is not None and not isinstance(container, tuple) and not is_sparse(container)


def _identity(x: Any) -> Any:
    return parts_of(x) if type(x) is CLArray else (type(x), x) if type(x) in EXACT else id(x)


def _with_fixed_parts(x: Any) -> Iterable[Any]:
    """At any depth, with the fields of frozen dataclasses."""
    found, waiting = {}, [x]
    while waiting:
        if id(x := waiting.pop()) not in found and type(x) not in PLAIN:
            found[id(x)] = x
            waiting += attributes_of(x).values() if is_frozen_record(x) else fixed_parts_of(x)
    return found.values()


def _is_wholly_frozen(x: Any) -> bool:
    """A subclass may be given other attributes, and a cached property may be filled."""
    members = (member for base in type(x).__mro__ for member in vars(base).values())
    is_own = is_frozen_record(x) and "__dataclass_params__" in vars(type(x))
    return is_own and not any(isinstance(member, cached_property) for member in members)


def _serves_every_call(x: Any, part: str) -> bool:
    """Whether a part of the result never changes, or is one that a replay makes anew."""
    if type(x) is CLArray or is_per_call(x):
        return part is _LEAF
    if not isinstance(x, Op) and (type(x) is tuple or _is_wholly_frozen(x)):
        return all(_serves_every_call(each, _BESIDE) for each in (x if type(x) is tuple else attributes_of(x).values()))
    return isinstance(x, Op) or (is_inert(x) and type(x) not in (FunctionType, object))
