"""An operation, with all the rules that `bind` and the transforms ask of it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

from clarrays._core.array import CLArray
from clarrays._core.layout import Layout
from clarrays._core.plan import Plan
from clarrays._runtime.device import Device

# Beside the positions of the inputs, `gradient_reads` may name these.
RESULT = -1  # all the results
OVERWRITTEN = -2  # what `out` held before the call


class Backward(Protocol):
    """One recorded call, as its gradient rule sees it."""

    plan: Any
    gradients: Sequence[Any]  # for each result; None for one that nothing has used
    # The values that `Op.gradient_reads` asked for, and the scalars; None for the rest.
    inputs: Sequence[Any]
    results: Sequence[Any]
    overwritten: Any

    @property
    def gradient(self) -> CLArray:
        """The gradient of the result, for an operation that has only one."""

    def wants(self, position: int) -> bool:
        """Whether a gradient flows to this input."""

    def layout(self, position: int) -> Layout:
        """The layout of a wanted input."""

    def accumulate(self, position: int, gradient: CLArray) -> None:
        """Add to a wanted input's gradient, undoing its broadcast and its cast."""

    def adjoint(self, position: int) -> CLArray:
        """A wanted input's gradient so far, to be added to in place."""


class Op:
    """A primitive with its parameters. It is a key of the plan cache, so it must not change."""

    __slots__ = ()

    # Each element of a result depends only on the same element of the inputs, so `out` may be one of them.
    elementwise = False
    # It changes only part of `out`. Its `backward` gets the gradient of all of `out`, and updates that in place.
    updates_out = False
    # Its plans hold device memory, so they are kept by whatever owns that memory, not in `bind`'s cache.
    keeps_plans = False

    def own_plans(self) -> tuple[dict[Any, Any], Any]:
        """For an operation with `keeps_plans`: its plan cache, and a key that does not refer to the cache's owner."""
        raise NotImplementedError

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        """Check a call, given each input's `Signature`, and plan it. Bad arguments raise here, before any write."""
        raise NotImplementedError

    def check_scalars(self, plan: Any, inputs: Sequence[Any]) -> None:
        """Raise the error that running the plan would for a bad scalar. A traced call needs this, as it is not run."""

    @property
    def differentiable_form(self) -> Callable[..., CLArray] | None:
        """For an operation with no `backward`: a function that gives the same result by differentiable operations."""
        return None

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        """The values that `backward` needs for the `wanted` inputs: input positions, `RESULT` or `OVERWRITTEN`."""
        return ()

    def backward(self, call: Backward) -> None:
        """Pass the results' gradients on to the inputs."""
        raise NotImplementedError
