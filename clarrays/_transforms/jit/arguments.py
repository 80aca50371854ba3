"""Takes a call's arguments apart: into arrays, floats, and the signature that all the rest makes."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from functools import lru_cache
from types import MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, view_of
from clarrays._core.layout import Layout, contiguous, strided
from clarrays._core.storage import Storage
from clarrays._core.trace import Trace
from clarrays._core.traced_number import NUMBER_TYPES
from clarrays._core.trees import (
    branches_of,
    fields_of,
    is_passed_whole,
    is_record,
    is_sparse,
    mirrored_keys,
    reachable_from,
    static_fields_of,
    tree_map,
)
from clarrays._core.views import layout_of, offset_of, parts_of, storage_of, with_layout
from clarrays._fusion.nodes import misalignment
from clarrays._runtime.selection import default_device
from clarrays._runtime.settings import is_deterministic
from clarrays._transforms.captures.kinds import PLAIN
from clarrays._transforms.captures.places import attributes_of, class_attribute
from clarrays._transforms.trees import TreeDef

_TEXT = frozenset([str])


class Arguments:
    """`tree` is the pair of positional and keyword arguments.

    Arrays of the `shared` storages are passed as they are, like captured ones, so that the trace sees them overlap.
    """

    _records: tuple[Any, ...] = ()  # the dataclasses that are passed whole

    def __init__(self, tree: Any, shared: Collection[Storage] = ()) -> None:
        self.tree, self.shared = tree, shared
        self.arrays: list[CLArray] = []
        self.storages: list[Storage] = []
        self.starts: list[int] = []  # for each array, the byte of its storage that its stand-in begins at
        self.numbers: list[Any] = []
        self.hosts: dict[int, tuple[np.ndarray, CLArray]] = {}  # NumPy's arrays with their uploads, by `id`
        self.others: list[Any] = []  # that are known by identity, and which the signature holds weakly
        self.by_value: list[Any] = []  # objects that an equal one may stand for
        (positional, options), describe = tree, self._describe
        self.signature = (
            tuple(map(describe, positional)),
            tuple([(name, describe(x)) for name, x in options.items()]) if options else (),
            default_device(),
            is_deterministic(),
            len(self.arrays) > 1 and self._repeats(),
        )

    def _repeats(self) -> tuple[int, ...]:
        """If an array is passed twice, which the function can tell: for each, the last place that has it."""
        if len(set(self.storages)) == len(self.storages):
            return ()
        places = {id(x): place for place, x in enumerate(self.arrays)}
        return tuple(places[id(x)] for x in self.arrays) if len(places) < len(self.arrays) else ()

    def _describe(self, x: Any) -> Any:
        kind = type(x)
        if kind is CLArray:
            storage, layout, offset = parts_of(x)
            if self.shared and storage in self.shared:
                return layout, id(storage), offset
            self.arrays.append(x)
            self.storages.append(storage)
            first = offset + layout.lowest
            if not first:
                self.starts.append(0)
                return layout, storage.device
            self.starts.append((first - misalignment(first, layout)) * layout.dtype.itemsize)
            return (
                (layout, storage.device, spare) if (spare := misalignment(first, layout)) else (layout, storage.device)
            )
        if kind is list or kind is tuple:
            described: list[Any] = [kind, None]
            for item in x:  # a network's weights are many, so the usual array is taken here, without a call
                if type(item) is CLArray and not self.shared:
                    storage, layout, offset = parts_of(item)
                    if offset == -layout.lowest:
                        self.arrays.append(item)
                        self.storages.append(storage)
                        self.starts.append(0)
                        described.append((layout, storage.device))
                        continue
                described.append(self._describe(item))
            return tuple(described)
        if kind in NUMBER_TYPES:
            self.numbers.append(x)
            return kind
        if kind in PLAIN:
            return kind, x
        if isinstance(x, list | tuple):
            return kind, self._attributes(x), *map(self._describe, (branches_of(x) or {}).values())
        if isinstance(x, dict):
            items, attributes = x, None
            if kind is not dict:
                items, mirrored = branches_of(x) or {}, mirrored_keys(x)
                attributes = *mirrored, self._attributes(x, mirrored)
            keys = tuple(items) if _TEXT.issuperset(map(type, items)) else tuple(map(self._compared, items))
            return kind, attributes, keys, *map(self._describe, items.values())
        if isinstance(x, np.ndarray):
            return self._describe(self._uploaded(x))
        if is_sparse(x):
            return kind, x._pattern, x._kept, self._describe(x._blocks if x._stack is None else x._stack)
        if is_record(x) and not is_passed_whole(x):
            branches = fields_of(x)
            static = static_fields_of(x)
            fixed = self._compared(tuple(static.items())), self._attributes(x, {*branches, *static})
            return kind, fixed, tuple(branches), *map(self._describe, branches.values())
        if is_record(x):
            self._records += (x,)
        if kind is TreeDef:  # its `==` overlooks the attributes that are no fields
            return kind, self._describe(x._numbered)
        if kind is slice or kind is range:
            return kind, self._compared((x.start, x.stop, x.step))
        if kind is MethodType and (owner := self._known_by_identity(x.__self__)):  # it is new at each look-up
            return kind, owner, self._describe(x.__func__)
        if kind.__hash__ is object.__hash__ and (identity := self._known_by_identity(x)):
            return identity
        if not isinstance(x, Hashable):
            raise TypeError(
                f"jit: an argument of type {kind.__name__} is not an array and cannot be hashed; "
                "pass a dict, list, tuple or dataclass of its parts"
            )
        return self._compared(x)

    def _uploaded(self, x: np.ndarray) -> CLArray:
        """Once, however often it is passed."""
        if id(x) in self.hosts:
            return self.hosts[id(x)][1]
        moved = CLArray(x)
        if type(x) not in (np.ndarray, np.memmap):
            raise TypeError(
                f"jit: a {type(x).__name__} would become a plain array; pass numpy.asarray(x) if that will do"
            )
        moved = with_layout(moved, layout_of(moved).as_read_only())  # as a write would never reach the host
        self.hosts[id(x)] = x, moved
        return moved

    def _compared(self, x: Any) -> Any:
        """For what `==` compares. That takes 2 for 2.0, and may overlook parts of an object, which guards check."""
        kind = type(x)
        if kind not in PLAIN and kind not in (tuple, frozenset):
            self.by_value.append(x)
        if isinstance(x, tuple | frozenset):
            return kind, tuple(map(self._compared, x))
        if kind not in PLAIN and isinstance(x, str | bytes):  # no guard covers its characters
            return kind, x, str.encode(x, errors="surrogatepass") if isinstance(x, str) else bytes.__bytes__(x)
        return _exactly(x)

    def _known_by_identity(self, x: Any) -> Any:
        """None if that would keep it alive. Its trace goes when it does, so no other object can take its `id`."""
        if not type(x).__weakrefoffset__:
            return None
        self.others.append(x)
        return "object", id(x)

    def _attributes(self, container: Any, known: Collection[str] = ()) -> Any:
        """A subclass of a container may have attributes beside its items, which the function finds on a copy."""
        if type(container) in (dict, list, tuple) or not (attributes := attributes_of(container)):
            return None
        return tuple(
            (name, _exactly(x) if type(x) in PLAIN else self._known_by_identity(x) or self._by_contents(x))
            for name, x in attributes.items()
            if name not in known
        )

    def _by_contents(self, x: Any) -> Any:
        """For an attribute such as a list. The objects in it are watched, so it is enough that they are the same."""
        if type(x) in (list, dict):
            self.by_value.append(x)
        if type(x) in (list, tuple, dict):
            return type(x), *map(self._by_contents, x.items() if type(x) is dict else x)
        if type(x) in (slice, range):
            return type(x), *map(self._by_contents, (x.start, x.stop, x.step))
        return _exactly(x) if type(x) in PLAIN else _Same(x)

    def is_object(self, x: Any) -> bool:
        """Whether `x` is a dataclass that the function gets as it is."""
        return any(x is record for record in self._records)

    def holds_host(self, x: Any) -> bool:
        """Whether one of the NumPy arrays among the arguments is in `x`."""
        return bool(self.hosts) and not self.hosts.keys().isdisjoint(map(id, reachable_from(x)))

    def on_device(self) -> Any:
        """The tree, with any NumPy arrays uploaded. Only the containers that hold those are copies."""
        if not self.hosts:
            return self.tree
        made: dict[int, Any] = {id(host): moved for host, moved in self.hosts.values()}

        def moved(x: Any) -> Any:
            if id(x) not in made and not self.is_object(x) and self.holds_host(x):
                made[id(x)] = tree_map(moved, x, lambda part: part is not x, keeps_cached=True)
            return made.get(id(x), x)

        return moved(self.tree)

    def is_array(self, x: Any) -> bool:
        return isinstance(x, np.ndarray) or (type(x) is CLArray and storage_of(x) not in self.shared)

    def stand_ins(self, trace: Trace) -> tuple[Any, list[CLArray]]:
        """The tree to call the function with, and the stand-in for each of `arrays`."""
        made: list[CLArray] = []
        first: dict[int, CLArray] = {}

        def stand_in(x: Any) -> Any:
            if type(x) in NUMBER_TYPES:
                return trace.numbers.argument(x)
            if not self.is_array(x):
                return x
            real, start = self.arrays[len(made)], self.starts[len(made)]
            offset = offset_of(real) - start // real.itemsize
            storage = trace.new_storage(real.device, _span(layout_of(real), offset))
            trace.origins[storage] = storage_of(real), start
            made.append(view_of(storage, layout_of(real), offset))
            return first.setdefault(id(real), made[-1])

        return tree_map(stand_in, self.tree, self.is_object, keeps_cached=True), made


def _exactly(x: Any) -> tuple[Any, ...]:
    """Among numbers, `==` would confuse 0.0 with -0.0."""
    return (type(x), x, repr(x)) if type(x) in NUMBER_TYPES else (type(x), x)


def can_be_copied(kind: type) -> bool:
    """Not if the end of a copy, or setting one of its fields, would run a user's code. Nor a `struct_time`."""
    members = (class_attribute(kind, name) for name in getattr(kind, "__dataclass_fields__", ()))
    has_setter = any(hasattr(type(x), "__set__") and type(x) is not MemberDescriptorType for x in members)
    return not has_setter and not hasattr(kind, "__del__") and not hasattr(kind, "n_fields")


class _Same:
    """Compares by identity, and keeps its object alive so that no other takes its `id`."""

    def __init__(self, x: Any) -> None:
        self._x = x

    def __hash__(self) -> int:
        return id(self._x)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Same and other._x is self._x


@lru_cache(maxsize=256)
def _span(layout: Layout, offset: int) -> Layout:
    """The layout of a storage that is just long enough for a view at `offset`."""
    if layout.is_dense and not offset:
        return strided(layout.dtype, layout.shape, layout.strides, True)
    return contiguous(layout.dtype, (offset + layout.highest + 1,))
