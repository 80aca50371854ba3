"""What the library has found out by itself about a card and its driver: verdicts on forms, and the winners of races.

They are laid out as a tuning file is. Another driver or another release starts afresh.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from clarrays._runtime.caches import own_folder, replace_file
from clarrays._runtime.device import Device

Place: TypeAlias = tuple[str, ...]  # the keys that lead to an entry

release = ""  # that of clarrays, which `_tuning/` sets


def file_name(*words: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", " ".join(words).lower()).strip("-") + ".json"


def put(content: dict[str, Any], place: Sequence[str], entry: Any) -> dict[str, Any]:
    section = content
    for key in place[:-1]:
        if type(section.get(key)) is not dict:
            section[key] = {}
        section = section[key]
    section[place[-1]] = entry
    return content


def path(device: Device) -> Path:
    portable = "" if device._capabilities.tuned_for else "portable"
    return own_folder() / "findings" / file_name(device.platform, device.name, device.driver, release, portable)


@cache
def of(device: Device) -> dict[str, Any]:
    """As this process first read them, with its own since."""
    return _stored(device)


def get(device: Device, place: Place) -> Any:
    """None if there is no such entry."""
    found: Any = of(device)
    for key in place:
        found = found.get(key) if type(found) is dict else None
    return found


def keep(device: Device, place: Place, entry: Any) -> bool:
    """False if the folder cannot be written. The entry then holds for this process alone."""
    put(of(device), place, entry)
    with suppress(OSError):  # other processes may have added to the file
        replace_file(path(device), json.dumps(put(_stored(device), place, entry), indent=2).encode())
        return True
    return False


def _stored(device: Device) -> dict[str, Any]:
    """A damaged file counts as empty, as all of it can be found out again."""
    try:
        content = json.loads(path(device).read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return content if type(content) is dict else {}
