"""`scan`, `fori_loop`, `while_loop`, `cond` and `checkpoint`."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, allocate
from clarrays._core.dtypes import BFLOAT16, BOOL, INT64, is_boolean, is_integer
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import Role, contiguous
from clarrays._core.stack import open_transforms
from clarrays._core.trees import (
    is_passed_whole,
    leaves,
    leaves_like,
    outline,
    paths,
    require_declared_arrays,
    sparse_pairs,
    tree_map,
    with_leaves,
)
from clarrays._core.unsized import Unsized
from clarrays._core.views import has_values, in_role, layout_of, with_layout
from clarrays._primitives.map.filling import copied_as, filled, ramp
from clarrays._runtime.device import Device
from clarrays._runtime.selection import default_device
from clarrays._transforms.captures.bodies import stateless
from clarrays._transforms.control_flow.branch import branch, checkpointed_call, run_draft
from clarrays._transforms.control_flow.carry import Carry, as_value, common_layout, is_python_number, is_weak
from clarrays._transforms.control_flow.drafts import Draft, drafted
from clarrays._transforms.control_flow.loop import looped, row_layout
from clarrays._transforms.control_flow.repeat_while import Settling, While, repeat_while
from clarrays._transforms.wrappers import P, R, Transformed

_COUNTER = contiguous(INT64, ()).in_role(Role.SCALAR)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each `x` along the first axis of `xs`. Returns the last carry and all `y`.

    The `y` are stacked. `init`, `xs` and `y` may be nested. Without `xs`, `x` is None and `length` gives the number of
    steps. With `reverse` the rows are visited from the last, and `y` still lines up with `xs`.

    `f` is traced, as under `jit`, and the carry must keep its shapes and dtypes. `f` may write to the arrays that it
    captures. It may also write to `carry` and `x`, which are copies.
    """
    require_declared_arrays(xs, "scan")
    device = _device_of(xs, init)
    stacks = [_as_array(x, device) for x in leaves(xs)]
    count = _length(stacks, paths(xs, "xs"), length)
    carry, outlines = Carry("scan", init, device), []

    def step(_: CLArray, *rows: CLArray) -> list[CLArray]:
        returned = stateless("scan", f)(carry.tree, with_leaves(xs, rows))
        if not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise TypeError("scan: the function must return a pair (carry, y); y may be None")
        outlines.append(outline(returned[1]))
        ys = [_as_array(y, device).copy("K") for y in leaves(returned[1])]  # one may be the old carry
        carry.replace(returned[0])
        return ys

    draft = carry.traced(partial(drafted, step, [_COUNTER, *map(row_layout, stacks)], device, itemgetter(0)), count > 0)
    ys = looped(draft, [_counter(draft, 0, count), *stacks], count, bool(reverse))
    return carry.tree, with_leaves(outlines[-1], ys)


def fori_loop(lower: Any, upper: Any, body: Callable[[Any, Any], Any], init: Any) -> Any:
    """Run `carry = body(i, carry)` for each `i` in `range(lower, upper)`, and return the last carry.

    `i` is a 0-d int64 array, which can index. The rest is as in `scan`. Bounds that are arrays under `jit` or `vmap`
    make it a `while_loop`, which has no reverse-mode gradient.
    """
    for bound in (lower, upper):
        if np.ndim(bound) or not is_integer(bound.dtype if hasattr(bound, "dtype") else np.result_type(type(bound))):
            raise TypeError(f"fori_loop: the bounds must be single integers, not {bound!r}")
    device, body = _device_of(init, lower, upper), stateless("fori_loop", body)
    if any(isinstance(x, CLArray) and not has_values(x) for x in (lower, upper)):
        i, end = (copied_as(x, _COUNTER, device) for x in (lower, upper))

        def advance(value: Any) -> Any:
            result = body(i.copy(), value)
            i[...] += 1
            return result

        return _while("fori_loop", lambda _: i < end, advance, init, device)
    first = operator.index(lower)
    count, carry = max(operator.index(upper) - first, 0), Carry("fori_loop", init, device)

    def step(i: CLArray) -> list[CLArray]:
        carry.replace(body(i.copy(), carry.tree))
        return []

    draft = carry.traced(partial(drafted, step, [_COUNTER], device, itemgetter(0)), count > 0)
    looped(draft, [_counter(draft, first, count)], count, False)
    return carry.tree


