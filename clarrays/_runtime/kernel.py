"""One kernel of a program: its launches, and the trial of whether the driver runs it."""

from __future__ import annotations

import sqlite3
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from operator import itemgetter
from struct import unpack
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl as cl

from clarrays._runtime import driver
from clarrays._runtime.caches import damaged_pyopencl_cache
from clarrays._runtime.driver import Enqueuer
from clarrays._runtime.fallback import Refusal, are_builds_deferred, first_working, is_form_optional
from clarrays._runtime.interrupts import first_interrupt_deferred
from clarrays._runtime.pacing import Pace
from clarrays._runtime.profile import KernelRun, active_profiles
from clarrays._runtime.queue import building

if TYPE_CHECKING:
    from clarrays._runtime.programs import Program

# With the oldest pyopencl that we admit, pytools warns of each kernel that has an earlier one's name.
warnings.filterwarnings("ignore", "Overwriting existing generated code in linecache: '<pyopencl invoker")

_RAW_BYTES = np.dtype("V")
_DTYPES = {"input": None, "output": None, "integer": np.int64, "bytes": _RAW_BYTES}
MOST_ITEMS = 2**32 - 1  # that ROCm takes in one launch


def kernel_of(program: cl.Program, name: str) -> cl.Kernel:
    with building:
        try:
            return cl.Kernel(program, name)
        except sqlite3.Error as error:
            raise damaged_pyopencl_cache(error) from error


