"""Simulations and filters, whose steps are small, under `jit`. JAX runs each with plain and with unrolled scans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

import clarrays as ca
from benchmarks.cases_transforms import against_jax, transforms
from benchmarks.harness import Case, Form, randoms
from examples import sampler

_generator = cache(ca.random.default_rng)


def oscillator(xp: Any, state: Any, damping: Any, steps: int) -> Any:
    """Van der Pol's, by the classical Runge-Kutta method."""

    def slope(y: Any) -> Any:
        return xp.stack([y[1], damping * (1 - y[0] ** 2) * y[1] - y[0]])

    def step(y: Any, _: None) -> Any:
        first = slope(y)
        second = slope(y + 0.005 * first)
        third = slope(y + 0.005 * second)
        return y + 0.01 / 6 * (first + 2 * second + 2 * third + slope(y + 0.01 * third)), None

    return transforms(xp).scan(step, state, length=steps)[0]


def oscillators(xp: Any, states: Any, dampings: Any, steps: int = 1000) -> Any:
    return transforms(xp).vmap(partial(oscillator, xp, steps=steps), (0, 0 if dampings.ndim else None))(
        states, dampings
    )


def oscillators_gradient(xp: Any, states: Any, dampings: Any) -> Any:
    return transforms(xp).grad(lambda x: (oscillators(xp, states, x) ** 2).sum())(dampings)


def our_paths(xp: Any, prices: Any) -> Any:
    """The mean, which the two libraries' different random numbers agree on."""
    rng = _generator(0)

    def step(prices: Any, _: None) -> Any:
        return prices * ca.exp(1e-4 + 0.01 * rng.standard_normal(prices.shape, ca.float32)), None

    return ca.scan(step, prices, length=250)[0].mean()


def jax_paths(xp: Any, prices: Any) -> Any:
    import jax

    def step(prices: Any, key: Any) -> Any:
        return prices * xp.exp(1e-4 + 0.01 * jax.random.normal(key, prices.shape, xp.float32)), None

    return transforms(xp).scan(step, prices, jax.random.split(jax.random.key(0), 250))[0].mean()


def envelope(xp: Any, samples: Any) -> Any:
    """It rises faster than it falls, so it is no linear filter."""

    def step(level: Any, x: Any) -> Any:
        level = xp.maximum(0.99 * level + 0.01 * x, 0.5 * level + 0.5 * x)
        return level, level

    return transforms(xp).scan(step, xp.zeros_like(samples[0]), samples)[1]


def escape_times(xp: Any, points: Any) -> Any:
    """Their mean, as rounding decides a few of them."""

    def count(point: Any) -> Any:
        a, b = 3 * point[0] - 1.25, 2.4 * point[1] - 0.6

        def step(state: Any) -> Any:
            x, y, steps = state
            return x * x - y * y + a, 2 * x * y + b, steps + 1

        start = a, b, xp.zeros((), xp.int32)
        return transforms(xp).while_loop(lambda s: (s[2] < 150) & (s[0] * s[0] + s[1] * s[1] < 4), step, start)[2]

    return transforms(xp).vmap(count)(points).astype(xp.float32).mean()


def kalman_filter(xp: Any, measurements: Any, motion: Any, sensor: Any) -> Any:
    identity = xp.eye(4, dtype=xp.float32)

    def step(state: Any, z: Any) -> Any:
        x, p = motion @ state[0], motion @ state[1] @ motion.T + 0.01 * identity
        gain = p @ sensor.T @ xp.linalg.inv(sensor @ p @ sensor.T + identity[:2, :2])
        x = x + gain @ (z - sensor @ x)
        return (x, p - gain @ sensor @ p), x

    return transforms(xp).scan(step, (xp.zeros(4, xp.float32), identity), measurements)[1]


def kalman_filters(xp: Any, measurements: Any, *model: Any) -> Any:
    return transforms(xp).vmap(lambda own: kalman_filter(xp, own, *model))(measurements)


def tracking_inputs(*shape: int) -> list[np.ndarray]:
    return [
        *randoms((*shape, 2)),
        (np.eye(4) + 0.1 * np.eye(4, k=2)).astype(np.float32),
        np.eye(2, 4, dtype=np.float32),
    ]


def coupled_phases(xp: Any, phases: Any, frequencies: Any) -> Any:
    """Kuramoto's model."""

    def step(phases: Any, _: None) -> Any:
        sines, cosines = xp.sin(phases), xp.cos(phases)
        return phases + 0.01 * (frequencies + sines.mean() * cosines - cosines.mean() * sines), None

    return transforms(xp).scan(step, phases, length=1000)[0]


