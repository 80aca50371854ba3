"""A function traced for one signature, and the conditions under which that trace serves a call."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, NamedTuple

from clarrays._core.array import CLArray, view_of
from clarrays._core.kept import kept_property
from clarrays._core.stack import adopted, run_in
from clarrays._core.storage import Storage
from clarrays._core.trace import Call
from clarrays._core.traced_number import is_per_call
from clarrays._core.trees import branches_of, leaves, tree_map, with_leaves
from clarrays._core.views import layout_of, offset_of, parts_of, storage_of
from clarrays._transforms.captures.guards import Guards
from clarrays._transforms.captures.outside import Outside
from clarrays._transforms.control_flow.stages import Runnable
from clarrays._transforms.jit.arguments import Arguments
from clarrays._transforms.jit.long_traces.compiling import compiled
from clarrays._transforms.jit.traced_call import TracedCall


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

    def __init__(self, call: TracedCall, outside: Outside) -> None:
        trace, self._parameters, self._is_leaf = call.trace, call.parameters, call.is_whole
        self._has_custom_rules, self._has_batches = trace.has_custom_rules, trace.has_batches
        self._result = tree_map(
            lambda x: run_in(trace, adopted, x) if type(x) is CLArray else x, call.result, self._is_leaf
        )
        self._paths = {id(x): call.paths[id(x)] for x in call.returned if id(x) in call.paths}
        self._steps, self._numbers, self._assumptions = trace.steps, trace.numbers, trace.assumptions
        self._guards, self._shapes = Guards(outside.places, call.arguments.by_value), outside.shapes
        inputs = [*(storage_of(x) for x in self._parameters), *trace.captured.values()]
        self._slots = {storage: slot for slot, storage in enumerate(inputs)}
        # Held weakly: once a captured array has been replaced and freed, the function is traced again.
        self._captured, self._constants = [weakref.ref(storage) for storage in trace.captured], trace.constants
        self._kept = trace.kept
        self.first_captured = list(trace.captured)  # for the call that traced it, which then lets go
        written = {storage_of(x) for step in trace.steps if isinstance(step, Call) for x in step.overwritten}
        self.written = [slot for storage, slot in self._slots.items() if storage in written]

    @kept_property
    def _replay(self) -> Runnable:
        returned = dict.fromkeys(storage_of(x) for x in leaves(self._result, self._is_leaf) if isinstance(x, CLArray))
        made = compiled(self._steps, list(self._slots), returned, has_batches=self._has_batches)
        # A long trace is large, and slows down garbage collection. Another thread must find the replay first.
        made, self._steps = vars(self).setdefault("_replay", made), []
        return made

    @cached_property
    def can_be_one_tape_entry(self) -> bool:
        """Not if it writes to an input, returns one or a view of one, or has rules that may hold its inner arrays."""
        arrays = [x for x in leaves(self._result, self._is_leaf) if isinstance(x, CLArray)]
        are_new = not any(storage_of(x) in self._slots or not layout_of(x).writeable for x in arrays)
        return are_new and not self._paths and not self.written and not self._has_custom_rules

    def outdated_by(self, arguments: Arguments) -> Outdated | None:
        """Why the world outside the function is no longer as the trace needs it, if it is not."""
        if guard := self._guards.first_broken(arguments.by_value):
            advice = "pass it as an argument, or keep it in a device array and write into that"
            return Outdated(f"`{guard.label}` keeps changing; {advice}", guard.may_return)
        if self._shapes.have_changed():
            return Outdated("an array that it uses keeps being given a new shape; pass it as an argument")
        return None if all(ref() for ref in self._captured) else Outdated("an array that it uses keeps being replaced")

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
        call = _Call(arguments, self._replay.run(binding.storages, binding.starts, numbers), binding.starts, numbers)
        return self._make_result(call)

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
                return lambda call: call.arguments.arrays[slot]
            return lambda call: _real(x, slot, call.storages, call.starts)
        if path := self._paths.get(id(x)):
            return lambda call: reduce(_branch, path, call.arguments.tree)
        if is_per_call(x):
            return lambda call: call.numbers[x._place]
        if type(x) in (list, tuple) and not self._is_leaf(x):
            kind, makers = type(x), list(map(self._maker, x))
            return lambda call: kind([make(call) for make in makers])
        if (found := leaves(x, self._is_leaf)) and found[0] is x:
            return lambda call: x
        makers = list(map(self._maker, found))
        return lambda call: with_leaves(x, [make(call) for make in makers], self._is_leaf)


class _Call(NamedTuple):
    arguments: Arguments
    storages: list[Storage]
    starts: list[int]
    numbers: list[Any]


def _branch(tree: Any, key: Any) -> Any:
    return (tree if type(tree) in (dict, list, tuple) else branches_of(tree) or {})[key]


def _real(x: CLArray, slot: int, storages: list[Storage], starts: list[int]) -> CLArray:
    return view_of(storages[slot], layout_of(x), offset_of(x) + starts[slot] // x.itemsize)
