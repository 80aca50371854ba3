"""A trace that keeps loops and branches as nested lists, and each operation in its scalar form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from clarrays._codegen import ir
from clarrays._codegen.scalar_form import Core, LaneCode, ScalarForm
from clarrays._core.array import CLArray, allocate
from clarrays._core.dtypes import real_part
from clarrays._core.layout import Layout, Shape
from clarrays._core.storage import Storage
from clarrays._core.trace import Call, Check, Trace
from clarrays._core.views import layout_of, offset_of, storage_of
from clarrays._runtime.device import Device


class Unfit(Exception):
    """The work cannot be one kernel. The message says why."""


class View(NamedTuple):
    """Its strides and offset count the storage's own elements. The axes after its sweep's are its core."""

    storage: Storage
    shape: Shape
    strides: Shape
    offset: int
    part: str = ""  # "x" or "y", for the real or the imaginary part of complex elements


@dataclass(eq=False)
class Sweep:
    """One operation, over all the elements of its arrays."""

    name: str
    form: ScalarForm
    inputs: Sequence[Any]  # views and host scalars
    results: Sequence[View]
    is_row: bool = False  # it copies a loop's row from its stack, or to it

    @property
    def views(self) -> list[View]:
        return [x for x in (*self.inputs, *self.results) if isinstance(x, View)]


@dataclass(eq=False)
class Compound:
    carried: list[Storage]  # those from outside that its blocks write to
    blocks: list[list[Node]] = field(default_factory=list)
    results: list[Storage] = field(default_factory=list)  # new ones, such as a loop's stacked rows
    repeats: bool = True
    is_backward: bool = False  # a gradient's loop, whose sums over the lanes have no order of their own to keep

    @property
    def writes(self) -> list[Storage]:
        return [*self.carried, *self.results]


@dataclass(eq=False, kw_only=True)
class Repeat(Compound):
    """Its blocks are the reading of the rows, and the rest of a turn."""

    length: int
    reverse: bool
    # While the kernel is being written.
    row: ir.Term = 0
    last_row: ir.Term = 0


@dataclass(eq=False, kw_only=True)
class Conditional(Compound):
    """A branch between two blocks, or a block that is repeated. A flag with axes has an element for each lane."""

    flag: Sweep
    most_turns: float = 1


Node: TypeAlias = Sweep | Compound


class Task(NamedTuple):
    """What is to be one kernel. An input is a storage or a number that changes from call to call."""

    device: Device
    nodes: Sequence[Node]
    inputs: Sequence[Any]
    results: Sequence[Storage]
    updated: Sequence[Storage]  # the results that have values beforehand

    @property
    def outside(self) -> list[Storage]:
        return [x for x in (*self.inputs, *self.results) if isinstance(x, Storage)]

    @property
    def given(self) -> set[Storage]:
        return set(self.outside).difference(self.results).union(self.updated)


def nodes_in(block: Iterable[Node]) -> Iterator[Node]:
    for node in block:
        yield node
        if isinstance(node, Conditional):
            yield node.flag
        if isinstance(node, Compound):
            for inner in node.blocks:
                yield from nodes_in(inner)


def sweeps_in(block: Iterable[Node]) -> list[Sweep]:
    return [node for node in nodes_in(block) if isinstance(node, Sweep)]


class Nest(Trace):
    """Loops and branches enter themselves through these methods, given functions that run their bodies."""

    steps: list[Any]

    def block(self, function: Callable[[], object]) -> list[Node]:
        outer, self.steps = self.steps, []
        function()
        inner, self.steps = self.steps, outer
        return [node_of(x) for x in inner if not isinstance(x, Call) or any(result.size for result in x.results)]

    def repeat(
        self,
        length: int,
        reverse: bool,
        turn: Callable[[Sequence[CLArray]], Sequence[CLArray]],
        xs: Iterable[tuple[CLArray, Layout]],
        ys: Sequence[CLArray],
        writes: Iterable[CLArray],
        is_backward: bool,
    ) -> None:
        """`turn` takes a row of each of `xs`, in the layout beside it, and returns one for each of `ys`."""
        carried, stacks = (list(map(storage_of, each)) for each in (writes, ys))
        node = Repeat(carried, [], stacks, is_backward=is_backward, length=length, reverse=reverse)
        pairs = [(x, allocate(x.device, layout)) for x, layout in xs]

        def read_row(code: LaneCode, stack: Core) -> list[ir.Term]:
            return [stack.read(node.row)]

        def write_row(code: LaneCode, value: ir.Term, stack: Core) -> list[ir.Term]:
            stack.write([node.row], value)
            return []

        def run() -> None:
            for y, stack in zip(turn([row for _, row in pairs]), ys, strict=True):
                self.steps.append(_row_sweep(write_row, y, stack))

        node.blocks = [[_row_sweep(read_row, x, row) for x, row in pairs], self.block(run)]
        self.steps.append(node)

    def repeat_while(
        self, flag: CLArray, turn: Callable[[], object], writes: Iterable[CLArray], most_turns: float
    ) -> None:
        carried = list(map(storage_of, writes))
        self.steps.append(
            Conditional(carried, [self.block(turn)], flag=_reading(flag), repeats=True, most_turns=most_turns)
        )

    def branch(
        self,
        flag: CLArray,
        bodies: Iterable[Callable[[], object]],
        writes: Iterable[CLArray],
        results: Iterable[CLArray],
    ) -> None:
        carried, new = (list(map(storage_of, each)) for each in (writes, results))
        self.steps.append(Conditional(carried, list(map(self.block, bodies)), new, flag=_reading(flag), repeats=False))


def node_of(step: Call | Check | Node) -> Node:
    if isinstance(step, Check):
        layout, element = layout_of(step.array), partial(_check, step.allowed)
        return _sweep("a check", ScalarForm(layout.shape, [layout], [], element, may_give_up=True), [step.array], [])
    if not isinstance(step, Call):
        return step
    arrays = [x for x in (*step.inputs, *step.results) if type(x) is CLArray]
    form = step.op.scalar_form(step.plan) if all(x.size for x in arrays) else None
    if form is None:
        shapes = " and ".join(f"{x.dtype} {x.shape}" for x in step.inputs if type(x) is CLArray)
        raise Unfit(f"{step.op} of {shapes} needs a kernel of its own")
    return _sweep(str(step.op), form, step.inputs, step.results)


def _reading(flag: CLArray) -> Sweep:
    return _sweep("a condition", ScalarForm(flag.shape, [layout_of(flag)], [], lambda _, x: [x]), [flag], [])


def _check(allowed: range, code: LaneCode, x: ir.Term) -> list[ir.Term]:
    count = max(allowed.stop - allowed.start, 0)
    code.give_up_if(ir.operation(f"((ulong){{}} - (ulong){allowed.start}L >= {count}UL)", x))
    return []


def _row_sweep(element: Callable[..., Sequence[ir.Term]], source: CLArray, target: CLArray) -> Sweep:
    """One of the two is a stack, whose first axis becomes its core."""
    rank = min(source.ndim, target.ndim)
    first, second = (
        layout_of(x).permuted([*range(1, x.ndim), 0]) if x.ndim > rank else layout_of(x) for x in (source, target)
    )
    form = ScalarForm(first.shape[:rank], [first], [second], element, indexes=True, summands=[0])
    return replace(_sweep("a loop's row", form, [source], [target]), is_row=True)


def _sweep(name: str, form: ScalarForm, inputs: Sequence[Any], results: Sequence[CLArray]) -> Sweep:
    def view(x: Any, layout: Any) -> Any:
        return _view(storage_of(x), layout, offset_of(x)) if type(x) is CLArray else x

    return Sweep(name, form, list(map(view, inputs, form.inputs)), list(map(view, results, form.results)))


def _view(storage: Storage, layout: Layout, offset: int) -> View:
    strides = tuple(stride if size > 1 else 0 for size, stride in zip(layout.shape, layout.strides, strict=True))
    if not layout.size:
        raise Unfit("one of its arrays is empty")
    if layout.dtype == storage.layout.dtype:
        return View(storage, layout.shape, strides, offset)
    if layout.dtype != real_part(storage.layout.dtype) or any(stride % 2 for stride in strides):
        raise Unfit(f"it views {storage.layout.dtype} as {layout.dtype}")
    return View(storage, layout.shape, tuple(stride // 2 for stride in strides), offset // 2, "xy"[offset % 2])
