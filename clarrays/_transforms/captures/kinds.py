"""The kinds of object and of code that are known to be safe: all that they depend on or change can be watched.

Python code is safe because it is followed. Compiled code is safe only if it is listed here, so one that reads a clock,
a file or a state of its own needs no entry.
"""

from __future__ import annotations

import abc
import builtins
import collections
import functools
import logging
import operator
import random
import sys
import types
import typing
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.traced_number import NUMBER_TYPES, TracedNumber


def is_a(x: Any, kinds: type | tuple[type, ...]) -> bool:
    """Like `isinstance`, but it ignores `__class__`, which could run a user's code."""
    return issubclass(type(x), kinds)


def package(module_name: Any) -> str:
    return str(module_name).partition(".")[0]


def package_with(variables: dict[str, Any]) -> str:
    """That of the code with these globals. A copy of ours or NumPy's, as `eval` may be given, is the user's."""
    name = package(module := variables.get("__name__"))
    is_copy = name in ("clarrays", "numpy") and getattr(sys.modules.get(str(module)), "__dict__", None) is not variables
    return "" if is_copy else name


def package_of(x: Any) -> str:
    """The package that has the code of a function, a class or an instance."""
    if type(x) is types.FunctionType:
        return package_with(x.__globals__)
    return package((x if is_a(x, type) else type(x)).__module__)


def _named(owner: Any, names: str) -> list[Any]:
    return [getattr(owner, name) for name in names.split()]


def _ids(*groups: Iterable[Any]) -> frozenset[int]:
    return frozenset(id(x) for group in groups for x in group)


# Values

EXACT = frozenset([type(None), bool, int, str, bytes, *(np.dtype(code).type for code in "?bhilqBHILQ")])
PLAIN = EXACT | NUMBER_TYPES  # values that have no parts and never change
_TUPLE_FIELD = type(vars(collections.namedtuple("Pair", "first second"))["first"])
_INERT = PLAIN | {CLArray, TracedNumber, range, object, types.EllipsisType, types.NotImplementedType, _TUPLE_FIELD}
CONTAINERS = (dict, list, set, collections.deque)
WRITING_METHODS = {x for kind in CONTAINERS for x in dir(kind)} - {
    *dir(frozenset),
    *dir(types.MappingProxyType),
    *dir(tuple),
}
GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, np.random.SeedSequence, random.Random)
MEMOISED = type(functools.cache(len))

# Functions and classes whose results follow from their arguments. They reach into an instance of a Python class only
# through its special methods, `PROTOCOL`, `ADDRESSES` and `ARRAY_METHODS`.

_PURE = _ids(
    _named(builtins, "abs all any ascii bin callable chr divmod enumerate filter format hash hex id isinstance"),
    _named(builtins, "issubclass iter len map max min next oct ord pow print repr reversed round sorted sum super zip"),
    _named(np, "arange array asanyarray asarray ascontiguousarray asfortranarray empty eye fromfunction fromiter full"),
    _named(np, "identity indices ones tri zeros diag_indices tril_indices triu_indices c_ r_ s_ mgrid ogrid ndindex"),
    _named(np, "broadcast_shapes dtype errstate finfo iinfo isdtype isscalar issubdtype iterable promote_types"),
    _named(np, "bartlett blackman hamming hanning kaiser"),
    [np.fft.fftfreq, np.fft.rfftfreq, np.lib.array_utils.normalize_axis_index, functools.reduce, types.GenericAlias],
    [operator.itemgetter, sys.float_info],
    _named(abc, "_abc_instancecheck _abc_subclasscheck"),
)
_PURE_MODULES = frozenset(["math", "cmath", "itertools", operator.add.__module__, "_bisect", "_heapq"])
_DISPATCHER = type(np.sum)  # the type of NumPy's functions of arrays
# The names of those, and of our own functions, that use a file or the state of a device.
_IMPURE = ("load", "save", "fromfile", "genfromtxt", "memory_info", "profile")
_IMPURE_CLASSES = ("Archive", "_Members", "Profile")  # of what our own functions among them return
# The names of our own functions that return NumPy's values or its text.
_GIVING_NUMPYS = ("array2string", "array_", "asnumpy", "finfo", "format_float", "generate_binary_structure", "iinfo")