def while_loop(cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any, max_steps: int | None = None) -> Any:
    """Run `carry = body(carry)` for as long as `cond(carry)` is true, and return the last carry.

    Both functions are traced, and the carry is as in `scan`. If `cond` is still true after `max_steps` steps, that is a
    `RuntimeError`. A reverse-mode gradient needs such a bound, and keeps values for that many steps.
    """
    if max_steps is not None and (max_steps := operator.index(max_steps)) < 0:
        raise ValueError(f"while_loop: max_steps must not be negative, but is {max_steps}")
    return _while("while_loop", cond, body, init, _device_of(init), max_steps=max_steps)


def settling_loop(
    cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any, most_steps: float = math.inf
) -> Any:
    """A `while_loop` whose body changes nothing that matters once `cond` is false, as it is after `most_steps`.

    It may take a few steps too many, and so keeps the device busy.
    """
    return _while("while_loop", cond, body, init, _device_of(init), partial(Settling, most_steps=most_steps))


def _while(
    name: str,
    cond: Callable[[Any], Any],
    body: Callable[[Any], Any],
    init: Any,
    device: Device,
    kind: Callable[..., While] = While,
    max_steps: int | None = None,
) -> Any:
    carry, flag = Carry(name, init, device), allocate(device, contiguous(BOOL, ()))
    steps = filled(device, INT64, (), 0)  # counted only for a bound, or if something draws random numbers
    is_unfinished = flag if max_steps is None else allocate(device, contiguous(BOOL, ()))
    number = cache(lambda: steps)

    def test() -> list[CLArray]:
        is_unfinished[...] = _as_flag(f"{name}: the condition", cond(carry.tree), device, allows_numbers=False)
        return []

    def advance(*_: Any) -> None:
        carry.replace(body(carry.tree))

    def step() -> list[CLArray]:
        # The two are checked as one, as the condition may read what the body changes.
        stateless(name, advance, [body, cond], test=test)(body, cond, init)
        if max_steps is not None or number.cache_info().currsize:
            steps[...] += 1
        if max_steps is not None:
            flag[...] = is_unfinished & (steps < max_steps)
        return []

    draft = carry.traced(partial(drafted, step, [], device, lambda _: number()), False)
    test()
    if max_steps is None:
        repeat_while(flag, draft, kind)
    else:
        flag[...] = is_unfinished & (max_steps > 0)
        repeat_while(flag, draft, partial(While, most_steps=max_steps))
        message = f"{name}: the condition is still true after max_steps={max_steps} steps; raise that bound"
        refuse_if(is_unfinished, message, RuntimeError)
    return carry.tree


