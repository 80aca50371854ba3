"""The layers of ResNet and MobileNet, and attention. Peers use full float32 precision."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import clarrays as ca
from benchmarks.cases_jit import jitted
from benchmarks.harness import Case, Form, randoms


def _with_gradients(form: Form) -> Form:
    """It takes the result's gradient too, and returns the result and each array's gradient."""

    def both(xp: Any, *arrays: Any) -> Any:
        *inputs, gradient = arrays
        if xp.__name__ == "torch":
            result = form(xp, *(x.requires_grad_() for x in inputs))
            return result.detach(), *xp.autograd.grad(result, inputs, gradient)
        result, pullback = (ca if xp is ca else import_module("jax")).vjp(partial(form, xp), *inputs)
        return result, *pullback(gradient)

    return both


def _conv(xp: Any, x: Any, w: Any, *, stride: int, padding: int, groups: int) -> Any:
    if xp is ca:
        return ca.nn.conv(x, w, stride, padding, groups=groups)
    if xp.__name__ == "torch":
        return xp.nn.functional.conv2d(x, w, None, stride, padding, 1, groups)
    from jax.lax import conv_general_dilated

    axes = "NHWC", "HWIO", "NHWC"
    return conv_general_dilated(x, w, [stride] * 2, [(padding, padding)] * 2, None, None, axes, groups)


def _in_torchs_layout(form: Form, memory_format: str) -> Form:
    """PyTorch's arrays are rearranged once, outside the timing."""

    @cache
    def arranged(torch: Any, x: Any, w: Any, *gradient: Any) -> list[Any]:
        arrays = x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), *(g.permute(0, 3, 1, 2) for g in gradient)
        return [each.contiguous(memory_format=getattr(torch, memory_format)) for each in arrays]

    def call(torch: Any, *arrays: Any) -> Any:
        found = form(torch, *arranged(torch, *arrays))
        return (*found[:2], found[2].permute(2, 3, 1, 0)) if isinstance(found, tuple) else found.permute(0, 2, 3, 1)

    return call


def _case(name: str, inputs: Callable[[], Any], form: Form, torchs: list[Form], flops: float, target: float) -> Case:
    forms = {"clarrays": jitted(form), "torch": torchs, "cupy": [], "numpy": []}
    return Case(name, inputs, form, forms, target=target, flops=flops, tolerance=1e-4)


def layer(batch: int, side: int, inputs: int, outputs: int, taps: int, stride: int = 1, groups: int = 1) -> list[Case]:
    places = (side - 1) // stride + 1
    shapes = (batch, side, side, inputs), (taps, taps, inputs // groups, outputs), (batch, places, places, outputs)
    kind = f"{'depthwise ' * (groups > 1)}conv {taps} × {taps}{f', stride {stride}' * (stride > 1)}"
    name, flops = f"{kind}, {side}², {inputs} to {outputs}", 2 * batch * places**2 * math.prod(shapes[1])

    def case(title: str, arrays: int, form: Form, products: int) -> Case:
        torchs = [_in_torchs_layout(form, each) for each in ("channels_last", "contiguous_format")]
        return _case(title, partial(randoms, *shapes[:arrays]), form, torchs, flops * products, 0.9)

    forward = partial(_conv, stride=stride, padding=taps // 2, groups=groups)
    return [case(name, 2, forward, 1), case(f"{name}, with gradients", 3, _with_gradients(forward), 3)]


def _attend(xp: Any, q: Any, k: Any, v: Any, *, causal: bool) -> Any:
    if xp is ca:
        return ca.nn.attention(q, k, v, causal=causal)
    if xp.__name__ == "torch":
        return xp.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)
    from jax.nn import dot_product_attention

    return dot_product_attention(*(x.swapaxes(1, 2) for x in (q, k, v)), is_causal=causal).swapaxes(1, 2)


def attention(batch: int, heads: int, length: int, width: int, causal: bool = False) -> list[Case]:
    name, shape = (
        f"{'causal ' * causal}attention, {batch} × {heads} heads of {length} × {width}",
        (batch, heads, length, width),
    )
    forward, flops = partial(_attend, causal=causal), 4 * math.prod(shape) * length / (1 + causal)
    both = _with_gradients(forward)
    return [
        _case(name, partial(randoms, *[shape] * 3), forward, [forward], flops, 1),
        _case(f"{name}, with gradients", partial(randoms, *[shape] * 4), both, [both], 3.5 * flops, 1),
    ]


def cases() -> list[Case]:
    batch, tokens = (32, 8192) if ca.default_device().kind == "gpu" else (2, 2048)
    return [
        *layer(batch, 56, 64, 64, 3),
        *layer(batch, 14, 256, 256, 3),
        *layer(batch, 56, 128, 128, 3, stride=2),
        *layer(batch, 56, 64, 256, 1),
        *layer(batch, 224, 3, 64, 7, stride=2),
        *layer(batch, 56, 144, 144, 3, groups=144),
        *(
            case
            for length in (512, 2048, 8192)
            if length <= tokens
            for case in attention(tokens // length, 8, length, 64)
        ),
        *attention(tokens // 2048, 8, 2048, 64, causal=True),
        *attention(tokens // 2048, 4, 2048, 128),
    ]
