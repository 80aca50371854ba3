"""Independent small launches of one kernel become a single launch, since each costs the host the same."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from clarrays._codegen.walk import round_up
from clarrays._runtime.device import Device
from clarrays._runtime.launches import Launch, ScalarOf
from clarrays._runtime.programs import Kernel, first_working

_LARGEST_BYTES = 4 << 20  # that a step may write. One that joins an earlier launch holds its results for longer
_MOST_IN_A_BUNDLE, _MOST_CANDIDATES = 16, 64


class Step(NamedTuple):
    """The launches of one node, and the memory that they touch."""

    launches: Sequence[Launch]
    reads: Collection[Hashable]
    writes: Collection[Hashable]
    written_bytes: int


def bundled(device: Device, steps: Iterable[Step]) -> list[Launch]:
    """Each step joins the first launch of its kernel that comes after all that it depends on, if there is one."""
    bundles: list[list[Launch]] = []
    by_kernel: defaultdict[Kernel, list[int]] = defaultdict(list)
    last_read: dict[Hashable, int] = {}
    last_written: dict[Hashable, int] = {}
    for step in steps:
        time = None
        if (
            len(step.launches) == 1
            and step.written_bytes <= _LARGEST_BYTES
            and not _counts_groups(device, *step.launches)
        ):
            (launch,) = step.launches
            earlier = [*map(last_written.get, [*step.reads, *step.writes]), *map(last_read.get, step.writes)]
            after = max((each for each in earlier if each is not None), default=-1)
            candidates = (each for each in by_kernel[launch.kernel][-_MOST_CANDIDATES:] if each > after)
            time = next((each for each in candidates if _fit(device, [*bundles[each], launch])), None)
            if time is None:
                by_kernel[launch.kernel].append(len(bundles))
            else:
                bundles[time].append(launch)
        if time is None:
            bundles += [[launch] for launch in step.launches]
            time = len(bundles) - 1
        last_read.update((x, max(time, last_read.get(x, time))) for x in step.reads)
        last_written.update((x, time) for x in step.writes)
    return [launch for bundle in bundles for launch in _as_one(bundle)]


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
    sizes = (
        len(x) if isinstance(x, bytes) else 16 if isinstance(x, ScalarOf) else 8
        for column in _columns(launches)
        for x in column
    )
    nbytes = sum(round_up(size, 16 if size == 16 else 8) for size in sizes) + 8 * len(launches)
    return (
        len(launches) <= _MOST_IN_A_BUNDLE
        and nbytes <= device._capabilities.most_argument_bytes - 64
        and sum(launch.items for launch in launches) < 2**31
    )


def _as_one(launches: list[Launch]) -> list[Launch]:
    def together() -> list[Launch]:
        first, columns = launches[0], _columns(launches)
        shared = tuple(len(column) == 1 for column in columns)
        kernel = first.kernel.rewritten("together", count=len(launches), shared=shared)
        *starts, groups = itertools.accumulate(launch.items // first.group for launch in launches)
        launch = Launch(kernel, groups * first.group, first.group, (*starts, *itertools.chain(*columns)))
        kernel.require_limits(first.group)
        return [launch]

    return first_working([together], lambda: launches) if len(launches) > 1 else launches
