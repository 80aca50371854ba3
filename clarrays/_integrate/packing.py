"""A kernel takes only about thirty arrays, and derivatives multiply a loop's. So small ones are stacked together."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.trees import leaves, outline, with_leaves
from clarrays._numpy.manipulation.joining import stack

_MOST_IN_REGISTERS = 64  # elements of one array


class Packing:
    """For trees like `model`."""

    def __init__(self, model: Any) -> None:
        alike, self._outline = defaultdict(list), outline(model)
        for place, x in enumerate(leaves(model)):
            alike[x.dtype, x.shape, max(_MOST_IN_REGISTERS // x.size, 1)].append(place)
        self._groups = [own[i : i + room] for (*_, room), own in alike.items() for i in range(0, len(own), room)]

    def pack(self, tree: Any) -> list[CLArray]:
        arrays = leaves(tree)
        return [stack([arrays[place] for place in own]) if own[1:] else arrays[own[0]] for own in self._groups]

    def unpack(self, stacks: list[CLArray]) -> Any:
        pairs = zip(self._groups, stacks, strict=True)
        arrays = {place: x[i, ...] if own[1:] else x for own, x in pairs for i, place in enumerate(own)}
        return with_leaves(self._outline, (arrays[place] for place in sorted(arrays)))
