"""`clarrays.optimize`, against SciPy, NIST's certified regressions and finite differences."""

import re

import numpy as np
import pytest
import scipy.optimize
from helpers import DATA

import clarrays as ca
from clarrays import optimize

slow = pytest.mark.slow
TIMES = np.linspace(0, 4, 32)
NIST = {
    "Misra1a": lambda x, a, b: a * (1 - np.exp(-b * x)),
    "Chwirut2": lambda x, a, b, c: np.exp(-a * x) / (b + c * x),
    "Eckerle4": lambda x, a, b, c: a / b * np.exp(-0.5 * ((x - c) / b) ** 2),
    "Rat42": lambda x, a, b, c: a / (1 + np.exp(b - c * x)),
    "MGH09": lambda x, a, b, c, d: a * (x**2 + x * b) / (x**2 + x * c + d),
    "Kirby2": lambda x, a, b, c, d, e: (a + b * x + c * x**2) / (1 + d * x + e * x**2),
    "Lanczos3": lambda x, *b: sum(b[i] * np.exp(-b[i + 1] * x) for i in (0, 2, 4)),
    "Thurber": lambda x, *b: sum(b[i] * x**i for i in range(4)) / (1 + sum(b[3 + i] * x**i for i in (1, 2, 3))),
    "Gauss1": lambda x, *b: (
        b[0] * np.exp(-b[1] * x) + sum(b[i] * np.exp(-((x - b[i + 1]) ** 2) / b[i + 2] ** 2) for i in (2, 5))
    ),
}


def decay(t, height, rate, floor):
    return height * np.exp(-rate * t) + floor


def decays(rng, count, dtype="float64"):
    return (decay(TIMES, *rng.uniform(1, 2, (3, count, 1))) + rng.normal(0, 0.02, (count, 32))).astype(dtype)


def rosenbrock(x, target=1.0):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (target - x[:-1]) ** 2).sum()


def close(actual, expected, rtol, atol=0.0):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol, atol)


def differences(f, x, step=1e-5):
    return np.stack([(f(x + step * unit) - f(x - step * unit)) / (2 * step) for unit in np.eye(len(x))], -1)


def exact_fit(residuals, start, **options):
    return scipy.optimize.least_squares(residuals, start, "cs", ftol=None, xtol=1e-15, gtol=None, **options).x


@pytest.mark.parametrize(
    ("error", "words", "options"),
    [
        (NotImplementedError, "jac_sparsity", {"jac_sparsity": np.eye(2)}),
        (NotImplementedError, "x_scale", {"x_scale": [1, 2]}),
        (NotImplementedError, "callback", {"callback": print}),
        (ValueError, "loss", {"loss": "l3"}),
        (ValueError, "lower bound", {"bounds": (2, 0)}),
        (ValueError, "each of the 2", {"bounds": ([0, 0, 0], 2)}),
        (ValueError, "neither bounds", {"bounds": (0, 2), "method": "lm"}),
        (ValueError, "jac must return", {"jac": lambda x: x}),
    ],
)
def test_least_squares_refuses(error, words, options):
    with pytest.raises(error, match=words):
        optimize.least_squares(lambda x: x - 1, np.ones(2, "float32"), **options)


@pytest.mark.parametrize(
    ("error", "words", "options"),
    [
        (NotImplementedError, "Powell", {"method": "Powell"}),
        (NotImplementedError, "constraints", {"constraints": [{"type": "eq"}]}),
        (NotImplementedError, "eps", {"options": {"eps": 1e-3}}),
        (ValueError, "no bounds", {"method": "BFGS", "bounds": [(0, 1)] * 2}),
        (ValueError, "lower bound", {"bounds": [(1, 0)] * 2}),
        (ValueError, "c1", {"options": {"c1": 0.95}}),
    ],
)
def test_minimize_refuses(error, words, options):
    with pytest.raises(error, match=words):
        optimize.minimize(rosenbrock, np.ones(2, "float32"), **options)


