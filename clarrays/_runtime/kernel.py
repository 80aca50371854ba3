"""One kernel of a program: its launches, and the trial of whether the driver runs it."""

from __future__ import annotations

import sqlite3
import warnings
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyopencl as cl

from clarrays._runtime import driver
from clarrays._runtime.caches import damaged_pyopencl_cache
from clarrays._runtime.driver import Enqueuer
from clarrays._runtime.fallback import Refusal, are_builds_deferred, is_form_optional
from clarrays._runtime.profile import KernelRun, active_profiles
from clarrays._runtime.queue import building

if TYPE_CHECKING:
    from clarrays._runtime.programs import Program

# With the oldest pyopencl that we admit, pytools warns of each kernel that has an earlier one's name.
warnings.filterwarnings("ignore", "Overwriting existing generated code in linecache: '<pyopencl invoker")

_RAW_BYTES = np.dtype("V")
_DTYPES = {"input": None, "output": None, "integer": np.int64, "bytes": _RAW_BYTES}
MOST_ITEMS = 2**32 - 1  # that ROCm takes in one launch

_Range: TypeAlias = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...] | None]  # items, group and offset


class Kernel:
    """The `kind` of each of its `parameters` says what a launch passes for it."""

    def __init__(self, program: Program, name: str) -> None:
        self.name, self._program, self._source = name, program, program.source.kernel(name)
        self.parameters = self._source.parameters
        self._device, self._queue = program.device, program.device._queue
        self._dtypes = [_DTYPES[parameter.kind] for parameter in self.parameters]
        self._pointers = [place for place, dtype in enumerate(self._dtypes) if dtype is None]
        self._values_of = itemgetter(*(place for place, dtype in enumerate(self._dtypes) if dtype is not None))
        self._shared: cl.Kernel | None = None
        self._values: Any = None  # the arguments other than buffers that the shared object holds now
        self._runs: bool | None = None  # unknown until it is tried out
        self._can_idle = False  # a form has vouched that zeros for all its arguments make it do nothing

    @property
    def _kernel(self) -> cl.Kernel:
        """The driver's object that all eager launches share."""
        if self._shared is None:
            kernel = self.private_copy()
            with building:
                if self._shared is None:
                    kernel.set_scalar_arg_dtypes(self._dtypes)
                    self._shared = kernel
        return self._shared

    def wrapped(self, template: str, **parameters: Hashable) -> Kernel:
        """This kernel's body in a new kernel, which a template of `kernels/wrappers/` declares."""
        before = self._program.source.before(self._source)
        wrapper = self._program.another(f"wrappers/{template}", before=before, inner=self._source, **parameters)
        kernel = wrapper.kernel(self.name)
        kernel._can_idle = self._can_idle
        return kernel

    def private_copy(self) -> cl.Kernel:
        """Another object of the driver's for this kernel, which keeps arguments of its own."""
        built = self._program.built()
        with building:
            try:
                return cl.Kernel(built, self.name)
            except sqlite3.Error as error:
                raise damaged_pyopencl_cache(error) from error

    def launcher(self, items: int, group: int) -> Callable[[Sequence[Any]], None]:
        """A function that enqueues `items` work-items, in groups of `group`, on the arguments that it is given."""
        queue, kernel, values_of, pointers = self._queue, self._kernel, self._values_of, self._pointers
        direct, through_pyopencl = Enqueuer.of(queue.commands, kernel, items, group)
        set_arg, profiles = kernel.set_arg, active_profiles.get

        def launch(arguments: Sequence[Any]) -> None:
            if profiles() or items > MOST_ITEMS:
                return self._launch_unusual(items, group, arguments)
            values = values_of(arguments)
            with queue.lock:
                if values == self._values:
                    try:
                        for place in pointers:
                            set_arg(place, arguments[place])
                    except TypeError:  # before pyopencl 2026.1.3, only `set_args` takes None for a null pointer
                        kernel.set_args(*arguments)
                else:
                    self._values = None  # in case of an interrupt
                    kernel.set_args(*arguments)
                    self._values = values
                if direct():
                    through_pyopencl()
                if queue.needs_flush:
                    queue.commands.flush()
            queue.launches_left_in_batch -= 1
            if queue.launches_left_in_batch <= 0:
                queue.end_batch()

        return launch

    def _launch_unusual(self, items: int, group: int, arguments: Sequence[Any]) -> None:
        """A launch that is profiled, or too large to be one."""
        queue, profiles = self._queue, active_profiles.get()
        kernel, ranges = self._parts(items, group)
        if profiles:
            queue.finish()  # nothing else orders the two queues
        commands = queue.timed_commands if profiles else queue.commands
        events = kernel._enqueue(commands, ranges, arguments)
        if profiles:
            events[-1].wait()
            seconds = sum(event.profile.end - event.profile.start for event in events) * 1e-9
            for profile in profiles:
                profile.kernels.append(KernelRun(self.name, kernel._program.text, seconds, kernel._program.built()))
        else:
            queue.end_batch()

    def _parts(self, items: int, group: int) -> tuple[Kernel, list[_Range]]:
        """The kernel and the launches that together are `items` work-items of this one."""
        if items <= MOST_ITEMS:
            return self, [((items,), (group,), None)]
        groups = MOST_ITEMS // group
        kernel = self.wrapped("in_parts", groups=groups)
        sizes = (min(left, groups * group) for left in range(items, 0, -groups * group))
        return kernel, [((size, 1), (group, 1), (0, part)) for part, size in enumerate(sizes)]

    def _enqueue(self, commands: cl.CommandQueue, ranges: list[_Range], arguments: Sequence[Any]) -> list[cl.Event]:
        kernel = self._kernel
        with self._queue.lock:
            self._values = None
            kernel.set_args(*arguments)
            events = [driver.enqueue_nd_range_kernel(commands, kernel, *each) for each in ranges]
            commands.flush()
        return events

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
            self._kernel.get_work_group_info(info.WORK_GROUP_SIZE, device._handle) >= group
            and self._kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device._handle) <= device.local_memory_bytes
        )

    def _completes_idle(self, group: int, values: Sequence[bytes]) -> bool:
        zeros = (bytes(len(value)) for value in values)
        arguments = [
            self._queue.counters if dtype is None else next(zeros) if dtype is _RAW_BYTES else 0
            for dtype in self._dtypes
        ]
        # On the second queue, so as not to wait for the work that is under way.
        (event,) = self._enqueue(self._queue.timed_commands, [((group,), (group,), None)], arguments)
        event.wait()
        return event.command_execution_status == cl.command_execution_status.COMPLETE
