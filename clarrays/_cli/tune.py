"""`python -m clarrays tune`: every search in full."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tqdm import tqdm

import clarrays as ca
from clarrays._runtime import tuning_file
from clarrays._runtime.device import Device
from clarrays._runtime.findings import put
from clarrays._runtime.programs import DriverError
from clarrays._tuning.search import Search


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
                put(content, search.place, search.entry(seconds))
                default, best = search.candidates[0], search.best(seconds)
                gain = f", {seconds[default] / seconds[best]:.2f}× the default" if default in seconds else ""
                rate = search.flops / seconds[best] / 1e9
                progress.write(f"{' '.join(search.place)}: {rate:,.0f} GFLOP/s{gain}, with {best}")
    tuning_file.save(device, content)
    print(f"Stored in {tuning_file.path(device)}")
