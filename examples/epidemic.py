"""Fits a model of an epidemic to the counts of many towns at once, by the gradient of their simulation.

Each town has its own rate of infection, and all share one rate of recovery. The code is written for one town. `vmap`
runs all of them, and the whole simulation becomes one kernel, as does its gradient. The data are simulated.
"""

import argparse
import sys

import numpy as np

import clarrays as ca
from clarrays import CLArray

DAYS, STEPS_IN_A_DAY = 60, 4
TRUE_RECOVERY, NOISE = 0.1, 0.05

Logs = dict[str, CLArray]  # of the rates, which keeps those positive


def infected(infection: CLArray, recovery: CLArray) -> CLArray:
    """The share of one town that is infected at the end of each day, by the classical Runge-Kutta method."""
    h = 1 / STEPS_IN_A_DAY

    def slope(shares: CLArray) -> CLArray:
        new_cases = infection * shares[0] * shares[1]
        return ca.stack([-new_cases, new_cases - recovery * shares[1]])

    def step(shares: CLArray, _: None) -> tuple[CLArray, CLArray]:
        first = slope(shares)
        second = slope(shares + h / 2 * first)
        third = slope(shares + h / 2 * second)
        shares = shares + h / 6 * (first + 2 * second + 2 * third + slope(shares + h * third))
        return shares, shares[1]

    history: CLArray = ca.scan(step, ca.asarray([0.99, 0.01], ca.float32), length=DAYS * STEPS_IN_A_DAY)[1]
    return history[STEPS_IN_A_DAY - 1 :: STEPS_IN_A_DAY]


all_towns = ca.vmap(infected, in_axes=(0, None))


def loss(logs: Logs, counts: CLArray) -> CLArray:
    return (ca.log(all_towns(ca.exp(logs["infection"]), ca.exp(logs["recovery"])) / counts) ** 2).mean()


@ca.jit
def descend(logs: Logs, counts: CLArray) -> tuple[Logs, CLArray]:
    """A town's own rate has only its share of the mean loss, so its step is that many times longer."""
    value, slopes = ca.value_and_grad(loss)(logs, counts)
    steps = {"infection": 0.1 * len(counts), "recovery": 0.05}
    return {name: x - steps[name] * slopes[name] for name, x in logs.items()}, value


def simulate(towns: int, seed: int) -> tuple[CLArray, CLArray]:
    """The true rates of infection, and the noisy counts."""
    rng = ca.random.default_rng(seed)
    infection = 0.2 + 0.3 * rng.random(towns, ca.float32)
    counts = all_towns(infection, ca.asarray(TRUE_RECOVERY, ca.float32))
    return infection, counts * ca.exp(NOISE * rng.standard_normal(counts.shape, ca.float32))


def fit(counts: CLArray, steps: int) -> tuple[CLArray, float]:
    logs = {
        "infection": ca.full(len(counts), np.log(0.3), ca.float32),
        "recovery": ca.asarray(np.log(0.15), ca.float32),
    }
    for step in range(1, steps + 1):
        logs, value = descend(logs, counts)
        if step % 20 == 0:
            print(
                f"step {step:>4}/{steps}  loss {float(value):.5f}  recovery {float(ca.exp(logs['recovery'])):.4f}",
                flush=True,
            )
    return ca.exp(logs["infection"]), float(ca.exp(logs["recovery"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--towns", type=int, default=5000)
    parser.add_argument("--steps", type=int, default=100, help="of gradient descent")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if min(arguments.towns, arguments.steps) < 1:
        parser.error("--towns and --steps must be at least 1")
    print(f"device: {ca.default_device().name}", flush=True)
    truth, counts = simulate(arguments.towns, arguments.seed)
    infection, recovery = fit(counts, arguments.steps)
    error = float(abs(infection / truth - 1).mean())
    print(f"recovery {recovery:.4f}, truly {TRUE_RECOVERY}; the rates of infection are off by {error:.2%} on average")
    if error > 0.02 or abs(recovery / TRUE_RECOVERY - 1) > 0.02:
        sys.exit("The fit has not found the rates.")


if __name__ == "__main__":
    main()
