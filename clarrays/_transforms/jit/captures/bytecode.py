"""Follows one Python frame, instruction by instruction, to see which objects it reads and writes.

Python does not show a running frame's stack, so this keeps a model of its top. At an instruction that is not modelled,
every object on that stack counts as lost, and all of it is watched. So an unfamiliar version of Python causes extra
checks, not missed changes.
"""

from __future__ import annotations

import dis
import operator
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from importlib.util import resolve_name
from types import CodeType, FrameType
from typing import Any

from clarrays._transforms.jit.captures.libraries import is_opaque
from clarrays._transforms.jit.captures.places import ABSENT, PLAIN, Item, Length
from clarrays._transforms.jit.captures.values import UNKNOWN, Value, Values

_NULL = Value(label="NULL")  # Python's filler beside a function that is called without a `self`
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod}
_INTEGERS = frozenset(kind for kind in PLAIN if hasattr(kind, "__index__"))

_Handler = Callable[["FrameReader", FrameType, Any], None]
_handlers: dict[str, _Handler] = {}


def _handles(names: str) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        _handlers.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


@lru_cache(maxsize=1024)
def _instructions(code: CodeType) -> dict[int, tuple[int, dis.Instruction]]:
    """Maps each offset to its instruction and that one's index. An EXTENDED_ARG maps to the instruction it prefixes."""
    table, offsets, count = {}, [], 0
    for step in dis.get_instructions(code):
        offsets.append(step.offset)
        if step.opname != "EXTENDED_ARG":
            count += step.opname != "NOT_TAKEN"  # which is not always reported
            table.update(dict.fromkeys(offsets, (count, step)))
            offsets = []
    return table


def _effect(step: dis.Instruction) -> int:
    return dis.stack_effect(step.opcode, step.arg, jump=False)


