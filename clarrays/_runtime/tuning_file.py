"""A device's tuning results, as JSON in the user's cache folder."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from clarrays._runtime.caches import own_folder, replace_file
from clarrays._runtime.device import Device

FORMAT = 1

_Parsed = TypeVar("_Parsed")

_assumed: ContextVar[dict[str, Any] | None] = ContextVar("clarrays_assumed_tuning", default=None)


def path(device: Device) -> Path:
    name = re.sub(r"[^a-z0-9]+", "-", f"{device.platform} {device.name}".lower()).strip("-")
    return own_folder() / "tuning" / f"{name}.json"


@contextmanager
def assuming(content: dict[str, Any]) -> Iterator[None]:
    """In place of the file, to time a candidate."""
    token = _assumed.set(content)
    try:
        yield
    finally:
        _assumed.reset(token)


def load(device: Device, parse: Callable[[Device, Any], _Parsed]) -> _Parsed | None:
    """What `parse` makes of the file. None if there is no file, and with a warning if it cannot be used."""
    return _read(device, parse) if (content := _assumed.get()) is None else parse(device, content)


@cache
def _read(device: Device, parse: Callable[[Device, Any], Any]) -> Any:
    file = path(device)
    try:
        content = json.loads(file.read_bytes())
        if content["format"] != FORMAT:
            raise ValueError(f"it has format {content['format']!r}, and this release reads {FORMAT}")
        return parse(device, content)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        warnings.warn(f"ignoring {file} ({error!r}); run `python -m clarrays tune` to replace it", stacklevel=2)
        return None


def save(device: Device, content: dict[str, Any]) -> None:
    replace_file(path(device), json.dumps({"format": FORMAT, **content}, indent=2).encode() + b"\n")
