"""Eager calls of short plans, each written out as one Python function with no loop in it.

A small kernel takes the driver a few microseconds to launch, and the general executor would take as long again.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

from clarrays._core.array import CLArray
from clarrays._core.elements import place_of
from clarrays._core.layout import Layout, strided
from clarrays._core.plan import Plan
from clarrays._core.sizes import lifted
from clarrays._core.storage import Storage
from clarrays._runtime.generated import defined
from clarrays._runtime.launches import BufferOf, Launch, OffsetOf, ScalarOf, Scratch
from clarrays._runtime.profile import active_profiles
from clarrays._runtime.programs import DriverError

# It takes the inputs and then any `out`, and returns the result. None means that nothing was launched, and that the
# general executor must run the plan.
DirectCall: TypeAlias = Callable[..., CLArray | None]

MOST_LAUNCHES = 3
_NAMES = {
    "CLArray": CLArray,
    "DriverError": DriverError,
    "Storage": Storage,
    "blank": object.__new__,
    "place_of": place_of,
    "profiles": active_profiles.get,
}
_TEXT = """
def for_kernels({fixed}):
    def call({sized}, {operands}):
        if profiles(): return None
        {reading}
        with queue.lock:
            {launching}
            if queue.needs_flush: queue.commands.flush()
        queue.launches_left_in_batch -= {count}
        if queue.launches_left_in_batch <= 0: queue.end_batch()
        {returning}
    return call
"""
_ALLOCATION = """\
try: {buffer} = take_{buffer}({buffer}_bytes)
except DriverError: return None"""
# As in `Kernel.launcher`.
_LAUNCH = """\
values = ({values},)
if values == kernel{n}.held_values:
    try: {buffers}
    except TypeError: set_all{n}({arguments})
else:
    kernel{n}.held_values = None
    set_all{n}({arguments})
    kernel{n}.held_values = values
if enqueue{n}(items{n}, group{n}, 0, None, None): kernel{n}.enqueue_through_pyopencl(items{n}, group{n})"""
_NEW_RESULT = """\
storage = blank(Storage)
storage.device, storage.buffer, storage.layout = device, buffer{n}, layout
storage.marks = storage.made_in = ()
storage.watchers = None
result = blank(CLArray)
result._storage, result._layout, result._offset = storage, layout, 0
return result"""
_as_size_t = struct.Struct("N").pack


def direct_call(plan: Plan, *, has_out: bool) -> Any:
    """A `DirectCall`, or None if the plan needs the general executor. Of symbolic sizes, a `Size` that holds one."""
    if not plan.is_plain or plan.device._queue.memory.is_limited:
        return None
    launches = plan.launches
    if not 0 < len(launches) <= MOST_LAUNCHES or any(
        x.contest or x.kernel.may_be_cut(x.items, x.expected_work) for x in launches
    ):
        return None
    writer = _Writer(plan, has_out)
    for_kernels = _compiled(*writer.parts(launches))
    return lifted(partial, for_kernels(*writer.fixed.values()), *writer.sized.values())


@lru_cache(maxsize=1024)
def _compiled(*parts: tuple[str, ...]) -> Callable[..., DirectCall]:
    fixed, sized, operands, reading, launching, count, returning = parts
    text = _TEXT.format(
        fixed=", ".join(fixed),
        sized=", ".join(sized),
        operands=", ".join(operands),
        reading=_indented(reading, 2),
        launching=_indented(launching, 3),
        count=len(count),
        returning=_indented(returning, 2),
    )
    return defined("for_kernels", text, _NAMES)


def _indented(lines: Sequence[str], depth: int) -> str:
    return "\n".join(lines).replace("\n", "\n" + "    " * depth)


class _Writer:
    """The text has only names. Their values are `fixed` for the plan's kernels, or `sized` if they may be symbolic."""

    def __init__(self, plan: Plan, has_out: bool) -> None:
        self._plan, self._has_out = plan, has_out
        self.fixed: dict[str, Any] = {"device": plan.device, "queue": plan.device._queue}
        self.sized: dict[str, Any] = {}
        self._reading: list[str] = []  # whatever can be refused comes before the first launch
        self._under_lock: list[str] = []
        self._scratch: dict[Scratch, str] = {}

    def parts(self, launches: Sequence[Launch]) -> tuple[tuple[str, ...], ...]:
        inputs, (result,) = self._plan.inputs, self._plan.results
        given = [*inputs, result] if self._has_out else inputs
        for place, x in enumerate(given):
            if isinstance(x, Layout) and x.is_scalar and place < len(inputs):
                self._under_lock.append(f"buffer{place}, offset{place} = place_of(x{place})")
            elif isinstance(x, Layout):
                self._reading.append(f"buffer{place}, offset{place} = x{place}._storage.buffer, x{place}._offset")
        returning = f"return x{len(inputs)}"
        if not self._has_out:
            self._allocate(f"buffer{len(inputs)}", result.nbytes)
            self._reading.append(f"offset{len(inputs)} = 0")
            parts = result.dtype, result.shape, result.strides, result.writeable
            self.sized["layout"] = lifted(strided, *parts) if result.shape else result
            returning = _NEW_RESULT.format(n=len(inputs))
        launching = [self._launch(number, launch) for number, launch in enumerate(launches)]
        operands = [f"x{place}" for place in range(len(given))]
        lists = self.fixed, self.sized, operands, self._reading, self._under_lock + launching, launching, [returning]
        return tuple(map(tuple, lists))

    def _allocate(self, name: str, nbytes: int) -> str:
        self.fixed[f"take_{name}"] = self._plan.device._queue.memory.allocator_for(nbytes)
        self.sized[f"{name}_bytes"] = nbytes
        self._under_lock.append(_ALLOCATION.format(buffer=name))
        return name

    def _launch(self, n: int, launch: Launch) -> str:
        kernel, shared = launch.kernel, launch.kernel.shared
        self.fixed |= {f"kernel{n}": kernel, f"set{n}": shared.set_arg, f"set_all{n}": shared.set_args}
        self.fixed[f"enqueue{n}"] = kernel.enqueue
        self.sized |= {f"items{n}": lifted(_as_size_t, launch.items), f"group{n}": lifted(_as_size_t, launch.group)}
        arguments = list(self._arguments(n, launch))
        return _LAUNCH.format(
            n=n,
            arguments=", ".join(arguments),
            values=", ".join(x for place, x in enumerate(arguments) if place not in kernel.pointers),
            buffers="; ".join(f"set{n}({place}, {arguments[place]})" for place in kernel.pointers),
        )

    def _arguments(self, n: int, launch: Launch) -> Iterator[str]:
        for place, x in enumerate(launch.arguments):
            name = f"argument{n}_{place}"
            if isinstance(x, BufferOf | OffsetOf):
                name = f"{'buffer' if isinstance(x, BufferOf) else 'offset'}{x.operand}"
            elif isinstance(x, ScalarOf):
                self.fixed[f"pack_{name}"] = x.pack
                self._reading.append(f"{name} = pack_{name}(x{x.operand})")
            elif isinstance(x, Scratch):
                name = self._scratch[x] = self._scratch.get(x) or self._allocate(name, x.nbytes)
            else:
                self.sized[name] = x
            yield name
