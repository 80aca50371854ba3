"""Looks after PoCL's disk cache, which by itself grows without end, and aborts the process at a damaged file."""

from __future__ import annotations

import os
import re
import shutil
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from clarrays._runtime.caches import OWN_POCL_FOLDER, pocl_folder

LIMIT_BYTES = 128 * 2**20  # about 1,500 programs. Each process checks them all before its first launch

# A program's folder is named by its hash in letters, of which the first two are a folder of their own.
_HASH_START, _HASH_REST = re.compile("[A-P]{2}"), re.compile("[A-P]{30,}")


@cache
def open_for_process() -> None:
    folder = pocl_folder()
    sizes = {program: _checked_size(program) for program in _programs(folder)}
    if folder.name == OWN_POCL_FOLDER:
        with suppress(OSError):  # as on a file system without locks
            _join_users(folder, sizes)


def _join_users(folder: Path, sizes: dict[str, int]) -> None:
    """PoCL aborts if a file goes just as it is loaded. So each process holds a lock, and only a lone one prunes."""
    if sys.platform != "win32":
        import fcntl

        lock = os.open(folder / "in-use", os.O_RDWR | os.O_CREAT, 0o666)  # it stays open until the process ends
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _prune(folder, sizes)
        except BlockingIOError:
            pass
        finally:
            fcntl.flock(lock, fcntl.LOCK_SH)


def _prune(folder: Path, sizes: dict[str, int]) -> None:
    if sum(sizes.values()) > LIMIT_BYTES:
        room = LIMIT_BYTES * 3 // 4
        for program in sorted(sizes, key=_last_use, reverse=True):
            room -= sizes[program]
            if room < 0:
                shutil.rmtree(program, ignore_errors=True)
    for draft in folder.glob("tempfile_*"):  # every process leaves one
        with suppress(OSError):
            draft.unlink()


def _last_use(program: str) -> float:
    for path in (os.path.join(program, "last_accessed"), program):
        with suppress(OSError):
            return os.stat(path).st_mtime
    return 0


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _programs(folder: Path) -> Iterator[str]:
    for start in _entries(folder):
        if _HASH_START.fullmatch(start.name) and not start.is_symlink():
            yield from (rest.path for rest in _entries(start.path) if _HASH_REST.fullmatch(rest.name))


def _checked_size(program: str) -> int:
    """The bytes of a program's module and libraries. Damaged ones are removed, and PoCL builds them again."""
    # Only files under their final names, which they get by a rename. Another process may be writing the rest.
    paths, total = [f"{program}/program.bc"], 0
    for kernel in _entries(program):
        if kernel.is_dir():
            paths += (f"{variant.path}/{kernel.name}.so" for variant in _entries(kernel.path))
    for path in paths:
        with suppress(OSError):
            with open(path, "rb", buffering=0) as file:
                head, size = file.read(64), file.seek(0, os.SEEK_END)
                is_whole = _is_whole(file, head, size)
            if is_whole:
                total += size
            else:
                os.remove(path)
    return total


def _is_whole(file: BinaryIO, head: bytes, size: int) -> bool:
    """Whether a cached library or LLVM module has its format's mark, and is as long as it says."""
    if head.startswith(b"\x7fELF\x02\x01") and size >= 64:
        sections_at, section_size, sections = struct.unpack_from("<Q10xHH", head, 40)
        if (end := sections_at + section_size * sections) > size:
            return False
        file.seek(max(end - section_size, 0))  # a power cut can leave the file its length, and zeros for its tail
        return any(file.read(section_size))
    if not head.startswith(b"BC\xc0\xde"):
        return size >= 64 and head.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xde\xc0\x17\x0b", b"MZ"))
    at, blocks = 4, 0
    while at + 8 <= size:  # each block's second word is its length in words
        file.seek(at + 4)
        at, blocks = at + 8 + 4 * int.from_bytes(file.read(4), "little"), blocks + 1
    return at == size and blocks >= 3