class FrameReader:
    def __init__(self, values: Values, frame: FrameType) -> None:
        self._values, self._outside = values, values.outside
        self._steps = _instructions(frame.f_code)
        self._has_watched_globals = not is_opaque(frame.f_globals.get("__name__"))
        self._stack: list[Value] = []
        self._callee: Value | None = None  # of the instruction before
        self._module = ""  # that was last imported
        self._last: tuple[int, Any] = -1, None
        self._last_offset = -1

    def before_instruction(self, frame: FrameType) -> None:
        offset, (last_place, last_step) = frame.f_lasti, self._last
        place, step = self._last = self._steps[offset]
        is_repeat, self._last_offset = step is last_step and offset > self._last_offset, offset
        if is_repeat:  # reported for its prefix already
            return
        if self._callee:
            self._values.after_call(self._callee)
            self._callee = None
        if place != last_place + 1 and step.opname != "NOT_TAKEN":  # after a jump or an exception
            self.lose_stack()
        _handlers.get(step.opname, FrameReader._unknown)(self, frame, step)

    def lose_stack(self) -> None:
        self._values.lose(*self._stack)
        self._stack.clear()

    def _pop(self, count: int) -> list[Value]:
        taken = self._stack[max(len(self._stack) - count, 0) :]
        del self._stack[len(self._stack) - len(taken) :]
        return [UNKNOWN] * (count - len(taken)) + taken

    def _unknown(self, frame: FrameType, step: dis.Instruction) -> None:
        self.lose_stack()

    # The stack itself

    @_handles("NOP NOT_TAKEN RESUME PRECALL KW_NAMES JUMP_FORWARD")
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

    # Variables

    @_handles("LOAD_CONST LOAD_SMALL_INT")
    def _constant(self, frame: FrameType, step: dis.Instruction) -> None:
        self._stack.append(Value(step.argval))

    @_handles(
        "LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_FAST_LOAD_FAST LOAD_FAST_BORROW_LOAD_FAST_BORROW LOAD_CLOSURE"
    )
    def _load_local(self, frame: FrameType, step: dis.Instruction) -> None:
        code, variables = frame.f_code, frame.f_locals
        for name in step.argval if type(step.argval) is tuple else [step.argval]:
            is_cell = name in code.co_cellvars or name in code.co_freevars  # being handed to an inner function
            self._stack.append(UNKNOWN if is_cell else Value(variables.get(name, ABSENT), name))

    @_handles("STORE_FAST STORE_FAST_STORE_FAST POP_TOP")
    def _store_local(self, frame: FrameType, step: dis.Instruction) -> None:
        for value in self._pop(-_effect(step)):
            self._values.use(value)

    @_handles("STORE_FAST_LOAD_FAST")
    def _store_and_load_local(self, frame: FrameType, step: dis.Instruction) -> None:
        (stored, loaded), value = step.argval, self._values.use(*self._pop(1))
        self._stack.append(Value(value if stored == loaded else frame.f_locals.get(loaded, ABSENT), loaded))

    @_handles("LOAD_DEREF")
    def _load_enclosing(self, frame: FrameType, step: dis.Instruction) -> None:
        name, value = step.argval, frame.f_locals.get(step.argval, ABSENT)
        is_free = name in frame.f_code.co_freevars
        self._stack.append(Value(value, name, self._outside.enclosing_variables(name, value) if is_free else ()))

    @_handles("STORE_DEREF")
    def _store_enclosing(self, frame: FrameType, step: dis.Instruction) -> None:
        self._values.use(*self._pop(1))
        if step.argval in frame.f_code.co_freevars:
            self._outside.enclosing_variables(step.argval, frame.f_locals.get(step.argval, ABSENT))

    @_handles("LOAD_GLOBAL LOAD_NAME")
    def _load_global(self, frame: FrameType, step: dis.Instruction) -> None:
        name, variables = step.argval, frame.f_globals
        if step.opname == "LOAD_NAME" and name in frame.f_locals:
            value = Value(frame.f_locals[name], name)
        elif name in variables:
            sources = [self._outside.global_variable(variables, name)] if self._has_watched_globals else []
            value = Value(variables[name], name, sources)
        else:
            value = Value(self._outside.add(frame.f_builtins.get(name, ABSENT), name), name)
        self._push_with_filler(value, step)

    def _push_with_filler(self, value: Value, step: dis.Instruction, taken: int = 0) -> None:
        """Push `value`, and any NULL for a call. `value` goes on top, as in `module.f()` it is used next."""
        self._stack += [_NULL, value] if _effect(step) + taken == 2 else [value]

    @_handles("STORE_GLOBAL")
    def _store_global(self, frame: FrameType, step: dis.Instruction) -> None:
        self._values.use(*self._pop(1))
        self._outside.overwrite(Item, self._outside.add(frame.f_globals, ""), step.argval, step.argval)

    @_handles("IMPORT_NAME")
    def _import(self, frame: FrameType, step: dis.Instruction) -> None:
        level, _ = self._pop(2)
        self.lose_stack()
        with suppress(ImportError, TypeError):
            self._module = resolve_name("." * level.object + step.argval, frame.f_globals.get("__package__"))

    @_handles("IMPORT_FROM")
    def _import_from(self, frame: FrameType, step: dis.Instruction) -> None:
        module = Value(sys.modules.get(self._module, ABSENT), self._module)
        self._stack.append(self._values.attribute(module, step.argval))

    # Attributes and items

    @_handles("LOAD_ATTR LOAD_METHOD")
    def _load_attribute(self, frame: FrameType, step: dis.Instruction) -> None:
        self._push_with_filler(self._values.attribute(self._pop(1)[0], step.argval), step, 1)

    @_handles("LOAD_SUPER_ATTR")
    def _load_from_super(self, frame: FrameType, step: dis.Instruction) -> None:
        self._values.lose(*self._pop(3))
        self._push_with_filler(self._values.attribute(UNKNOWN, step.argval), step, 3)

    @_handles("STORE_ATTR")
    def _store_attribute(self, frame: FrameType, step: dis.Instruction) -> None:
        value, owner = self._pop(2)
        self._values.lose(value)
        self._values.assign_attribute(owner, step.argval)

    @_handles("BINARY_SUBSCR")
    def _load_item(self, frame: FrameType, step: dis.Instruction) -> None:
        self._stack.append(self._values.item(*self._pop(2)))

    @_handles("BINARY_SLICE")
    def _load_slice(self, frame: FrameType, step: dis.Instruction) -> None:
        self._stack.append(self._built(slice, self._pop(2)))
        self._load_item(frame, step)

    @_handles("STORE_SUBSCR")
    def _store_item(self, frame: FrameType, step: dis.Instruction) -> None:
        value, owner, key = self._pop(3)
        self._values.lose(value)
        self._values.assign_item(owner, key)

    @_handles("MATCH_CLASS")
    def _match_class(self, frame: FrameType, step: dis.Instruction) -> None:
        subject, *_ = self._pop(3)
        self._outside.read_all_attributes(self._values.use(subject), subject.label)
        self._values.lose(subject)
        self.lose_stack()

    # Operators

    def _built(self, build: Callable[..., Any], parts: list[Value]) -> Value:
        """A slice, a tuple or a number, which may be about to serve as a subscript."""
        self._values.lose(*parts)
        known = [part.object for part in parts]
        return UNKNOWN if any(x is ABSENT for x in known) else Value(build(*known))

    @_handles("BUILD_SLICE BUILD_TUPLE")
    def _build(self, frame: FrameType, step: dis.Instruction) -> None:
        build: Any = slice if step.opname == "BUILD_SLICE" else lambda *parts: parts
        self._stack.append(self._built(build, self._pop(1 - _effect(step))))

    @_handles("BINARY_OP")
    def _binary(self, frame: FrameType, step: dis.Instruction) -> None:
        if step.argrepr == "[]":
            return self._load_item(frame, step)
        left, right = self._pop(2)
        is_update = step.argrepr.endswith("=") and bool(left.sources)
        if is_update and (left.object is ABSENT or type(left.object) in PLAIN):
            result = self._values.lose(right)  # `calls += 1` is only stored back, so it does not count as a read
        elif is_update and type(left.object) is list:
            self._outside.place(Length, self._values.use(left), None, left.label)
            result = self._values.lose(right)
        elif step.argrepr in _ARITHMETIC and _INTEGERS.issuperset([type(left.object), type(right.object)]):
            is_safe = right.object or step.argrepr in "+-*"
            result = self._built(
                lambda x, y: _ARITHMETIC[step.argrepr](int(x), int(y)) if is_safe else 0, [left, right]
            )
        else:
            result = self._values.lose(left, right)
        self._stack.append(result)

    @_handles("CONTAINS_OP")
    def _contains(self, frame: FrameType, step: dis.Instruction) -> None:
        key, owner = self._pop(2)
        if type(owner.object) is dict:
            self._values.use(self._values.item(owner, key))
        else:
            self._values.lose(key, owner)
        self._stack.append(UNKNOWN)

    @_handles(
        "IS_OP POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE POP_JUMP_FORWARD_IF_NONE POP_JUMP_FORWARD_IF_NOT_NONE "
        "POP_JUMP_BACKWARD_IF_NONE POP_JUMP_BACKWARD_IF_NOT_NONE"
    )
    def _identity(self, frame: FrameType, step: dis.Instruction) -> None:
        is_comparison = step.opname == "IS_OP"
        for value in self._pop(1 + is_comparison):
            self._values.use(value)
        self._stack += [UNKNOWN] * is_comparison

    @_handles("TO_BOOL UNARY_NOT POP_JUMP_IF_TRUE POP_JUMP_IF_FALSE POP_JUMP_FORWARD_IF_TRUE POP_JUMP_FORWARD_IF_FALSE")
    def _truth(self, frame: FrameType, step: dis.Instruction) -> None:
        self._values.length(*self._pop(1))
        self._stack += [UNKNOWN] * (1 + _effect(step))

    @_handles(
        "COMPARE_OP UNARY_NEGATIVE UNARY_INVERT BUILD_LIST BUILD_MAP BUILD_SET BUILD_STRING BUILD_CONST_KEY_MAP "
        "FORMAT_VALUE FORMAT_SIMPLE FORMAT_WITH_SPEC CONVERT_VALUE MAKE_FUNCTION SET_FUNCTION_ATTRIBUTE GET_ITER"
    )
    def _one_result(self, frame: FrameType, step: dis.Instruction) -> None:
        self._stack.append(self._values.lose(*self._pop(1 - _effect(step))))

    # Calls

    @_handles("CALL CALL_KW")
    def _call(self, frame: FrameType, step: dis.Instruction) -> None:
        has_names = step.opname == "CALL_KW"
        taken = self._pop(step.argval + 2 + has_names)[: step.argval + 2]
        callee, *arguments = (value for value in taken if value is not _NULL)
        if callee.object is super and frame.f_code.co_argcount:  # it finds `self` by itself
            name = frame.f_code.co_varnames[0]
            self._outside.lose(frame.f_locals.get(name), name)
        result, self._callee = self._values.call(callee, arguments), callee
        if callee.object is globals:
            result = Value(self._outside.add(frame.f_globals, "globals()"), "globals()")
        self._stack.append(result)

    @_handles("DICT_MERGE")
    def _pass_keywords(self, frame: FrameType, step: dis.Instruction) -> None:
        self._values.lose(*self._pop(1))

    @_handles("CALL_FUNCTION_EX")
    def _call_with_stars(self, frame: FrameType, step: dis.Instruction) -> None:
        callee, positional, *keywords = (value for value in self._pop(1 - _effect(step)) if value is not _NULL)
        self._values.lose(*keywords)
        if type(self._values.use(positional)) is tuple:
            arguments = [Value(x, positional.label) for x in positional.object]
        else:
            arguments = [self._values.lose(positional)]
        self._values.lose(self._values.call(callee, [*arguments, UNKNOWN]))
        self._stack.append(UNKNOWN)
