"""Nested lists, tuples, dicts and dataclasses, whose leaves are anything else. None is an empty branch."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import fields
from functools import cached_property
from types import BuiltinFunctionType
from typing import Any, TypeAlias

from clarrays._core.array import CLArray
from clarrays._core.traced_number import is_per_call

IsLeaf: TypeAlias = Callable[[Any], bool] | None  # picks containers that are not to be opened


def is_record(x: Any) -> bool:
    """Whether `x` is an instance of a dataclass."""
    return hasattr(type(x), "__dataclass_fields__")


def fields_of(record: Any) -> dict[str, Any]:
    """A dataclass's branches. As in JAX, a field with `metadata={"static": True}` is part of the structure instead."""
    names = (each.name for each in fields(record) if not each.metadata.get("static"))
    return {name: getattr(record, name) for name in names if hasattr(record, name)}


def static_fields_of(record: Any) -> dict[str, Any]:
    return {each.name: getattr(record, each.name, None) for each in fields(record) if each.metadata.get("static")}


def tree_map(function: Callable[[Any], Any], tree: Any, is_leaf: IsLeaf = None, *, keeps_cached: bool = False) -> Any:
    """The same nesting, with `function` of each leaf.

    A container's cached properties were computed from the old leaves, so they are dropped unless `keeps_cached`.
    """
    if is_leaf and is_leaf(tree):
        return function(tree)
    if isinstance(tree, dict):
        items = {key: tree_map(function, x, is_leaf, keeps_cached=keeps_cached) for key, x in _entries(tree)}
        return items if type(tree) is dict else _with_entries(tree, items, keeps_cached)
    if isinstance(tree, list | tuple):
        branches = [tree_map(function, x, is_leaf, keeps_cached=keeps_cached) for x in _items(tree)]
        return type(tree)(branches) if type(tree) in (list, tuple) else _with_items(tree, branches, keeps_cached)
    if is_sparse(tree):  # its leaf is its values
        return tree._with_leaf(function)
    if is_record(tree):
        mapped = _with_its_attributes(tree, keeps_cached)
        for name, x in fields_of(tree).items():
            object.__setattr__(mapped, name, tree_map(function, x, is_leaf, keeps_cached=keeps_cached))
        return mapped
    return None if tree is None else function(tree)


def _entries(tree: dict[Any, Any]) -> Iterable[tuple[Any, Any]]:
    """As they are stored. A subclass's own methods may sort or filter them."""
    return (OrderedDict if isinstance(tree, OrderedDict) else dict).items(tree)


def _items(tree: Any) -> Iterator[Any]:
    return list.__iter__(tree) if isinstance(tree, list) else tuple.__iter__(tree)


def _with_its_attributes(tree: Any, keeps_cached: bool, *items: Any) -> Any:
    """A new object of its class. None of the class's own code runs, as that may check, convert or leave out values."""
    base = next(base for base in type(tree).__mro__ if type(vars(base).get("__new__")) is BuiltinFunctionType)
    made = base.__new__(type(tree), *items)
    if type(tree).__dictoffset__ and vars(tree) is tree:  # a dict whose items are its attributes
        object.__setattr__(made, "__dict__", made)
    elif type(tree).__dictoffset__:
        vars(made).update((name, x) for name, x in vars(tree).items() if keeps_cached or not _is_cached(tree, name))
    state = object.__getstate__(tree)
    for name, x in state[1].items() if type(state) is tuple else ():  # its slots
        object.__setattr__(made, name, x)
    return made


def _with_entries(tree: Any, entries: dict[Any, Any], keeps_cached: bool) -> Any:
    """For a subclass of dict."""
    made = _with_its_attributes(tree, keeps_cached)
    if isinstance(tree, defaultdict):
        made.default_factory = tree.default_factory
    for key, x in entries.items():
        (OrderedDict if isinstance(tree, OrderedDict) else dict).__setitem__(made, key, x)
    for name in mirrored_keys(tree):
        vars(made)[name] = entries[name]
    return made


def mirrored_keys(tree: dict[Any, Any]) -> list[str]:
    """Those whose items a subclass also keeps as attributes."""
    own = vars(tree) if type(tree).__dictoffset__ else {}
    return [name for name, x in own.items() if name in tree and dict.get(tree, name) is x]


