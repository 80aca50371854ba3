"""Builds and launches a kernel that a user wrote. It runs as it is, and the driver says what its parameters are."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
import pyopencl as cl

from clarrays._runtime import forks, pocl
from clarrays._runtime.device import Device
from clarrays._runtime.driver import set_bytes
from clarrays._runtime.kernel import kernel_of
from clarrays._runtime.profile import KernelRun, active_profiles
from clarrays._runtime.programs import build_log
from clarrays._runtime.queue import building

_DTYPES = {
    **{name: np.dtype(f"i{2**power}") for power, name in enumerate(["char", "short", "int", "long"])},
    **{f"u{name}": np.dtype(f"u{2**power}") for power, name in enumerate(["char", "short", "int", "long"])},
    **{name: np.dtype(f"f{2**power}") for power, name in enumerate(["half", "float", "double"], 1)},
}
_BUILT_IN_TYPE = re.compile(rf"({'|'.join(_DTYPES)})(2|3|4|8|16)?")
_NULL_POINTER = bytes(np.dtype(np.intp).itemsize)
_PLACE_OF_AN_ERROR = re.compile(r":(\d+):\d+:")  # every driver's compiler is a clang
# Of a typedef, a driver tells only the name.
_PROBE = """
kernel void clarrays_probe(global int *facts)
{{
    facts[0] = ({type})0.5f != 0 ? 'f' : ({type})-1 < 0 ? 'i' : 'u';
    facts[1] = sizeof({type});
}}
"""


class Declaration(NamedTuple):
    """One parameter."""

    name: str
    type: str  # in C, without qualifiers and `*`
    kind: Literal["input", "output", "local", "value"]
    dtype: np.dtype[Any] | None  # of one component. It is None for `void`
    width: int = 1  # the components of a vector


class UserKernel:
    def __init__(self, device: Device, source: str, name: str | None) -> None:
        self.device, self._source, self._program = device, source, _built(device, source)
        names = list(filter(None, self._program.kernel_names.split(";")))
        if name not in names and (name or len(names) != 1):
            wanted = f"no kernel is named {name!r}" if name else "without a `name`, the source must have one kernel"
            raise ValueError(f"kernel: {wanted}; it has {', '.join(names) or 'none'}")
        self.name: str = name or names[0]
        self._kernel = kernel_of(self._program, self.name)
        self.parameters = tuple(map(self._declaration, range(self._kernel.num_args)))
        self._group = self._kernel.get_work_group_info(
            cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, device._handle
        )

    def _declaration(self, place: int) -> Declaration:
        info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
        facts: list[Any] = [info.NAME, info.TYPE_NAME, info.ADDRESS_QUALIFIER, info.TYPE_QUALIFIER]
        answers: list[Any] = [self._kernel.get_arg_info(place, fact) for fact in facts]
        name, spelt, space, qualifiers = answers
        is_read_only = space == spaces.CONSTANT or qualifiers & cl.kernel_arg_type_qualifier.CONST
        kind: Any = {spaces.PRIVATE: "value", spaces.LOCAL: "local"}.get(space, "input" if is_read_only else "output")
        type = spelt.strip("\0* ").replace("unsigned ", "u")
        if type == "void":
            return Declaration(name, type, kind, None)
        if match := _BUILT_IN_TYPE.fullmatch(type):
            return Declaration(name, type, kind, _DTYPES[match[1]], int(match[2] or 1))
        try:
            return Declaration(name, type, kind, self._dtype_behind(type))
        except ValueError:
            raise TypeError(
                f"{self.name}: `{name}` has the type {type}, which no array has; use numbers and their vectors"
            ) from None

    def _dtype_behind(self, typedef: str) -> np.dtype[Any]:
        probe = kernel_of(_built(self.device, self._source + _PROBE.format(type=typedef)), "clarrays_probe")
        queue, facts = self.device._queue, np.empty(2, np.int32)
        buffer = queue.memory.allocate(facts.nbytes)
        with queue.lock:
            probe.set_arg(0, buffer)
            cl.enqueue_nd_range_kernel(queue.commands, probe, (1,), (1,))
            queue.download(buffer, 0, facts)
        return np.dtype(f"{chr(facts[0])}{facts[1]}")

    def required_group(self, rank: int) -> tuple[int, ...] | None:
        """What its `reqd_work_group_size` says."""
        return tuple(self._group[:rank]) if any(self._group) else None

    def launch(self, size: tuple[int, ...], group: tuple[int, ...] | None, arguments: Sequence[Any]) -> None:
        """An argument is a buffer or None, `bytes`, or for local memory a number of bytes."""
        queue, kernel, profiles = self.device._queue, self._kernel, active_profiles.get()
        with queue.lock:
            try:
                for place, x in enumerate(arguments):
                    if x is None or isinstance(x, bytes):
                        set_bytes(kernel, place, x or _NULL_POINTER)
                    else:
                        kernel.set_arg(place, cl.LocalMemory(x) if isinstance(x, int) else x)  # type: ignore[arg-type]
                if profiles:
                    queue.finish()
                commands = queue.timed_commands if profiles else queue.commands
                event = cl.enqueue_nd_range_kernel(commands, kernel, size, group)
            except cl.Error as error:
                raise ValueError(f"{self.name}: the driver refuses size {size} with group {group}: {error}") from None
            if queue.needs_flush:
                commands.flush()
            for profile in profiles:
                event.wait()
                seconds = (event.profile.end - event.profile.start) * 1e-9
                profile.kernels.append(KernelRun(self.name, self._source, seconds, self._program))
        queue.launches_left_in_batch -= 1
        if queue.launches_left_in_batch <= 0:
            queue.end_batch()


user_kernel = lru_cache(maxsize=256)(UserKernel)


def _built(device: Device, source: str) -> cl.Program:
    """From source, since a binary need not know its parameters."""
    forks.before_driver_call()
    queue, handle = device._queue, device._handle
    options = [*queue.build_options, "-cl-kernel-arg-info", *pocl.cache_options(handle)]
    with building, warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        try:
            return cl.Program(queue.commands.context, source).build(options, [handle], cache_dir=False)  # type: ignore[arg-type]
        except cl.Error as error:
            raise ValueError(_compilers_message(source, build_log(error))) from None


def _compilers_message(source: str, log: str) -> str:
    place, lines = _PLACE_OF_AN_ERROR.search(log), source.split("\n")
    if not place or not 0 < int(place[1]) <= len(lines):
        return f"kernel: the source does not compile:\n{log}"
    return f"kernel: line {place[1]} of the source does not compile:\n    {lines[int(place[1]) - 1].strip()}\n{log}"
