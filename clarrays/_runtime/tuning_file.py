"""A device's tuning results, as JSON in the user's cache folder."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from clarrays._runtime.caches import own_folder, replace_file
from clarrays._runtime.device import Device

FORMAT = 1

_Parsed = TypeVar("_Parsed")


def path(device: Device) -> Path:
    name = re.sub(r"[^a-z0-9]+", "-", f"{device.platform} {device.name}".lower()).strip("-")
    return own_folder() / "tuning" / f"{name}.json"


def load(device: Device, parse: Callable[[Any], _Parsed]) -> _Parsed | None:
    """What `parse` makes of the file. None if there is no file, and with a warning if it cannot be used."""
    file = path(device)
    try:
        content = json.loads(file.read_bytes())
        if content["format"] != FORMAT:
            raise ValueError(f"it has format {content['format']!r}, and this release reads {FORMAT}")
        return parse(content)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        warnings.warn(f"ignoring {file} ({error!r}); run `python -m clarrays tune` to replace it", stacklevel=2)
        return None


def save(device: Device, content: dict[str, Any]) -> None:
    replace_file(path(device), json.dumps({"format": FORMAT, **content}, indent=2).encode() + b"\n")
