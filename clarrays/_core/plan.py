"""A plan: an operation for given layouts, as a list of launches. And the one executor that runs such lists."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, TypeAlias

from clarrays._core.array import CLArray
from clarrays._core.kept import kept_property
from clarrays._core.layout import Layout
from clarrays._runtime.argument_limit import with_structs_in_buffers
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import are_builds_deferred, deferring_builds
from clarrays._runtime.launches import ArrayArgument, BufferOf, Launch, OffsetOf, ScalarOf, Scratch
from clarrays._runtime.racing import Renewed

# All that a plan may know of an input: an array's layout or a scalar's type.
Signature: TypeAlias = Layout | type


class Plan:
    """`launches_on` takes the operands as kernel arguments, the inputs and then the results, and lists the launches.

    An array comes as an `ArrayArgument` and a scalar as a `ScalarOf`. One plan can be part of another by passing on
    its own arguments, or scratch buffers. A plan holds no array, so threads share it.
    """

    why_stepwise = ""  # for a loop that is not one kernel

    def __init__(
        self,
        device: Device,
        inputs: Sequence[Signature],
        results: Sequence[Layout],
        launches_on: Callable[..., Iterable[Launch]],
    ) -> None:
        self.device, self.inputs, self.results, self.launches_on = device, inputs, results, launches_on

    @property
    def is_plain(self) -> bool:
        """Whether running it is nothing more than enqueueing its launches."""
        return type(self).run is Plan.run and type(self)._runner is Plan._runner

    @property
    def launches(self) -> list[Launch]:
        """Kernels are built at the first use, which never comes for an operation that `jit` fuses."""
        return self._built_launches.current()

    @kept_property
    def _built_launches(self) -> Renewed[list[Launch]]:
        return Renewed(partial(deferring_builds, self._listed, defer=False), iter)

    @kept_property
    def _unbuilt_launches(self) -> Renewed[list[Launch]]:
        return Renewed(self._listed, iter)

    def launches_for_replay(self) -> list[Launch]:
        return self._unbuilt_launches.current() if are_builds_deferred() else self.launches

    def _listed(self) -> list[Launch]:
        if not any(result.size for result in self.results):
            return []
        operands = (
            ArrayArgument(BufferOf(place), OffsetOf(place)) if isinstance(x, Layout) else ScalarOf(place)
            for place, x in enumerate([*self.inputs, *self.results])
        )
        return [with_structs_in_buffers(self.device, launch) for launch in self.launches_on(*operands)]

    @kept_property
    def run(self) -> Callable[[Sequence[Any]], None]:
        """Takes the inputs and then the results."""
        runner = Renewed(self._runner, lambda _: self.launches)
        return runner.first if runner.is_fixed else lambda operands: runner.current(runs=1)(operands)

    def _runner(self) -> Callable[[Sequence[Any]], None]:
        return _Executor(self.device, len(self.inputs) + len(self.results), self.launches).run


class HostPlan(Plan):
    """A plan whose launches the host picks as it goes, as it may for a loop or a branch. It defines its own `run`."""

    def listed(self, inputs: Sequence[CLArray]) -> Plan | None:
        """An ordinary plan for a replay to use, if the launches are known and few."""
        raise NotImplementedError


class _Executor:
    """A run lays all values out in one list, from which each launch picks its arguments in a single step."""

    def __init__(self, device: Device, operands: int, launches: Sequence[Launch]) -> None:
        self._device, self._first_constant = device, 2 * operands
        self._constants: list[Any] = []  # with gaps for the packed scalars and the scratch buffers
        self._scalars: list[tuple[int, int, Callable[[Any], bytes]]] = []
        self._scratch: dict[Scratch, int] = {}
        self._steps = [(launch.launcher(), itemgetter(*map(self._place, launch.arguments))) for launch in launches]

    def _place(self, argument: Any) -> int:
        if isinstance(argument, BufferOf | OffsetOf):
            return 2 * argument.operand + isinstance(argument, OffsetOf)
        place = self._first_constant + len(self._constants)
        self._constants.append(argument)
        if isinstance(argument, ScalarOf):
            self._scalars.append((place, argument.operand, argument.pack))
        return self._scratch.setdefault(argument, place) if isinstance(argument, Scratch) else place

    def run(self, operands: Sequence[Any]) -> None:
        values: list[Any] = []
        for x in operands:
            values += (x._storage.buffer, x._offset) if type(x) is CLArray else (None, None)
        values += self._constants
        # Whatever can fail comes before the first launch, so that a refused call changes nothing.
        for place, operand, pack in self._scalars:
            values[place] = pack(operands[operand])
        if self._scratch:
            for scratch, place in self._scratch.items():
                values[place] = self._device._queue.memory.allocate(scratch.nbytes)
        for launch, pick in self._steps:
            launch(pick(values))
