"""The record of one call of a function, in which operations are noted and not run."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clarrays._core.array import CLArray, differs_by_example, view_of
from clarrays._core.bind import prepared_results
from clarrays._core.layout import Layout
from clarrays._core.op import Op
from clarrays._core.plan_cache import plan_for
from clarrays._core.refusals import ESCAPED
from clarrays._core.stack import Binder, Outs, Scope, innermost_scope
from clarrays._core.storage import OUT_OF_BATCH, Storage, TracedStorage
from clarrays._core.traced_number import Numbers, TracedNumber
from clarrays._runtime.device import Device

# Starts checking an array's values, and returns the function that waits for the answer and may raise.
Checker: TypeAlias = Callable[[CLArray], Callable[[], None]]


class Call(NamedTuple):
    """One call of `bind`."""

    op: Op
    plan: Any
    inputs: Sequence[Any]
    results: Sequence[CLArray]
    were_given: Sequence[bool]  # for each result, whether it was passed in as an `out`

    @property
    def overwritten(self) -> list[CLArray]:
        return list(itertools.compress(self.results, self.were_given))


_new_call = partial(tuple.__new__, Call)  # which skips a call of Python code


class Check(NamedTuple):
    """Each call must find all of an integer or boolean array in a range."""

    array: CLArray
    allowed: range
    refuse: Callable[[int], object]  # raises the error for an element that is not
    start: Checker  # does the same check outside the trace, which suits an array that the caller passed

    @property
    def identity(self) -> Hashable:
        """It is equal for two checks that do the same, whatever their arrays."""
        refuse = self.refuse
        parts = (refuse.func, refuse.args, *refuse.keywords.items()) if isinstance(refuse, partial) else refuse
        return self.allowed, parts


def storages_of(step: Call | Check) -> list[Storage]:
    operands = [step.array] if isinstance(step, Check) else [*step.inputs, *step.results]
    return [x._storage for x in operands if type(x) is CLArray]


class Assumption(NamedTuple):
    """The trace holds as long as `function(*arrays)` is `answer`."""

    function: Callable[..., Any]
    arrays: Sequence[CLArray]
    answer: Any


class Trace(Scope):
    """The steps of one call under `jit`. A trace opened inside another may use the outer one's arrays and numbers."""

    def __init__(self, *, is_body: bool = False) -> None:
        super().__init__(innermost_scope())
        self.parent = super().trace
        # The body of a loop or a branch may yet be differentiated or batched, so its steps must keep their rules.
        self.is_body = is_body
        self.consulted: set[Storage] = set()  # those whose values a shape was worked out from
        self.token = object()  # its storages hold this, so that they do not keep the trace alive
        self.steps: list[Call | Check] = []
        self.made: list[weakref.ref[TracedStorage]] = []
        self._plans: dict[tuple[Any, ...], Any] = {}
        self.has_custom_rules = self.has_batches = False
        # Maps each outside storage that the function uses, other than its arguments, to its traced stand-in.
        self.captured: dict[Storage, TracedStorage] = {}
        # Maps a traced storage that has not been written to, to the real one with its values and a byte offset into
        # that.
        self.origins: dict[Storage, tuple[Storage, int]] = {}
        # The rest concern the host, so a nested trace shares them.
        parent = self.parent
        self.numbers: Numbers = parent.numbers if parent else Numbers()
        self.assumptions: list[Assumption] = parent.assumptions if parent else []
        self.constants: set[Storage] = parent.constants if parent else set()  # real storages that it uploaded itself
        self.kept: list[object] = parent.kept if parent else []  # owners of captured arrays that nothing else may hold
        self.hosts: list[np.ndarray] = parent.hosts if parent else []  # NumPy arrays whose values it has taken in
        # The functions in it whose shape or dtype would have depended on values, had they been able to read those.
        self.departures: set[str] = parent.departures if parent else set()

    @property
    def trace(self) -> Trace:
        return self

    def new_storage(self, device: Device, layout: Layout) -> TracedStorage:
        storage = TracedStorage(self.token, device, layout)
        self.made.append(weakref.ref(storage))
        return storage

    def owns(self, storage: Storage) -> bool:
        return isinstance(storage, TracedStorage) and storage.token is self.token

    def stand_in(self, storage: Storage) -> Storage:
        """The traced storage that represents `storage` in this trace. It is made at first use."""
        if self.owns(storage):
            return storage
        if self.parent:
            storage = self.parent.stand_in(storage)
        elif isinstance(storage, TracedStorage):
            raise TypeError(ESCAPED)
        if storage not in self.captured:
            own = self.captured[storage] = self.new_storage(storage.device, storage.layout)
            if origin := self.parent.origins.get(storage) if self.parent else (storage, 0):
                self.origins[own] = origin
        return self.captured[storage]

    def adopt(self, x: Any) -> Any:
        """An operand as the calls inside this trace see it."""
        if type(x) is CLArray:
            if type(x._storage) is TracedStorage and x._storage.token is self.token:
                return x
            storage = self.stand_in(x._storage)
            return x if storage is x._storage else view_of(storage, x._layout, x._offset)
        if type(x) is TracedNumber and x._numbers is not self.numbers:
            raise TypeError(ESCAPED)
        return x

    def in_outermost(self, x: CLArray) -> CLArray:
        """An array that this trace has captured, as the first of the traces around it has it."""
        outer = next((outer for outer, own in self.captured.items() if own is x._storage), None)
        return self.parent.in_outermost(view_of(outer, x._layout, x._offset)) if self.parent and outer else x

    def constant(self, uploaded: CLArray) -> CLArray:
        """A traced copy of an uploaded array, which each call may write to. If nothing writes, the copy is dropped."""
        copy = uploaded.copy("K")
        self.constants.add(uploaded._storage)
        self.origins[copy._storage] = uploaded._storage, 0
        return copy

    def apply_directly(self, op: Op, inputs: Sequence[Any], out: CLArray | None) -> CLArray | None:
        """All of `bind`, for the usual call that no other transform has a part in. None for any other call.

        It calls few functions, as each costs several times more while `jit` follows the Python.
        """
        if self.batches or op.keeps_plans or self.windows.data:  # type: ignore[attr-defined]
            return None
        key: tuple[Any, ...] = op, out is None
        operands, has_scalars = [], False
        for x in inputs if out is None else (*inputs, out):
            if type(x) is CLArray:
                if type(x._storage) is not TracedStorage or x._storage.token is not self.token:
                    x = self.adopt(x)
                if x._storage.marks:
                    return None
                key += x._layout, x._storage.device
            else:
                has_scalars = True
                key += (type(self.adopt(x)._value) if type(x) is TracedNumber else type(x),)
            operands.append(x)
        target = None if out is None else operands.pop()
        if target is not None:
            for x in operands:
                if type(x) is CLArray and x._storage is target._storage and not (x is target and op.elementwise):
                    return None
            if target._storage.watchers:
                return None
        if (plan := self._plans.get(key)) is None:
            plan = plan_for(op, operands, (target,))
            if any(type(x) is CLArray for x in (*operands, target)):  # else it depends on the default device
                self._plans[key] = plan
        if has_scalars:
            op.check_scalars(plan, [x._value if type(x) is TracedNumber else x for x in operands])
        if target is None:
            target = view_of(self.new_storage(plan.device, plan.results[0]), plan.results[0], 0)
        else:
            self.origins.pop(target._storage, None)
        self.steps.append(_new_call((op, plan, operands, (target,), (out is not None,))))
        return target if out is None else out

    def apply(self, op: Op, inputs: Sequence[Any], outs: Outs, below: Binder) -> Sequence[CLArray]:
        # These are plain loops, for the same reason.
        has_scalars, were_given = False, []
        for x in (*inputs, *outs):
            if type(x) is not CLArray:
                has_scalars |= x is not None
            elif x._storage.marks and differs_by_example(x):
                raise TypeError(OUT_OF_BATCH)
        plan = plan_for(op, inputs, outs)
        if has_scalars:
            op.check_scalars(plan, [x._value if type(x) is TracedNumber else x for x in inputs])
        results = prepared_results(plan, outs)
        for out in outs:
            were_given.append(out is not None)
            if out is not None:
                self.origins.pop(out._storage, None)
        self.steps.append(Call(op, plan, inputs, results, were_given))
        return results
