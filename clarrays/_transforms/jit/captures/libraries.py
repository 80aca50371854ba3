"""Which modules' code is followed instruction by instruction, and what is assumed about the rest."""

from __future__ import annotations

import datetime
import os
import secrets
import sys
import time
import uuid
from types import BuiltinMethodType, FunctionType
from typing import Any

import numpy as np

# These parts of the standard library are followed, because they read users' objects on the users' behalf.
_FOLLOWED = {
    *("_collections_abc", "argparse", "collections", "configparser", "contextlib", "copy", "dataclasses"),
    *("functools", "os", "queue", "types", "weakref"),
}
_OPAQUE = frozenset({*sys.stdlib_module_names, "clarrays", "mako", "numpy", "pyopencl", "pytools", "scipy"} - _FOLLOWED)
# Code that these call is ignored, as it cannot affect a result.
SILENT = frozenset(["importlib", "_frozen_importlib", "_frozen_importlib_external", "logging", "warnings"])

# Each call of these may give another answer.
_VOLATILE = [
    *(getattr(time, clock + unit) for clock in ("time", "monotonic", "perf_counter") for unit in ("", "_ns")),
    *(os.urandom, secrets.randbits, secrets.randbelow, uuid.uuid4, input, open, np.load, np.loadtxt, np.fromfile),
    np.genfromtxt,
]
_VOLATILE_IDS = frozenset(map(id, _VOLATILE))
_WRAPPERS = frozenset(["checkpoint", "grad", "hessian", "jacfwd", "jacrev", "jit", "value_and_grad", "vmap"])
_CALENDARS = datetime.datetime.now, datetime.datetime.today, datetime.date.today


def package(module_name: Any) -> str:
    return str(module_name).partition(".")[0]


def is_opaque(module_name: Any) -> bool:
    """Whether a module's code is not followed. Such code is assumed to read all of its arguments, and nothing else."""
    return package(module_name) in _OPAQUE


def is_standard(package_name: str) -> bool:
    return package_name in sys.stdlib_module_names or package_name.startswith("namedtuple_")


def only_wraps(function: Any) -> bool:
    """Whether `function` is one of our transforms, which return a wrapper that passes its arguments on."""
    is_ours = type(function) in (FunctionType, type) and package(function.__module__) == "clarrays"
    return is_ours and function.__name__ in _WRAPPERS


def is_volatile(function: Any) -> bool:
    if id(function) in _VOLATILE_IDS:
        return True
    # A class method is a new object each time that it is looked up.
    return type(function) is BuiltinMethodType and function in _CALENDARS
