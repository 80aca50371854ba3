"""The error for a name that NumPy has and this package does not."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import NoReturn


def missing_names(ours: str, theirs: str, advice: str = "use NumPy's on x.get()") -> Callable[[str], NoReturn]:
    """A `__getattr__` for the module `ours`, which follows the module `theirs`."""

    def refuse(name: str) -> NoReturn:
        if not name.startswith("_") and name in import_module(theirs).__all__:
            raise AttributeError(f"{ours}.{name} is not there yet, though {theirs} has it; {advice}")
        raise AttributeError(f"module {ours!r} has no attribute {name!r}")

    return refuse
