"""Programs made of `vmap`, `scan` and `hessian`, under `jit`, beside the same in JAX."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import clarrays as ca
from benchmarks import programs
from benchmarks.cases_jit import jitted
from benchmarks.harness import Case, Form, randoms


def transforms(xp: Any) -> Any:
    if xp is ca:
        return ca
    import jax

    scan = partial(jax.lax.scan, unroll=getattr(xp, "unroll", 1))
    return SimpleNamespace(grad=jax.grad, vmap=jax.vmap, hessian=jax.hessian, scan=scan, while_loop=jax.lax.while_loop)


def per_example_gradients(xp: Any, weights: Any, inputs: Any, labels: Any) -> Any:
    def loss(weights: Any, x: Any, label: Any) -> Any:
        return programs.mlp_loss(xp, weights, x[None], label[None])

    return transforms(xp).vmap(transforms(xp).grad(loss), (None, 0, 0))(weights, inputs, labels)


def logistic_loss(xp: Any, w: Any, features: Any) -> Any:
    return xp.logaddexp(0, features @ w).mean() + xp.sqrt(1 + w**2).sum()


def rosenbrock(xp: Any, x: Any) -> Any:
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def hessian(loss: Callable[..., Any], xp: Any, *arrays: Any) -> Any:
    return transforms(xp).hessian(partial(loss, xp))(*arrays)


def lstm_loss(xp: Any, weights: Any, sequence: Any) -> Any:
    w, u, bias = weights
    n = len(u)

    def step(state: Any, x: Any) -> Any:
        z = x @ w + state[0] @ u + bias
        take, keep, show = (1 / (1 + xp.exp(-z[:, gate * n : (gate + 1) * n])) for gate in range(3))
        cell = keep * state[1] + take * xp.tanh(z[:, 3 * n :])
        hidden = show * xp.tanh(cell)
        return (hidden, cell), hidden

    start = xp.zeros((sequence.shape[1], n), sequence.dtype)
    return (transforms(xp).scan(step, (start, start), sequence)[1] ** 2).mean()


def lstm_gradient(xp: Any, weights: Any, sequence: Any) -> Any:
    return transforms(xp).grad(partial(lstm_loss, xp))(weights, sequence)


def lstm_inputs(steps: int, batch: int, width: int) -> list[Any]:
    rng = np.random.default_rng(0)
    shapes = (width, 4 * width), (width, 4 * width), (4 * width,)
    weights = [rng.standard_normal(shape, np.float32) * np.float32(width**-0.5) for shape in shapes]
    return [weights, rng.standard_normal((steps, batch, width), np.float32)]


def against_jax(
    name: str,
    inputs: Callable[[], Sequence[Any]],
    form: Form,
    ours: Form | None = None,
    tolerance: float = 1e-4,
    target: float = 0.9,
    has_scan: bool = False,
) -> Case:
    def unrolled(xp: Any, *arrays: Any) -> Any:
        return form(SimpleNamespace(**vars(xp), unroll=10), *arrays)

    forms = {
        "clarrays": jitted(ours or form),
        "jax": [form, *[unrolled] * has_scan],
        "cupy": [],
        "torch": [],
        "numpy": [],
    }
    return Case(name, inputs, form, forms, target=target, rival="jax", tolerance=tolerance, checks_all=True)


def cases() -> list[Case]:
    return [
        *(
            against_jax(
                f"gradient of an LSTM, 200 steps, batch {batch}, {width} wide",
                partial(lstm_inputs, 200, batch, width),
                lstm_gradient,
                has_scan=True,
            )
            for batch, width in [(32, 128), (60, 500)]
        ),
        *(
            against_jax(
                f"per-example gradients of an MLP, batch {batch}, {'-'.join(map(str, widths))}",
                partial(programs.mlp_inputs, batch, widths),
                per_example_gradients,
            )
            for batch, widths in [(128, (784, 256, 128, 10)), (1000, (60, 100, 100, 10))]
        ),
        against_jax(
            "200 × 200 Hessian of a logistic loss, 5000 samples",
            partial(randoms, (200,), (5000, 200)),
            partial(hessian, logistic_loss),
        ),
        against_jax(
            "200 × 200 Hessian of Rosenbrock's function", partial(randoms, (200,)), partial(hessian, rosenbrock)
        ),
    ]
