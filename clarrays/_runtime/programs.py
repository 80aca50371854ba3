"""From a template to a kernel that can be launched."""

from __future__ import annotations

import sqlite3
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar, copy_context
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyopencl as cl

from clarrays._runtime import driver
from clarrays._runtime.caches import damaged_pyopencl_cache
from clarrays._runtime.device import Device
from clarrays._runtime.driver import Enqueuer
from clarrays._runtime.kernel_text import KernelText, parameters_of
from clarrays._runtime.profile import KernelRun, active_profiles
from clarrays._runtime.queue import building
from clarrays._runtime.templates import render

DriverError = cl.Error

# With the oldest pyopencl that we admit, pytools warns of each kernel that has an earlier one's name.
warnings.filterwarnings("ignore", "Overwriting existing generated code in linecache: '<pyopencl invoker")

_RAW_BYTES = np.dtype("V")
MOST_ITEMS = 2**32 - 1  # that ROCm takes in one launch

_Range: TypeAlias = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...] | None]  # items, group and offset
_Made = TypeVar("_Made")

_is_optional = ContextVar("clarrays_form_is_optional", default=False)
_is_deferred = ContextVar("clarrays_builds_are_deferred", default=False)


class Refusal(Exception):
    """The driver cannot build or run an optional kernel."""


def first_working(optional: Iterable[Callable[[], _Made]], plainest: Callable[[], _Made]) -> _Made:
    """What the first of an operation's forms makes, of those that the driver accepts.

    A form builds its programs and calls `Kernel.try_out`. The driver is asked once about each, and its refusal is
    remembered. The plainest form gets no trial, so that its errors reach the user.
    """
    for form in optional:
        before = _is_optional.get()
        try:
            _is_optional.set(True)
            return form()
        except (Refusal, cl.Error):
            continue
        finally:
            _is_optional.set(before)
    return plainest()


def deferring_builds(function: Callable[[], _Made], defer: bool = True) -> _Made:
    """Call a function that lists launches, whose kernels will be rewritten and so are not worth building as they are.

    Every form then seems to be accepted. `Kernel.require_to_run` asks the driver later.
    """
    context = copy_context()
    context.run(_is_deferred.set, defer)
    return context.run(function)


def are_builds_deferred() -> bool:
    return _is_deferred.get()


def build_log(error: cl.Error) -> str:
    """The compiler's own words, without pyopencl's around them."""
    return "\n".join(str(error).partition("(options:")[0].strip().splitlines()[2:]).strip()


class Program:
    """A rendered template, and those of its kernels that have been asked for."""

    def __init__(self, device: Device, source: str) -> None:
        self.device, self.source = device, source
        self._built: cl.Program | None = None
        self._is_refused = False
        self._kernels: dict[str, Kernel] = {}

    def built(self) -> cl.Program:
        if self._built is None:
            if self._is_refused and _is_optional.get():
                raise Refusal
            try:
                self._built = self.device._queue.build(self.source)
            except cl.Error:
                self._is_refused = True
                raise
        return self._built

    def kernel(self, name: str) -> Kernel:
        return self._kernels.get(name) or self._kernels.setdefault(name, Kernel(self, name))


def program(device: Device, template: str, **parameters: Hashable) -> Program:
    """The template `kernels/<template>.mako`, rendered and built for `device`."""
    rendered = _rendered(device, template, **parameters)
    if not _is_deferred.get():
        rendered.built()
    return rendered


@lru_cache(maxsize=2048)
def _rendered(device: Device, template: str, **parameters: Hashable) -> Program:
    return _of_source(device, render(template, serial=device._capabilities.is_serial, **parameters))


_of_source = lru_cache(maxsize=256)(Program)


class Kernel:
    """Takes a buffer for each pointer, a Python int for each `offset_t`, and `bytes` for anything else."""

    def __init__(self, program: Program, name: str) -> None:
        self.name, self._program, self._source = name, program, program.source
        self._device, self._queue = program.device, program.device._queue
        types = (type for type, _ in parameters_of(program.source, name))
        self._dtypes = [None if "*" in type else np.int64 if "offset_t" in type else _RAW_BYTES for type in types]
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

    @cached_property
    def text(self) -> KernelText:
        return KernelText.of(self._source, self.name)

    def rewritten(self, template: str, **parameters: Hashable) -> Kernel:
        """This kernel as a template of `kernels/codegen/` changes it."""
        kernel = program(self._device, f"codegen/{template}", text=self.text, **parameters).kernel(self.name)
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
                profile.kernels.append(KernelRun(self.name, kernel._source, seconds, kernel._program.built()))
        else:
            queue.end_batch()

    def _parts(self, items: int, group: int) -> tuple[Kernel, list[_Range]]:
        """The kernel and the launches that together are `items` work-items of this one."""
        if items <= MOST_ITEMS:
            return self, [((items,), (group,), None)]
        groups = MOST_ITEMS // group
        kernel = program(self._device, "codegen/in_parts", source=self._source, groups=groups).kernel(self.name)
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
        if _is_optional.get() and not _is_deferred.get():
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
