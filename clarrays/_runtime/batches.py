"""Builds several programs side by side, in threads that end before the call does."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from threading import Thread

import pyopencl as cl

from clarrays._runtime import progress
from clarrays._runtime.source import ProgramSource

_MOST_THREADS = 8  # each compiler may take a few hundred megabytes

# For each source, what has come of building it, or None before that.
_batch: ContextVar[dict[ProgramSource, cl.Program | Exception | None]] = ContextVar("clarrays_batch")


def run_as_batch(sources: Iterable[ProgramSource], function: Callable[[], None]) -> None:
    """`function` asks one device for these programs in turn. They are all built when it asks for the first."""
    context = copy_context()
    context.run(_batch.set, dict.fromkeys(sources))
    context.run(function)


def build(builder: Callable[[ProgramSource], cl.Program], source: ProgramSource, side_by_side: bool) -> cl.Program:
    outcomes = _batch.get({})
    if outcomes.setdefault(source, None) is None:
        waiting = deque(each for each, outcome in outcomes.items() if outcome is None)
        threads = min(len(waiting), _usable_cores(), _MOST_THREADS) if side_by_side else 1
        with progress.shown(len(waiting)) as advance:

            def work() -> None:
                with suppress(IndexError):  # none is left
                    while True:
                        each = waiting.popleft()
                        try:
                            outcomes[each] = builder(each)
                        except Exception as error:
                            outcomes[each] = error
                        advance()

            _in_threads(work, threads, stop=waiting.clear)
    outcome = outcomes.pop(source)
    if isinstance(outcome, Exception):
        raise outcome
    assert outcome is not None
    return outcome


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_threads(work: Callable[[], None], count: int, stop: Callable[[], None]) -> None:
    """The caller's thread is one of them. After Ctrl-C, the builds under way are finished and no more are begun."""
    helpers = [Thread(target=copy_context().run, args=[work], name="clarrays-build") for _ in range(count - 1)]
    try:
        with suppress(RuntimeError):  # no thread can start while Python exits, or beyond the user's limit
            for helper in helpers:
                helper.start()
        work()
    finally:
        stop()
        for helper in filter(Thread.is_alive, helpers):
            helper.join()
