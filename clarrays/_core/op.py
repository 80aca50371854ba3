"""What `bind` and the gradient engine ask of an operation."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, Protocol, TypeAlias

from clarrays._core.array import CLArray
from clarrays._core.layout import Layout
from clarrays._runtime.device import Device

# All that a plan may know of an input: an array's layout or a scalar's type.
Signature: TypeAlias = Layout | type

RESULT = -1  # stands for the result among the positions of the inputs


class Plan(Protocol):
    """An operation with its kernels chosen and sized. One that can make its result has that layout as `result`."""

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray: ...


class Backward(Protocol):
    """One recorded call, as its gradient rule sees it."""

    plan: Any
    # The values that `Op.gradient_reads` asked for, and the scalars; None for the rest.
    inputs: Sequence[Any]
    result: Any

    def wants(self, position: int) -> bool:
        """Whether a gradient flows to this input."""

    def shape(self, position: int) -> tuple[int, ...]:
        """The shape of a wanted input."""

    def accumulate(self, position: int, gradient: CLArray) -> None:
        """Add to a wanted input's gradient, undoing its broadcast and its cast."""

    def adjoint(self, position: int) -> CLArray:
        """A wanted input's gradient so far, to be added to in place."""


class Op:
    """A primitive with its parameters. It is a key of the plan cache, so it must not change."""

    __slots__ = ()

    # Each element of `out` depends only on the same element of the inputs, so `out` may be one of them.
    elementwise = False
    # It changes part of `out`. Its rule gets the adjoint of all of `out`, to change in place likewise.
    updates_out = False
    # Its plans hold device memory, so they are kept by whatever owns that memory, not in `bind`'s cache.
    keeps_plans = False

    def own_plans(self) -> tuple[dict[Any, Any], Any]:
        """With `keeps_plans`: that cache, and a key for this operation that does not refer to its owner."""
        raise NotImplementedError

    def plan(self, device: Device, inputs: Sequence[Signature], out: Layout | None) -> Plan:
        """Check the call and prepare it. Whatever is refused is refused here, before any write."""
        raise NotImplementedError

    def check_scalars(self, plan: Any, inputs: Sequence[Any]) -> None:
        """Refuse a scalar that running the plan would, for a call that is only traced."""

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        """Those of the `count` inputs (and `RESULT`) whose values the `wanted` gradients need."""
        return ()

    def backward(self, call: Backward, gradient: CLArray) -> None:
        """Pass the result's gradient on to the inputs."""
        raise NotImplementedError
