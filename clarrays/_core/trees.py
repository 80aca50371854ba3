"""Nested lists, tuples and dicts, whose leaves are anything else. None is an empty branch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` of each leaf."""
    if isinstance(tree, dict):
        mapped = copy(tree)  # keeps the type, and a defaultdict's factory
        for key, branch in tree.items():
            mapped[key] = tree_map(function, branch)
        return mapped
    if isinstance(tree, list | tuple):
        branches = [tree_map(function, branch) for branch in tree]
        return type(tree)(*branches) if hasattr(tree, "_fields") else type(tree)(branches)
    if hasattr(tree, "_with_leaf"):  # a sparse array, whose leaf is its values
        return tree._with_leaf(function)
    return None if tree is None else function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    tree_map(found.append, tree)
    return found


def with_leaves(tree: Any, new_leaves: Iterable[Any]) -> Any:
    remaining = iter(new_leaves)
    return tree_map(lambda _: next(remaining), tree)


def leaves_matching(model: Any, tree: Any, what: str) -> list[Any]:
    """What `tree` holds at each of `model`'s leaves. A None in `tree` gives None for every leaf under it."""
    if tree is None:
        return [None] * len(leaves(model))
    if isinstance(model, dict):
        if not isinstance(tree, dict) or tree.keys() != model.keys():
            raise ValueError(f"{what} must be a dict with the keys {list(model)}")
        return [leaf for key in model for leaf in leaves_matching(model[key], tree[key], what)]
    if isinstance(model, list | tuple):
        if not isinstance(tree, list | tuple) or len(tree) != len(model):
            raise ValueError(f"{what} must be a list or tuple of {len(model)} items")
        return [leaf for ours, theirs in zip(model, tree, strict=True) for leaf in leaves_matching(ours, theirs, what)]
    if hasattr(model, "_with_leaf"):
        return leaves(tree)
    return [] if model is None else [tree]
