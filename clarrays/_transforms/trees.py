"""The public functions on trees. As in JAX, they visit a dict in the sorted order of its keys."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from operator import itemgetter
from typing import Any

from clarrays._core import trees


class TreeDef:
    """The nesting of a tree without its leaves, as `flatten` returns it. It can be compared and hashed."""

    def __init__(self, numbered: Any, count: int) -> None:
        self._numbered = numbered  # each leaf is its place in the flat list
        self.num_leaves = count

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        """A tree with this nesting and these leaves."""
        given = list(leaves)
        if len(given) != self.num_leaves:
            raise ValueError(f"unflatten: this structure has {self.num_leaves} leaves, not {len(given)}")
        return trees.tree_map(given.__getitem__, self._numbered)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeDef) and _key(self._numbered) == _key(other._numbered)

    def __hash__(self) -> int:
        return hash(_key(self._numbered))

    def __repr__(self) -> str:
        return f"TreeDef({', '.join(trees.paths(self._numbered, 'tree'))})"


def _in_order(tree: Any) -> list[tuple[Any, Any]] | None:
    branches = trees.branches_of(tree)
    if branches is None:
        return None
    if isinstance(tree, dict) and not isinstance(tree, OrderedDict):
        with suppress(TypeError):  # keys that cannot be compared keep their order
            return sorted(branches.items(), key=itemgetter(0))
    return list(branches.items())


def _key(tree: Any) -> Any:
    if (branches := _in_order(tree)) is None:
        return None
    fixed = tuple(trees.static_fields_of(tree).items()) if trees.is_record(tree) else getattr(tree, "_pattern", None)
    return type(tree), fixed, tuple((key, _key(branch)) for key, branch in branches)


def _sorted_leaves(tree: Any) -> list[Any]:
    branches = _in_order(tree)
    return [tree] if branches is None else [x for _, branch in branches for x in _sorted_leaves(branch)]


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], TreeDef]:
    """The leaves of nested lists, tuples, dicts and dataclasses, and the structure that `unflatten` takes.

    None has no leaves. A container for which `is_leaf` is true counts as one.
    """
    trees.require_declared_arrays(tree, "tree", is_leaf)
    tree = trees.without_kept_zeros(tree, "tree", is_leaf)
    found = trees.leaves(tree, is_leaf)
    numbered = trees.with_leaves(tree, range(len(found)), is_leaf)
    order = _sorted_leaves(numbered)
    places = {old: new for new, old in enumerate(order)}
    return [found[old] for old in order], TreeDef(trees.tree_map(places.__getitem__, numbered), len(found))


def unflatten(treedef: TreeDef, leaves: Iterable[Any]) -> Any:
    """The tree that has the structure `treedef`, from `flatten`, and these leaves."""
    if not isinstance(treedef, TreeDef):
        raise TypeError(f"unflatten: takes the structure and then the leaves, not a {type(treedef).__name__} first")
    return treedef.unflatten(leaves)


def leaves(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> list[Any]:
    """The leaves of a tree, in the order of `flatten`."""
    return flatten(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> TreeDef:
    """The nesting of a tree, as `flatten` returns it."""
    return flatten(tree, is_leaf)[1]


def map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: Callable[[Any], bool] | None = None) -> Any:
    """A tree like `tree` that has `f` of each leaf. `f` also gets what each further tree holds in the same place."""
    found, treedef = flatten(tree, is_leaf)
    others = [
        dict(trees.paired(treedef._numbered, other, f"tree.map: tree {place}", lambda x, y: False))
        for place, other in enumerate(rest, 2)
    ]
    return treedef.unflatten([f(x, *(other[place] for other in others)) for place, x in enumerate(found)])
