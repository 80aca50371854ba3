"""Fits a hierarchical beta-binomial model by Hamiltonian Monte Carlo, and checks the posterior against quadrature.

Each of many groups has its own rate of success, drawn from Beta(a, b). With those rates integrated out, two parameters
are left: the log-odds log(a / b), and the log-concentration log(a + b). The code is written for one chain, and `vmap`
runs all of them at once. The data are simulated.
"""

import argparse
import sys
from typing import Any

import numpy as np
import scipy.special

import clarrays as ca
from clarrays import CLArray

GROUPS, TRUE_A, TRUE_B = 70, 2.4, 14.0
STEP_SIZES, LEAPFROG_STEPS = (0.03, 0.1), 10  # a step for each parameter, of about a third of its spread
DRAWS_PER_ROUND = 50

Data = tuple[Any, Any]  # the successes and the trials of each group


def simulate(seed: int) -> Data:
    rng = np.random.default_rng(seed)
    trials = rng.integers(10, 50, GROUPS)
    return rng.binomial(trials, rng.beta(TRUE_A, TRUE_B, GROUPS)).astype(np.float32), trials.astype(np.float32)


def log_posterior(position: Any, data: Data, xp: Any = ca, special: Any = ca.special) -> Any:
    """Up to a constant, under the prior (a + b) ** -2.5. `xp` and `special` may be NumPy's and SciPy's."""
    successes, trials = data
    total = xp.exp(position[1])
    a, b, gammaln = total * special.expit(position[0]), total * special.expit(-position[0]), special.gammaln
    likelihood = (gammaln(a + successes) + gammaln(b + trials - successes) - gammaln(total + trials)).sum()
    normaliser = gammaln(a) + gammaln(b) - gammaln(total)
    return likelihood - len(trials) * normaliser + xp.log(a * b) - 2.5 * position[1]


def run_chain(position: CLArray, data: Data, rng: ca.random.Generator) -> tuple[CLArray, tuple[CLArray, CLArray]]:
    """One round of one chain: where it ends, its draws, and whether each was a move."""
    step_sizes, slope = ca.asarray(STEP_SIZES, ca.float32), ca.grad(log_posterior)

    def energy(position: CLArray, momentum: CLArray) -> CLArray:
        return (momentum**2).sum() / 2 - log_posterior(position, data)

    def leapfrog(state: tuple[CLArray, CLArray], _: None) -> tuple[tuple[CLArray, CLArray], None]:
        position, momentum = state
        position += step_sizes * momentum / 2
        momentum += step_sizes * slope(position, data)
        position += step_sizes * momentum / 2
        return state, None

    def draw(position: CLArray, _: None) -> tuple[CLArray, tuple[CLArray, CLArray]]:
        start = position, rng.standard_normal(2, ca.float32)
        end = ca.scan(leapfrog, start, length=LEAPFROG_STEPS)[0]
        moves = ca.log(rng.random(dtype=ca.float32)) < energy(*start) - energy(*end)
        position = ca.where(moves, end[0], position)
        return position, (position, moves)

    return ca.scan(draw, position, length=DRAWS_PER_ROUND)


run_chains = ca.jit(ca.vmap(run_chain, in_axes=(0, None, None)))


def sample(data: Data, chains: int, rounds: int, seed: int) -> CLArray:
    """Draws of the two parameters, as rows. A first round, in which the chains find the posterior, is left out."""
    rng, data, kept = ca.random.default_rng(seed), ca.tree.map(ca.asarray, data), []
    positions = ca.asarray([-2, 2], ca.float32) + 0.2 * rng.standard_normal((chains, 2), ca.float32)
    for number in range(rounds + 1):
        positions, (draws, moves) = run_chains(positions, data, rng)
        kept.append(draws.reshape(-1, 2))
        stage = f"round {number:>2}/{rounds}" if number else "warm-up"
        print(f"{stage:<12} accepted {float(moves.mean()):.1%}  mean {kept[-1].mean(axis=0).round(3)}", flush=True)
    return ca.concatenate(kept[1:])


def quadrature(data: Data) -> tuple[np.ndarray, np.ndarray]:
    """The posterior's means and standard deviations, from a grid, with NumPy and SciPy in float64."""
    grid = np.stack(np.meshgrid(np.linspace(-3, -0.5, 60), np.linspace(0, 8, 120)), axis=-1).reshape(-1, 2)
    logs = [log_posterior(position, data, np, scipy.special) for position in grid]
    weights = scipy.special.softmax(logs)
    means = weights @ grid
    return means, np.sqrt(weights @ (grid - means) ** 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chains", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=6, help=f"of {DRAWS_PER_ROUND} draws in each chain")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if min(arguments.chains, arguments.rounds) < 1:
        parser.error("--chains and --rounds must be at least 1")
    print(f"device: {ca.default_device().name}", flush=True)
    data = simulate(arguments.seed)
    draws = sample(data, arguments.chains, arguments.rounds, arguments.seed)
    found, exact = np.stack([draws.mean(axis=0).get(), draws.std(axis=0).get()]), np.stack(quadrature(data))
    print(f"\n{'':<18} {'sampled':>16} {'quadrature':>16}")
    for which, name in enumerate(["log-odds", "log-concentration"]):
        print(f"{name:<18}", *(f"{mean:>8.3f} ± {spread:.3f}" for mean, spread in (found[:, which], exact[:, which])))
    # Six standard errors, if every fifth draw is independent.
    if (abs(found - exact) > 6 * exact[1] / np.sqrt(len(draws) / 5)).any():
        sys.exit("The draws do not match the posterior.")
    print("The draws match the posterior.")


if __name__ == "__main__":
    main()
