"""A device's tuning results, as JSON in the user's cache folder."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from clarrays._runtime import findings
from clarrays._runtime.caches import own_folder, replace_file
from clarrays._runtime.device import Device
from clarrays._runtime.settings import is_deterministic, may_race

FORMAT = 1
_DAMAGE = OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError

_Parsed = TypeVar("_Parsed")

_assumed: ContextVar[dict[str, Any] | None] = ContextVar("clarrays_assumed_tuning", default=None)


class _Races:
    latest = object()  # stands for all the races that this process has seen


def path(device: Device) -> Path:
    return own_folder() / "tuning" / findings.file_name(device.platform, device.name)


@cache
def exists(device: Device) -> bool:
    return os.path.exists(path(device))


def edition() -> object:
    """It is another object whenever `load` may answer otherwise."""
    if (content := _assumed.get()) is not None:
        return content
    return None if is_deterministic() else _Races.latest


def begin_new_edition() -> None:
    _Races.latest = object()


@contextmanager
def assuming(content: dict[str, Any]) -> Iterator[None]:
    """In place of the file, to time a candidate."""
    token = _assumed.set(content)
    try:
        yield
    finally:
        _assumed.reset(token)


def load(device: Device, parse: Callable[[Device, Any], _Parsed]) -> _Parsed | None:
    """What `parse` makes of the file, or None, with a warning, if it cannot be used.

    Without a file, the winners of races serve. Those may change at any time, so `deterministic` ignores them.
    """
    if (content := _assumed.get()) is not None:
        return parse(device, content)
    if exists(device):
        return _read(device, parse)
    return _raced(device, parse, _Races.latest) if may_race() and not is_deterministic() else None


@lru_cache(maxsize=64)
def _raced(device: Device, parse: Callable[[Device, Any], Any], edition: object) -> Any:
    try:
        return parse(device, findings.of(device))
    except _DAMAGE:
        return None


@cache
def _read(device: Device, parse: Callable[[Device, Any], Any]) -> Any:
    file = path(device)
    try:
        content = json.loads(file.read_bytes())
        if content["format"] != FORMAT:
            raise ValueError(f"it has format {content['format']!r}, and this release reads {FORMAT}")
        return parse(device, content)
    except _DAMAGE as error:
        warnings.warn(f"ignoring {file} ({error!r}); run `python -m clarrays tune` to replace it", stacklevel=2)
        return None


def save(device: Device, content: dict[str, Any]) -> None:
    replace_file(path(device), json.dumps({"format": FORMAT, **content}, indent=2).encode() + b"\n")
