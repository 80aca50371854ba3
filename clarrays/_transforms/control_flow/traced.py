"""A user's function as plain data, which a solver may run and differentiate long after the call that gave it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from clarrays._core.array import CLArray
from clarrays._core.layout import contiguous
from clarrays._transforms.captures.bodies import stateless
from clarrays._transforms.control_flow.body import Body
from clarrays._transforms.control_flow.drafts import closed, drafted
from clarrays._transforms.control_flow.hoisting import without_invariants


@dataclass(frozen=True)
class Traced:
    """`body` takes the function's arguments and then `arrays`, which are all else that it used."""

    body: Body = field(metadata={"static": True})
    arrays: list[CLArray]

    @staticmethod
    def of(name: str, function: Callable[..., Sequence[CLArray]], *examples: CLArray) -> Traced:
        def checked(*arguments: CLArray) -> Sequence[CLArray]:
            return stateless(name, function)(*(x.copy() for x in arguments))  # it may write to them

        layouts = [contiguous(x.dtype, x.shape) for x in examples]
        (body,), reads, writes = closed(drafted(checked, layouts, examples[0].device))
        if writes:
            raise TypeError(f"{name}: the function writes to an array from outside it; return a new array instead")
        return Traced(body, reads)

    def hoisted(self) -> Traced:
        """The same function, of which all that does not depend on the arguments is computed now."""
        layouts = self.body.layouts[: self.body.parameters - len(self.arrays)]
        (body,), reads, _ = closed(without_invariants(drafted(self, layouts, self.body.device)))
        return Traced(body, reads)

    def __call__(self, *arguments: CLArray) -> list[CLArray]:
        return self.body([*arguments, *self.arrays])
