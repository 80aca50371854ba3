"""An operator's product with a vector, traced. The arrays that it used are then in the open, for gradients to reach."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, is_complex
from clarrays._core.layout import contiguous
from clarrays._core.views import layout_of, whole_of
from clarrays._numpy.creation.filled import zeros
from clarrays._primitives.sparse.op import without_pattern
from clarrays._runtime.device import Device
from clarrays._transforms.autodiff.gradients import vjp
from clarrays._transforms.captures.bodies import stateless
from clarrays._transforms.control_flow.body import Body, Ref
from clarrays._transforms.control_flow.drafts import Draft, closed, drafted
from clarrays._transforms.control_flow.hoisting import without_invariants


@dataclass(frozen=True)
class TracedProduct:
    """`body` takes the vector and then `arrays`. Equal products share their body, unless it holds memory."""

    body: Body = field(metadata={"static": True})
    arrays: list[CLArray]

    @staticmethod
    def of(what: str, product: Callable[[CLArray], CLArray], size: int, dtype: DType, device: Device) -> TracedProduct:
        """What does not depend on the vector, such as a transpose's values, is computed now."""

        def checked(x: CLArray) -> list[CLArray]:
            y = stateless(what, product)(x.copy())  # it may write to its argument
            if is_complex(y.dtype) and not is_complex(dtype):
                raise TypeError(f"{what} gives {y.dtype}, but the system is {dtype}; make b complex")
            return [y.astype(dtype, copy=False)]

        draft = drafted(checked, [contiguous(dtype, (size,))], device)
        (body,), reads, writes = closed(without_invariants(draft))
        if writes:
            raise TypeError(f"{what} writes to an array from outside its function; return a new array instead")
        for x in reads:
            if x.device is not device:
                raise ValueError(f"{what} is on {x.device}, but b is on {device}; move one with to_device")
        return TracedProduct(body, reads)

    def __call__(self, x: CLArray) -> CLArray:
        return self.body([x, *self.arrays])[0]

    @property
    def dtype(self) -> DType:
        return self.body.layouts[0].dtype

    @property
    def size(self) -> int:
        """That of the vector which it takes."""
        return self.body.layouts[0].shape[0]

    def adjoint(self) -> TracedProduct:
        """The product with the conjugate transpose, which is the pullback of a linear function."""
        dtype, size, device = self.dtype, self.size, self.body.device

        def pulled_back(x: CLArray) -> CLArray:
            gradient: CLArray = vjp(self, zeros(size, dtype, device=device))[1](x)[0]
            return gradient

        return TracedProduct.of("the adjoint", pulled_back, size, dtype, device)

    def gradients(self, x: CLArray, cotangent: CLArray, places: Sequence[int]) -> dict[int, CLArray]:
        """Those of the product with `x`, for the arrays at these places."""

        def product(*chosen: CLArray) -> CLArray:
            replaced = dict(zip(places, chosen, strict=True))
            return self.body([x, *(replaced.get(place, array) for place, array in enumerate(self.arrays))])[0]

        pullback = vjp(product, *(self.arrays[place] for place in places))[1]
        return dict(zip(places, pullback(cotangent), strict=True))

    @property
    def holds_memory(self) -> bool:
        return any(getattr(op, "holds_memory", False) for op in self.body.all_ops)

    def without_patterns(self) -> TracedProduct:
        """With the indices of its sparse matrices among `arrays`. No transform may see the result."""
        if not self.holds_memory:
            return self
        layouts, outside, steps = list(self.body.layouts), dict(enumerate(self.arrays, 1)), []
        for step in self.body.steps:
            op, indices = without_pattern(step.op, [x.layout for x in (*step.inputs, *step.results) if type(x) is Ref])
            refs = [Ref(slot, layout_of(x)) for slot, x in enumerate(indices, len(layouts))]
            layouts += [ref.layout for ref in refs]
            outside |= {ref.slot: whole_of(x) for ref, x in zip(refs, indices, strict=True)}
            steps.append(step._replace(op=op, inputs=(*step.inputs, *refs)))
        draft = Draft(Body(self.body.device, tuple(layouts), 0, tuple(steps), self.body.results), [0], outside)
        (body,), reads, _ = closed(draft)
        return TracedProduct(body, reads)
