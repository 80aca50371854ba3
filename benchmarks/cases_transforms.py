"""Programs made of `vmap`, `scan` and `hessian`, under `jit`, beside the same in JAX."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import clarrays as ca
from benchmarks import programs
from benchmarks.cases_jit import jitted
from benchmarks.harness import Case, Form, randoms
from examples import sampler


def _transforms(xp: Any) -> Any:
    if xp is ca:
        return ca
    import jax

    return SimpleNamespace(grad=jax.grad, vmap=jax.vmap, hessian=jax.hessian, scan=jax.lax.scan)


def per_example_gradients(xp: Any, weights: Any, inputs: Any, labels: Any) -> Any:
    def loss(weights: Any, x: Any, label: Any) -> Any:
        return programs.mlp_loss(xp, weights, x[None], label[None])

    transforms = _transforms(xp)
    return transforms.vmap(transforms.grad(loss), (None, 0, 0))(weights, inputs, labels)


def logistic_loss(xp: Any, w: Any, features: Any) -> Any:
    return xp.logaddexp(0, features @ w).mean() + xp.sqrt(1 + w**2).sum()


def rosenbrock(xp: Any, x: Any) -> Any:
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def hessian(loss: Callable[..., Any], xp: Any, *arrays: Any) -> Any:
    return _transforms(xp).hessian(partial(loss, xp))(*arrays)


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
    return (_transforms(xp).scan(step, (start, start), sequence)[1] ** 2).mean()


def lstm_gradient(xp: Any, weights: Any, sequence: Any) -> Any:
    return _transforms(xp).grad(partial(lstm_loss, xp))(weights, sequence)


def lstm_inputs(steps: int, batch: int, width: int) -> list[Any]:
    rng = np.random.default_rng(0)
    shapes = (width, 4 * width), (width, 4 * width), (4 * width,)
    weights = [rng.standard_normal(shape, np.float32) * np.float32(width**-0.5) for shape in shapes]
    return [weights, rng.standard_normal((steps, batch, width), np.float32)]


def pendulums(xp: Any, angles: Any, steps: int) -> Any:
    def step(state: Any, _: None) -> Any:
        speeds = state[1] - 0.001 * xp.sin(state[0])
        return (state[0] + 0.001 * speeds, speeds), None

    return _transforms(xp).scan(step, (angles, xp.zeros_like(angles)), length=steps)[0][0]


_generator = cache(ca.random.default_rng)


def our_chains(xp: Any, positions: Any, *data: Any) -> Any:
    """The mean of the draws, which the two libraries' different random numbers agree on."""
    return sampler.run_chains(positions, data, _generator(0))[1][0].mean(axis=(0, 1))


def jax_chains(xp: Any, positions: Any, *data: Any) -> Any:
    """`examples/sampler.py` in JAX's words."""
    import jax

    density = partial(sampler.log_posterior, data=data, xp=xp, special=jax.scipy.special)
    step_sizes = xp.asarray(sampler.STEP_SIZES, xp.float32)

    def energy(position: Any, momentum: Any) -> Any:
        return (momentum**2).sum() / 2 - density(position)

    def leapfrog(state: Any, _: None) -> Any:
        position = state[0] + step_sizes * state[1] / 2
        momentum = state[1] + step_sizes * jax.grad(density)(position)
        return (position + step_sizes * momentum / 2, momentum), None

    def draw(position: Any, keys: Any) -> Any:
        start = position, jax.random.normal(keys[0], (2,), xp.float32)
        end = jax.lax.scan(leapfrog, start, length=sampler.LEAPFROG_STEPS)[0]
        moves = xp.log(jax.random.uniform(keys[1], (), xp.float32)) < energy(*start) - energy(*end)
        position = xp.where(moves, end[0], position)
        return position, position

    keys = jax.random.split(jax.random.key(0), (len(positions), sampler.DRAWS_PER_ROUND, 2))
    return jax.vmap(partial(jax.lax.scan, draw))(positions, keys)[1].mean(axis=(0, 1))


def sampler_inputs(chains: int) -> list[np.ndarray]:
    return [np.tile(np.float32([-1.8, 2.7]), (chains, 1)), *sampler.simulate(0)]  # type: ignore[arg-type]


def _case(
    name: str, inputs: Callable[[], Sequence[Any]], form: Form, ours: Form | None = None, tolerance: float = 1e-4
) -> Case:
    forms = {"clarrays": jitted(ours or form), "cupy": [], "torch": [], "numpy": []}
    return Case(name, inputs, form, forms, target=0.9, rival="jax", tolerance=tolerance, checks_all=True)


def cases() -> list[Case]:
    return [
        *(
            _case(
                f"gradient of an LSTM, 200 steps, batch {batch}, {width} wide",
                partial(lstm_inputs, 200, batch, width),
                lstm_gradient,
            )
            for batch, width in [(32, 128), (60, 500)]
        ),
        _case("sampler, 1000 chains, 50 draws", partial(sampler_inputs, 1000), jax_chains, our_chains, 0.02),
        *(
            _case(
                f"per-example gradients of an MLP, batch {batch}, {'-'.join(map(str, widths))}",
                partial(programs.mlp_inputs, batch, widths),
                per_example_gradients,
            )
            for batch, widths in [(128, (784, 256, 128, 10)), (1000, (60, 100, 100, 10))]
        ),
        _case(
            "200 × 200 Hessian of a logistic loss, 5000 samples",
            partial(randoms, (200,), (5000, 200)),
            partial(hessian, logistic_loss),
        ),
        _case("200 × 200 Hessian of Rosenbrock's function", partial(randoms, (200,)), partial(hessian, rosenbrock)),
        *(
            _case(
                f"1000 pendulums, {steps:,} steps",
                partial(randoms, (1000,)),
                partial(pendulums, steps=steps),
                None,
                1e-3,
            )
            for steps in (10, 10_000)
        ),
    ]
