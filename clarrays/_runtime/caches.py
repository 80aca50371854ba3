"""The disk caches: ours, and keeping the others' from stopping a program. It must be imported before pyopencl."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_dir


def own_folder() -> Path:
    return Path(os.environ.get("CLARRAYS_CACHE_DIR") or user_cache_dir("clarrays"))


def replace_file(file: Path, content: bytes) -> None:
    """In one step, so that no reader sees half of it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{os.getpid()}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def trim(folder: Path, limit: int) -> None:
    """Removes the oldest files until the rest fit in `limit` bytes. Other processes may be doing the same."""
    files = []
    for file in folder.iterdir():
        with suppress(OSError):
            status = file.stat()
            files.append((status.st_mtime_ns, status.st_size, file))
    for _, size, file in sorted(files, reverse=True):
        limit -= size
        if limit < 0:
            with suppress(OSError):
                file.unlink()


def pocl_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser(), "pocl", "kcache")
    return Path(os.environ.get("POCL_CACHE_DIR") or default)


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def avoid_unwritable_folders() -> None:
    """With a read-only home, pyopencl would fail to import and PoCL would offer no device."""
    if not _is_writable(Path(user_cache_dir())):
        os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    # The default folder is left for PoCL to make, as the machine may have no PoCL.
    is_made_here = os.environ.get("POCL_CACHE_DIR") or pocl_folder().exists()
    if os.name == "posix" and not _is_writable(pocl_folder() if is_made_here else pocl_folder().parent.parent):
        folder = os.environ["POCL_CACHE_DIR"] = tempfile.mkdtemp(prefix="clarrays-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


def damaged_pyopencl_cache(error: Exception) -> RuntimeError:
    return RuntimeError(f"pyopencl's cache cannot be used ({error}); delete the folder {user_cache_dir('pytools')}")
