"""A launch as data: a kernel, its size, and what fills each of its arguments.

An argument is a constant, or one of the placeholders below, which are filled in when the launch runs. They name
the operands of a plan by their position: the inputs first, then the results.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from clarrays._runtime.kernel import Kernel
from clarrays._runtime.pacing import USUAL_WORK_OF_AN_ITEM


@dataclass(frozen=True, slots=True)
class BufferOf:
    operand: int


@dataclass(frozen=True, slots=True)
class OffsetOf:
    operand: int
    # In a replay, each operand starts at some byte. This is the offset of the element `shift` places after that.
    # A plan that wants the operand's own first element leaves both at zero.
    itemsize: int = 0
    shift: int = 0


@dataclass(frozen=True, slots=True)
class ScalarOf:
    operand: int
    pack: Callable[[Any], bytes] = bytes  # turns the host's number into the kernel's type


@dataclass(frozen=True, slots=True, eq=False)
class Scratch:
    """A buffer that only the launches of one plan use. With no bytes it is a null pointer."""

    nbytes: int


@dataclass(frozen=True, slots=True)
class Joined:
    """Several values, one after the other in one argument."""

    parts: tuple[bytes | OffsetOf | ScalarOf, ...]


def initial_bytes(value: bytes | int | OffsetOf | ScalarOf) -> bytes:
    """A value as the driver takes it, with zero for a placeholder."""
    if isinstance(value, ScalarOf):
        return value.pack(0)
    if isinstance(value, bytes):
        return value
    return (value if isinstance(value, int) else 0).to_bytes(8, sys.byteorder, signed=True)


class ArrayArgument(NamedTuple):
    """The two arguments that a kernel takes for an array."""

    buffer: Any
    offset: Any = 0


class Launch(NamedTuple):
    kernel: Kernel
    items: int
    group: int
    arguments: tuple[Any, ...]
    work: float = 0  # as `pacing.py` counts it, and spread evenly over the groups; 0 where each work-item does little
    contest: tuple[str, ...] = ()  # the entry of the tuning that chose its kernel, which a race may change

    @property
    def expected_work(self) -> float:
        return self.work or self.items * USUAL_WORK_OF_AN_ITEM

    def launcher(self) -> Callable[[Sequence[Any]], None]:
        return self.kernel.launcher(self.items, self.group, self.expected_work)

    def on(self, *leading: Any) -> Launch:
        """For a launch that has only its last arguments so far: this launch with all of them."""
        return self._replace(arguments=(*leading, *self.arguments))

    def writes(self, buffer: Any) -> bool:
        pairs = zip(self.kernel.parameters, self.arguments, strict=True)
        return any(x is buffer and parameter.kind == "output" for parameter, x in pairs)

    def tried_out(self, scalars: Sequence[bytes] = ()) -> Launch:
        """This launch, after `Kernel.try_out`. It has only its structs so far, and `scalars` come before them."""
        self.kernel.try_out(self.group, [*scalars, *self.arguments])
        return self


def flattened(arrays: Iterable[ArrayArgument]) -> list[Any]:
    return [argument for array in arrays for argument in array]
