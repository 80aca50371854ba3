"""`vmap`: its arguments' and its results' axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Sized
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.stack import adopted, beneath
from clarrays._core.trees import (
    branches_of,
    leaves,
    path_to,
    require_alike,
    require_declared_arrays,
    tree_map,
    with_branches,
)
from clarrays._core.views import layout_of, with_axes_moved, with_layout
from clarrays._core.windows import window_of
from clarrays._transforms.batching.arguments import MappedArguments
from clarrays._transforms.batching.batch import Batch
from clarrays._transforms.captures.bodies import stateless
from clarrays._transforms.wrappers import P, Transformed


class _Mapped(Transformed[P, Any]):
    """Any parameter of a mapped function may be given a stack of what it declares, by position or by keyword."""

    __slots__ = ()

    if TYPE_CHECKING:

        def __call__(self, /, *arguments: Any, **options: Sized) -> Any: ...  # type: ignore[override]

        def __get__(self, instance: object, owner: type | None = None) -> Any: ...


def vmap(f: Callable[P, Any], in_axes: Any = 0, out_axes: Any = 0) -> _Mapped[P]:
    """A function that applies `f` to each slice of its arguments along an axis, and stacks the results.

    `f` runs once, on arrays with the shape of one slice, and launches about as many kernels as for a single one.

    `in_axes` is an axis, or None for an argument that is passed whole. It may be a tuple with an entry for each
    positional argument, and each entry may be nested as its argument is. Keyword arguments are mapped along axis 0.
    `out_axes` says in the same way where the new axis goes in the results.

    A write to a mapped argument reaches the caller's array by the time that the call returns. Each slice draws its own
    random numbers.
    """
    in_axes, out_axes = tree_map(lambda axis: axis, (in_axes, out_axes))  # a later change to a list has no effect
    return _Mapped(mapped(f, in_axes, out_axes, draws_apart=True), vmap, f, in_axes, out_axes)


def mapped(f: Callable[..., Any], in_axes: Any, out_axes: Any, *, draws_apart: bool) -> Callable[..., Any]:
    if not callable(f):
        raise TypeError(f"vmap: needs a function, not {type(f).__name__}")

    def batched(*positional: Any, **options: Any) -> Any:
        stacks: list[CLArray] = []
        whole: list[Any] = []

        def set_aside(x: Any, axis: int) -> int:
            stacks.append(_axis_first(x, axis))
            return len(stacks) - 1

        def pass_whole(x: Any) -> Any:
            whole.append(x)
            return x

        arguments = _along(in_axes, positional, "to fit in_axes, the positional arguments", set_aside, pass_whole)
        # A Jacobian's batch stands for one run of the user's function.
        function = stateless("vmap", f, whole) if draws_apart else f
        keywords = _along(0, options, "", set_aside, lambda x: x)
        batch = Batch(_size_of(stacks), stacks[0].device, draws_apart=draws_apart)

        def call() -> Any:
            own = MappedArguments(batch, stacks)
            given = _along(in_axes, arguments, "", lambda place, _: own.inside[place], lambda x: x)
            returned = function(*given, **tree_map(own.inside.__getitem__, keywords))
            own.write_back()
            what = "to fit out_axes, the result"
            return _along(out_axes, returned, what, partial(_stacked, batch, own), partial(_shared, batch))

        return batch.run(call)

    return batched


def _along(axes: Any, tree: Any, what: str, with_axis: Callable[[Any, int], Any], without: Callable[[Any], Any]) -> Any:
    """`tree` with `with_axis(leaf, axis)` for its leaves, and `without(part)` for each part whose axis is None."""
    if axes is None:
        return without(tree)
    if isinstance(axes, int | np.integer) and not isinstance(axes, bool):
        require_declared_arrays(tree, "vmap")
        return tree_map(lambda x: with_axis(x, int(axes)), tree)
    if (branches := branches_of(axes)) is None:
        raise TypeError(f"vmap: in_axes and out_axes must hold integers and None, not {axes!r}")
    require_alike(axes, tree, f"vmap: {what}")
    parts = branches_of(tree) or {}
    new = [_along(branches[key], part, what + path_to(tree, key), with_axis, without) for key, part in parts.items()]
    return with_branches(tree, new)


def _axis_first(x: Any, axis: int) -> CLArray:
    array = x if isinstance(x, CLArray) else CLArray(x)
    if not -array.ndim <= axis < array.ndim:
        raise ValueError(f"vmap: an argument of shape {array.shape} has no axis {axis} to map; give it None in in_axes")
    if isinstance(x, np.ndarray):  # a write would never reach the host
        array = with_layout(array, layout_of(array).as_read_only())
    moved = with_axes_moved(array, [axis % array.ndim], [0])
    return moved if window_of(moved) else adopted(moved)


def _size_of(stacks: Sequence[CLArray]) -> int:
    if not stacks:
        raise ValueError("vmap: at least one argument must be mapped, but in_axes has None for all of them")
    if len(set(sizes := list(map(len, stacks)))) > 1:
        raise ValueError(f"vmap: the mapped axes must have one length, not the lengths {sizes}")
    return sizes[0]


def _stacked(batch: Batch, arguments: MappedArguments, x: Any, axis: int) -> CLArray:
    x = adopted(x if isinstance(x, CLArray) else CLArray(x))
    if not -x.ndim - 1 <= axis <= x.ndim:
        raise ValueError(f"vmap: out_axes has {axis}, but a result of shape {x.shape} has only {x.ndim + 1} places")
    examples = batch.for_each(x)
    is_new = batch.follows(x) and not arguments.shares_memory_with(examples)
    return with_axes_moved(examples if is_new else beneath(batch, examples.copy), [0], [axis % (x.ndim + 1)])


def _shared(batch: Batch, tree: Any) -> Any:
    if any(map(batch.follows, leaves(tree))):
        raise ValueError("vmap: out_axes has None for a result that differs by example")
    return tree
