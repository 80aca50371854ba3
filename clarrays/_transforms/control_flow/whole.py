"""The plan of a loop or a branch: one kernel if it fits one, and else its launches step by step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from clarrays._core.array import CLArray, view_of
from clarrays._core.kept import kept_property
from clarrays._core.layout import Layout
from clarrays._core.plan import HostPlan, Plan
from clarrays._core.stack import run_in, untraced
from clarrays._core.views import storage_of
from clarrays._loop_kernels.choice import best_placement
from clarrays._loop_kernels.kernel import LoopKernel
from clarrays._loop_kernels.nest import Nest, Task, Unfit
from clarrays._runtime.device import Device
from clarrays._runtime.profile import note_stepwise

if TYPE_CHECKING:
    from clarrays._transforms.control_flow.composite import Composite


class CompositePlan(HostPlan):
    inputs: Sequence[Layout]

    def __init__(self, op: Composite, device: Device, inputs: Sequence[Layout], results: Sequence[Layout]) -> None:
        self._op, self.device, self.inputs, self.results = op, device, inputs, results

    @kept_property
    def kernel(self) -> LoopKernel | None:
        try:
            return (
                run_in(None, lambda: LoopKernel(self._task(), self._op.kernel_name)) if self._op.kernel_name else None
            )
        except Unfit as reason:
            self.why_stepwise = str(reason)
            return None

    @kept_property
    def fits(self) -> bool:
        """Whether it will have a kernel, unless the driver refuses that. This builds nothing."""
        try:
            run_in(None, lambda: best_placement(self._task()))
        except Unfit:
            return False
        return True

    def _task(self) -> Task:
        nest, op, new = Nest(), self._op, list[CLArray]()
        given = [view_of(nest.new_storage(self.device, x), x, 0) for x in (*self.inputs, *self.results[: op.writes])]
        nodes = run_in(nest, nest.block, lambda: new.extend(op.nested(nest, op.split(given))))
        storages, count = list(map(storage_of, [*given, *new])), len(self.inputs)
        return Task(self.device, nodes, storages[:count], storages[count:], storages[count : len(given)])

    def listed(self, inputs: Sequence[CLArray]) -> Plan | None:
        if self.kernel:
            return self.kernel.listed
        if plan := self._op.unrolled(self.results, inputs):
            plan.why_stepwise = self.why_stepwise
        return plan

    @kept_property
    def run(self) -> Callable[[Sequence[Any]], None]:
        kernel, stepwise = self.kernel, cache(partial(self._op.runner, self.inputs))
        reason = "it met a rare case, such as a nearly singular matrix, a very long inner loop or a sum that cancels"

        def run(operands: Sequence[Any]) -> None:
            if not (kernel and kernel.run(operands)):
                note_stepwise(reason if kernel else self.why_stepwise)
                stepwise()(operands)

        return untraced(run)
