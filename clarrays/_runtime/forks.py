"""OpenCL's drivers do not survive a fork: a child that used one would hang. Here it gets an error instead."""

from __future__ import annotations

import os
from typing import Any, NoReturn
from weakref import WeakSet

_is_driver_loaded = _is_stranded = False
_lock_holders: WeakSet[Any] = WeakSet()


def _refuse() -> NoReturn:
    raise RuntimeError(
        "this process was forked after OpenCL was started, so it cannot use any device; start processes with "
        "the 'spawn' method, as in multiprocessing.get_context('spawn')"
    )


def before_driver_call() -> None:
    global _is_driver_loaded
    if _is_stranded:
        _refuse()
    _is_driver_loaded = True


def guard_lock(holder: Any) -> None:
    """In a child, taking `holder.lock` raises. That costs a launch nothing."""
    _lock_holders.add(holder)


class _Refusal:
    def __enter__(self) -> None:
        _refuse()

    def __exit__(self, *details: object) -> None: ...


def _strand() -> None:
    global _is_stranded
    _is_stranded = _is_driver_loaded
    for holder in _lock_holders:
        holder.lock = _Refusal()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_strand)