def cond(pred: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    """`if_true(*operands)` if `pred` is true, and else `if_false(*operands)`. `pred` may be a 0-d device array.

    Both functions are traced, and must return the same nesting, shapes and dtypes. Only the chosen one runs on the
    device, and makes its writes, at the cost of one small read. Under `vmap`, both run if `pred` differs by example.
    """
    device = _device_of(pred, operands)
    flag = _as_flag("cond: pred", pred, device, allows_numbers=True)
    functions, returned = (if_true, if_false), []

    def run(function: Callable[..., Any]) -> list[CLArray]:
        # Each branch gets containers of its own, as both are called and either may replace an item.
        checked = stateless("cond", function, leaves(operands, is_passed_whole), may_draw=True)
        result = checked(*tree_map(partial(_as_operand, device=device), operands, is_passed_whole))
        returned.append(tree_map(partial(as_value, device=device), result))
        own = leaves_like(returned[0], returned[-1], "cond: the result of if_false")
        return [x for x in own if not is_python_number(x)]

    drafts = [drafted(partial(run, function), [], device) for function in functions]
    for first, second in sparse_pairs(returned[0], returned[1]):
        first._made_from(first, second, adds_zeros=first._kept != second._kept)
    columns = list(zip(*(leaves_like(returned[0], x, "") for x in returned), strict=True))
    layouts = list(map(common_layout, columns, paths(returned[0], "result"), itertools.repeat(device)))

    def converted(which: int) -> list[CLArray]:
        arrays = iter(run_draft(drafts[which]))
        values = [pair[which] if is_python_number(pair[which]) else next(arrays) for pair in columns]
        return [copied_as(x, layout, device) if is_weak(x) else x for x, layout in zip(values, layouts, strict=True)]

    if any(is_weak(x) for pair in columns for x in pair):
        drafts = [drafted(partial(converted, which), [], device) for which in (0, 1)]
    return with_leaves(returned[0], map(in_role, branch(flag, *drafts), (layout.role for layout in layouts)))


def checkpoint(f: Callable[P, R]) -> Callable[P, R]:
    """A function like `f`, whose gradient runs it again instead of keeping the values that it computes on the way.

    That trades time for memory, under `jit` too. Inside a transform `f` is traced, so it cannot read arrays.
    """
    if not callable(f):
        raise TypeError(f"checkpoint: needs a function, not {type(f).__name__}")

    def checkpointed(*arguments: Any, **options: Any) -> Any:
        if not open_transforms:
            return f(*arguments, **options)
        returned = []

        def run() -> list[CLArray]:
            returned.append(f(*arguments, **options))
            for x in leaves(returned[0]):
                if isinstance(x, Unsized):
                    raise x._refusal("is returned from a checkpoint")
            return [x for x in leaves(returned[0]) if isinstance(x, CLArray)]

        results = iter(checkpointed_call(drafted(run, [], default_device())))
        return tree_map(lambda x: next(results) if isinstance(x, CLArray) else x, returned[0])

    return Transformed(checkpointed, checkpoint, f)


def _device_of(*trees: Any) -> Device:
    return next((x.device for x in leaves(trees, is_passed_whole) if isinstance(x, CLArray)), None) or default_device()


def _as_array(x: Any, device: Device) -> CLArray:
    return x if isinstance(x, CLArray) else CLArray(x, device=device)


def _as_operand(x: Any, device: Device) -> Any:
    """A write to a NumPy array would be made at once, whichever branch is taken. So that becomes a read-only copy."""
    if not isinstance(x, np.ndarray):
        return x
    moved = CLArray(x, device=device)
    return with_layout(moved, layout_of(moved).as_read_only())


def _as_flag(what: str, x: Any, device: Device, *, allows_numbers: bool) -> CLArray:
    if np.shape(x):
        raise TypeError(f"{what} must be a single value, not of shape {np.shape(x)}; use any, all or where")
    if not isinstance(x, CLArray | bool | int | float | np.number | np.bool_ | BFLOAT16.type | np.ndarray):
        raise TypeError(f"{what} must be true or false, not {x!r}")
    if not allows_numbers and not is_boolean(np.result_type(x.dtype if isinstance(x, CLArray) else x)):
        raise TypeError(f"{what} must be a bool; compare it with something")
    return x.astype(BOOL, copy=False) if isinstance(x, CLArray) else filled(device, BOOL, (), bool(x))


def _length(stacks: Sequence[CLArray], names: Sequence[str], length: int | None) -> int:
    lengths = {} if length is None else {"length": operator.index(length)}
    for x, name in zip(stacks, names, strict=True):
        if not x.ndim:
            raise ValueError(f"scan: {name} has no axis to scan along")
        lengths[name] = len(x)
    if len(set(lengths.values())) != 1 or min(lengths.values()) < 0:
        raise ValueError(f"scan: needs one number of steps, from xs or length, but got {lengths or 'none'}")
    return min(lengths.values())


def _counter(draft: Draft, first: int, count: int) -> CLArray:
    """The values of the body's first argument. They are made only if it uses them."""
    counter = allocate(draft.body.device, contiguous(INT64, (count if 0 in draft.used else 0,)))
    return ramp(counter, INT64.type(first), INT64.type(1), INT64)
