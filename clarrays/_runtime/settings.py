"""Switches that change which kernels run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deterministic = ContextVar("clarrays_deterministic", default=False)


@contextmanager
def deterministic() -> Iterator[None]:
    """Make this thread's results and gradients bit-identical from run to run, at some cost in speed."""
    token = _deterministic.set(True)
    try:
        yield
    finally:
        _deterministic.reset(token)


def is_deterministic() -> bool:
    return _deterministic.get()


def is_portable() -> bool:
    """Whether vendors' own instructions are turned off."""
    return os.environ.get("CLARRAYS_PORTABLE", "0") not in ("", "0")
