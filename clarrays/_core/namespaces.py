"""Helpers for the public modules: setting `__module__`, and the error for a name of NumPy's that they lack."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from types import MethodType, ModuleType
from typing import NoReturn, TypeVar

from clarrays._core.left_out import ADVICE, OF_CUPY, RENAMED, why_left_out

Kind = TypeVar("Kind", bound=type)


# Our public modules, by the name of the module of NumPy's or SciPy's that each follows.
counterparts: dict[str, ModuleType] = {}


def publish(name: str, follows: str | None = None) -> None:
    """Set the `__module__` of a public module's functions to it, so that `help` and pickles name no private module."""
    module = sys.modules[name]
    if follows:
        counterparts[follows] = module
    for public_name in module.__all__:
        x = getattr(module, public_name)
        is_private = str(getattr(x, "__module__", "")).startswith("clarrays._")
        if is_private and getattr(x, "__name__", None) == public_name and not isinstance(x, MethodType):
            x.__module__ = name


def missing_names(ours: str, theirs: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for the module `ours`, which follows the module `theirs`. Its error says what to write."""

    def refuse(name: str) -> NoReturn:
        if reason := why_left_out(theirs, name):
            raise AttributeError(f"{ours}.{name} is left out on purpose: {reason}")
        if advice := ADVICE.get((theirs, name)) or _advice_by_kind(theirs, name):
            raise AttributeError(f"{ours}.{name} is not there yet, though {theirs} has it; {advice}")
        if theirs == "numpy" and name in RENAMED:
            raise AttributeError(f"{ours}.{name} is gone, as it is from NumPy; use {ours}.{RENAMED[name]}")
        if theirs == "numpy" and name in OF_CUPY:
            raise AttributeError(f"{ours} has no {name!r}, which is CuPy's; {OF_CUPY[name]}")
        raise AttributeError(f"module {ours!r} has no attribute {name!r}")

    return refuse


def _advice_by_kind(theirs: str, name: str) -> str | None:
    """None unless the module `theirs` has this name."""
    module = sys.modules.get(theirs)
    if name.startswith("_") or name not in getattr(module, "__all__", ()):
        return None
    found = getattr(module, name)
    if isinstance(found, type | ModuleType):
        return f"{theirs}.{name} works on the host"
    return "use that, with x.get() for any device array x" if callable(found) else f"use {theirs}.{name}"


class _Missing:
    def __init__(self, message: str) -> None:
        self._message = message

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise AttributeError(self._message)


def with_missing_names(theirs: type | Iterable[str], library: str = "NumPy") -> Callable[[Kind], Kind]:
    """A class decorator with the effect of `missing_names`. A `__getattr__` would slow down every other attribute.

    `theirs` is the class that ours follows, or the names of its members.
    """

    def decorate(ours: Kind) -> Kind:
        for name in dir(theirs) if isinstance(theirs, type) else theirs:
            if not name.startswith("_") and not hasattr(ours, name):
                reason = why_left_out(getattr(theirs, "__name__", library), name)
                state = f"left out on purpose: {reason}" if reason else f"not there yet, though {library} has it"
                setattr(ours, name, _Missing(f"{ours.__name__}.{name} is {state}"))
        return ours

    return decorate