class Kernel:
    """The `kind` of each of its `parameters` says what a launch passes for it."""

    def __init__(self, program: Program, name: str) -> None:
        self.name, self._program, self._source = name, program, program.source.kernel(name)
        self.parameters = self._source.parameters
        self._device, self._queue = program.device, program.device._queue
        self._dtypes = [_DTYPES[parameter.kind] for parameter in self.parameters]
        self.pointers = [place for place, dtype in enumerate(self._dtypes) if dtype is None]
        self._values_of = itemgetter(*(place for place, dtype in enumerate(self._dtypes) if dtype is not None))
        self.pace = Pace(self._device)
        self._shared: cl.Kernel | None = None
        self.held_values: Any = None  # the arguments other than buffers that the shared object holds now
        self._in_parts: Kernel | None = None
        self._runs: bool | None = None  # unknown until it is tried out
        self._can_idle = False  # a form has vouched that zeros for all its arguments make it do nothing

    @property
    def shared(self) -> cl.Kernel:
        """The driver's object that all eager launches share."""
        if self._shared is None:
            kernel = self.private_copy()
            with building:
                if self._shared is None:
                    kernel.set_scalar_arg_dtypes(self._dtypes)
                    self._shared = kernel
        return self._shared

    @cached_property
    def enqueue(self) -> Callable[..., int]:
        """Of the shared object, as `driver.enqueuer_of_any_size` describes."""
        return driver.enqueuer_of_any_size(self._queue.commands, self.shared)

    def enqueue_through_pyopencl(self, items: bytes, group: bytes) -> None:
        """Each size is a `size_t`."""
        driver.enqueue_nd_range_kernel(self._queue.commands, self.shared, unpack("N", items), unpack("N", group))

    def wrapped(self, template: str, **parameters: Hashable) -> Kernel:
        """This kernel's body in a new kernel, which a template of `kernels/wrappers/` declares."""
        before = self._program.source.before(self._source)
        wrapper = self._program.another(f"wrappers/{template}", before=before, inner=self._source, **parameters)
        kernel = wrapper.kernel(self.name)
        kernel._can_idle, kernel.pace = self._can_idle, self.pace
        return kernel

    def private_copy(self) -> cl.Kernel:
        """Another object of the driver's for this kernel, which keeps arguments of its own."""
        return kernel_of(self._program.built(), self.name)

    def launcher(self, items: int, group: int, work: float) -> Callable[[Sequence[Any]], None]:
        """A function that enqueues `items` work-items, in groups of `group`, on the arguments that it is given."""
        queue, kernel, values_of, pointers = self._queue, self.shared, self._values_of, self.pointers
        direct, through_pyopencl = Enqueuer.of(queue.commands, kernel, items, group)
        set_arg, profiles, may_be_cut = kernel.set_arg, active_profiles.get, self.may_be_cut(items, work)

        def launch(arguments: Sequence[Any]) -> None:
            if profiles() or (may_be_cut and self.is_cut(items, work)):
                return self._launch_unusual(items, group, work, arguments)
            values = values_of(arguments)
            with queue.lock:
                if values == self.held_values:
                    try:
                        for place in pointers:
                            set_arg(place, arguments[place])
                    except TypeError:  # before pyopencl 2026.1.3, only `set_args` takes None for a null pointer
                        kernel.set_args(*arguments)
                else:
                    self.held_values = None  # in case of an interrupt
                    kernel.set_args(*arguments)
                    self.held_values = values
                if direct():
                    through_pyopencl()
                if queue.needs_flush:
                    queue.commands.flush()
            queue.launches_left_in_batch -= 1
            if queue.launches_left_in_batch <= 0:
                queue.end_batch()

        return launch

    def may_be_cut(self, items: int, work: float) -> bool:
        return items > MOST_ITEMS or work > self.pace.least_allowance

    def is_cut(self, items: int, work: float) -> bool:
        """At the speed that the kernel has shown so far."""
        return items > MOST_ITEMS or work > self.pace.allowance

    def _launch_unusual(self, items: int, group: int, work: float, arguments: Sequence[Any]) -> None:
        """A launch that is profiled, or too large to be one."""
        queue, profiles = self._queue, active_profiles.get()
        kernel = self._for_parts(items, group, arguments) if self.is_cut(items, work) else self
        commands = queue.timed_commands if profiles else queue.commands
        with kernel._holding(arguments):
            queue.finish()  # nothing else orders the two queues, and earlier work must not be timed
            if kernel is self:
                events = [driver.enqueue_nd_range_kernel(commands, self.shared, (items,), (group,))]
                events[0].wait()
            else:
                with first_interrupt_deferred():
                    events = kernel._run_parts(commands, items // group, group, work)
        for profile in profiles:
            seconds = sum(event.profile.end - event.profile.start for event in events) * 1e-9
            profile.kernels.append(KernelRun(self.name, kernel._program.text, seconds, kernel._program.built()))

    def _for_parts(self, items: int, group: int, arguments: Sequence[Any]) -> Kernel:
        """The kernel that runs a range of this one's groups. If the driver refuses that, this one must run whole."""

        def accepted() -> Kernel:
            kernel = self.wrapped("in_parts")
            values = [x for x, dtype in zip(arguments, self._dtypes, strict=True) if dtype is _RAW_BYTES]
            kernel.require_to_run(group, values)
            return kernel

        if items > MOST_ITEMS:
            return self.wrapped("in_parts")
        if self._in_parts is None:
            self._in_parts = first_working([accepted], lambda: self)
        return self._in_parts

    def _run_parts(self, commands: cl.CommandQueue, groups: int, group: int, work: float) -> list[cl.Event]:
        """Each is waited for. That times it, and keeps a driver from submitting several as one job."""
        events, first, work_of_each = [], 0, work / groups
        try:
            while first < groups:
                count = min(groups - first, MOST_ITEMS // group)
                count, start = self.pace.groups_at_once(count, work_of_each), time.perf_counter()
                sizes = (count * group, 1), (group, 1), (0, first)
                events.append(driver.enqueue_nd_range_kernel(commands, self.shared, *sizes))
                events[-1].wait()
                self.pace.note(count * work_of_each, time.perf_counter() - start)
                first += count
        except BaseException:  # such as a second Ctrl-C
            self._queue.clear_counters(commands)
            raise
        return events

    @contextmanager
    def _holding(self, arguments: Sequence[Any]) -> Iterator[None]:
        """Inside, the shared object has these arguments, and no other thread enqueues."""
        kernel = self.shared
        with self._queue.lock:
            self.held_values = None
            kernel.set_args(*arguments)
            yield

    def try_out(self, group: int, values: Sequence[bytes]) -> None:
        """Inside an optional form of `first_working`, raise `Refusal` unless the driver runs this kernel.

        `values` are the arguments other than pointers and offsets, of which only the lengths count. The trial is one
        group with every value zero and buffers of zeros, and the kernel must then write nothing.
        """
        self._can_idle = True
        if is_form_optional() and not are_builds_deferred():
            self.require_to_run(group, values)

    def require_to_run(self, group: int, values: Sequence[bytes]) -> None:
        """Raise `Refusal` unless the kernel builds, keeps to the device's limits, and passes any trial."""
        if self._runs is None:
            try:
                self._program.built()
                self._runs = self._is_within_limits(group) and (
                    not self._can_idle or self._completes_idle(group, values)
                )
            except cl.Error:
                self._runs = False
        if not self._runs:
            raise Refusal

    def _is_within_limits(self, group: int) -> bool:
        device, info = self._device, cl.kernel_work_group_info
        if device._capabilities.exceeds_its_limits:
            return True
        return (
            self.shared.get_work_group_info(info.WORK_GROUP_SIZE, device._handle) >= group
            and self.shared.get_work_group_info(info.LOCAL_MEM_SIZE, device._handle) <= device.local_memory_bytes
        )

    def _completes_idle(self, group: int, values: Sequence[bytes]) -> bool:
        zeros = (bytes(len(value)) for value in values)
        arguments = [
            self._queue.counters if dtype is None else next(zeros) if dtype is _RAW_BYTES else 0
            for dtype in self._dtypes
        ]
        # On the second queue, so as not to wait for the work that is under way.
        with self._holding(arguments):
            event = driver.enqueue_nd_range_kernel(self._queue.timed_commands, self.shared, (group,), (group,))
        event.wait()
        return event.command_execution_status == cl.command_execution_status.COMPLETE
