"""A short search for one entry of the tuning, made while the user's program waits."""

from __future__ import annotations

import math
import time

import clarrays as ca
from clarrays._runtime import findings
from clarrays._runtime.device import Device
from clarrays._runtime.programs import DriverError
from clarrays._runtime.settings import memory_limit
from clarrays._tuning import layers, products

FAMILIES = products.searches, layers.attention_searches, layers.convolution_searches
MOST_CANDIDATES, SECONDS = 8, 3.0  # no further candidate starts after that time
_LEAST_FREE_BYTES = 1 << 30  # so that a race's arrays leave room for those of the program's other threads


def race(device: Device, place: findings.Place) -> bool:
    """Keeps the winner, and returns whether that is another than the default."""
    deadline, seconds = time.monotonic() + SECONDS, {}
    search = next((x for family in FAMILIES for x in family(device) if x.place == place), None)
    room = min(memory_limit() or math.inf, device.memory_bytes) - ca.memory_info(device)["used"]
    if search is None or room < _LEAST_FREE_BYTES:
        return False
    contenders, search.candidates = search.contenders(MOST_CANDIDATES), []
    try:
        with ca.use_device(device):
            for candidate in contenders:
                if len(search.candidates) > 1 and time.monotonic() >= deadline:
                    break
                search.candidates.append(candidate)
                try:
                    if taken := search.seconds(candidate):
                        seconds[candidate] = taken
                except DriverError:
                    continue
    except MemoryError:  # the program needs it, and a later one may leave more
        return False
    if seconds:
        findings.keep(device, place, search.entry(seconds))
    return bool(seconds) and search.best(seconds) != contenders[0]
