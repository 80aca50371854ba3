"""Puts Ctrl-C off, so that it cannot leave an array partly updated."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def first_interrupt_deferred() -> Iterator[None]:
    """It takes effect at the end of the block. A second one takes effect at once."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    waiting = []

    def defer(*arguments: object) -> None:
        waiting.append(arguments)
        signal.signal(signal.SIGINT, usual)

    try:
        signal.signal(signal.SIGINT, defer)
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if waiting:
        signal.raise_signal(signal.SIGINT)
