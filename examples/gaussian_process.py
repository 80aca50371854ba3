"""Fits a Gaussian process to scikit-learn's diabetes data, by the gradient of its marginal likelihood.

The kernel has a variance, a length for each of the ten features, and noise. SciPy's L-BFGS proposes their logarithms,
and the device computes the likelihood and its gradient through a Cholesky factorisation.
"""

import argparse
import math
import sys
import warnings

import numpy as np
from scipy.optimize import minimize
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import clarrays as ca
from clarrays import CLArray

BOUNDS = (1e-2, 1e3)  # of every parameter


def load(samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The features and the targets, each scaled to a variance of one."""
    x, y = (part[:samples] for part in load_diabetes(return_X_y=True))
    return (x - x.mean(axis=0)) / x.std(axis=0), (y - y.mean()) / y.std()


@ca.jit
@ca.value_and_grad
def negative_log_likelihood(logarithms: CLArray, x: CLArray, y: CLArray) -> CLArray:
    parameters = ca.exp(logarithms)
    variance, scaled, noise = parameters[0], x / parameters[1:-1], parameters[-1]
    distances = ((scaled[:, None] - scaled) ** 2).sum(axis=2)
    factor = ca.linalg.cholesky(variance * ca.exp(-distances / 2) + noise * ca.eye(len(x)))
    whitened = ca.linalg.solve_triangular(factor, y, lower=True)
    return whitened @ whitened / 2 + ca.log(factor.diagonal()).sum() + len(x) / 2 * math.log(2 * math.pi)


def fit(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """The likeliest parameters, and their log-likelihood."""
    data, values = (ca.asarray(x, float), ca.asarray(y, float)), []

    def objective(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = negative_log_likelihood(ca.asarray(logarithms, float), *data)
        values.append(float(value))
        if len(values) % 10 == 1:
            print(f"evaluation {len(values):>3}  log-likelihood {-values[-1]:.4f}", flush=True)
        return values[-1], gradient.get().astype(float)

    count = x.shape[1] + 2
    best = minimize(objective, np.zeros(count), method="L-BFGS-B", jac=True, bounds=[np.log(BOUNDS)] * count)
    return np.exp(best.x), -best.fun


def reference(x: np.ndarray, y: np.ndarray) -> float:
    """The log-likelihood that scikit-learn reaches, on the host."""
    smooth = kernels.ConstantKernel(1, BOUNDS) * kernels.RBF(np.ones(x.shape[1]), BOUNDS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a feature that does not matter has a length at its bound
        model = GaussianProcessRegressor(smooth + kernels.WhiteKernel(1, BOUNDS), alpha=0).fit(x, y)
    return float(model.log_marginal_likelihood_value_)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--samples", type=int, default=442, help="how many of the 442 patients to use")
    arguments = parser.parse_args()
    if arguments.samples < 10:
        parser.error("--samples must be at least 10")
    print(f"device: {ca.default_device().name}", flush=True)
    x, y = load(arguments.samples)
    parameters, likelihood = fit(x, y)
    lengths = ", ".join(
        f"{name} {length:.3g}" for name, length in zip(load_diabetes().feature_names, parameters[1:-1], strict=True)
    )
    print(f"variance {parameters[0]:.3f}, noise {parameters[-1]:.3f}\nlengths: {lengths}", flush=True)
    expected = reference(x, y)
    print(f"log-likelihood: {likelihood:.4f} here, {expected:.4f} in scikit-learn")
    if likelihood < expected - 0.05:
        sys.exit("The fit falls short of scikit-learn's.")


if __name__ == "__main__":
    main()
