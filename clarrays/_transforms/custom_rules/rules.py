"""A call of a function that has its own gradient rule, under each transform."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.bind import innermost_transform
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Backward, Op
from clarrays._core.saved import Saved
from clarrays._core.stack import active_trace, adopted, beneath, innermost_scope
from clarrays._core.tape import Entry, Region, Tape
from clarrays._core.trees import leaves, outline, with_leaves
from clarrays._core.views import layout_of, role_of
from clarrays._primitives.map.filling import filled
from clarrays._runtime.selection import default_device
from clarrays._transforms.autodiff.sweep import as_gradient, zeros_for
from clarrays._transforms.autodiff.tangents import Tangents, transposed
from clarrays._transforms.batching.batch import Batch
from clarrays._transforms.control_flow.composite import Composite, Operands
from clarrays._transforms.control_flow.drafts import closed, drafted
from clarrays._transforms.control_flow.lifting import Lifting
from clarrays._transforms.custom_rules.pushing import PushRules, own_results, pushed


class Rules(NamedTuple):
    """Functions of lists of arrays. The residuals may be any tree, and a gradient may be None for zero."""

    name: str
    function: Callable[[Sequence[CLArray]], list[CLArray]]
    forward: Callable[[Sequence[CLArray]], tuple[list[CLArray], Any]]
    backward: Callable[[Any, Sequence[Any]], list[Any]]


def needs_rules(arrays: Sequence[CLArray]) -> bool:
    """Whether a call on these arrays is being differentiated, or is part of a body that may be."""
    trace = active_trace()
    return bool(trace and trace.is_body) or any(is_differentiated(adopted(x)) for x in arrays)


def called(rules: Rules | PushRules, arrays: Sequence[CLArray]) -> Sequence[CLArray]:
    if not needs_rules(arrays):
        return rules.function(arrays)
    arrays, scope = list(map(adopted, arrays)), innermost_scope()
    transform = innermost_transform(arrays)
    if isinstance(transform, Tape | Tangents) and not (
        scope and scope.batches and scope.batches[-1].depth > transform.depth
    ):
        return _differentiated(rules, transform, arrays)
    # Tracing the function shows what it uses beside its arguments, which may differ by example too.
    layouts = [contiguous(x.dtype, x.shape, layout_of(x).order).in_role(role_of(x)) for x in arrays]
    device = arrays[0].device if arrays else default_device()
    bodies, reads, writes = closed(drafted(lambda *own: rules.function(own), layouts, device))
    return _Custom(bodies, len(arrays), len(writes), rules).on(Operands(arrays, reads, writes))


def _differentiated(
    rules: Rules | PushRules, transform: Tape | Tangents, arrays: Sequence[CLArray]
) -> Sequence[CLArray]:
    """The rule serves the innermost derivative. Outer ones differentiate `forward` and `backward` themselves."""
    if isinstance(rules, PushRules):
        return pushed(rules, transform, arrays)
    results, residuals = rules.forward(list(map(transform.unseen, arrays)))
    results = own_results("custom_vjp", rules.name, transform, results)
    if isinstance(transform, Tangents):
        _attach_tangents(rules, transform, arrays, results, residuals)
        return results
    targets, found = transform.targets(results), leaves(residuals)
    kept = [Saved(adopted(x)) if isinstance(x, CLArray) else _copied(x) for x in found]
    rule = _UsersRule(rules, targets, outline(residuals))
    transform.entries.append(Entry(rule, list(map(transform.region, arrays)), targets, kept))
    return results


def _attach_tangents(
    rules: Rules, transform: Tangents, arrays: Sequence[CLArray], results: Sequence[CLArray], residuals: Any
) -> None:
    followed = [place for place, x in enumerate(arrays) if transform.follows(x)]

    def pullback(cotangents: Sequence[Any]) -> list[CLArray]:
        try:
            gradients = rules.backward(residuals, cotangents)
        except TypeError as error:
            raise TypeError(
                f"custom_vjp: forward mode differentiates the backward rule of {rules.name}, which must therefore be "
                f"array code; use vjp or grad instead. The rule raised: {error}"
            ) from error
        return [_as_array(rules, gradients[place], arrays[place]) for place in followed]

    tangents = beneath(transform, transposed, pullback, results, [transform.of(arrays[place]) for place in followed])
    for result, tangent in zip(results, tangents, strict=True):
        if tangent is not None:
            transform.attach(result, tangent)


def _as_array(rules: Rules, gradient: Any, x: CLArray) -> CLArray:
    if gradient is None:
        return filled(x.device, x.dtype, x.shape, 0)
    return as_gradient(gradient, layout_of(x), x.device, f"what the backward rule of {rules.name} returns")


def _copied(x: Any) -> Any:
    return x.copy("K") if isinstance(x, CLArray | np.ndarray) else x


@dataclass(frozen=True, eq=False)
class _UsersRule(Op):
    """One call on a tape. Its `backward` passes the residuals to the user's rule."""

    rules: Rules
    targets: Sequence[Region | None]
    residual_structure: Any

    def backward(self, call: Backward) -> None:
        # Gradients are copied going into the rule and coming out, as it may write to them, now or in its next call.
        cotangents = [
            target and (zeros_for(target) if gradient is None else gradient.copy("K"))
            for target, gradient in zip(self.targets, call.gradients, strict=True)
        ]
        what = f"what the backward rule of {self.rules.name} returns"
        gradients = self.rules.backward(with_leaves(self.residual_structure, call.inputs), cotangents)
        for position, gradient in enumerate(gradients):
            if call.wants(position) and gradient is not None:
                call.accumulate(position, as_gradient(_copied(gradient), call.layout(position), None, what))