UNFOLLOWED = frozenset(["numpy", "importlib", "_frozen_importlib", "_frozen_importlib_external"])  # packages
PROTOCOL = ("shape", "dtype", "ndim", "size", "device", "real", "imag")
OPERATOR_METHODS = ("matvec", "rmatvec", "matmat", "rmatmat")
ADDRESSES = ("__array_interface__", "__array_struct__")  # through these, NumPy reads memory that is not watched
# `np.sum(x)` calls `x.sum`, and `np.exp(x)` may call `x.exp`.
ARRAY_METHODS = frozenset(name for name, x in vars(np.ndarray).items() if callable(x)) | {
    name for name, x in vars(np).items() if type(x) is np.ufunc
}

# The compiled classes whose instances can be watched, or have nothing to watch.
_CLASSES = _ids(
    _INERT,
    CONTAINERS,
    _named(builtins, "classmethod frozenset property slice staticmethod tuple type"),
    _named(types, "FunctionType MethodType ModuleType SimpleNamespace"),
    [collections.OrderedDict, collections.defaultdict, functools.partial, typing.Generic, np.ndarray, MEMOISED],
)
_ATTRIBUTE_READERS = frozenset(map(id, [getattr, vars, operator.attrgetter, operator.methodcaller]))
BOUND = (types.BuiltinMethodType, types.MethodWrapperType)
_DESCRIPTORS = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
SLOTS = (types.MemberDescriptorType, types.GetSetDescriptorType)
# The attributes of those classes that lead to any other attribute, to frames and globals, or to a file.
UNSAFE_ATTRIBUTES = frozenset(
    """
    __builtins__ __closure__ __defaults__ __globals__ __traceback__ ag_frame cr_frame gi_frame base
    __delattr__ __dir__ __get__ __getattribute__ __getstate__ __reduce__ __reduce_ex__ __set__ __setattr__
    __subclasses__ format format_map dump tofile flags setflags metadata cache_info
    """.split()  # noqa: SIM905
)

# Printing and logging, which are not followed, and happen only when the function's Python runs.
_LEVELS = "debug info warning error exception critical log"
_LOGGING = [x for owner in (logging, logging.Logger, logging.LoggerAdapter) for x in _named(owner, _LEVELS)]
LOGGING_CODE = _ids(function.__code__ for function in _LOGGING)
_OUTPUT = _ids([print, warnings.warn, logging.getLogger], _LOGGING)


def is_output(function: Any) -> bool:
    return id(function.__func__ if type(function) is types.MethodType else function) in _OUTPUT


def leads_to_numpy(x: Any) -> bool:
    """Whether code that has `x` may compute or format with NumPy, whose settings then matter."""
    if type(x) is types.FunctionType and package_of(x) == "clarrays":
        return x.__name__.startswith(_GIVING_NUMPYS)
    if is_a(x, types.ModuleType):
        return package(vars(x).get("__name__")) == "numpy"
    home = package(x.__module__) if type(x) is types.BuiltinFunctionType else package_of(x)
    return home in ("numpy", "ml_dtypes")


def takes_any_attribute(x: Any) -> bool:
    """Whether it reads attributes whose names are not seen."""
    return id(x) in _ATTRIBUTE_READERS or id(type(x)) in _ATTRIBUTE_READERS


def is_annotation(x: Any) -> bool:
    """Whether a subscript of `x` only spells a type, as `Optional[int]` does."""
    return package_of(x) == "typing" or (is_a(x, type) and x.__module__ == "collections.abc")