def _with_items(tree: Any, items: list[Any], keeps_cached: bool) -> Any:
    """For a subclass of list or tuple."""
    if isinstance(tree, tuple):
        return _with_its_attributes(tree, keeps_cached, items)
    made = _with_its_attributes(tree, keeps_cached)
    list.extend(made, items)
    return made


def is_sparse(x: Any) -> bool:
    return hasattr(type(x), "_with_leaf")


def without_kept_zeros(tree: Any, what: str, is_leaf: IsLeaf = None) -> Any:
    """For a tree whose leaves a user will see. A sparse result may hold zeros that eager code would have dropped."""

    def is_own_leaf(x: Any) -> bool:
        return bool(is_leaf and is_leaf(x))

    def shown(x: Any) -> Any:
        return x._shown(what) if is_sparse(x) and not is_own_leaf(x) else x

    return tree_map(shown, tree, lambda x: is_sparse(x) or is_own_leaf(x))


def _undeclared(container: Any) -> dict[str, Any]:
    """Its attributes that are neither fields nor items."""
    own = vars(container) if type(container).__dictoffset__ else {}
    declared = (
        mirrored_keys(container)
        if isinstance(container, dict)
        else getattr(type(container), "__dataclass_fields__", ())
    )
    return {name: x for name, x in own.items() if name not in declared}


def _is_cached(container: Any, name: Any) -> bool:
    return isinstance(name, str) and isinstance(getattr(type(container), name, None), cached_property)


def require_declared_arrays(tree: Any, what: str, is_leaf: IsLeaf = None) -> None:
    """For a tree that is to get new leaves, which an array derived in `__post_init__` would not follow."""
    if type(tree) is CLArray or (is_leaf and is_leaf(tree)) or (branches := branches_of(tree)) is None:
        return
    for name, x in () if is_sparse(tree) else _undeclared(tree).items():
        if not _is_cached(tree, name) and any(isinstance(leaf, CLArray) for leaf in leaves(x, is_record)):
            kind, remedy = (
                ("a field", "declare it as a field") if is_record(tree) else ("an item", "keep it as an item")
            )
            raise TypeError(
                f"{what}: {type(tree).__name__}.{name} holds an array but is not {kind}, so it would keep its old "
                f"values; make it a property, or {remedy}"
            )
    for branch in branches.values():
        require_declared_arrays(branch, what, is_leaf)


def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    if type(tree) is CLArray or (is_leaf and is_leaf(tree)) or (branches := branches_of(tree)) is None:
        return [tree]
    return [leaf for branch in branches.values() for leaf in leaves(branch, is_leaf)]


def with_leaves(tree: Any, new_leaves: Iterable[Any], is_leaf: IsLeaf = None) -> Any:
    remaining = iter(new_leaves)
    return tree_map(lambda _: next(remaining), tree, is_leaf)


def outline(tree: Any, is_leaf: IsLeaf = None) -> Any:
    """The same nesting, which keeps none of the leaves alive."""
    return tree_map(lambda _: 0, tree, is_leaf)


def branches_of(tree: Any) -> dict[Any, Any] | None:
    """A container's branches, by key, position or name. None for a leaf."""
    if isinstance(tree, dict):
        return dict(_entries(tree))
    if isinstance(tree, list | tuple):
        return dict(enumerate(_items(tree)))
    if is_sparse(tree):
        found: list[Any] = []
        tree._with_leaf(found.append)
        return {"data": found[0]}
    return fields_of(tree) if is_record(tree) else {} if tree is None else None


def with_branches(tree: Any, new_branches: Iterable[Any]) -> Any:
    """A container like `tree` with other branches."""
    return with_leaves(tree, new_branches, lambda x: x is not tree)


def path_to(tree: Any, key: Any) -> str:
    if isinstance(tree, dict | list | tuple):
        return f".{tree._fields[key]}" if hasattr(tree, "_fields") else f"[{key!r}]"
    return f".{key}"


def paths(tree: Any, name: str) -> list[str]:
    """How a user would write each leaf, such as `carry['h'][0]`."""
    branches = branches_of(tree)
    if branches is None:
        return [name]
    return [path for key, branch in branches.items() for path in paths(branch, name + path_to(tree, key))]


