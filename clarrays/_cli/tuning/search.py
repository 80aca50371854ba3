"""What is common to all searches, and the command that runs them."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tqdm import tqdm

import clarrays as ca
from clarrays._runtime import tuning_file
from clarrays._runtime.device import Device
from clarrays._runtime.programs import DriverError

_TIMED_SECONDS = 0.05
_MARGIN = 0.98  # a candidate must beat the default by more than the noise


class Search(ABC):
    """For the fastest way to do one piece of work, on the default device."""

    def __init__(self, place: tuple[str, ...], candidates: Iterable[Any], flops: float) -> None:
        self.place = place  # the keys that lead to its entry in the tuning file
        self.candidates = list(dict.fromkeys(candidates))  # the default first
        self.flops = flops

    @abstractmethod
    def seconds(self, candidate: Any) -> float | None:
        """None if its result is wrong."""

    def best(self, seconds: dict[Any, float]) -> Any:
        return min(seconds, key=lambda each: seconds[each] * (_MARGIN if each == self.candidates[0] else 1))

    def entry(self, seconds: dict[Any, float]) -> Any:
        """What to store, given the time of each candidate that worked."""
        return self.best(seconds)._asdict()

    def put(self, entry: Any, content: dict[str, Any]) -> dict[str, Any]:
        section = content
        for key in self.place[:-1]:
            section = section.setdefault(key, {})
        section[self.place[-1]] = entry
        return content


def seconds_per_call(call: Callable[[], object]) -> float:
    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        ca.synchronize()
        return (time.perf_counter() - start) / calls

    calls = max(int(_TIMED_SECONDS / 3 / batch(1)), 1)
    return min(batch(calls) for _ in range(3))


def _timings(search: Search, progress: tqdm) -> dict[Any, float]:
    """The time of each candidate that builds and gives the right result."""
    timings = {}
    for candidate in search.candidates:
        try:
            if seconds := search.seconds(candidate):
                timings[candidate] = seconds
            else:
                progress.write(f"skipped {candidate}: its result is wrong on this driver")
        except DriverError:
            progress.write(f"skipped {candidate}: this driver cannot build or launch it")
        progress.update()
    return timings


def tune(
    device: Device, families: Sequence[Callable[[Device], Iterable[Search]]], most_candidates: int | None = None
) -> None:
    """Time the candidate tilings, and report and store the fastest. An interrupted search stores nothing."""
    tuning_file.path(device).parent.mkdir(parents=True, exist_ok=True)  # fails now rather than after the search
    searches = [search for family in families for search in family(device)]
    for search in searches:
        search.candidates = search.candidates[:most_candidates]
    content: dict[str, Any] = {"matmul": {}}
    total = sum(len(search.candidates) for search in searches)
    with ca.use_device(device), tqdm(total=total, desc=device.name, unit="tiling") as progress:
        while searches:
            search = searches.pop(0)  # and so drops the arrays of the one before
            if seconds := _timings(search, progress):
                search.put(search.entry(seconds), content)
                default, best = search.candidates[0], search.best(seconds)
                gain = f", {seconds[default] / seconds[best]:.2f}× the default" if default in seconds else ""
                rate = search.flops / seconds[best] / 1e9
                progress.write(f"{' '.join(search.place)}: {rate:,.0f} GFLOP/s{gain}, with {best}")
    tuning_file.save(device, content)
    print(f"Stored in {tuning_file.path(device)}")
