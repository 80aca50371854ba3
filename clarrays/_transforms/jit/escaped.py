"""Puts real values in place of the stand-ins that a function has stored outside, as in `rates.append(rate)`.

It searches all of Python's memory for them. Only a call that is observed has stand-ins to store, so that is rare.
"""

from __future__ import annotations

import gc
from collections import deque
from contextlib import suppress
from types import CellType
from typing import Any, TypeAlias

from clarrays._core.array import CLArray, view_of
from clarrays._core.saved import move_watchers
from clarrays._core.storage import Storage
from clarrays._core.traced_number import Numbers, is_per_call, value_of
from clarrays._core.views import become, parts_of
from clarrays._transforms.captures.kinds import is_a
from clarrays._transforms.captures.places import Attribute, attributes_of

# For each stand-in: the real storage, and the byte of it at which the stand-in begins.
Origins: TypeAlias = dict[Storage, tuple[Storage, int]]


def settle_stand_ins(origins: Origins) -> None:
    for x in gc.get_referrers(*origins) if origins else ():
        if type(x) is CLArray:
            storage, layout, offset = parts_of(x)
            real, start = origins[storage]
            become(x, view_of(real, layout, offset + start // layout.dtype.itemsize))
    for storage in origins:
        move_watchers(storage)


def settle_numbers(numbers: Numbers) -> None:
    if numbers.has_arguments:
        numbers.is_settled = True  # for those that cannot be replaced, such as the keys of a dict
        _replace_everywhere({id(x): (x, value_of(x)) for x in gc.get_referrers(numbers) if is_per_call(x)})


def _replace_everywhere(pairs: dict[int, tuple[Any, Any]]) -> None:
    """`pairs` has each old object and its replacement, by the old one's `id`."""

    def new(x: Any) -> Any:
        return pairs[id(x)][1] if id(x) in pairs else x

    olds = tuple(old for old, _ in pairs.values())
    ours = {id(olds), *map(id, pairs.values())}
    tuples = {}
    for holder in gc.get_referrers(*olds) if olds else ():
        if id(holder) in ours:
            continue
        if is_a(holder, tuple):
            with suppress(TypeError):  # that of a compiled class cannot be made again
                tuples[id(holder)] = holder, tuple.__new__(type(holder), map(new, holder))
        elif is_a(holder, (list, deque, dict)):
            for key, x in list(holder.items() if is_a(holder, dict) else enumerate(holder)):
                if id(x) in pairs:
                    holder[key] = new(x)
        elif type(holder) is set:
            items = list(map(new, holder))
            holder.clear()
            holder.update(items)
        elif type(holder) is CellType:
            holder.cell_contents = new(holder.cell_contents)
        for name in () if is_a(holder, type) else attributes_of(holder):
            if id(x := Attribute.read(holder, name)) in pairs:
                with suppress(AttributeError, TypeError):  # it is read-only, so a use of it will be refused as escaped
                    object.__setattr__(holder, name, new(x))
    if tuples:
        _replace_everywhere(tuples)
