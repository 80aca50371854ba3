"""Plans the memory of a replay's temporaries. The `Scratch` that each function is told to keep is left as it is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from clarrays._runtime.launches import BufferOf, Launch, Scratch

_WORTH_BORROWING_BYTES = 1 << 17


def borrowing(results: Mapping[int, int], launches: Sequence[Launch], kept: Scratch | None) -> list[Launch]:
    """Until a result is written, its buffer holds temporaries of about its size. `results` has each slot's bytes."""
    first: dict[Any, int] = {}
    last: dict[Any, int] = {}
    for time, launch in enumerate(launches):
        for x in launch.arguments:
            if isinstance(x, BufferOf | Scratch):
                first.setdefault(x, time)
                last[x] = time
    candidates = sorted(
        (x for x in last if isinstance(x, Scratch) and x.nbytes and x is not kept), key=lambda x: -last[x]
    )
    lent: dict[Scratch, BufferOf] = {}
    for slot, nbytes in results.items():
        deadline = first.get(BufferOf(slot), 0) if nbytes >= _WORTH_BORROWING_BYTES else 0
        for x in candidates if deadline else ():
            if last[x] < deadline and nbytes // 2 <= x.nbytes <= nbytes and x not in lent:
                lent[x], deadline = BufferOf(slot), first[x]
    return _replaced(launches, lent)


def sharing(launches: Sequence[Launch], kept: Scratch | None) -> list[Launch]:
    """Temporaries whose launches do not interleave share a buffer. An empty one becomes a null pointer."""
    uses = [
        dict.fromkeys(x for x in launch.arguments if isinstance(x, Scratch) and x is not kept) for launch in launches
    ]
    last_uses = {x: time for time, used in enumerate(uses) for x in used}
    slots: dict[Scratch, int] = {}
    sizes: list[int] = []
    free: list[int] = []
    for time, used in enumerate(uses):
        for x in sorted((x for x in used if x.nbytes and x not in slots), key=lambda x: -x.nbytes):
            if not free:
                free.append(len(sizes))
                sizes.append(0)
            # The smallest that is large enough, or else the one that has to grow the least.
            slot = slots[x] = min(free, key=lambda slot: (sizes[slot] < x.nbytes, abs(sizes[slot] - x.nbytes)))
            free.remove(slot)
            sizes[slot] = max(sizes[slot], x.nbytes)
        free += [slots[x] for x in used if x.nbytes and last_uses[x] == time]
    buffers = list(map(Scratch, sizes))
    return _replaced(launches, {x: buffers[slots[x]] if x.nbytes else None for x in last_uses})


def _replaced(launches: Sequence[Launch], replacements: Mapping[Scratch, Any]) -> list[Launch]:
    return [
        launch._replace(
            arguments=tuple(replacements.get(x, x) if isinstance(x, Scratch) else x for x in launch.arguments)
        )
        for launch in launches
    ]
