"""The disk caches: ours, and keeping the others' from stopping a program. It must be imported before pyopencl."""

from __future__ import annotations

import atexit
import marshal
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_dir

_Value = TypeVar("_Value")

_CHECKSUM_BYTES = sha256().digest_size
_SHELVED_NAME = re.compile(r"[0-9a-f]{64}(\.[0-9-]+\.tmp)?")
OWN_POCL_FOLDER = "pocl-for-clarrays"  # a process knows by this name that it has inherited the folder from another


def own_folder() -> Path:
    return Path(os.environ.get("CLARRAYS_CACHE_DIR") or user_cache_dir("clarrays"))


def replace_file(file: Path, content: bytes) -> None:
    """In one step, so that no reader sees half of it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{os.getpid()}-{threading.get_ident()}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


class Shelf:
    """A folder of our cache that is kept within `limit` bytes. Processes share it, and any file may be damaged."""

    def __init__(self, name: str, limit: int) -> None:
        self._name, self.limit = name, limit
        # Trimming lists the whole folder, so it is done at the first store, and then once for each 16th of the limit.
        self._bytes_until_trim = 0

    def _file(self, key: object) -> Path:
        return own_folder() / self._name / sha256(repr(key).encode()).hexdigest()

    def load(self, key: object) -> bytes | None:
        file = self._file(key)
        try:
            stored = file.read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(file)  # so that the least recently used go first
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return content if checksum == sha256(content).digest() else None

    def store(self, key: object, content: bytes) -> None:
        file = self._file(key)
        with suppress(OSError):
            replace_file(file, sha256(content).digest() + content)
            self._bytes_until_trim -= _CHECKSUM_BYTES + len(content)
            if self._bytes_until_trim < 0:
                self._bytes_until_trim = self.limit // 16
                _trim(file.parent, self.limit - self._bytes_until_trim)


def _trim(folder: Path, limit: int) -> None:
    """Removes a shelf's oldest files until the rest fit in `limit` bytes. Other processes may be doing the same."""
    files = []
    for file in folder.iterdir():
        if _SHELVED_NAME.fullmatch(file.name):
            with suppress(OSError):
                status = file.stat()
                files.append((status.st_mtime_ns, status.st_size, file))
    for _, size, file in sorted(files, reverse=True):
        limit -= size
        if limit < 0:
            with suppress(OSError):
                file.unlink()


_PARSED = Shelf("parsed", 16 * 2**20)


def parsed_once(key: object, parse: Callable[[], _Value]) -> _Value:
    """What `parse` gives, from the disk if an earlier process needed it. It must be of types that `marshal` knows."""
    key = MAGIC_NUMBER, sys.flags.optimize, key
    stored = _PARSED.load(key)
    value: _Value = parse() if stored is None else marshal.loads(stored)
    if stored is None:
        _PARSED.store(key, marshal.dumps(value))  # type: ignore[arg-type]
    return value


def usual_pocl_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser(), "pocl", "kcache")


def pocl_folder() -> Path:
    return Path(os.environ.get("POCL_CACHE_DIR") or usual_pocl_folder())


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def choose_folders() -> None:
    """Gives PoCL a folder that we may prune, and keeps both it and pyopencl from failing in a read-only home."""
    if not _is_writable(Path(user_cache_dir())):
        os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    if os.name != "posix":
        return
    # Once pyopencl is imported, PoCL may have started in its usual folder.
    if not os.environ.get("POCL_CACHE_DIR") and "pyopencl" not in sys.modules:
        os.environ["POCL_CACHE_DIR"] = str(own_folder().absolute() / OWN_POCL_FOLDER)
    if not _is_writable(pocl_folder()):
        folder = os.environ["POCL_CACHE_DIR"] = tempfile.mkdtemp(prefix="clarrays-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


def damaged_pyopencl_cache(error: Exception) -> RuntimeError:
    return RuntimeError(f"pyopencl's cache cannot be used ({error}); delete the folder {user_cache_dir('pytools')}")
