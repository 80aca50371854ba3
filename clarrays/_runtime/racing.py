"""When the library judges kernels on the user's card, and how a running program takes up the result.

The judging itself is array code, which `_tuning/` hands to `judges`.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextvars import Context
from dataclasses import dataclass
from functools import cache
from threading import Lock, RLock
from typing import Generic, TypeVar

from clarrays._runtime import findings, tuning_file
from clarrays._runtime.device import Device
from clarrays._runtime.findings import Place
from clarrays._runtime.launches import Launch
from clarrays._runtime.ranking import nominal_speed
from clarrays._runtime.settings import is_deterministic, may_race

_Made = TypeVar("_Made")

FASTER, SLOWER, WRONG, REFUSED = VERDICTS = "faster", "slower", "wrong", "refused"
NOTICEABLE_SECONDS = 1.0
# A launch's time is estimated, as timing it would mean waiting for it.
_SHARE_OF_NOMINAL_SPEED, _SHORTEST_LAUNCH = 0.25, 5e-6


class judges:
    """They are called in an empty context, so that no transform, profile or setting of the program sees them."""

    try_form: Callable[[Device, Place], str]  # gives one of `VERDICTS`
    race: Callable[[Device, Place], bool]  # tells whether the tuning has changed


_trying, _racing = RLock(), Lock()
_lacked_memory: set[tuple[Device, tuple[str, ...]]] = set()


def trusts(device: Device, *form: str) -> bool:
    """Whether a vendor's form has proved right on this card and driver, and no slower than the portable one."""
    if (on_trial := device._capabilities.on_trial) is not None:
        return form == on_trial
    if not device._capabilities.is_judged:
        return True
    place = "forms", ", ".join(form)
    if findings.get(device, place) not in VERDICTS:
        with _trying:
            _try(device, place, form)
    return bool(findings.get(device, place) == FASTER)


def _try(device: Device, place: Place, form: tuple[str, ...]) -> None:
    if findings.get(device, place) in VERDICTS or ((device, form) in _lacked_memory and not is_deterministic()):
        return
    try:
        verdict = Context().run(judges.try_form, device, form)
    except MemoryError:
        if is_deterministic():  # the kernel must not depend on how much memory is free
            raise
        _lacked_memory.add((device, form))
        return
    # A timing that cannot be kept could go the other way in the next run, and so change its results' last bits.
    if not findings.keep(device, place, verdict) and verdict == SLOWER:
        findings.keep(device, place, FASTER)


@dataclass
class _Contest:
    """For one entry of a device's tuning."""

    device: Device
    place: Place
    is_open: bool
    since: float  # when the program first needed it
    seconds: float = 0  # that its kernels have taken

    quiet_until = 0.0  # of all contests: the program gets at least as much time as the races

    def spend(self, seconds: float) -> None:
        self.seconds += seconds
        if self.seconds < NOTICEABLE_SECONDS:
            return
        start = time.monotonic()
        if start < max(self.since + NOTICEABLE_SECONDS, self.quiet_until) or not _racing.acquire(blocking=False):
            return
        try:
            self.is_open = False
            if Context().run(judges.race, self.device, self.place):
                tuning_file.begin_new_edition()
        finally:
            _Contest.quiet_until = 2 * time.monotonic() - start
            _racing.release()


@cache
def _contest(device: Device, place: Place) -> _Contest:
    is_untuned = not tuning_file.exists(device) and findings.get(device, place) is None
    return _Contest(device, place, device._capabilities.is_judged and is_untuned and may_race(), time.monotonic())


class Renewed(Generic[_Made]):
    """What `make` gives under the present tuning. It is made again if a race may have changed any of its launches."""

    def __init__(self, make: Callable[[], _Made], launches_of: Callable[[_Made], Iterable[Launch]]) -> None:
        edition = tuning_file.edition()
        self.first = make()
        self._note_contests(launches_of(self.first))
        self.is_fixed = not self._shares
        if not self.is_fixed:
            self._make, self._launches_of = make, launches_of
            self._latest = {is_deterministic(): (edition, self.first)}

    def _note_contests(self, launches: Iterable[Launch]) -> None:
        seconds: dict[tuple[Device, Place], float] = Counter()  # type: ignore[assignment]
        for launch in launches:
            if launch.contest:
                device = launch.kernel._device
                usual = launch.work / (_SHARE_OF_NOMINAL_SPEED * nominal_speed(device))
                seconds[device, launch.contest] += max(usual, _SHORTEST_LAUNCH)
        self._shares = [(_contest(*key), share) for key, share in seconds.items()]

    def current(self, runs: int = 0) -> _Made:
        """If it is about to be run, a race may come first."""
        if self.is_fixed:
            return self.first
        is_ordered = is_deterministic()
        for contest, share in self._shares if runs and not is_ordered else ():
            if contest.is_open:
                contest.spend(runs * share)
        edition, latest = tuning_file.edition(), self._latest.get(is_ordered)
        if latest is None or latest[0] is not edition:
            latest = self._latest[is_ordered] = edition, self._make()
            self._note_contests(self._launches_of(latest[1]))
        return latest[1]
