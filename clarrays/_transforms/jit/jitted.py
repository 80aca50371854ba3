"""`jit`, and the gradient of a call of a jitted function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from clarrays._core.array import CLArray, is_differentiated
from clarrays._core.follower import at_order
from clarrays._core.op import Backward, Op
from clarrays._core.saved import saved
from clarrays._core.stack import innermost_scope, open_transforms
from clarrays._core.tape import Entry, Tape
from clarrays._core.trees import holds_no_values, is_passed_whole, leaves, tree_map
from clarrays._transforms.autodiff.gradients import Recording
from clarrays._transforms.jit.arguments import Arguments
from clarrays._transforms.jit.cache import TraceCache
from clarrays._transforms.jit.traced_call import called
from clarrays._transforms.jit.traced_function import Binding, TracedFunction
from clarrays._transforms.wrappers import P, R, Wrapper


class jit(Wrapper[P, R]):
    """Decorates a function of arrays, to trace it once for each signature and replay it as few, fused kernels.

    The signature is the nesting of the arguments, the dtypes, shapes and strides of the arrays, and the values of
    everything else but floats. The function cannot read arrays. Its Python is left out of later calls only if that is
    known to make no difference, apart from printing and logging.
    """

    __slots__ = ("_forward_traces", "_traces")

    def __init__(self, function: Callable[P, R]) -> None:
        if not callable(function):
            raise TypeError(f"jit: needs a function, not {type(function).__name__}")
        super().__init__(function)
        self._traces = TraceCache(function)
        forward = partial(_forward, function)
        forward.__wrapped__ = function  # type: ignore[attr-defined]
        self._forward_traces = TraceCache(forward, is_internal=True)

    def _call(self, /, *positional: Any, **options: Any) -> Any:
        if innermost_scope():  # the transform around this call must see each operation
            return self._function(*positional, **options)
        arguments = Arguments((positional, options))
        return self._traces.call(arguments, self._under_transforms if open_transforms else TracedFunction.run)

    if not TYPE_CHECKING:  # they see the function's own parameters
        __call__ = _call

    def _under_transforms(self, traced: TracedFunction, arguments: Arguments, binding: Binding) -> Any:
        if not any(storage.marks for storage in binding.storages):
            return traced.run(arguments, binding)
        transform, *others = {mark.transform for storage in binding.storages for mark in storage.marks}
        is_simple = not others and not any(x.marks for x in binding.storages[len(arguments.arrays) :])
        if type(transform) is Tape and is_simple and traced.can_be_one_tape_entry:
            return self._recorded(transform, arguments.tree)
        return called(self._function, arguments, arguments.on_device(), None, None)  # they must see each operation

    def _recorded(self, tape: Tape, tree: Any) -> Any:
        """One fused pass, which leaves on the tape what a fused pass backwards needs."""
        sources = [tape.region(x) for x in leaves(tree, is_passed_whole)]
        followed = tuple(region is not None for region in sources)
        forward = partial(self._forward_traces.call, Arguments(((followed, tree), {})))
        result, dependent, residuals, op = at_order(0, forward)  # its own tape takes the only derivative
        tape.entries.append(
            Entry(op, list(filter(None, sources)), tape.targets(dependent), list(map(saved, residuals)))
        )
        return result


def _forward(function: Callable[..., Any], followed: Sequence[bool], tree: Any) -> tuple[Any, ...]:
    """The result, its arrays that depend on the `followed` arguments, the residuals, and the tape's operation."""

    def of_followed(*copies: CLArray) -> tuple[list[CLArray], Any]:
        remaining, flags = iter(copies), iter(followed)
        positional, options = tree_map(
            lambda x: next(remaining) if next(flags) else x, tree, is_passed_whole, keeps_cached=True
        )
        result = function(*positional, **options)
        return [x for x in leaves(result, holds_no_values) if isinstance(x, CLArray) and is_differentiated(x)], result

    chosen = tuple(x for x, is_followed in zip(leaves(tree, is_passed_whole), followed, strict=True) if is_followed)
    recording = Recording("grad", of_followed, chosen, has_aux=True)
    return recording.returned[1], recording.result, recording.residuals(), _JittedCall(jit(recording.pull_back_with))


@dataclass(frozen=True, eq=False)
class _JittedCall(Op):
    """One call on a tape, whose inputs are the arguments that the tape follows. Its rule is given the residuals."""

    pullback: jit[..., Any]

    def backward(self, call: Backward) -> None:
        for position, gradient in enumerate(self.pullback(call.inputs, call.gradients)):
            call.accumulate(position, gradient)
