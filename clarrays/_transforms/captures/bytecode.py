"""Follows one Python frame, instruction by instruction, to see which objects it reads and writes.

Python does not show a running frame's stack, so this keeps a model of its top. An instruction that has no handler here
may have done anything, so an unfamiliar version of Python makes `jit` slower, and not wrong.
"""

from __future__ import annotations

import dis
import inspect
import operator
import sys
from collections.abc import Callable
from functools import lru_cache
from importlib.util import resolve_name
from itertools import accumulate
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.traced_number import TracedNumber
from clarrays._transforms.captures.kinds import PLAIN, is_annotation
from clarrays._transforms.captures.outside import Outside
from clarrays._transforms.captures.places import ABSENT, Cell, Contents, Item
from clarrays._transforms.captures.values import UNKNOWN, UPDATED, Value, Values, is_ignored

_NULL = Value(label="NULL")  # Python's filler beside a function that is called without a `self`
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod}
_INTEGERS = frozenset([bool, int, np.int64])  # narrower ones would wrap
_JUMPS = frozenset([*dis.hasjrel, *dis.hasjabs])
# Nothing is learnt from where these go. They are most of what a long loop handles, so they take short cuts.
_UNWATCHED = frozenset([CLArray, TracedNumber, bool, int, float, type(None), type(ABSENT), type(...)])
_UNREPORTED = "has an instruction that Python did not report"

_Handler = Callable[["FrameReader", FrameType, Any], None]
_handlers: dict[str, _Handler] = {}


def _handles(names: str) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        _handlers.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


class _Step(NamedTuple):
    number: int
    instruction: dis.Instruction
    handler: _Handler | None  # None for an instruction that is not always reported


@lru_cache(maxsize=1024)
def _steps(code: CodeType) -> dict[int, _Step]:
    """By their offsets. That of an EXTENDED_ARG gives the instruction which it prefixes."""
    table, offsets, count = {}, [], 0
    for instruction in dis.get_instructions(code):
        offsets.append(instruction.offset)
        if instruction.opname != "EXTENDED_ARG":
            is_reported = instruction.opname != "NOT_TAKEN"
            count += is_reported
            handler = _handlers.get(instruction.opname, FrameReader._unknown) if is_reported else None
            table.update(dict.fromkeys(offsets, _Step(count, instruction, handler)))
            offsets = []
    return table


def _effect(step: dis.Instruction) -> int:
    return dis.stack_effect(step.opcode, step.arg, jump=False)


def _holds_nan(x: Any) -> bool:
    return type(x) in (tuple, list, set, frozenset) and any(type(item) in PLAIN and item != item for item in x)


def _is_unwatched_key(x: Any) -> bool:
    if type(x) is slice:
        return type(x.start) in _UNWATCHED and type(x.stop) in _UNWATCHED and type(x.step) in _UNWATCHED
    return type(x) in _UNWATCHED or (type(x) is tuple and all(map(_is_unwatched_key, x)))