def _described(tree: Any) -> str:
    if isinstance(tree, dict):
        return f"a dict with the keys {list(tree)}"
    if isinstance(tree, list | tuple):
        return f"a list or tuple of {len(tree)} items"
    if is_record(tree) and (static := static_fields_of(tree)):
        return f"a {type(tree).__name__} with {static}"
    if is_sparse(tree):
        return "a sparse array of one pattern"
    return "None" if tree is None else f"a {type(tree).__name__}" if is_record(tree) else "a single value"


def _are_alike(model: Any, tree: Any) -> bool:
    """Whether two containers have the same branches. A list and a tuple may stand for each other."""
    if isinstance(model, dict):
        return isinstance(tree, dict) and tree.keys() == model.keys()
    if isinstance(model, list | tuple):
        return isinstance(tree, list | tuple) and len(tree) == len(model)
    if is_record(model):
        return type(tree) is type(model) and static_fields_of(tree) == static_fields_of(model)
    if is_sparse(model):
        return type(tree) is type(model) and tree._pattern is model._pattern
    return tree is None


def require_alike(model: Any, tree: Any, what: str, error: type[Exception] = ValueError) -> None:
    if not _are_alike(model, tree):
        found = "another" if _described(tree) == _described(model) else _described(tree)
        raise error(f"{what} must be {_described(model)}, not {found}")


def paired(
    model: Any, tree: Any, what: str, stops: Callable[[Any, Any], bool], error: type[Exception] = ValueError
) -> Iterator[tuple[Any, Any]]:
    """Walks two trees together, in the order of `model`. Gives the pairs at its leaves, or where `stops` says."""
    ours = None if stops(model, tree) else branches_of(model)
    if ours is None:
        yield model, tree
        return
    require_alike(model, tree, what, error)
    theirs = branches_of(tree) or {}
    for key, branch in ours.items():
        yield from paired(branch, theirs[key], what + path_to(model, key), stops, error)


def sparse_pairs(model: Any, tree: Any) -> list[tuple[Any, Any]]:
    """The sparse arrays of two trees that are nested alike."""
    return [pair for pair in paired(model, tree, "", lambda x, _: is_sparse(x)) if is_sparse(pair[0])]


def leaves_matching(model: Any, tree: Any, what: str) -> list[Any]:
    """What `tree` holds at each of `model`'s leaves. A None in `tree` gives None for every leaf under it."""
    found = []
    for ours, theirs in paired(model, tree, what, lambda x, y: x is None or y is None or is_sparse(x)):
        if is_sparse(ours) and theirs is not None:
            found += [ours._leaf_for(theirs)] if is_sparse(theirs) else leaves(theirs)
        else:
            found += [theirs] * len(leaves(ours))
    return found


def leaves_like(model: Any, tree: Any, what: str) -> list[Any]:
    """The leaves of `tree`, in the order of `model`'s. It is a `TypeError` if the two are not nested alike."""
    found = [theirs for _, theirs in paired(model, tree, what, lambda x, y: False, TypeError)]
    for path, x in zip(paths(model, what), found, strict=True):
        if branches_of(x) is not None:
            raise TypeError(f"{path} must be a single value, not {_described(x)}")
    return found


def is_passed_whole(x: Any) -> bool:
    """Whether `jit` and `custom_vjp` take a dataclass as an object, such as a model or its settings, and not apart.

    That is so for any that can be hashed, except a frozen one that holds device arrays.
    """
    if not is_record(x):
        return False
    try:
        hash(x)
    except TypeError:
        return False
    if not x.__dataclass_params__.frozen:
        return True
    found = leaves(list(fields_of(x).values()), is_passed_whole)
    return {isinstance(leaf, CLArray) for leaf in found if not isinstance(leaf, Hashable)} != {True}


def reachable_from(x: Any) -> Iterator[Any]:
    """All the containers and leaves in `x`, which may refer to each other in cycles."""
    waiting, seen = [x], set()
    while waiting:
        part = waiting.pop()
        if id(part) not in seen:
            seen.add(id(part))
            yield part
            waiting += (branches_of(part) or {}).values()


def holds_no_values(x: Any) -> bool:
    """Whether `x` is a dataclass in which there is nothing for a transform to replace."""
    return is_record(x) and not any(isinstance(part, CLArray) or is_per_call(part) for part in reachable_from(x))
