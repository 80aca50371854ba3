"""Finds out, by tracing a function, whether one call of it can stand for many."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from clarrays._core.stack import run_in
from clarrays._core.trace import Call, Trace
from clarrays._core.views import storage_of
from clarrays._transforms.jit.captures.observer import observed
from clarrays._transforms.jit.captures.outside import Outside


def is_pure(name: str, call: Callable[[], Any], users: Iterable[Any]) -> bool:
    """Whether `call` can be traced with the same results, and changes nothing outside itself.

    `users` are the objects that it is given. Nothing runs on the device, and its changes on the host are undone.
    """
    trace, outside = Trace(), Outside()
    for x in users:
        outside.add(x, getattr(x, "__name__", "an argument"))
    try:
        run_in(trace, observed, outside, call)
        is_traceable = not trace.departures
    except Exception:  # if tracing is not the cause, the real call will raise it
        is_traceable = False
    changed = outside.changed_places()
    for place in reversed(changed):
        place.write(place.first)
    if outside.used_iterator:
        raise TypeError(f"{name}: the function cannot be tried out, because {outside.used_iterator}; use a Python loop")
    written = {storage_of(x) for step in trace.steps if isinstance(step, Call) for x in step.overwritten}
    return is_traceable and not changed and not outside.unrepeatable and written.isdisjoint(trace.captured.values())
