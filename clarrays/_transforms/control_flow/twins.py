"""A computation that is written anew for the derivatives that are taken of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.layout import Layout, contiguous
from clarrays._core.stack import adopted
from clarrays._core.tape import Tape
from clarrays._core.trees import leaves, outline, with_leaves
from clarrays._core.views import layout_of
from clarrays._primitives.map.filling import conformed, copied_as
from clarrays._transforms.autodiff.tangents import Tangents
from clarrays._transforms.control_flow.composite import Composite, Operands
from clarrays._transforms.control_flow.drafts import closed, drafted
from clarrays._transforms.control_flow.lifting import Lifting
from clarrays._transforms.control_flow.runners import Runner

# It takes how many times each array is differentiated, whether a tape follows any, and then the arrays.
Version: TypeAlias = Callable[..., Sequence[CLArray]]


def twinned(function: Callable[[Any, Any, bool], Any], arguments: Any) -> Any:
    """`function(arguments, orders, is_taped)`, fused. `orders` is a like tree of the derivatives' orders.

    A derivative may come only later, as it does to a loop's body, and then `function` is called again. So it must run
    none of the user's Python, use no array but those in `arguments`, and always give the same tree of arrays.
    """
    structure, outlines = outline(arguments), list[Any]()
    others = {place: x for place, x in enumerate(leaves(arguments)) if not isinstance(x, CLArray)}
    count = len(leaves(arguments))

    def filled(for_arrays: Sequence[Any]) -> Any:
        remaining = iter(for_arrays)
        return with_leaves(structure, (others[place] if place in others else next(remaining) for place in range(count)))

    def version(orders: Sequence[int], is_taped: bool, *arrays: CLArray) -> list[CLArray]:
        result = function(filled(arrays), filled(orders), is_taped)
        outlines[:] = [outline(result)]
        return [x.copy() for x in leaves(result)]

    arrays = [x for x in leaves(arguments) if isinstance(x, CLArray)]
    results = _call(version, partial(version, [0] * len(arrays), False), arrays)
    return with_leaves(outlines[0], results)


def _call(version: Version, untaped: Callable[..., Sequence[CLArray]], arrays: Sequence[CLArray]) -> list[CLArray]:
    layouts = [contiguous(x.dtype, x.shape, layout_of(x).order) for x in arrays]
    bodies, constants, _ = closed(drafted(untaped, layouts, arrays[0].device))
    whole = [conformed(adopted(x), layout) for x, layout in zip(arrays, layouts, strict=True)]
    return Twins(bodies, len(arrays), 0, version).on(Operands(whole, constants, []))


@dataclass(frozen=True)
class Twins(Composite):
    """Its body runs unless a further derivative is taken. Equal bodies come from equal versions."""

    version: Version = field(compare=False)

    def runner(self, inputs: Sequence[Layout]) -> Callable[[Sequence[CLArray]], None]:
        return Runner(self.bodies[0])

    def lifted(self, lifting: Lifting, parts: Operands, followed: Operands) -> Sequence[CLArray]:
        (body,), is_forward, marked = self.bodies, isinstance(lifting.transform, Tangents), followed.leading

        def version(orders: Sequence[Any], is_taped: bool, *arrays: CLArray) -> list[CLArray]:
            pairs = zip(lifting.grouped(orders, marked), marked, strict=True)
            own = [max(group) + (is_forward and is_marked) for group, is_marked in pairs]
            draft = drafted(partial(self.version, own, is_taped), body.layouts[: self.leading], body.device)
            (new,), constants, _ = closed(draft)
            inner = Lifting(lifting.transform, [*marked, *[False] * len(constants)], lifting.results)
            return inner.call(new, [*lifting.grouped(arrays, marked), *([x] for x in constants)])

        def unchanged(*arrays: CLArray) -> list[CLArray]:
            return lifting.call(body, [*lifting.grouped(arrays, marked), *parts.reads])

        arrays = [x for own in parts.leading for x in own]
        return _call(version, partial(version, [0] * len(arrays), False) if is_forward else unchanged, arrays)

    def recorded(self, tape: Tape, operands: Operands, followed: Operands) -> Sequence[CLArray]:
        results = self.version([tape.order * is_differentiated(x) for x in operands.leading], True, *operands.leading)
        return [copied_as(x, self.result_layout(layout_of(x))) for x in results]