@slow
@pytest.mark.skipif(not (DATA / "nist").exists(), reason="set CLARRAYS_TEST_DATA to a folder with NIST's regressions")
@pytest.mark.parametrize("name", NIST)
def test_certified_regressions(name):
    lines = (DATA / "nist" / f"{name}.dat").read_text().splitlines()
    *starts, certified, deviations = np.loadtxt([x.split("=")[1] for x in lines if re.match(r" *b\d+ =", x)]).T
    y, x = np.loadtxt(lines[60:]).T
    for start in starts:
        popt, pcov = optimize.curve_fit(NIST[name], x, y, start, ftol=1e-15, xtol=1e-15, gtol=1e-15)
        close(popt, certified, 1e-6)
        close(np.diag(pcov.get()) ** 0.5, deviations, 1e-5)


@slow
def test_a_batch_of_fits_is_one_loop_kernel_and_nan_spoils_no_other(rng, each_form):
    data, times = decays(rng, 3001, "float32"), TIMES.astype("float32")
    data[7, 3] = np.nan
    with ca.profile() as p:
        popt, pcov, _, _, ier = ca.jit(ca.vmap(lambda y: optimize.curve_fit(decay, times, y, full_output=True)))(data)
    assert not p.stepwise_loops and popt.dtype == ca.float32
    assert np.flatnonzero(ier.get() <= 0).tolist() == [7] and np.isnan(popt.get()[7]).all()
    for i in range(0, 3001, 300):
        expected = scipy.optimize.curve_fit(decay, times, data[i])
        close(popt.get()[i], expected[0], 1e-4)
        close(pcov.get()[i], expected[1], 2e-3, 1e-8)


@slow
def test_errors_of_the_data_and_missing_points(rng):
    (y,), sigma = decays(rng, 1), rng.uniform(0.01, 0.05, 32)
    holed = np.where(np.arange(32) % 5, y, np.nan)
    for data, options in [
        (holed, {"sigma": sigma, "nan_policy": "omit"}),
        (y, {"sigma": np.diag(sigma**2) + 1e-4, "absolute_sigma": True}),
    ]:
        expected = scipy.optimize.curve_fit(decay, TIMES, data, **options)
        popt, pcov = optimize.curve_fit(decay, TIMES, data, **options)
        close(popt, expected[0], 1e-5)
        close(pcov, expected[1], 1e-3)
    with pytest.raises(ValueError, match="infs or NaNs"):
        optimize.curve_fit(decay, TIMES, holed)


@slow
def test_a_robust_fit_with_an_active_bound(rng):
    (y,) = decays(rng, 1)
    y[::7] += 1
    options = {"bounds": (0, [5, 0.9, 5]), "loss": "soft_l1", "f_scale": 0.05, "args": (y,), "ftol": 1e-14}
    ours, theirs = (
        module.least_squares(lambda p, y: decay(TIMES, *p) - y, [1, 0.5, 1], **options)
        for module in (optimize, scipy.optimize)
    )
    assert ours.success and ours.active_mask.tolist() == [0, 1, 0]
    for name in ("x", "cost", "fun", "jac", "grad"):
        close(ours[name], theirs[name], 1e-4, 1e-5)


@slow
def test_failures_are_reported():
    def fit(sign, start):
        sign = ca.asarray(sign)
        return optimize.least_squares(lambda x: ca.log(x) - 3, [start], lambda x: sign / x, max_nfev=30)

    close(fit(1.0, 1.0).x, np.exp(3), 1e-8)
    assert not fit(-1.0, 1.0).success and "do not match" in fit(-1.0, 1.0).message
    assert fit(1e3, 1.0).status <= 0
    with pytest.raises(ValueError, match="not finite"):
        fit(1.0, -1.0)


@slow
def test_a_minimum_at_which_the_jacobian_vanishes():
    fit = optimize.least_squares(lambda x: x * x + 1, [3.0])
    assert fit.success and abs(fit.x[0]) < 1e-6