def is_inert(x: Any) -> bool:
    """Whether there is nothing in `x` to watch, and any use of it is safe."""
    kind = type(x)
    if is_a(x, np.dtype) and x.names:  # its fields can be renamed
        return False
    if id(x) in _PURE or (type(kind) is type and kind in _INERT) or is_a(x, (np.dtype, np.finfo, np.iinfo)):
        return True
    if kind is np.ufunc:
        return not x.__name__.endswith("(vectorized)")  # `frompyfunc` hides any function in one
    if kind is _DISPATCHER:
        return not x.__name__.startswith(_IMPURE)
    if kind is types.FunctionType:  # any other is followed
        return package_of(x) == "clarrays" and not x.__name__.startswith(_IMPURE) and not vars(x)
    if kind is types.BuiltinFunctionType:
        return is_a(x.__self__, types.ModuleType) and (x.__module__ in _PURE_MODULES or is_output(x))
    return is_a(x, type) and (id(x) in _CLASSES or x.__module__ == "itertools" or _is_type_of_numbers(x))


def _is_type_of_numbers(kind: type) -> bool:
    return issubclass(kind, np.number) and package_of(kind) == "numpy"


def is_safe(x: Any) -> bool:
    """Whether any use of `x` is safe, as long as it is watched and its parts are safe too."""
    kind = type(x)
    if kind is types.FunctionType:
        return package_of(x) not in UNFOLLOWED and not (package_of(x) == "clarrays" and x.__name__.startswith(_IMPURE))
    if kind in BOUND:
        return x.__self__ is not None and not is_a(x.__self__, types.ModuleType) and x.__name__ not in UNSAFE_ATTRIBUTES
    if kind in _DESCRIPTORS or kind in SLOTS:
        return x.__name__ not in UNSAFE_ATTRIBUTES
    if is_a(x, np.ndarray):
        return kind is np.ndarray and not x.dtype.hasobject
    if kind.__name__ in _IMPURE_CLASSES and package_of(kind) == "clarrays":
        return False
    return _is_safe_class(kind) and (not is_a(x, type) or _is_safe_class(x))


def _is_safe_class(kind: type) -> bool:
    return all(id(base) in _CLASSES or _is_built_in_error(base) or is_python_class(base) for base in kind.__mro__)


def _is_built_in_error(kind: type) -> bool:
    return issubclass(kind, BaseException) and kind.__module__ == "builtins"


def is_python_class(kind: type) -> bool:
    """Whether it has no compiled code of its own. NumPy's classes do not count, as their code is not followed."""
    is_mutable_heap_type = kind.__flags__ & (1 << 9 | 1 << 8) == 1 << 9
    if not is_mutable_heap_type or package_of(kind) == "numpy":
        return False
    for name, x in vars(kind).items():
        is_compiled = type(x) in _DESCRIPTORS or type(x) is types.GetSetDescriptorType
        if is_compiled and x.__objclass__ is kind and name not in ("__dict__", "__weakref__"):
            return False
    return getattr(vars(kind).get("__new__"), "__self__", None) is not kind


def parts_of(x: Any) -> Iterable[Any]:
    """The objects in `x` that cannot be replaced."""
    kind = type(x)
    if issubclass(kind, tuple):
        return tuple.__iter__(x)
    if issubclass(kind, frozenset):
        return frozenset.__iter__(x)
    if issubclass(kind, functools.partial):
        return x.func, x.args, x.keywords
    if issubclass(kind, property):
        return x.fget, x.fset, x.fdel
    if issubclass(kind, staticmethod | classmethod):
        return [x.__func__]
    if kind is slice:
        return x.start, x.stop, x.step
    if kind is types.MethodType:
        return x.__func__, x.__self__
    if kind in BOUND:
        return () if is_a(x.__self__, types.ModuleType) else [x.__self__]
    return [x.__objclass__] if kind in _DESCRIPTORS or kind in SLOTS else ()
