"""Switches that change which kernels run, and how much memory they may have."""

import os
import re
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
    """Whether vendors' own instructions and tilings are turned off."""
    return os.environ.get("CLARRAYS_PORTABLE", "0") not in ("", "0")


def may_race() -> bool:
    """Whether the library may race tilings by itself, and use the winners."""
    return os.environ.get("CLARRAYS_RACE") != "0"


def memory_limit() -> int | None:
    """The most bytes that each device's pool may hold."""
    if not (text := os.environ.get("CLARRAYS_MEMORY_LIMIT", "").strip()):
        return None
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT]?)I?B?", text.upper())):
        raise ValueError(f"CLARRAYS_MEMORY_LIMIT must be a number of bytes, such as 500M or 1.5G, not {text!r}")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))