@slow
def test_a_fit_differentiates_through_its_optimum(rng):
    """The residuals are large, so Gauss and Newton's Hessian would not do. One bound is active, and moves."""
    y = decays(rng, 1)[0] + 0.3 * np.sin(3 * TIMES)

    def problem(theta):
        return lambda p: decay(TIMES ** theta[0], *p) - y * theta[1], (-9, [9, 9, theta[2]])

    def ours(theta):
        residuals, bounds = problem(theta)
        fit = optimize.least_squares(residuals, [1, 1, 0], bounds=bounds, ftol=1e-15)
        return fit.x[:2] + fit.cost

    def theirs(theta):
        residuals, _ = problem(theta)
        x = exact_fit(lambda p: residuals([*p, theta[2]]), [1, 1])
        return x + (residuals([*x, theta[2]]) ** 2).sum() / 2

    theta = np.array([1.1, 0.9, 0.5])
    expected = differences(theirs, theta, 1e-3)
    close(ca.jit(ca.jacrev(ours))(theta), expected, 1e-4)
    close(ca.jit(ca.jacfwd(ours))(theta), expected, 1e-4)


@slow
def test_second_derivatives_and_a_shared_gradient_beside_nan():
    def logarithm(scale, y):
        fit = optimize.least_squares(lambda x: ca.exp(x) - scale * y, 0.0)
        return ca.where(fit.success, fit.x[0], 0)

    slope = ca.grad(lambda scale: ca.vmap(logarithm, (None, 0))(scale, ca.asarray([1, np.nan, 3])).sum())
    close(ca.jit(slope)(ca.asarray(2.0)), 1, 1e-7)
    close(ca.jit(ca.grad(ca.grad(logarithm)))(ca.asarray(2.0), 3.0), -0.25, 1e-7)


@slow
@pytest.mark.parametrize("mode", [ca.jacfwd, ca.jacrev])
def test_a_failure_has_no_derivative(mode):
    def logarithms(y):
        """The second needs more evaluations than it gets."""
        fit = optimize.least_squares(lambda x: ca.exp(x) - y, 0.0, max_nfev=9)
        popt, _ = optimize.curve_fit(lambda _, x: ca.exp(x), None, y, [0.0], max_nfev=9)
        return ca.stack([fit.x[0], popt[0], ca.where(fit.success, popt[0] + fit.x[0], 0)])

    slopes = ca.jit(ca.vmap(mode(logarithms)))(ca.asarray([[2], [1e9]], "float32"))
    close(slopes[..., 0], [[0.5, 0.5, 1], [np.nan, np.nan, 0]], 1e-5)


@slow
def test_bounds_across_a_narrow_valley_give_no_early_success(rng):
    times = TIMES.astype("float32")

    def peak(p):
        return p[0] * np.exp(-(((times - p[1]) / p[2]) ** 2)) + p[3] + p[4] * times

    true = rng.uniform(0.3, 3, (300, 5))
    lower = true * rng.uniform(0.1, 1.2, true.shape)
    upper = lower + rng.uniform(0.2, 3, true.shape)
    data = np.array(list(map(peak, true))) + rng.normal(0, 0.01, (300, 32))
    data, lower, upper = (x.astype("float32") for x in (data, lower, upper))

    def fit(y, lower, upper):
        return optimize.least_squares(lambda p: peak(p) - y, (lower + upper) / 2, bounds=(lower, upper))

    with ca.profile() as profile:
        found = ca.jit(ca.vmap(fit))(data, lower, upper)
    assert found.success.all() and not profile.stepwise_loops
    for x, y, *bounds in zip(*(each.astype(float) for each in (found.x.get(), data, lower, upper)), strict=True):
        best = scipy.optimize.least_squares(lambda p, y: peak(p) - y, x, "cs", bounds, gtol=1e-14, args=(y,))
        assert ((peak(x) - y) ** 2).sum() / 2 < best.cost * (1 + 1e-4)


