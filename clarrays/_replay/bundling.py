"""Independent small launches of one kernel become a single launch, since each costs the host the same."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from clarrays._runtime.argument_limit import has_room
from clarrays._runtime.device import Device
from clarrays._runtime.kernel import Kernel
from clarrays._runtime.launches import Launch, ScalarOf
from clarrays._runtime.source import Parameter

_LARGEST_BYTES = 8 << 20  # that a step may use. One that moves to join another holds its memory for longer
_MOST_IN_A_BUNDLE, _MOST_CANDIDATES = 16, 64
_FIRST_GROUP = Parameter("first_group", "offset_t", "integer")  # which a bundle takes for each of its launches


class Step(NamedTuple):
    """The launches of one node, the memory that they touch, and how much of that is temporary."""

    launches: Sequence[Launch]
    reads: Collection[Hashable]
    writes: Collection[Hashable]
    nbytes: int


@dataclass
class _Bundle:
    launches: list[Launch]
    reads: set[Hashable]
    writes: set[Hashable]
    is_parallel: bool  # its launches are of one kernel and independent. Otherwise they run in turn


def bundled(device: Device, steps: Iterable[Step]) -> list[Launch]:
    """Steps first move earlier to join others, and then those that are left move later."""
    bundles = [
        _Bundle(
            list(launches),
            set(reads),
            set(writes),
            len(launches) == 1 and nbytes <= _LARGEST_BYTES and not _counts_groups(device, *launches),
        )
        for launches, reads, writes, nbytes in steps
    ]
    bundles = _joined(device, _joined(device, bundles)[::-1])[::-1]
    return [launch for each in bundles for launch in ([_as_one(each.launches)] if each.is_parallel else each.launches)]


def _joined(device: Device, bundles: Iterable[_Bundle]) -> list[_Bundle]:
    """Each joins the first of its kernel that it can reach without passing one that it conflicts with."""
    joined: list[_Bundle] = []
    by_kernel: defaultdict[Kernel, list[int]] = defaultdict(list)
    last_read: dict[Hashable, int] = {}
    last_written: dict[Hashable, int] = {}
    for bundle in bundles:
        place = len(joined)
        if bundle.is_parallel:
            conflicts = [last_written.get(x, -1) for x in bundle.reads | bundle.writes]
            barrier = max(conflicts + [last_read.get(x, -1) for x in bundle.writes])
            others = by_kernel[bundle.launches[0].kernel]
            reachable = (other for other in others[-_MOST_CANDIDATES:] if other > barrier)
            place = next(
                (other for other in reachable if _fit(device, joined[other].launches + bundle.launches)), place
            )
            if place == len(joined):
                others.append(place)
        if place == len(joined):
            joined.append(bundle)
        else:
            joined[place].launches += bundle.launches
            joined[place].reads |= bundle.reads
            joined[place].writes |= bundle.writes
        last_read.update((x, max(place, last_read.get(x, place))) for x in bundle.reads)
        last_written.update((x, place) for x in bundle.writes)
    return joined


def _counts_groups(device: Device, launch: Launch) -> bool:
    """The queue has only one set of counters."""
    counters = device._queue.counters
    return any(argument is counters for argument in launch.arguments)


def _columns(launches: Sequence[Launch]) -> list[Sequence[Any]]:
    """For each parameter, the launches' arguments, or only one if it is a value that they all share."""
    columns = zip(*(launch.arguments for launch in launches), strict=True)
    return [
        column[:1] if isinstance(column[0], bytes | ScalarOf) and len(set(column)) == 1 else column
        for column in columns
    ]


def _fit(device: Device, launches: Sequence[Launch]) -> bool:
    pairs = zip(launches[0].kernel.parameters, _columns(launches), strict=True)
    parameters = [parameter for parameter, column in pairs for _ in column]
    return (
        len(launches) <= _MOST_IN_A_BUNDLE
        and has_room(device, [*parameters, *[_FIRST_GROUP] * len(launches)])
        and sum(launch.items for launch in launches) < 2**31
    )


def _as_one(launches: list[Launch]) -> Launch:
    if len(launches) == 1:
        return launches[0]
    first, columns = launches[0], _columns(launches)
    kernel = first.kernel.wrapped("together", count=len(launches), shared=tuple(len(column) == 1 for column in columns))
    *starts, groups = itertools.accumulate(launch.items // first.group for launch in launches)
    work = sum(launch.expected_work for launch in launches)
    return Launch(kernel, groups * first.group, first.group, (*starts, *itertools.chain(*columns)), work, first.contest)
