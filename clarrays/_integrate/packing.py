"""A kernel takes only about thirty arrays, and derivatives multiply a loop's. So small ones are stacked together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.trees import leaves, outline, with_leaves
from clarrays._numpy.joining import stack
from clarrays._transforms.control_flow.functions import while_loop

_MOST_IN_REGISTERS = 64  # elements of one array


def packed_while(goes_on: Callable[[Any], CLArray], body: Callable[[Any], Any], init: Any, most: int | None) -> Any:
    """A `while_loop` that carries few arrays."""
    alike, shape = defaultdict(list), outline(init)
    for place, x in enumerate(leaves(init)):
        alike[x.dtype, x.shape, max(_MOST_IN_REGISTERS // x.size, 1)].append(place)
    groups = [own[i : i + room] for (*_, room), own in alike.items() for i in range(0, len(own), room)]

    def packed(tree: Any) -> list[CLArray]:
        arrays = leaves(tree)
        return [stack([arrays[place] for place in group]) if group[1:] else arrays[group[0]] for group in groups]

    def unpacked(stacks: list[CLArray]) -> Any:
        pairs = zip(groups, stacks, strict=True)
        arrays = {place: x[i, ...] if group[1:] else x for group, x in pairs for i, place in enumerate(group)}
        return with_leaves(shape, (arrays[place] for place in sorted(arrays)))

    return unpacked(while_loop(lambda x: goes_on(unpacked(x)), lambda x: packed(body(unpacked(x))), packed(init), most))
