"""Shows on a terminal that kernels are being built, once that has gone on for a while."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from threading import Event, RLock, Thread
from typing import Any

PATIENCE_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS, _REFRESH_SECONDS = 1.0, 0.2
_FORMAT = "clarrays: building kernels for their first use, {n} of {total} done [{unit}]"


@dataclass
class _Streak:
    """Builds with only short pauses between them, which to the user are one wait."""

    start: float = 0
    end: float = float("-inf")
    done: int = 0


_streak = _Streak()  # one call at a time builds, so it needs no lock


@contextmanager
def shown(count: int) -> Iterator[Callable[[], None]]:
    """Around the building of `count` programs. The function that it gives is to be called after each.

    The line is wiped at the end, as the program may print next. A thread draws it, since a build is one long call.
    """
    if not _is_on_terminal():
        yield lambda: None
        return
    if time.monotonic() - _streak.end > _LONGEST_PAUSE_SECONDS:
        _streak.start, _streak.done = time.monotonic(), 0
    is_over = Event()
    drawing = Thread(target=_draw, args=[_streak.done + count, is_over], name="clarrays-progress", daemon=True)

    def advance() -> None:
        _streak.done += 1

    try:
        with suppress(RuntimeError):  # no thread can start while Python exits
            drawing.start()
        yield advance
    finally:
        is_over.set()
        _streak.end = time.monotonic()
        if drawing.is_alive():
            drawing.join()


def _is_on_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # there is none, or it is closed
        return False


def _draw(total: int, is_over: Event) -> None:
    if is_over.wait(_streak.start + PATIENCE_SECONDS - time.monotonic()):
        return

    def waited() -> str:
        return f"{time.monotonic() - _streak.start:.0f} s"

    with _bar_class()(total=total, initial=_streak.done, unit=waited(), bar_format=_FORMAT, leave=False) as bar:
        while not is_over.wait(_REFRESH_SECONDS):
            bar.n, bar.unit = _streak.done, waited()
            bar.refresh()


@cache
def _bar_class() -> Any:
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # or a thread of tqdm's would stay

    Bar.set_lock(RLock())  # tqdm's own is multiprocessing's, after which the user could not choose a start method
    return Bar
