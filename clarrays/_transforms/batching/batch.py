"""The transform behind `vmap`. Inside it arrays have the shape of one example, and their storages hold them all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from clarrays._core.array import CLArray, allocate, view_of
from clarrays._core.bind import bind, bind_all
from clarrays._core.examples import with_batch_axis
from clarrays._core.follower import Follower
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Op
from clarrays._core.plan_cache import plan_for
from clarrays._core.saved import announce_write
from clarrays._core.stack import Binder, Outs, Repetition, Result, Scope, active_trace, beneath, run_in
from clarrays._core.storage import DeferredStorage, HollowStorage, Mark, Storage, TracedStorage
from clarrays._core.views import arranged, broadcast_view, layout_of, storage_of, whole_of
from clarrays._primitives.map.filling import ASSIGN, copied_as, counting
from clarrays._runtime.device import Device


class Batch(Follower):
    """With `draws_apart`, each example gets its own random numbers."""

    differentiates = False

    def __init__(self, size: int, device: Device, *, draws_apart: bool = False) -> None:
        super().__init__()
        self.size, self._device, self._trace = size, device, active_trace()
        if self._trace:
            self._trace.has_batches = True
        self._draws_at = self.depth if draws_apart else None
        self.checks: list[Callable[[Sequence[Any], Outs], None]] = []

    def check_operands(self, inputs: Sequence[Any], outs: Outs) -> None:
        for check in self.checks:
            check(inputs, outs)

    def again(self) -> Batch:
        """One that stands for this batch later on, when a custom rule may still draw."""
        batch = Batch(self.size, self._device)
        batch._draws_at = self._draws_at
        return batch

    def run(self, function: Callable[[], Result]) -> Result:
        scope = Scope(self.outer)
        scope.batches += (self,)
        if self._draws_at is not None:
            number = cache(lambda: self.example_of(beneath(self, counting, self._device, self.size)))
            scope.repetitions += (Repetition(self._draws_at, number),)
        return super().run(partial(run_in, scope, function))

    def _forget(self, storage: Storage) -> None:
        super()._forget(storage)
        if isinstance(storage, TracedStorage):
            storage.token = None  # so that its trace refuses it as escaped

    # Between an array inside and the examples that it stands for

    def example_of(self, examples: CLArray, layout: Layout | None = None) -> CLArray:
        """A new array that stands for each item of `examples`, or of a copy if those do not have the dense `layout`."""
        trace = self._trace
        examples = trace.adopt(examples) if trace else examples
        item = layout_of(examples).permuted(range(1, examples.ndim))
        layout = layout or contiguous(item.dtype, item.shape, item.order)
        if len(examples) != self.size or item.dtype != layout.dtype or not item.is_contiguous_in(layout.order):
            examples = beneath(self, copied_as, examples, self.stacked(layout))
        storage = trace.new_storage(examples.device, layout) if trace else Storage(examples.device, None, layout)
        storage.made_in = self.outer.batches if self.outer else ()
        self._attach(storage, examples)
        return view_of(storage, layout if layout_of(examples).writeable else layout.as_read_only(), 0)

    def examples_of(self, x: CLArray) -> CLArray:
        """`x` with a first axis for the examples, whose length is one if they all have the same."""
        mark = storage_of(x).mark_of(self)
        return with_batch_axis(x, mark) if mark else arranged(x, [None, *range(x.ndim)])

    def for_each(self, x: CLArray) -> CLArray:
        """As `examples_of`, but broadcast to the size of the batch."""
        return self.examples_of(x) if self.follows(x) else broadcast_view(x, (self.size, *x.shape))

    def follow(self, x: CLArray, *, keeps_values: bool = True) -> None:
        """Let the storage of `x` differ by example from now on."""
        if self.follows(x):
            return
        whole, storage = whole_of(x), storage_of(x)
        if self not in storage.made_in:
            raise TypeError(
                "vmap: a value that differs by example is written to an array from outside the mapped function, "
                "which has room for only one; return the value, or pass the array as a mapped argument"
            )
        announce_write(whole)
        examples = beneath(self, allocate, x.device, self.stacked(storage.layout))
        if keeps_values:
            beneath(self, bind, ASSIGN, (whole,), examples)
        self._attach(storage, examples)

    def _attach(self, storage: Storage, examples: CLArray) -> None:
        self._mark(storage, Mark(self, examples))
        DeferredStorage.settle(storage)
        if type(storage) is Storage:
            storage.buffer, storage.__class__ = None, HollowStorage
        elif self._trace:
            self._trace.origins.pop(storage, None)

    def stacked(self, layout: Layout) -> Layout:
        """The dense layout of all the examples of one."""
        return contiguous(layout.dtype, (self.size, *layout.shape), (0, *(axis + 1 for axis in layout.order)))

    # Operations

    def apply(self, op: Op, inputs: Sequence[Any], outs: Outs, below: Binder) -> Sequence[CLArray]:
        plan, read = plan_for(op, inputs, outs), {storage_of(x) for x in inputs if type(x) is CLArray}
        for out in outs:
            if out is not None:
                announce_write(out)
                is_replaced = layout_of(out).fills(storage_of(out).layout) and not op.updates_out
                self.follow(out, keeps_values=storage_of(out) in read or not is_replaced)
        call = _Call(self, op, plan, inputs, outs)
        results = beneath(self, call.results)
        return [
            self.example_of(result, layout) if out is None else out
            for result, out, layout in zip(results, outs, plan.results, strict=True)
        ]


class _Call:
    """The `Batched` that an operation's rule is given."""

    def __init__(self, batch: Batch, op: Op, plan: Any, inputs: Sequence[Any], outs: Outs) -> None:
        self._batch, self._op, self.plan, self.size = batch, op, plan, batch.size
        self.is_batched: Sequence[bool] = list(map(batch.follows, inputs))
        self.inputs: Sequence[Any] = [batch.examples_of(x) if type(x) is CLArray else x for x in inputs]
        self.outs: Sequence[Any] = [None if out is None else batch.examples_of(out) for out in outs]

    def results(self) -> Sequence[CLArray]:
        results = self._op.batched(self) if self.size else self.targets()
        for result, out in zip(results, self.outs, strict=True):
            if out is not None and result is not out:
                bind(ASSIGN, (result,), out)
        return results

    def targets(self) -> list[CLArray]:
        return [
            allocate(self.plan.device, self._batch.stacked(layout)) if out is None else out
            for layout, out in zip(self.plan.results, self.outs, strict=True)
        ]

    def by_example(self) -> Sequence[CLArray]:
        targets = self.targets()
        for example in range(self.size):
            inputs = [x[example % len(x), ...] if type(x) is CLArray else x for x in self.inputs]
            outs = [None if out is None else out[example, ...] for out in self.outs]
            for target, result in zip(targets, bind_all(self._op, inputs, outs), strict=True):
                target[example, ...] = result
        return targets
