"""Draws from a Dirichlet distribution, then recovers its concentrations by gradient ascent, in float32."""

import argparse

import numpy as np

import clarrays as ca
from clarrays import CLArray
from clarrays.special import gammaln

TRUE_CONCENTRATIONS = (0.4, 1.0, 2.5, 6.0, 15.0)
LEARNING_RATE, MOMENTUM = 0.05, 0.9


def log_likelihood(log_concentrations: CLArray, mean_logs: CLArray) -> CLArray:
    """For each sample, on average. The samples enter only through the mean of their logarithms."""
    alpha = ca.exp(log_concentrations)
    return gammaln(alpha.sum()) - gammaln(alpha).sum() + ((alpha - 1) * mean_logs).sum()


@ca.jit
def ascend(position: CLArray, velocity: CLArray, mean_logs: CLArray) -> CLArray:
    value, gradient = ca.value_and_grad(log_likelihood)(position, mean_logs)
    velocity *= MOMENTUM
    velocity += gradient
    position += LEARNING_RATE * velocity
    return value


def fit(samples: CLArray, steps: int) -> CLArray:
    """The concentrations under which the rows of `samples` are likeliest."""
    mean_logs = ca.log(samples).mean(axis=0)
    position, velocity = ca.zeros_like(mean_logs), ca.zeros_like(mean_logs)
    for step in range(1, steps + 1):
        value = ascend(position, velocity, mean_logs)
        if step % 100 == 0:
            print(f"step {step:>4}/{steps}  log-likelihood {float(value):.5f}", flush=True)
    return ca.exp(position)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"device: {ca.default_device().name}", flush=True)
    samples = np.random.default_rng(arguments.seed).dirichlet(TRUE_CONCENTRATIONS, arguments.samples)
    fitted = fit(ca.asarray(samples, ca.float32), arguments.steps)
    print(f"true:   {np.array(TRUE_CONCENTRATIONS)}\nfitted: {fitted.round(3)}")


if __name__ == "__main__":
    main()
