"""An operation as code for single elements, which is how it runs inside a loop's kernel."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.code import Code
from clarrays._codegen.expression import Function, Procedure
from clarrays._core.dtypes import BOOL, DType, computed_as, is_complex, is_inexact, is_integer
from clarrays._core.layout import Layout, Shape

FLAG = CType(BOOL)


class LaneCode(Code):
    """The statements of one lane."""

    def __init__(self, index: CType) -> None:
        super().__init__()
        self.index = index
        # Whether it has given up, and whether a growing sum has had a positive term, and a negative one.
        self.alarms = [ir.Variable(name, FLAG) for name in ("has_given_up", "has_positive", "has_negative")]

    def call(self, function: Function | Procedure, *arguments: ir.Term) -> ir.Variable:
        """A function keeps its width, as the call may yet be made for several lanes at once."""
        return self.once(function.result, ir.Call(function, arguments))

    def give_up_if(self, condition: ir.Term) -> None:
        """For errors and other rare cases. The kernel's work is then thrown away, and done again step by step."""
        self._raise(self.alarms[0], condition)

    def note_sign(self, term: ir.Term, type: CType) -> None:
        for alarm, test in zip(self.alarms[1:], ("({} > 0)", "({} < 0)"), strict=True):
            self._raise(alarm, ir.operation("any" * is_complex(type.dtype) + test, term))

    def _raise(self, alarm: ir.Variable, condition: ir.Term) -> None:
        self.add(ir.Assign(alarm, ir.operation("({} | {})", alarm, condition)))


class Core(Protocol):
    """The axes of an operand that a form indexes itself, such as a matrix or a table."""

    shape: Shape

    def read(self, *index: ir.Term) -> ir.Term: ...

    def write(self, index: Sequence[ir.Term], value: ir.Term, condition: ir.Term = 1) -> None: ...


class Total(NamedTuple):
    """How a form's terms are combined."""

    combine: Function
    identity: Any
    type: CType
    locates: bool = False  # a term is a value and its position, and `combine` tells whether one value beats another
    multiply_add: Function | None = None  # a term is two factors, which this adds to a total


class ScalarForm(NamedTuple):
    """`element` is evaluated at each point of `shape`.

    Each array's layout has those axes first, and then any core axes. `element` takes a `LaneCode`, the position if
    there is one, the inputs, and the results that have a core. It returns the other results, or a term of the total.
    """

    shape: Shape
    inputs: Sequence[Layout | CType]  # for a host scalar, the type that it is passed as
    results: Sequence[Layout]
    element: Callable[..., Sequence[ir.Term]]
    cost: int = 1  # of `element`, roughly in additions
    position: Shape | None = None  # its strides
    total: Total | None = None  # taken along the axes where the result's stride is zero
    indexes: bool = False  # its cores are indexed by values that only the kernel knows
    may_give_up: bool = False
    reads_results: bool = False
    # The rest says how it treats a sum that is still spread over the lanes.
    sums: bool = False  # it adds up along the axes where the result's stride is zero
    summands: Collection[int] = ()  # the inputs that it is linear in, all together
    factors: Collection[int] = ()  # the inputs that it is linear in, each alone


def spread(layout: Layout, shape: Shape, core: int = 0) -> Layout:
    """`layout`, with all but its last `core` axes broadcast to `shape`."""
    rank = len(layout.shape) - core
    strides = layout.permuted(range(rank)).strides_within(shape)
    return layout.viewed((*shape, *layout.shape[rank:]), (*strides, *layout.strides[rank:]))


def keeps_sums(dtypes: Collection[DType]) -> bool:
    """Whether a sum may be taken before or after casts between these, with no more than rounding to tell."""
    if all(is_inexact(dtype) and computed_as(dtype) == dtype for dtype in dtypes):
        return True
    return len(set(dtypes)) == 1 and all(map(is_integer, dtypes))
