"""Proves from its code alone that a function changes no Python state, which is so of most bodies.

Observing a call takes several times as long as tracing it, and an eager loop or `vmap` would pay that each time.
"""

from __future__ import annotations

import dis
from collections.abc import Iterable
from functools import lru_cache, partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from clarrays._core.trees import is_record
from clarrays._transforms.captures.kinds import (
    OPERATOR_METHODS,
    PROTOCOL,
    WRITING_METHODS,
    is_a,
    is_inert,
    is_python_class,
    package,
    package_of,
    parts_of,
)
from clarrays._transforms.captures.outside import OWN_ATTRIBUTES, is_installed_file
from clarrays._transforms.captures.places import ABSENT, Cell, attributes_of, own_attributes

_WRITING = frozenset(["STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME", "LOAD_BUILD_CLASS"])
_WRITING_ITEMS = frozenset(["STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR"])
# The special methods that only make or copy an instance. A dataclass has them all.
_BOOKKEEPING = frozenset(f"__{name}__" for name in ("init", "post_init", "new", "setattr", "delattr", "replace")) | {
    "__getstate__",
    "__setstate__",
    "__getnewargs__",
    "__annotate_func__",
}
_COMPARING = frozenset(["__repr__", "__eq__", "__hash__"])  # harmless where the standard library has written them
_UNNAMED = frozenset([*PROTOCOL, *OPERATOR_METHODS, "keys"])  # which others call for the code
_BACK_DOORS = frozenset(["__class__", "__dict__", "__setattr__", "__delattr__"])
_MOST_OBJECTS = 2000


class _Summary(NamedTuple):
    """Of a function's code, with that of the functions inside it."""

    names: frozenset[str]  # of attributes and globals
    globals: frozenset[str]
    may_write: bool  # to a variable or an attribute. Catching an error counts, as only a stand-in may raise that
    may_write_items: bool


@lru_cache(maxsize=1024)
def _summary(code: CodeType) -> _Summary:
    codes = [code]
    for each in codes:
        codes += [x for x in each.co_consts if type(x) is CodeType]
    steps = [step for each in codes for step in dis.get_instructions(each)]
    names, kinds = frozenset(name for each in codes for name in each.co_names), {step.opname for step in steps}
    assigned = {step.argval for step in steps if step.opname in ("STORE_DEREF", "DELETE_DEREF")}
    updates = any(step.opname == "BINARY_OP" and step.argrepr.endswith("=") for step in steps)
    return _Summary(
        names,
        frozenset(step.argval for step in steps if step.opname == "LOAD_GLOBAL"),
        bool(kinds & {*_WRITING, "PUSH_EXC_INFO"} or assigned.intersection(code.co_freevars) or names & _BACK_DOORS),
        bool(updates or kinds & _WRITING_ITEMS or names & WRITING_METHODS),
    )


def is_plainly_stateless(roots: Iterable[Any]) -> bool:
    """Whether nothing that these objects' code has a name for can be changed by it. False if in doubt."""
    waiting, seen = list(roots), {}
    names = set(_UNNAMED)
    namespaces: list[Any] = []  # the attributes of the modules, classes and instances among them
    has_containers = may_write_items = False
    while waiting:
        x = waiting.pop()
        kind = type(x)
        if id(x) not in seen and x is not ABSENT:
            seen[id(x)] = x
            if kind is FunctionType and package_of(x) != "clarrays" and not is_inert(x):
                summary = _summary(x.__code__)
                if summary.may_write or is_installed_file(x.__code__.co_filename):
                    return False
                names |= summary.names
                may_write_items |= summary.may_write_items
                waiting += [x.__globals__.get(name, x.__builtins__.get(name)) for name in summary.globals]
                waiting += [Cell.read(cell, None) for cell in x.__closure__ or ()]
                waiting += [x.__defaults__, *(x.__kwdefaults__ or {}).values(), *vars(x).values()]
            elif kind in (list, dict, set):
                has_containers = True
                waiting += [*x, *x.values()] if kind is dict else x
            elif (parts := _parts(x, namespaces)) is not None:
                waiting += parts
            else:
                return False
        if len(waiting) + len(seen) > _MOST_OBJECTS:
            return False
        if not waiting:
            waiting = [own[name] for own in namespaces for name in names if name in own and id(own[name]) not in seen]
    return not (has_containers and may_write_items)


def _parts(x: Any, namespaces: list[Any]) -> Iterable[Any] | None:
    """What any use of `x` may reach, or None if that is unknown. Attributes that need a name go into `namespaces`."""
    kind = type(x)
    if x is type or kind is classmethod:  # these lead to a class's constructor
        return None
    if kind is FunctionType and x.__closure__ and str(x.__module__).startswith("clarrays._transforms"):
        return None  # a pullback may hold a user's rules
    if is_inert(x):
        return None if kind is BuiltinFunctionType and x.__module__ not in ("builtins", "math", "cmath") else ()
    if kind is partial:
        return x.func, x.args, *x.keywords.values()
    if kind in (tuple, frozenset, slice, MethodType, property, staticmethod):
        return parts_of(x)
    if package_of(x) == "clarrays":
        if is_a(x, type):
            return ()
        namespaces.append(own := attributes_of(x))  # a user may have given it more
        scalar = own.get("_scalar")
        rules = scalar.gradients if scalar and scalar.is_users else ()
        return own.values() if hasattr(x, "matvec") else [*rules, *map(own.get, OWN_ATTRIBUTES)]
    if kind is ModuleType:
        namespaces.append(vars(x))
        return () if package(x.__name__) in ("clarrays", "numpy") else [vars(x).get("__getattr__")]
    own_class = x if is_a(x, type) else kind
    bases = [base for base in own_class.__mro__ if base not in (object, tuple)]
    is_named_tuple = issubclass(own_class, tuple) and "_fields" in vars(own_class)
    if type(own_class) is not type or not all(map(is_python_class, bases)) or (x is own_class and not is_named_tuple):
        return None
    if any(vars(base).get("__slots__") or package_of(base) == "clarrays" for base in bases):
        return None
    namespaces += [own_attributes(x), *map(vars, bases)]
    members = (item for base in bases for item in vars(base).items())
    special = [value for name, value in members if name[:2] == "__" and callable(value) and _is_users(name, value)]
    return *special, *parts_of(x), *(own_attributes(x).values() if is_record(x) else ())


def _is_users(name: str, method: Any) -> bool:
    file = method.__code__.co_filename if type(method) is FunctionType else "<string>"
    return name not in _BOOKKEEPING and not (name in _COMPARING and (file == "<string>" or is_installed_file(file)))