@dataclass(frozen=True)
class _Custom(Composite):
    """A call whose function has been traced, so that a batch or a body can hold it along with its rules."""

    rules: Rules | PushRules

    is_inlined = holds_memory = True

    def reach(self, followed: Operands, kind: type) -> tuple[Operands, list[bool]]:
        return self.reach_of_all(followed, kind)

    def transformed(self, transform: Tape | Tangents | Batch, operands: Operands) -> Sequence[CLArray]:
        if isinstance(transform, Batch):
            return super().transformed(transform, operands)
        if any(map(transform.follows, operands.leading)):
            return _differentiated(self.rules, transform, operands.leading)
        return self.inlined(operands)

    def lifted(self, lifting: Lifting, parts: Operands, followed: Operands) -> Sequence[CLArray]:
        batch, flags = lifting.transform, followed.leading
        assert isinstance(batch, Batch)

        def function(arrays: Sequence[CLArray]) -> list[CLArray]:
            return lifting.call(self.bodies[0], [*([x] for x in arrays), *parts.shared])

        arrays = [x for (x,) in parts.leading]
        if isinstance(self.rules, PushRules):
            return called(PushRules(self.rules.name, function, partial(_push_all, self.rules, batch, flags)), arrays)
        rules = _Batched(self.rules, batch, flags, self.bodies[0].layouts)
        return called(Rules(self.rules.name, function, rules.forward, rules.backward), arrays)


def _push_all(
    rules: PushRules, batch: Batch, flags: Sequence[bool], arrays: Sequence[CLArray], tangents: Sequence[CLArray]
) -> tuple[list[CLArray], list[CLArray | None]]:
    """The rule for all the examples at once, as in `_Batched`."""
    batch = batch.again()

    def run() -> tuple[list[CLArray], list[CLArray | None]]:
        results, own = rules.push(_inside(batch, arrays, flags), _inside(batch, tangents, flags))
        return [batch.for_each(adopted(x)) for x in results], [
            None if x is None else batch.for_each(adopted(x)) for x in own
        ]

    return batch.run(run)


class _Batched(NamedTuple):
    """The rules for all the examples at once. `flags` says which arguments differ by example, and all results do."""

    rules: Rules
    batch: Batch
    flags: Sequence[bool]
    layouts: Sequence[Layout]

    def forward(self, arrays: Sequence[CLArray]) -> tuple[list[CLArray], Any]:
        batch = self.batch.again()

        def run() -> tuple[list[CLArray], Any]:
            results, residuals = self.rules.forward(_inside(batch, arrays, self.flags))
            found = list(map(adopted, leaves(residuals)))
            outside = [batch.examples_of(x) if batch.follows(x) else x for x in found]
            kept = outside, list(map(batch.follows, found)), outline(residuals)
            return [batch.for_each(adopted(x)) for x in results], kept

        return batch.run(run)

    def backward(self, kept: Any, cotangents: Sequence[Any]) -> list[Any]:
        batch, (outside, flags, structure) = self.batch.again(), kept

        def run() -> list[Any]:
            residuals = with_leaves(structure, _inside(batch, outside, flags))
            gradients = self.rules.backward(residuals, _inside(batch, cotangents, [x is not None for x in cotangents]))
            what = f"what the backward rule of {self.rules.name} returns"
            return [
                None if x is None else batch.for_each(adopted(as_gradient(x, layout, None, what)))
                for x, layout in zip(gradients, self.layouts, strict=False)
            ]

        return [x if x is None or flag else x.sum(0) for x, flag in zip(batch.run(run), self.flags, strict=True)]


def _inside(batch: Batch, arrays: Sequence[Any], flags: Sequence[bool]) -> list[Any]:
    return [batch.example_of(x) if flag else x for x, flag in zip(arrays, flags, strict=True)]
