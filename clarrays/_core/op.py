"""An operation, with all the rules that `bind` and the transforms ask of it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

from clarrays._core.array import CLArray
from clarrays._core.layout import Layout
from clarrays._core.plan import Plan
from clarrays._core.stack import Binder, Outs, Transform
from clarrays._runtime.device import Device

# Beside the positions of the inputs, `gradient_reads` may name these.
RESULT = -1  # all the results
OVERWRITTEN = -2  # what `out` held before the call


def users_rule(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a user's function that the library has kept and is about to call, so that `jit` can watch what it holds."""
    return rule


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

    def accumulate_product(self, position: int, left: CLArray, right: CLArray) -> None:
        """`accumulate` for `left @ right`, which a loop can do for all its turns in one product."""

    def adjoint(self, position: int, *, adds_once: bool = False) -> CLArray:
        """A wanted input's gradient so far, to be added to in place.

        For 16-bit floats it is float32, unless it is still zero and the rule `adds_once` to each element.
        """


class Forward(Protocol):
    """One call that has been made, as its rule for forward mode sees it."""

    plan: Any
    tangents: Sequence[Any]  # for each input; None for one that has none
    inputs: Sequence[Any]  # as in `Backward`
    results: Sequence[Any]

    def of_linear(self, position: int) -> Sequence[CLArray]:
        """The tangents of an operation that is linear in this input, and in any `out` that it updates."""


class Batched(Protocol):
    """One call for all the examples of a batch, as its batching rule sees it."""

    size: int
    plan: Any  # for one example
    # Each array has a new first axis. Its length is one for an input that is the same in every example.
    inputs: Sequence[Any]
    outs: Sequence[Any]
    is_batched: Sequence[bool]  # for each input

    def targets(self) -> list[CLArray]:
        """`outs`, with a new array in place of each None."""

    def by_example(self) -> Sequence[CLArray]:
        """The results, by one call for each example."""


class Op:
    """A primitive with its parameters. It is a key of the plan cache, so it must not change."""

    __slots__ = ()

    # Each element of a result depends only on the same element of the inputs, so `out` may be one of them.
    elementwise = False
    # It changes only part of `out`. Its `backward` gets the gradient of all of `out`, and updates that in place.
    updates_out = False
    # Its plans hold device memory, so they are kept by whatever owns that memory, not in `bind`'s cache.
    keeps_plans = False
    # It refers to arrays or other large objects, which a cache that holds it would keep alive.
    holds_memory = False
    # Its planner can run on the symbolic sizes of `sizes.py`, so one plan may serve many shapes in eager code.
    plans_by_pattern = False
    # Its result is a constant for every gradient.
    stops_gradient = False
    # If the operation is linear in one input and no other has a gradient, that input's position.
    linear_input: int | None = None

    def through(self, transform: Transform, inputs: Sequence[Any], outs: Outs, below: Binder) -> Sequence[CLArray]:
        """Pass a call through a transform. Only an operation that holds a function does that in a way of its own."""
        return transform.apply(self, inputs, outs, below)

    def updates(self, which: int) -> bool:
        """`updates_out`, for one of the results."""
        return self.updates_out

    def own_plans(self) -> tuple[dict[Any, Any], Any]:
        """For an operation with `keeps_plans`: its plan cache, and a key that does not refer to the cache's owner."""
        raise NotImplementedError

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        """Check a call, given each input's `Signature`, and plan it. Bad arguments raise here, before any write."""
        raise NotImplementedError

    def check_scalars(self, plan: Any, inputs: Sequence[Any]) -> None:
        """Raise the error that running the plan would for a bad scalar. A traced call needs this, as it is not run."""

    @property
    def differentiable_form(self) -> Callable[..., CLArray | Sequence[CLArray]] | None:
        """For an operation with no `backward`: a function that gives the same results by differentiable operations."""
        return None

    def by_differentiable_form(self, inputs: Sequence[Any]) -> Sequence[CLArray]:
        assert self.differentiable_form
        results = self.differentiable_form(*inputs)
        return [results] if isinstance(results, CLArray) else results

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        """The values that both rules need for the `wanted` inputs: input positions, `RESULT` or `OVERWRITTEN`."""
        return ()

    def backward(self, call: Backward) -> None:
        """Pass the results' gradients on to the inputs."""
        raise NotImplementedError

    def has_forward_rule(self, plan: Any) -> bool:
        """Without one, forward mode differentiates `backward`, which gives the same values with more work."""
        return self.linear_input is not None

    def forward(self, call: Forward) -> Sequence[CLArray | None]:
        """The results' tangents, which may still need broadcasting and casting. None stands for zero."""
        assert self.linear_input is not None
        return call.of_linear(self.linear_input)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        """The results for all examples, along a first axis. They are copied to any `outs` that they are not."""
        return call.by_example()

    def scalar_form(self, plan: Any) -> Any:
        """Its `ScalarForm`, by which it can be part of a loop's kernel, or None."""
        return None