class FrameReader:
    def __init__(self, outside: Outside, frame: FrameType) -> None:
        self._values, self.outside = Values(outside), outside
        self._steps, self._stack = _steps(frame.f_code), list[Value]()
        self.last: _Step | None = None
        self._last_offset = -1
        self._may_go_anywhere = True
        self.is_silent = False  # whether the code that the current instruction calls is to be ignored
        code, outside.frame = frame.f_code, frame
        outside.enter(code)
        if "__class__" in code.co_freevars and code.co_argcount:  # `super()` finds `self` by itself
            self._values.lose_track_of(self._local(frame, code.co_varnames[0]))
        if code.co_flags & inspect.CO_VARKEYWORDS:  # Python has put these into a dict
            place = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & inspect.CO_VARARGS)
            keywords = self._local(frame, code.co_varnames[place]).object
            for name, x in keywords.items() if type(keywords) is dict else ():
                outside.lose_track_of(x, str(name))

    def before_instruction(self, frame: FrameType) -> None:
        offset, last = frame.f_lasti, self.last
        number, instruction, handler = step = self.last = self._steps[offset]
        is_repeat, self._last_offset = step is last and offset > self._last_offset, offset
        if is_repeat or not handler:  # it was reported for its prefix already
            return
        self.outside.frame, self.is_silent = frame, False
        if last and not self._may_go_anywhere and number != last.number + 1 and step is not self._target(last):
            self.outside.miss(_UNREPORTED)
        self._may_go_anywhere = False
        handler(self, frame, instruction)

    def after_return(self, frame: FrameType, result: Any) -> None:
        """Or after a yield, or an exception that ends the frame."""
        step, self.outside.frame = self._steps.get(frame.f_lasti), frame
        if step and step is not self.last and step.instruction.opname in ("RETURN_VALUE", "RETURN_CONST"):
            self.outside.miss(_UNREPORTED)
        self.outside.note_result(frame, result)

    def _target(self, step: _Step) -> _Step | None:
        return self._steps[step.instruction.argval] if step.instruction.opcode in _JUMPS else None

    def lose_stack(self) -> None:
        if self._stack:
            self._values.lose_track_of(*self._stack)
            self._stack.clear()
        self._may_go_anywhere = True

    def _pop(self, count: int) -> list[Value]:
        stack = self._stack
        if (rest := len(stack) - count) < 0:
            stack[:0], rest = [UNKNOWN] * -rest, 0
        taken = stack[rest:]
        del stack[rest:]
        return taken

    def _unknown(self, frame: FrameType, step: dis.Instruction) -> None:
        self.outside.meet_unknown_instruction(step.opname, step.argval)
        self.lose_stack()

    # The stack itself

    @_handles(
        "BEFORE_WITH CALL_INTRINSIC_1 CALL_INTRINSIC_2 CHECK_EXC_MATCH CLEANUP_THROW COPY_FREE_VARS "
        "DELETE_FAST DELETE_SUBSCR END_FOR END_SEND FOR_ITER GET_LEN GET_YIELD_FROM_ITER JUMP_BACKWARD "
        "JUMP_BACKWARD_NO_INTERRUPT JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP LOAD_FAST_AND_CLEAR LOAD_SPECIAL "
        "MAKE_CELL MATCH_KEYS MATCH_MAPPING MATCH_SEQUENCE POP_EXCEPT POP_ITER PUSH_EXC_INFO RAISE_VARARGS RERAISE "
        "RETURN_CONST RETURN_GENERATOR RETURN_VALUE SEND STORE_SLICE UNPACK_EX UNPACK_SEQUENCE WITH_EXCEPT_START "
        "YIELD_VALUE"
    )
    def _use_stack_alone(self, frame: FrameType, step: dis.Instruction) -> None:
        self.lose_stack()

    @_handles("NOP RESUME PRECALL KW_NAMES JUMP_FORWARD")
    def _nothing(self, frame: FrameType, step: dis.Instruction) -> None: ...

    @_handles("PUSH_NULL")
    def _push_null(self, frame: FrameType, step: dis.Instruction) -> None:
        self._stack.append(_NULL)

    @_handles("COPY")
    def _copy(self, frame: FrameType, step: dis.Instruction) -> None:
        top = self._pop(step.argval)
        self._stack += [*top, top[0]]

    @_handles("SWAP")
    def _swap(self, frame: FrameType, step: dis.Instruction) -> None:
        top = self._pop(step.argval)
        top[0], top[-1] = top[-1], top[0]
        self._stack += top

    @_handles(
        "POP_TOP STORE_FAST STORE_FAST_STORE_FAST POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE POP_JUMP_FORWARD_IF_NONE "
        "POP_JUMP_FORWARD_IF_NOT_NONE POP_JUMP_BACKWARD_IF_NONE POP_JUMP_BACKWARD_IF_NOT_NONE"
    )
    def _drop(self, frame: FrameType, step: dis.Instruction) -> None:
        self._pop(-_effect(step))

    @_handles("MAKE_FUNCTION SET_FUNCTION_ATTRIBUTE LOAD_ASSERTION_ERROR LOAD_CLOSURE")
    def _make_without_looking(self, frame: FrameType, step: dis.Instruction) -> None:
        self._pop(1 - _effect(step))
        self._stack.append(UNKNOWN)

    # Variables

    @_handles("LOAD_CONST LOAD_SMALL_INT LOAD_COMMON_CONSTANT")
    def _constant(self, frame: FrameType, step: dis.Instruction) -> None:
        self._stack.append(Value(step.argval))

    def _local(self, frame: FrameType, name: str) -> Value:
        return Value(frame.f_locals.get(name, ABSENT), name)

    @_handles("LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_FAST_LOAD_FAST LOAD_FAST_BORROW_LOAD_FAST_BORROW")
    def _load_local(self, frame: FrameType, step: dis.Instruction) -> None:
        for name in step.argval if type(step.argval) is tuple else [step.argval]:
            self._stack.append(self._local(frame, name))

    @_handles("STORE_FAST_LOAD_FAST")
    def _store_and_load_local(self, frame: FrameType, step: dis.Instruction) -> None:
        (stored, loaded), (value,) = step.argval, self._pop(1)
        self._stack.append(value if stored == loaded else self._local(frame, loaded))

    def _cells(self, frame: FrameType, variable: Value) -> list[Any]:
        # Through `__classdict__`, annotations see their class. Only Python itself sets it, as it makes the class.
        is_free = variable.label in frame.f_code.co_freevars and variable.label != "__classdict__"
        return self.outside.cells_holding(variable.label, variable.object) if is_free else []

    @_handles("LOAD_DEREF")
    def _load_enclosing(self, frame: FrameType, step: dis.Instruction) -> None:
        variable = self._local(frame, step.argval)
        for cell in self._cells(frame, variable):
            self.outside.read(Cell, cell, None, variable.label)
        self._stack.append(variable)

    @_handles("STORE_DEREF")
    def _store_enclosing(self, frame: FrameType, step: dis.Instruction) -> None:
        self._pop(1)
        for cell in self._cells(frame, self._local(frame, step.argval)):
            self.outside.assign(Cell, cell, None, step.argval)

    @_handles("LOAD_GLOBAL")
    def _load_global(self, frame: FrameType, step: dis.Instruction) -> None:
        name = step.argval
        for variables in (frame.f_globals, frame.f_builtins):
            self.outside.read(Item, self.outside.add(variables, ""), name, name)
            if type(variables) is not dict:
                self.outside.give_up("has globals that are no plain dict")
            if (found := Item.read(variables, name)) is not ABSENT:
                break
        self._push_with_filler(Value(found, name), step)

    def _push_with_filler(self, value: Value, step: dis.Instruction, taken: int = 0) -> None:
        """Push `value`, and any NULL for a call. `value` goes on top, as in `module.f()` it is used next."""
        self._stack += [_NULL, value] if _effect(step) + taken == 2 else [value]

    @_handles("STORE_GLOBAL")
    def _store_global(self, frame: FrameType, step: dis.Instruction) -> None:
        self._pop(1)
        self.outside.assign(Item, self.outside.add(frame.f_globals, ""), step.argval, step.argval)

    @_handles("IMPORT_NAME")
    def _import(self, frame: FrameType, step: dis.Instruction) -> None:
        level, parts = self._pop(2)
        name = resolve_name("." * level.object + step.argval, frame.f_globals.get("__package__"))
        modules = Value(self.outside.add(sys.modules, ""), "sys.modules")
        found = [self._values.item(modules, Value(x)) for x in accumulate(name.split("."), "{}.{}".format)]
        self._stack.append(found[-1 if type(parts.object) is tuple else 0])
        self.is_silent = True  # a module's code runs only once

    @_handles("IMPORT_FROM")
    def _import_from(self, frame: FrameType, step: dis.Instruction) -> None:
        (module,) = self._pop(1)
        self._stack += [module, self._values.attribute(module, step.argval)]

    # Attributes and items

    @_handles("LOAD_ATTR LOAD_METHOD")
    def _load_attribute(self, frame: FrameType, step: dis.Instruction) -> None:
        self._push_with_filler(self._values.attribute(self._pop(1)[0], step.argval), step, 1)

    @_handles("LOAD_SUPER_ATTR")
    def _load_from_super(self, frame: FrameType, step: dis.Instruction) -> None:
        self._values.lose_track_of(*self._pop(3))
        self._push_with_filler(self._values.attribute(UNKNOWN, step.argval), step, 3)

    @_handles("STORE_ATTR")
    def _store_attribute(self, frame: FrameType, step: dis.Instruction) -> None:
        value, owner = self._pop(2)
        self._values.assign_attribute(owner, step.argval, value)

    @_handles("DELETE_ATTR")
    def _delete_attribute(self, frame: FrameType, step: dis.Instruction) -> None:
        self._values.assign_attribute(self._pop(1)[0], step.argval, UNKNOWN)

    @_handles("BINARY_SUBSCR")
    def _load_item(self, frame: FrameType, step: dis.Instruction) -> None:
        owner, key = self._pop(2)
        if type(owner.object) is CLArray and _is_unwatched_key(key.object):
            self._stack.append(UNKNOWN)
            return
        self.is_silent = is_annotation(owner.object)
        self._stack.append(UNKNOWN if self.is_silent else self._values.item(owner, key))

    @_handles("BINARY_SLICE")
    def _load_slice(self, frame: FrameType, step: dis.Instruction) -> None:
        self._stack.append(self._built(slice, self._pop(2)))
        self._load_item(frame, step)

    @_handles("STORE_SUBSCR")
    def _store_item(self, frame: FrameType, step: dis.Instruction) -> None:
        value, owner, key = self._pop(3)
        if not (type(owner.object) is CLArray and type(value.object) in _UNWATCHED and _is_unwatched_key(key.object)):
            self._values.assign_item(owner, key, value)

    # Operators

    def _built(self, build: Callable[..., Any], parts: list[Value]) -> Value:
        """A slice, a tuple or a number, which may be about to serve as a subscript."""
        known, labels = [], []
        for x, label in parts:
            if x is ABSENT:
                return self._values.lose_track_of(*parts)
            known.append(x)
            labels.append(label)
        return Value(build(*known), ", ".join(labels))

    @_handles("BUILD_SLICE BUILD_TUPLE")
    def _build(self, frame: FrameType, step: dis.Instruction) -> None:
        build: Any = slice if step.opname == "BUILD_SLICE" else lambda *parts: parts
        self._stack.append(self._built(build, self._pop(1 - _effect(step))))

    @_handles("BINARY_OP")
    def _binary(self, frame: FrameType, step: dis.Instruction) -> None:
        if step.argrepr == "[]":
            return self._load_item(frame, step)
        left, right = self._pop(2)
        if step.argrepr == "+=" and type(left.object) is list:  # as `extend`
            self.outside.change(left.object, left.label)
            self.outside.watch(Contents, left.object, None, left.label)
            self._values.lose_track_of(right)
            result = left
        elif step.argrepr in _ARITHMETIC and type(left.object) in _INTEGERS and type(right.object) in _INTEGERS:
            is_safe = right.object or step.argrepr in "+-*"
            result = Value(_ARITHMETIC[step.argrepr](int(left.object), int(right.object))) if is_safe else UNKNOWN
        else:
            is_unwatched = type(left.object) in _UNWATCHED and type(right.object) in _UNWATCHED
            result = UNKNOWN if is_unwatched else self._values.lose_track_of(left, right)
            if step.argrepr.endswith("=") and (left.object is ABSENT or type(left.object) is CLArray):
                result = UPDATED
        self._stack.append(result)

    @_handles("IS_OP")
    def _identical(self, frame: FrameType, step: dis.Instruction) -> None:
        self.outside.compare_identities(*(x.object for x in self._pop(2)))
        self._stack.append(UNKNOWN)

    @_handles("COMPARE_OP")
    def _compare(self, frame: FrameType, step: dis.Instruction) -> None:
        for value in self._stack[-2:]:
            self.outside.look_up(value.object)
        self._one_result(frame, step)

    @_handles("CONTAINS_OP")
    def _contains(self, frame: FrameType, step: dis.Instruction) -> None:
        key, owner = self._pop(2)
        self.outside.look_up(key.object)
        if self.outside.stand_ins.may_be_number(key.object) and _holds_nan(owner.object):
            self.outside.ask_for_identity()  # a NaN equals nothing
        if type(owner.object) is dict:
            self._values.item(owner, key)
        elif type(owner.object) is not frozenset or type(key.object) is not type:  # else nothing can change the answer
            self._values.lose_track_of(key, owner)
        self._stack.append(UNKNOWN)

    @_handles(
        "TO_BOOL UNARY_NOT POP_JUMP_IF_TRUE POP_JUMP_IF_FALSE POP_JUMP_FORWARD_IF_TRUE POP_JUMP_FORWARD_IF_FALSE "
        "POP_JUMP_BACKWARD_IF_TRUE POP_JUMP_BACKWARD_IF_FALSE"
    )
    def _truth(self, frame: FrameType, step: dis.Instruction) -> None:
        self._values.length(*self._pop(1))
        self._stack += [UNKNOWN] * (1 + _effect(step))

    @_handles(
        "UNARY_NEGATIVE UNARY_POSITIVE UNARY_INVERT BUILD_LIST BUILD_MAP BUILD_SET BUILD_STRING "
        "BUILD_CONST_KEY_MAP LIST_TO_TUPLE FORMAT_VALUE FORMAT_SIMPLE FORMAT_WITH_SPEC CONVERT_VALUE"
    )
    def _one_result(self, frame: FrameType, step: dis.Instruction) -> None:
        self._stack.append(self._values.lose_track_of(*self._pop(1 - _effect(step))))

    @_handles("GET_ITER")
    def _iterate(self, frame: FrameType, step: dis.Instruction) -> None:
        self._stack += [self._values.lose_track_of(*self._pop(1))] * (1 + _effect(step))

    @_handles("LIST_APPEND LIST_EXTEND SET_ADD SET_UPDATE MAP_ADD DICT_UPDATE DICT_MERGE")
    def _add_to_new_container(self, frame: FrameType, step: dis.Instruction) -> None:
        self._values.lose_track_of(*self._pop(-_effect(step)))

    @_handles("MATCH_CLASS")
    def _match_class(self, frame: FrameType, step: dis.Instruction) -> None:
        subject, kind, names = self._pop(3)
        self._values.lose_track_of(subject, kind)
        positional = self._values.attribute(kind, "__match_args__").object if step.argval else ()
        if kind.object is ABSENT or type(names.object) is not tuple:
            self._unknown(frame, step)
        else:
            for name in (*(positional if type(positional) is tuple else ()), *names.object):
                self._values.lose_track_of(self._values.attribute(subject, name))
        self._stack.append(UNKNOWN)

    # Calls

    def _start_call(self, callee: Value, arguments: list[Value]) -> Value:
        self.is_silent = is_ignored(callee, arguments)
        return self._values.call(callee, arguments)

    @_handles("CALL CALL_KW")
    def _call(self, frame: FrameType, step: dis.Instruction) -> None:
        has_names = step.opname == "CALL_KW"
        taken = self._pop(step.argval + 2 + has_names)[: step.argval + 2]
        callee, *arguments = (value for value in taken if value is not _NULL)
        self._stack.append(self._start_call(callee, arguments))

    @_handles("CALL_FUNCTION_EX")
    def _call_with_stars(self, frame: FrameType, step: dis.Instruction) -> None:
        callee, positional, *keywords = (value for value in self._pop(1 - _effect(step)) if value is not _NULL)
        self._values.lose_track_of(*keywords)
        if type(positional.object) is tuple:
            arguments = [Value(x, positional.label) for x in positional.object]
        else:
            arguments = [self._values.lose_track_of(positional)]
        self._stack.append(self._values.lose_track_of(self._start_call(callee, [*arguments, UNKNOWN])))
        self.is_silent &= type(positional.object) in (tuple, list)  # a generator's code runs inside this instruction