@slow
@pytest.mark.parametrize("options", [{}, {"bounds": [(None, 0.5), (-2, 2), (0, None)]}], ids=["BFGS", "L-BFGS-B"])
def test_a_batch_of_minimisations_in_float32(rng, basic_device, options):
    starts = rng.uniform(-1, 2, (501, 3)).astype("float32")
    starts[5] = np.nan
    with ca.profile() as p:
        found = ca.vmap(lambda start: optimize.minimize(rosenbrock, start, **options))(ca.asarray(starts))
    assert not p.stepwise_loops
    assert np.flatnonzero(~found.success.get()).tolist() == [5] and "not finite" in found.message[5]
    expected = scipy.optimize.minimize(rosenbrock, np.zeros(3), jac=scipy.optimize.rosen_der, tol=1e-12, **options).x
    close(np.delete(found.x.get(), 5, 0), np.tile(expected, (500, 1)), 0, 2e-3)


@slow
def test_thousands_of_bounded_parameters_and_their_gradient(rng):
    signal, stiffness = rng.normal(size=3000), rng.uniform(1, 10, 3000)

    def energy(x, weight):
        excess = x.mean() - 0.2
        value = (stiffness * (x - signal) ** 2).sum() / 2 + 1500 * weight * excess**2
        return value, stiffness * (x - signal) + weight * excess

    def total(module, weight):
        options = {"ftol": 0, "gtol": 1e-6}
        found = module.minimize(energy, np.zeros(3000), weight, jac=True, bounds=[(0, 1)] * 3000, options=options)
        return found.x.sum(), found

    (_, found), slope = ca.value_and_grad(lambda w: total(optimize, w), has_aux=True)(ca.asarray(2.0))
    assert found.success
    close(found.x, total(scipy.optimize, 2.0)[1].x, 0, 1e-5)
    close(slope, (total(scipy.optimize, 2.005)[0] - total(scipy.optimize, 1.995)[0]) / 0.01, 5e-3)


@slow
def test_extreme_units_give_no_false_success():
    t = ca.asarray(TIMES, "float32")

    def fit(unit):
        unit = ca.asarray([unit], "float32")
        return optimize.least_squares(lambda x: ca.exp(-x / unit * t) - ca.exp(-2 * t), 0.3 * unit)

    assert fit(1e-13).x.item() / 1e-13 == pytest.approx(2, rel=1e-4)
    assert not fit(1e23).success


@slow
def test_a_model_may_be_nan_in_a_branch_that_is_not_taken():
    y = 3 * np.sqrt(np.maximum(TIMES - 1.1, 0))
    found, _ = optimize.curve_fit(lambda t, a, s: ca.where(t > s, a * ca.sqrt(t - s), 0), TIMES, y, [2, 1.05])
    np.testing.assert_allclose(found.get(), [3, 1.1], rtol=1e-4)


@slow
def test_a_steep_parameter_does_not_make_another_pass_for_flat():
    found = optimize.minimize(lambda x: x[0] + 1e12 * x[0] ** 4 + (x[1] - 1) ** 2, ca.full(2, -2, "float32"))
    assert not found.success or found.x[1].item() == pytest.approx(1, abs=1e-3)


@slow
def test_tiny_steps_beside_a_steep_parameter_do_not_meet_ftol():
    found = optimize.minimize(lambda x: 1e30 * x[0] ** 4 + (x[1] - 1) ** 2, [-2.0, -2.0], method="L-BFGS-B")
    assert not found.success or found.x[1].item() == pytest.approx(1, abs=1e-3)


@slow
def test_a_search_that_is_cut_short_does_not_meet_ftol():
    found = optimize.minimize(lambda x: 1e20 * x[0] ** 2 + (x[1] - 1) ** 2, [-2.0, -2.0], method="L-BFGS-B")
    assert not found.success or found.x[1].item() == pytest.approx(1, abs=1e-3)
