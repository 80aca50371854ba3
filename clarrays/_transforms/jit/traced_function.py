"""A function traced for one signature, and the conditions under which that trace serves a call."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray, view_of
from clarrays._core.stack import adopted, run_in
from clarrays._core.storage import Storage
from clarrays._core.trace import Call, Trace
from clarrays._core.traced_number import is_per_call
from clarrays._core.trees import holds_no_values, is_record, leaves, tree_map, with_leaves
from clarrays._core.unsized import Unsized
from clarrays._core.views import layout_of, offset_of, parts_of, storage_of
from clarrays._transforms.jit.arguments import Arguments
from clarrays._transforms.jit.captures.changes import Changes
from clarrays._transforms.jit.captures.guards import Guards
from clarrays._transforms.jit.captures.observer import observed
from clarrays._transforms.jit.captures.outside import Outside
from clarrays._transforms.jit.replay import Replay
from clarrays._transforms.jit.stages import Stages, runnable


class Binding(NamedTuple):
    """What a trace runs on in one call."""

    storages: list[Storage]  # the arguments', then the captured ones
    starts: list[int]
    numbers: list[Any]


class Outdated(NamedTuple):
    cause: str
    may_pass: bool = False  # a later call may find things as the trace needs them


class TracedFunction:
    owners: list[Any]  # weak references, whose callbacks drop it from its cache

    def __init__(self, function: Callable[..., Any], arguments: Arguments) -> None:
        trace, outside = Trace(), Outside()
        tree, self._parameters = arguments.stand_ins(trace)
        is_object = arguments.is_object
        passed = leaves(tree, is_object)
        for x in [function, *arguments.others, *arguments.by_value, *passed]:
            outside.add(x, getattr(x, "__name__", "an argument") if callable(x) else "an argument")
        result = run_in(trace, observed, outside, partial(function, *tree[0], **tree[1]))
        if [_identity(x) for x in leaves(tree, is_object)] != [_identity(x) for x in passed]:
            raise TypeError(
                "jit: the function replaces an item of a list, dict, dataclass or sparse array that it was passed, "
                "which its caller would not see; write into the array with `[...] =`, or return the new one"
            )
        whole: set[int] = set()  # the dataclasses that are returned as they are
        self._is_leaf = lambda x: id(x) in whole

        def is_whole(x: Any) -> bool:
            if is_record(x) and (x in outside or holds_no_values(x)):
                whole.add(id(x))
            return id(x) in whole

        returned = leaves(result, is_whole)
        for x in returned:
            if isinstance(x, Unsized):
                raise x._refusal("is returned")
            holds_arrays = any(isinstance(part, CLArray) for part in getattr(x, "__dict__", {}).values())
            if holds_arrays and not is_record(x) and all(x is not other for other in arguments.others):
                raise TypeError(
                    f"jit: cannot return the arrays in a {type(x).__name__}; use a dict, a named tuple or a dataclass"
                )
        self._has_custom_rules = trace.has_custom_rules
        self._result = tree_map(lambda x: run_in(trace, adopted, x) if type(x) is CLArray else x, result, self._is_leaf)
        self._steps, self._numbers, self._assumptions = trace.steps, trace.numbers, trace.assumptions
        outside.take_in(trace.hosts)
        self._changes = Changes(outside, trace)
        self._guards = Guards([] if self._changes.cause else outside.expected(), arguments.by_value)
        self._shapes = outside.shapes
        self._own_hosts = {id(x) for x in returned if isinstance(x, np.ndarray) and x not in outside}
        inputs = [*(storage_of(x) for x in self._parameters), *trace.captured.values()]
        self._slots = {storage: slot for slot, storage in enumerate(inputs)}
        # Held weakly: once a captured array has been replaced and freed, the function is traced again.
        self._captured, self._constants = [weakref.ref(storage) for storage in trace.captured], trace.constants
        self._kept = trace.kept
        self.first_captured = list(trace.captured)  # for the call that traced it, which then lets go
        written = {storage_of(x) for step in trace.steps if isinstance(step, Call) for x in step.overwritten}
        self.written = [slot for storage, slot in self._slots.items() if storage in written]

    @cached_property
    def _replay(self) -> Replay | Stages:
        returned = dict.fromkeys(
            storage_of(x) for x in leaves([self._result, self._changes.arrays], self._is_leaf) if isinstance(x, CLArray)
        )
        return runnable(self._steps, list(self._slots), returned)

    @cached_property
    def can_be_one_tape_entry(self) -> bool:
        """Not if it writes to an input, returns a view of one, or has rules that may hold its inner arrays."""
        arrays = [x for x in leaves(self._result, self._is_leaf) if isinstance(x, CLArray)]
        are_new = not any(storage_of(x) in self._slots or not layout_of(x).writeable for x in arrays)
        return are_new and not self.written and not self._has_custom_rules and not self._changes.cause

    def outdated_by(self, arguments: Arguments) -> Outdated | None:
        """Why the world outside the function is no longer as the trace needs it, if it is not."""
        if self._changes.cause:
            return Outdated(self._changes.cause)
        if guard := self._guards.first_broken(arguments.by_value):
            advice = "pass it as an argument, or keep it in a device array and write into that"
            return Outdated(f"`{guard.label}` keeps changing; {advice}", guard.may_return)
        if self._shapes.have_changed():
            return Outdated("an array that it uses keeps being given a new shape; pass it as an argument")
        return None if all(ref() for ref in self._captured) else Outdated("an array that it uses keeps being replaced")

    def undo_changes(self) -> None:
        """For a call that will run the function again in place of this trace."""
        self._changes.undo()

    def bound_to(self, arguments: Arguments) -> Binding | None:
        """None if the values of these arguments would have led to another trace."""
        numbers = self._numbers.evaluate(arguments.numbers)
        if numbers is None:
            return None
        storages, starts = arguments.storages, arguments.starts
        if self._captured:
            captured: list[Any] = [ref() for ref in self._captured]
            storages, starts = storages + captured, starts + [0] * len(captured)
        binding = Binding(storages, starts, numbers)
        for function, arrays, answer in self._assumptions:
            if (
                function(*(_real(x, self._slots[storage_of(x)], storages, binding.starts) for x in arrays))
                is not answer
            ):
                return None
        return binding

    def run(self, arguments: Arguments, binding: Binding) -> Any:
        numbers = self._numbers.with_effects(binding.numbers)
        call = _Call(
            arguments.arrays, self._replay.run(binding.storages, binding.starts, numbers), binding.starts, numbers
        )
        result = self._make_result(call)
        if self._changes.cause:
            self._changes.settle(lambda x: self._maker(x)(call))
        return result

    @cached_property
    def _make_result(self) -> Callable[[_Call], Any]:
        return self._maker(self._result)

    def _maker(self, x: Any) -> Callable[[_Call], Any]:
        """A function that gives, for one call, the real value of something that the trace returned."""
        if type(x) is CLArray:
            storage, layout, offset = parts_of(x)
            slot = self._replay.result_slots[storage]
            if slot >= len(self._slots):
                return lambda call: view_of(call.storages[slot], layout, offset)
            if slot < len(self._parameters) and x is self._parameters[slot]:
                return lambda call: call.arrays[slot]
            return lambda call: _real(x, slot, call.storages, call.starts)
        if is_per_call(x):
            return lambda call: call.numbers[x._place]
        if id(x) in self._own_hosts:
            return lambda call: x.copy("K")
        if type(x) in (list, tuple):
            kind, makers = type(x), list(map(self._maker, x))
            return lambda call: kind([make(call) for make in makers])
        if (found := leaves(x, self._is_leaf)) and found[0] is x:
            return lambda call: x
        makers = list(map(self._maker, found))
        return lambda call: with_leaves(x, [make(call) for make in makers], self._is_leaf)


class _Call(NamedTuple):
    arrays: list[CLArray]
    storages: list[Storage]
    starts: list[int]
    numbers: list[Any]


def _identity(x: Any) -> Any:
    return (storage_of(x), layout_of(x), offset_of(x)) if isinstance(x, CLArray) else id(x)


def _real(x: CLArray, slot: int, storages: list[Storage], starts: list[int]) -> CLArray:
    return view_of(storages[slot], layout_of(x), offset_of(x) + starts[slot] // x.itemsize)
