"""The objects that existed before a function began, and the places in them that it read or wrote.

An object is *lost* when it goes where the model of the stack cannot see it, such as into a loop's iterator or into C
code. Any unknown value may then be that object or a part of it. So all its items are watched and lost too, and so is
each of its attributes whose name is ever read from an unknown value.
"""

from __future__ import annotations

import copy
import gc
import sysconfig
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from types import CodeType, FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.traced_number import value_of
from clarrays._transforms.captures.kinds import (
    ADDRESSES,
    ARRAY_METHODS,
    CONTAINERS,
    GENERATORS,
    MEMOISED,
    OPERATOR_METHODS,
    PLAIN,
    PROTOCOL,
    SLOTS,
    is_a,
    is_inert,
    is_python_class,
    is_safe,
    leads_to_numpy,
    package,
    package_of,
    parts_of,
)
from clarrays._transforms.captures.places import (
    ABSENT,
    Attribute,
    Cell,
    Contents,
    Definition,
    Elements,
    Item,
    Members,
    Memo,
    Names,
    Place,
    Site,
    attributes_of,
    class_attribute,
    own_attributes,
)
from clarrays._transforms.captures.shapes import Shapes
from clarrays._transforms.captures.stand_ins import StandIns

# What may be replaced or be a user's in our own objects: wrappers, custom rules, sparse arrays, `TreeDef` and `poly1d`.
OWN_ATTRIBUTES = ("__wrapped__", "_function", "_rules", "_blocks", "_pattern", "_numbered", "_coeffs")
_MOST_SUBSCRIPTS = 64  # of one NumPy array, beyond which it is watched whole
_INSTALLED = ("<frozen", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
# What the code of these stores, as in a `UserDict`, is their caller's.
_OF_CONTAINERS = ("collections", "configparser", "os", "shelve", "weakref")


class Outside:
    """The outside objects: the function, its arguments, classes, modules, and whatever was read from those."""

    def __init__(self) -> None:
        self.shapes = Shapes()
        self.frame: FrameType | None = None  # whose instruction is being looked at
        self.root: FrameType | None = None  # which called the function
        self.is_following, self.was_hidden = True, False
        self.may_use_numpy = False
        self.unsafe: str | None = None  # the first thing that it did whose effects cannot be watched
        self._refusal: str | None = None  # what it did that even its own Python gets wrong
        self.raised: list[type] = []  # the errors that reached its frames
        self._objects: dict[int, Any] = {}
        self._places: dict[Any, Place] = {}
        self._cells: defaultdict[str, dict[int, Any]] = defaultdict(dict)  # by the name of their variable
        # By the `id` of their code. Those that have yet to run are not watched, and one that is made inside has none.
        self._functions: dict[int, list[FunctionType]] = {}
        self._entered: dict[int, CodeType] = {}
        self._lost: dict[int, Any] = {}
        self._loose: list[tuple[Any, str]] = []  # lost objects that have attributes
        self._searched: Counter[str] = Counter()  # how many of those have been asked for each name
        self._subscripts: Counter[int] = Counter()
        self.stand_ins = StandIns()

    def __contains__(self, x: Any) -> bool:
        return id(x) in self._objects or is_a(x, (type, ModuleType))

    def add(self, x: Any, label: str) -> Any:
        """Count `x` as outside, with the parts of it that cannot be replaced. Returns it."""
        if type(x) is CLArray:
            self.shapes.note(x)
        self.may_use_numpy = self.may_use_numpy or leads_to_numpy(x)
        if id(x) in self._objects or is_inert(x):
            return x
        self._objects[id(x)] = x
        for part in parts_of(x):
            self.add(part, label)
        if "clarrays" in map(package_of, (x, *type(x).__mro__)):
            for name, part in () if is_a(x, type) else attributes_of(x).items():
                if name in OWN_ATTRIBUTES:
                    self.read(Attribute, x, name, label)
                elif type(part) is CLArray:  # as in `x.flags`
                    self.add(part, label)
        elif type(x) is FunctionType:
            self._functions.setdefault(id(x.__code__), []).append(x)
            if id(x.__code__) in self._entered:
                self._watch_functions(x.__code__)
        return x

    # What is not known to be safe

    def give_up(self, deed: str) -> None:
        """Note that the current line does something whose effects cannot be watched. Nothing more need be seen."""
        self.unsafe = self.unsafe or f"{self.site().line} {deed}"
        self.is_following = False

    def go_unobserved(self) -> None:
        """Note that a debugger keeps the rest of this call from being seen."""
        self.was_hidden = self.was_hidden or self.is_following
        self.miss("runs under a debugger")

    def miss(self, deed: str) -> None:
        """Note that some of the function's instructions will not be seen."""
        self.give_up(deed)

    def meet_unknown_instruction(self, kind: str, operand: Any) -> None:
        self.give_up(f"has the instruction {kind}, which cannot be followed")

    def meet_unknown(self, x: Any, label: str, attribute: str | None = None) -> None:
        """Note a use of an object of an unknown kind, or of one attribute of it."""
        if is_a(x, GENERATORS):
            self.give_up(f"draws from `{label}` on the host; draw from clarrays.random, or pass the numbers in")
        what = "" if callable(x) else f" of type {type(x).__name__}"
        self.give_up(f"uses `{label}`{what}, which cannot be watched; do that outside, and pass the result in")

    # What a stand-in or an equal object may answer otherwise than the argument itself

    def compare_identities(self, first: Any, second: Any) -> None:
        """Note `first is second`, where `ABSENT` may be any object."""
        pairs, is_users = ((first, second), (second, first)), not self.site().library
        if any(self.stand_ins.may_be_upload(x) and is_a(y, np.ndarray) for x, y in pairs):
            self._ask_for_identity_of_upload()
        is_equality = self.frame and self.frame.f_code.co_name == "__eq__"
        if is_users and not is_equality and any(_may_be_replaced_by_an_equal(x, y) for x, y in pairs):
            self.give_up("asks which of two equal objects it has; use ==")
        if (is_users or first is not ABSENT or second is not ABSENT) and any(self._may_mislead(x, y) for x, y in pairs):
            self.ask_for_identity()

    def take_id(self, x: Any) -> None:
        if self.stand_ins.may_be_upload(x) and not self.site().library:
            self._ask_for_identity_of_upload()
        if self.stand_ins.may_include(x):
            self.ask_for_identity()
        elif not self.stand_ins.has_kind_of(x):
            self.compare_identities(x, ABSENT)

    def _may_mislead(self, x: Any, other: Any) -> bool:
        if not self.stand_ins.may_include(x) or other is None:
            return False
        if other is ABSENT or (x is ABSENT and self.stand_ins.has_kind_of(other)):
            return True
        if type(x) is CLArray is type(other):  # the signature tells whether two arguments are one
            return x in self.shapes or other in self.shapes
        return type(value_of(x)) is type(value_of(other))

    def look_up(self, key: Any) -> None:
        """Note that `key` is compared with other objects, which for many classes is by identity."""
        if key in self.stand_ins and class_attribute(type(key), "__eq__") is vars(object)["__eq__"]:
            self.ask_for_identity()

    def ask_for_identity(self) -> None:
        if self.stand_ins.may_include(ABSENT):
            self.give_up("may ask which object an argument is; use a name, a position or == instead")

    def _ask_for_identity_of_upload(self) -> None:
        self._refusal = f"{self.site().line} asks which object a NumPy argument is, but the function got a copy of that"

    def ask_for_type(self, x: Any) -> None:
        if self.stand_ins.may_be_number(x):
            self.give_up("may ask for the type of a float argument; use isinstance")

    def ask_about_memory(self) -> None:
        if self.stand_ins.may_include(ABSENT):
            self.give_up("may ask whose memory an argument has")

    def change(self, container: Any, label: str) -> None:
        """Note a change, even one that is undone later. It would miss the copies of a container that is passed."""
        if container in self.stand_ins or (container in self and self.stand_ins.has_kind_of(container)):
            self.give_up(f"changes `{label}`; keep that in a device array, or change it outside")

    @property
    def has_numpy_arrays(self) -> bool:
        return bool(self._subscripts)

    def site(self) -> Site:
        frame, library = self.frame, ""
        while frame and frame.f_code.co_name == "<module>":  # `eval` or `exec` runs it
            frame = frame.f_back
        while frame and frame is not self.root and _is_installed(frame):
            if not library and (name := package(frame.f_globals.get("__name__"))) not in _OF_CONTAINERS:
                library = name
            frame = frame.f_back
        frame = self.frame if frame is self.root else frame
        line = f"line {frame.f_lineno} of {frame.f_code.co_filename}" if frame else "it"
        return Site(line, library)

    # Places

    def watch(self, kind: type[Place], owner: Any, key: Any, label: str, name: Hashable = None) -> Place | None:
        """The `Place` for `key` in `owner`, or None if the function made `owner` itself."""
        identity = kind, id(owner), key if name is None else name
        if identity not in self._places and owner in self:
            self._places[identity] = kind(owner, key, label, self.site())
        return self._places.get(identity)

    def read(self, kind: type[Place], owner: Any, key: Any, label: str, name: Hashable = None) -> Place | None:
        place = self.watch(kind, owner, key, label, name)
        if place and not place.is_read and not place.is_assigned:
            place.is_read = True
            if kind in (Attribute, Item, Cell, Contents, Definition, Memo):
                self.add(place.first, label)
        return place

    def assign(self, kind: type[Place], owner: Any, key: Any, label: str) -> None:
        """Note that a place is about to be assigned to. A later read does not see its old value."""
        if place := self.watch(kind, owner, key, label):
            self.add(place.first, label)
            place.is_assigned, place.site = True, self.site()

    def cells_holding(self, name: str, value: Any) -> list[Any]:
        """Those of this name. There may be several, as Python does not say which one a frame uses."""
        return [cell for cell in self._cells[name].values() if Cell.read(cell, None) is value]

    def read_elements(self, array: np.ndarray, key: Any, label: str) -> None:
        if array in self and (Elements, id(array), ...) not in self._places:
            self._subscripts[id(array)] += 1
            key = ... if self._subscripts[id(array)] > _MOST_SUBSCRIPTS else key
            self.read(Elements, array, copy.deepcopy(key), label, None if key is ... else self._subscripts[id(array)])

    def read_all_attributes(self, x: Any, label: str) -> None:
        if x in self:
            self.watch(Names, x, None, label)
            for name in attributes_of(x):
                self._read_and_lose_track(x, name, label)

    def _read_and_lose_track(self, owner: Any, name: str, label: str) -> None:
        if place := self.read(Attribute, owner, name, f"{label}.{name}"):
            self.lose_track_of(place.now, place.label)

    # Functions

    def knows(self, code: CodeType) -> bool:
        return id(code) in self._functions

    def enter(self, code: CodeType) -> None:
        """Note that a frame begins. A function that was reached unseen, as a ufunc's gradient is, is searched for."""
        if not self.knows(code) and self._must_know(code):
            for function in gc.get_referrers(code):
                if type(function) is FunctionType:
                    self.add(function, code.co_name)
        if id(code) not in self._entered:
            self._entered[id(code)] = code
            self._watch_functions(code)
            for inner in code.co_consts:
                if type(inner) is CodeType:
                    self._functions.setdefault(id(inner), [])

    def note_result(self, frame: FrameType, result: Any) -> None:
        """Note what a frame returns."""

    def result_of(self, function: Any, first: Any) -> Any:
        """For a call that reaches things by their names: its result, or `ABSENT`. None if it is like any other."""

    def note_import(self, name: str) -> None:
        """Note that `import_module` is about to return this module."""

    def _must_know(self, code: CodeType) -> bool:
        return True

    def _watch_functions(self, code: CodeType) -> None:
        waiting, self._functions[id(code)] = self._functions.get(id(code), ()), []
        for function in waiting:
            self.read(Definition, function, None, function.__name__)
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                self._cells[name][id(cell)] = self._objects[id(cell)] = cell

    # What cannot be followed

    def lose_track_of(self, x: Any, label: str) -> None:
        waiting = [x]
        while waiting and self.is_following:
            x = waiting.pop()
            if names_the_present(x):
                self.give_up(f"passes {x!r}, which NumPy takes for the time")
            if id(x) in self._lost or is_inert(x):
                continue
            waiting += parts_of(x)
            if x in self or is_a(x, tuple):
                self._lost[id(x)] = x
            if x in self and not is_safe(x):
                self.meet_unknown(x, label)
            elif x in self:
                waiting += self._read_whole(x, label)
            if is_python_class(type(x)):
                waiting.append(type(x))

    def _read_whole(self, x: Any, label: str) -> Iterator[Any]:
        """Watch all that compiled code, NumPy or clarrays may read of an outside object, and give what it holds."""
        if _has_method(x, "spawn") and not is_a(x, type):  # a generator's children get what a user has given it
            for name in [name for name in own_attributes(x) if name[0] != "_"]:
                self._read_and_lose_track(x, name, label)
        if type(x) is np.ndarray:
            self.read_elements(x, ..., label)
        elif is_a(x, type):
            yield from self._read_class(x, label)
        elif package_of(x) == "clarrays" and not _has_method(x, "matvec"):
            yield from map(attributes_of(x).get, OWN_ATTRIBUTES)
            if own_attributes(x):  # a user may have given it more
                self._loose.append((x, label))
                self.watch(Names, x, None, label)
        elif type(x).__dictoffset__ or is_python_class(type(x)) or type(x) is defaultdict:
            self._loose.append((x, label))
            if any(Attribute.read(x, name) is not ABSENT for name in ADDRESSES):
                self.meet_unknown(x, label)
            if is_a(x, (SimpleNamespace, tuple, *CONTAINERS)) or _has_method(x, "matvec", "tocsr"):
                self.read_all_attributes(x, label)
            elif is_a(x, ModuleType):
                is_operator = "matvec" in vars(x) and package(vars(x).get("__name__")) not in ("clarrays", "numpy")
                for name in (*PROTOCOL, *OPERATOR_METHODS) if is_operator else ():
                    self._read_if_present(x, name, label)
            else:
                self.watch(Names, x, None, label)
                methods = [name for name, own in own_attributes(x).items() if name in ARRAY_METHODS and callable(own)]
                for name in (*PROTOCOL, *methods, *["args"] * is_a(x, BaseException)):
                    self._read_if_present(x, name, label)
        if is_a(x, CONTAINERS) or type(x) is MEMOISED:
            place = self.read(Memo if type(x) is MEMOISED else Contents, x, None, label)
            items = place.first if place else ()
            yield from (item for item in items if type(item) not in PLAIN or names_the_present(item))

    def _read_class(self, kind: type, label: str) -> Iterator[Any]:
        if is_python_class(kind) and package_of(kind) != "clarrays":
            self._loose.append((kind, kind.__name__))
            self.watch(Members, kind, None, kind.__name__)
            for name, member in vars(kind).items():
                if type(member) is FunctionType:
                    self.add(member, label)
                elif (name.startswith("__") or _has_method(kind, "matvec")) and _runs_code(member):
                    yield self.add(member, label)
                elif _runs_code(member):  # what a descriptor then reads of itself is seen
                    self.add(member, label)
        yield from kind.__bases__

    def read_anywhere(self, name: str) -> None:
        """Watch the attribute `name` of every lost object, because it is being read from an unknown one."""
        start, self._searched[name] = self._searched[name], len(self._loose)
        for owner, label in self._loose[start:]:
            self._read_if_present(owner, name, label)

    def _read_if_present(self, owner: Any, name: str, label: str) -> None:
        """`Names` or `Members` notices one that is added later, except to a module."""
        of_class = class_attribute(type(owner), name)
        is_present = (
            name in own_attributes(owner) or type(of_class) in SLOTS or is_a(of_class, (*CONTAINERS, np.ndarray))
        )
        if name == "__dict__" and is_a(owner, type):
            for member in [x for key, x in vars(owner).items() if key[:2] != "__" or is_a(x, CONTAINERS)]:
                self.lose_track_of(self.add(member, label), label)
        elif is_present or is_a(owner, ModuleType):
            self._read_and_lose_track(owner, name, label)

    # Once the function has returned

    def take_in(self, arrays: Iterable[np.ndarray]) -> None:
        """Watch the NumPy arrays that were uploaded, if they were reached in some way that was not seen."""
        for x in arrays:
            if not self._subscripts[id(x.base)]:  # a view of a watched array is watched through that
                self.read_elements(self.add(x, ""), ..., f"a NumPy array of shape {x.shape}")

    @property
    def places(self) -> list[Place]:
        return list(self._places.values())

    def undo(self, touched: Iterable[Place], was_cut_short: bool) -> None:
        """Take back what a run on stand-ins has left. On the real arguments it `touched` places, and changed none.

        It may have stored a stand-in where the argument lay. What another thread has changed meanwhile must stay.
        """
        for place in (*self.places, *touched):
            is_its_own = place.is_assigned or (was_cut_short and not place.is_read)
            if place.has_changed() and (is_its_own or self.stand_ins.are_in(place.now)):
                place.restore()

    def why_unrepeatable(self) -> str | None:
        """Why leaving out the function's Python could make a difference, though every place holds what it did."""
        if self._refusal:
            raise TypeError(f"jit: {self._refusal}; ask outside, or pass a device array")
        if not self.unsafe and (place := next(filter(lambda x: x.has_changed(), self.places), None)):
            return f"{place.site.line} changes `{place.label}`; keep that in a device array, or change it outside"
        if not self.unsafe and any(issubclass(kind, ImportError) for kind in self.raised):
            return "it tries an import that fails, and that may later succeed; import outside"
        return self.unsafe


def _may_be_replaced_by_an_equal(x: Any, other: Any) -> bool:
    kind = type(x)
    is_comparable = other is ABSENT or type(other) is kind
    if kind is tuple:
        return is_comparable
    has_equality = type(class_attribute(kind, "__eq__")) is FunctionType and package_of(x) != "clarrays"
    return is_comparable and has_equality and class_attribute(kind, "__hash__") is not None


def _runs_code(member: Any) -> bool:
    is_descriptor = is_python_class(type(member)) and class_attribute(type(member), "__get__") is not ABSENT
    return is_descriptor or callable(member) or is_a(member, (classmethod, property))


def _has_method(x: Any, *methods: str) -> bool:
    """Any of these. They tell the objects whose attributes clarrays reads, such as linear operators."""
    return not is_a(x, ModuleType) and any(Attribute.read(x, name) is not ABSENT for name in methods)


def _is_installed(frame: FrameType) -> bool:
    return is_installed_file(frame.f_code.co_filename) or package(frame.f_globals.get("__name__")) == "clarrays"


@lru_cache(maxsize=1024)
def is_installed_file(name: str) -> bool:
    return name.startswith(_INSTALLED) or "site-packages" in name


def names_the_present(x: Any) -> bool:
    return type(x) in (str, bytes) and len(x) <= 5 and x.lower() in ("now", "today", b"now", b"today")
