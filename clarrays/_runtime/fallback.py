"""Lets a form that the driver refuses give way to a plainer one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import pyopencl as cl

_Made = TypeVar("_Made")

_is_optional = ContextVar("clarrays_form_is_optional", default=False)
# While builds are deferred, the programs that are expected to run. It is a set that keeps its order.
_expected: ContextVar[dict[Any, None] | None] = ContextVar("clarrays_expected_programs", default=None)


class Refusal(Exception):
    """The driver cannot build or run an optional kernel."""


def first_working(optional: Iterable[Callable[[], _Made]], plainest: Callable[[], _Made]) -> _Made:
    """What the first of an operation's forms makes, of those that the driver accepts.

    A form builds its programs and calls `Kernel.try_out`. The driver is asked once about each, and its refusal is
    remembered. The plainest form gets no trial, so that its errors reach the user.
    """
    for form in optional:
        before = _is_optional.get()
        try:
            _is_optional.set(True)
            return form()
        except (Refusal, cl.Error):
            continue
        finally:
            _is_optional.set(before)
    return plainest()


def deferring_builds(function: Callable[[], _Made], defer: bool = True) -> _Made:
    """Call a function that lists launches, whose kernels will be wrapped and so are not worth building as they are.

    Every form then seems to be accepted. `Kernel.require_to_run` asks the driver later.
    """
    context = copy_context()
    context.run(_expected.set, {} if defer else None)
    return context.run(function)


def are_builds_deferred() -> bool:
    return _expected.get() is not None


def expected_programs() -> dict[Any, None]:
    """Those that will be built together, as soon as one program is needed."""
    expected = _expected.get()
    return {} if expected is None else expected


def is_form_optional() -> bool:
    return _is_optional.get()
