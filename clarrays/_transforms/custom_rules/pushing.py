"""A rule for forward mode, under each derivative. Reverse mode records it on tangents of zero, which transposes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from clarrays._core.array import CLArray
from clarrays._core.op import RESULT, Backward, Op
from clarrays._core.stack import Binder, Outs, adopted, beneath
from clarrays._core.tape import Entry, Region, Tape
from clarrays._core.views import in_role, role_of, storage_of
from clarrays._primitives.map.filling import filled
from clarrays._transforms.autodiff.tangents import Tangents

_ORDERINGS = ("greater", "greater_equal", "less", "less_equal", "sign", "signbit", "sort")
_ROUNDINGS = ("ceil", "floor", "floor_divide", "rint", "trunc")


class PushRules(NamedTuple):
    """`push(arrays, tangents)` gives the results and their tangents, of which None stands for zero."""

    name: str
    function: Callable[[Sequence[CLArray]], list[CLArray]]
    push: Callable[[Sequence[CLArray], Sequence[CLArray]], tuple[list[CLArray], list[CLArray | None]]]


def pushed(rules: PushRules, transform: Tape | Tangents, arrays: Sequence[CLArray]) -> Sequence[CLArray]:
    """The rule serves the innermost derivative. Outer ones differentiate the rule itself."""
    if isinstance(transform, _LinearTape):  # a rule applies it to tangents, so using its rule might never end
        return rules.function(arrays)
    primals = list(map(transform.unseen, arrays))
    if isinstance(transform, Tape):
        return _recorded(rules, transform, arrays, primals)
    given = [beneath(transform, own.copy, "K") if (own := transform.of(x)) is not None else _zeros(x) for x in arrays]
    results, tangents = rules.push(primals, given)
    results = own_results("custom_jvp", rules.name, transform, results)
    for result, tangent in zip(results, tangents, strict=True):
        if tangent is not None:
            transform.attach(result, beneath(transform, tangent.copy, "K"))
    return results


def own_results(kind: str, name: str, transform: Tape | Tangents, results: Sequence[CLArray]) -> list[CLArray]:
    """Copies of what a rule has made of arrays that `transform` does not see. One may be a constant."""
    if any(mark.transform.depth >= transform.depth for x in results for mark in storage_of(adopted(x)).marks):
        raise TypeError(f"{kind}: {name} uses a differentiated array that is not its argument; pass it in")
    return [x.copy("K") for x in results]


def _zeros(x: CLArray) -> CLArray:
    return in_role(filled(x.device, x.dtype, x.shape, 0), role_of(x))


def _recorded(rules: PushRules, tape: Tape, arrays: Sequence[CLArray], primals: Sequence[CLArray]) -> Sequence[CLArray]:
    """Gradients pass from the results to their tangents, back through the rule, and on to the arguments."""
    zeros, linear = list(map(_zeros, arrays)), _LinearTape(rules.name)

    def run() -> tuple[list[CLArray], list[Region | None], list[Entry]]:
        sources = list(map(tape.region, arrays))
        starts = [source and linear.follow(x) for source, x in zip(sources, zeros, strict=True)]
        linear.entries.append(Entry(_PASS_ON, sources, starts, ()))
        results, tangents = rules.push(primals, zeros)
        if any(linear.follows(adopted(x)) for x in results):
            raise TypeError(
                f"custom_jvp: the result that the rule of {rules.name} returns depends on the tangents; "
                "it must return (result, tangent), in that order"
            )
        return results, [linear.region(adopted(x)) for x in tangents], linear.entries

    results, ends, entries = linear.run(run)
    results = own_results("custom_jvp", rules.name, tape, results)
    tape.entries += [*entries, Entry(_PASS_ON, ends, tape.targets(results), ())]
    return results


class _PassOn(Op):
    """Each target's gradient goes to the source in the same place."""

    def backward(self, call: Backward) -> None:
        for position, gradient in enumerate(call.gradients):
            if gradient is not None and call.wants(position):
                call.accumulate(position, gradient)


_PASS_ON = _PassOn()


def _is_piecewise(op: Op, inputs: Sequence[Any]) -> bool:
    """Its derivative reads no values, but it is not linear. The tangents here are zeros, so `t == 0` would mask all."""
    has_zero = any(isinstance(x, int | float) and x == 0 for x in inputs)
    return str(op) in (*_ORDERINGS, *_ROUNDINGS) or (str(op) == "equal" and has_zero)


class _LinearTape(Tape):
    """It follows a rule's tangents, and refuses an operation whose derivative depends on their values."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def for_body(self) -> Tape:
        return _LinearTape(self._name)

    def apply(self, op: Op, inputs: Sequence[Any], outs: Outs, below: Binder) -> Sequence[CLArray]:
        followed = {place for place, x in enumerate(inputs) if self.follows(x)}
        has_rule = followed and not op.differentiable_form and not op.stops_gradient
        reads = op.gradient_reads(followed, len(inputs)) if has_rule else ()
        if RESULT in reads or not followed.isdisjoint(reads) or (followed and _is_piecewise(op, inputs)):
            raise TypeError(
                f"custom_jvp: reverse mode needs the rule of {self._name} to be linear in the tangents, "
                f"but it applies {op} to them; use custom_vjp"
            )
        return super().apply(op, inputs, outs, below)