def rod(xp: Any, heat: Any) -> Any:
    def step(u: Any, _: None) -> Any:
        return u + 0.2 * (xp.roll(u, 1) - 2 * u + xp.roll(u, -1)), None

    return transforms(xp).scan(step, heat, length=1000)[0]


def rods(xp: Any, heat: Any) -> Any:
    return transforms(xp).vmap(partial(rod, xp))(heat)


def pendulums(xp: Any, angles: Any) -> Any:
    def step(state: Any, _: None) -> Any:
        speeds = state[1] - 0.001 * xp.sin(state[0])
        return (state[0] + 0.001 * speeds, speeds), None

    return transforms(xp).scan(step, (angles, xp.zeros_like(angles)), length=10_000)[0][0]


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
        end = transforms(xp).scan(leapfrog, start, length=sampler.LEAPFROG_STEPS)[0]
        moves = xp.log(jax.random.uniform(keys[1], (), xp.float32)) < energy(*start) - energy(*end)
        position = xp.where(moves, end[0], position)
        return position, position

    keys = jax.random.split(jax.random.key(0), (len(positions), sampler.DRAWS_PER_ROUND, 2))
    return jax.vmap(partial(transforms(xp).scan, draw))(positions, keys)[1].mean(axis=(0, 1))


def sampler_inputs(chains: int) -> list[np.ndarray]:
    return [np.tile(np.float32([-1.8, 2.7]), (chains, 1)), *sampler.simulate(0)]  # type: ignore[arg-type]


def rod_by_for(xp: Any, u: Any) -> Any:
    u = u * 1
    for _ in range(1000):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def rod_by_scan(xp: Any, u: Any) -> Any:
    def step(u: Any, _: None) -> Any:
        return u.at[1:-1].add(0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])), None

    return transforms(xp).scan(step, u, length=1000)[0]


def decay_by_for(xp: Any, x: Any) -> Any:
    y = xp.zeros_like(x)
    for i in range(len(x)):
        y[i] = 0.9 * y[i - 1] + x[i]
    return y


def decay_by_scan(xp: Any, x: Any) -> Any:
    return transforms(xp).scan(lambda y, x: (0.9 * y + x,) * 2, xp.zeros_like(x[0]), x)[1]


def _case(
    name: str, inputs: Callable[[], Sequence[Any]], form: Form, ours: Form | None = None, tolerance: float = 1e-3
) -> Case:
    return against_jax(name, inputs, form, ours, tolerance, target=2, has_scan=form is not escape_times)


def cases() -> list[Case]:
    ode = "two-variable ODEs, 1000 RK4 steps"
    return [
        _case(f"20,000 {ode}", partial(randoms, (20_000, 2), (20_000,)), oscillators),
        _case(f"gradient of 5000 {ode}", partial(randoms, (5000, 2), (5000,)), oscillators_gradient),
        _case("the same, for one shared parameter", partial(randoms, (5000, 2), ()), oscillators_gradient),
        _case("200,000 random paths of 250 steps", lambda: [np.ones(200_000, np.float32)], jax_paths, our_paths, 0.01),
        _case("a recurrence over 4000 samples of 64 channels", partial(randoms, (4000, 64)), envelope),
        _case("a million while_loops of up to 150 steps", partial(randoms, (1_000_000, 2)), escape_times),
        _case("a Kalman filter with 4 × 4 matrices, 1000 steps", partial(tracking_inputs, 1000), kalman_filter),
        _case("3000 such filters, 200 steps", partial(tracking_inputs, 3000, 200), kalman_filters),
        _case("24 coupled phases, 1000 steps", partial(randoms, (24,), (24,)), coupled_phases),
        _case("a stencil on 700 points, 1000 steps", partial(randoms, (700,)), rod),
        _case("500 stencils on 200 points, 1000 steps", partial(randoms, (500, 200)), rods),
        _case("1000 pendulums, 10,000 steps", partial(randoms, (1000,)), pendulums),
        _case("1000 heat steps in a `for`", partial(randoms, (1000,)), rod_by_scan, rod_by_for),
        _case("a recurrence of 1000 in a `for`", partial(randoms, (1000,)), decay_by_scan, decay_by_for),
        _case("sampler, 1000 chains, 50 draws", partial(sampler_inputs, 1000), jax_chains, our_chains, 0.02),
    ]
