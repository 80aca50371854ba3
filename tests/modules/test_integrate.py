"""`solve_ivp`, against SciPy and exact solutions."""

from functools import partial

import numpy as np
import pytest
from scipy import integrate as scipy_integrate

import clarrays as ca
from clarrays.integrate import solve_ivp

slow = pytest.mark.slow


def forced(t, y, mu):
    return [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0] + 0.1 * t]


def terminal(function, direction=0):
    function.terminal, function.direction = True, direction
    return function


def assert_as_scipy(fun, span, y0, **options):
    ours, theirs = solve_ivp(fun, span, y0, **options), scipy_integrate.solve_ivp(fun, span, y0, **options)
    assert (ours.status, ours.success, ours.nfev) == (theirs.status, theirs.success, theirs.nfev)
    np.testing.assert_allclose(ours.t.get(), theirs.t, rtol=1e-7)
    np.testing.assert_allclose(ours.y.get(), theirs.y, rtol=1e-6, atol=1e-8)
    return ours, theirs


@pytest.fixture
def doubles():
    if not ca.default_device().has_float64:
        pytest.skip("needs float64")


@slow
def test_steps_are_scipys(doubles):
    for span in (0, 10), (1, -0.5):
        ours, _ = assert_as_scipy(forced, span, [2.0, 0], args=(2.0,))
    assert ours.t_events is None and "end" in ours.message
    # More steps than one batch holds.
    assert len(assert_as_scipy(forced, (0, 10), [2.0, 0], args=(2.0,), max_step=0.007)[0].t) > 1024


@slow
def test_complex_states_at_given_times(doubles):
    options = {"method": "RK23", "t_eval": np.linspace(2, 0, 90), "first_step": 0.1, "atol": [1e-6, 1e-4]}
    assert_as_scipy(lambda t, y: 1j * t * y[::-1], (2, 0), [1j, 2], **options)


@slow
def test_the_first_event_in_its_direction_ends_the_solution(doubles):
    events = [terminal(lambda t, y, mu: y[0] + 1.001), terminal(lambda t, y, mu: y[0], 1)]
    events.append(terminal(lambda t, y, mu: y[0] + 1, -1))
    ours, theirs = assert_as_scipy(forced, (0, 10), [2.0, 0], args=(2.0,), events=events)
    assert [x.shape for x in ours.t_events] == [(0,), (0,), (1,)]
    np.testing.assert_allclose(ours.y_events[2].get(), theirs.y_events[2], rtol=1e-8)


@slow
def test_a_stiff_system_in_single_precision(basic_device):
    def robertson(t, y):
        first, second, third = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [second - first, first - second - third, third]

    problem = {"fun": robertson, "t_span": (0, 1e5), "y0": [1, 0, 0], "t_eval": np.logspace(-2, 5, 15)}
    ours = solve_ivp(**problem, method="Rodas4", rtol=1e-4, atol=1e-9)
    exact = scipy_integrate.solve_ivp(**problem, method="LSODA", rtol=1e-10, atol=1e-14)
    assert ours.success and ours.njev < 200 and ours.y.dtype == np.float32
    np.testing.assert_allclose(ours.y.get(), exact.y, rtol=1e-3, atol=1e-8)


def batch_of_powers(rates, scale, **options):
    """y = 1 / (1 - scale √rate t). A negative rate gives NaN, and a large one a pole."""

    def solve(rate):
        y0 = ca.ones(1, rate.dtype)
        return solve_ivp(lambda t, y: scale * ca.sqrt(rate) * y * y, (0, 1), y0, t_eval=[0, 0.25, 1], **options)

    return ca.vmap(solve)(rates)


def rates_with_failures():
    rates = np.linspace(0.01, 0.5, 300, dtype=np.float32)
    rates[[7, 200]] = -1, 4
    return rates, (rates > 0) & (rates < 1)


@slow
def test_systems_of_a_batch_fail_alone_in_one_kernel(each_form):
    rates, is_good = rates_with_failures()
    with ca.profile() as p:
        result = ca.jit(lambda x: batch_of_powers(x, 1, rtol=2e-5))(rates)
    assert not p.stepwise_loops and len(p.kernels) < 40
    assert result.success.tolist() == is_good.tolist() and result.nfev.max() < 3000
    y = result.y.get()[:, 0]
    np.testing.assert_allclose(y[is_good], 1 / (1 - np.sqrt(rates[is_good, None]) * [0, 0.25, 1]), rtol=3e-4)
    np.testing.assert_allclose(y[[7, 200]], [[1, np.nan, np.nan], [1, 2, np.nan]], rtol=3e-4)
    assert np.isnan(result.t.get()[200, 2]) and "not finite" in result.message


@slow
def test_failures_do_not_spoil_a_shared_gradient():
    rates, is_good = rates_with_failures()

    def loss(scale, rates, is_kept):
        result = batch_of_powers(rates, scale, rtol=2e-5, max_steps=400)
        return ca.where(result.success | is_kept, result.y[:, 0, -1], 0).sum()

    roots, slope = np.sqrt(rates[is_good]), ca.jit(ca.grad(loss))
    with ca.profile() as p:
        gradient = slope(ca.asarray(1, "float32"), rates, ca.asarray(is_good))
    assert not p.stepwise_loops
    assert float(gradient) == pytest.approx((roots / (1 - roots) ** 2).sum(), rel=1e-3)
    assert np.isnan(float(slope(ca.asarray(1, "float32"), rates, ca.asarray(rates > 0))))


@slow
@pytest.mark.parametrize("mode", [ca.jacfwd, ca.jacrev])
def test_derivatives_of_a_solution_and_its_event(doubles, mode):
    """The first step is too long, and takes the root of a negative number."""

    def draining(x):
        options = {"args": (x[1],), "rtol": 1e-8, "atol": 1e-10, "first_step": 9, "max_steps": 100}
        event = terminal(lambda t, y, rate: y[0] - 0.25)
        result = solve_ivp(
            lambda t, y, rate: -rate * x[2] * ca.sqrt(y), (0, 9), x[:1], "RK45", [0.5], events=event, **options
        )
        return ca.stack([result.y[0, 0], result.t_events[0][0]])

    def exact(x):
        return np.array([(np.sqrt(x[0]) - x[1] * x[2] / 4) ** 2, 2 * (np.sqrt(x[0]) - 0.5) / (x[1] * x[2])])

    x = np.array([2, 0.8, 1.5])
    expected = np.transpose([exact(x + 1e-20j * unit).imag * 1e20 for unit in np.eye(3)])
    np.testing.assert_allclose(ca.jit(mode(draining))(x).get(), expected, rtol=1e-5)


@slow
def test_a_large_system_and_a_cut(doubles):
    def heat(t, u):
        return np.roll(u, 1) - 2 * u + np.roll(u, -1)

    u0 = np.random.default_rng(0).random(10_000)
    assert_as_scipy(heat, (0, 5), u0, t_eval=[1, 5])
    cut = solve_ivp(heat, (0, 5), u0, t_eval=[1, 5], max_steps=2)
    assert (cut.success, cut.status, cut.y.shape) == (False, -1, (10_000, 0)) and "max_steps" in cut.message


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"method": "BDF"}, NotImplementedError, "Rodas4"),
        ({"method": "Euler"}, ValueError, "method"),
        ({"dense_output": True}, NotImplementedError, "dense_output"),
        ({"jac": np.eye(1)}, NotImplementedError, "jac"),
        ({"tol": 1}, TypeError, "tol"),
        ({"args": 1}, TypeError, "tuple"),
        ({"max_steps": 0}, ValueError, "max_steps"),
        ({"y0": [[1.0]]}, ValueError, "vector"),
        ({"y0": [np.nan]}, ValueError, "finite"),
        ({"y0": [1j], "method": "Rodas4"}, ValueError, "real"),
        ({"t_span": (0, np.nan)}, ValueError, "t_span"),
        ({"t_span": (1e9, 1e9 + 1)}, ValueError, "equal in float32"),
        ({"t_eval": [0, 2]}, ValueError, "within"),
        ({"t_eval": [1, 0]}, ValueError, "sorted"),
        ({"first_step": 2}, ValueError, "first_step"),
        ({"max_step": 0}, ValueError, "max_step"),
        ({"atol": [1, 1]}, ValueError, "atol"),
        ({"events": lambda t, y: t}, NotImplementedError, "terminal"),
        ({"fun": lambda t, y: [t, t]}, ValueError, "shape"),
        ({"fun": lambda t, y: 1j * y}, TypeError, "complex"),
    ],
)
def test_refusals(options, error, words):
    with pytest.raises(error, match=words):
        solve_ivp(**{"fun": lambda t, y: -y, "t_span": (0, 1), "y0": np.ones(1, np.float32), **options})


def test_a_trace_needs_t_eval():
    with pytest.raises(TypeError, match="t_eval"):
        ca.jit(lambda y: solve_ivp(lambda t, y: -y, (0, 1), y))(np.ones(1, np.float32))


@slow
def test_a_stiff_solution_is_accurate_between_steps(doubles):
    times = np.linspace(0, 10, 101)
    ours = solve_ivp(lambda t, y: -1e6 * (y - ca.cos(t)), (0, 10), [1.0], "Rodas4", times)
    np.testing.assert_allclose(ours.y.get()[0], np.cos(times), atol=5e-3)


@slow
def test_an_endless_span_fails_when_the_time_overflows():
    ours = solve_ivp(lambda t, y: 0 * y, (0, np.inf), [1.0], t_eval=[1.0], max_steps=10_000)
    assert not ours.success and "overflowed" in ours.message


def at_rest(method, y0, p):
    return solve_ivp(lambda t, y: p * ca.sin(5 * t) - y, (0, 10), y0, method, [10], max_steps=400).y[0, -1]


@slow
@pytest.mark.parametrize(("method", "mode"), [("RK23", ca.jacrev), ("RK45", ca.jacfwd), ("Rodas4", ca.jacfwd)])
def test_derivatives_at_an_equilibrium(method, mode):
    """The solution has no error at all, so only its derivatives can limit the steps."""
    of_start, of_force = mode(at_rest, (1, 2))(method, ca.zeros(1, "float32"), ca.zeros((), "float32"))
    assert of_start.item() == pytest.approx(np.exp(-10), abs=3e-6)
    assert of_force.item() == pytest.approx((np.sin(50) - 5 * np.cos(50) + 5 * np.exp(-10)) / 26, rel=3e-3)


def in_a_loop(function, p):
    return ca.fori_loop(0, 2, lambda i, total: total + function(p) / 2, ca.zeros_like(p))


@slow
@pytest.mark.parametrize(
    "second",
    [
        lambda f: ca.jacfwd(ca.jacfwd(f)),
        lambda f: ca.hessian(partial(in_a_loop, f)),
        lambda f: ca.jacfwd(partial(in_a_loop, ca.grad(f))),
    ],
    ids=["forward", "around a loop", "across a loop"],
)
def test_a_second_derivative_where_the_first_is_zero(second):
    def end(p):
        start = ca.zeros(1, "float32")
        return solve_ivp(lambda t, y: p**2 * ca.sin(5 * t) - y, (0, 10), start, t_eval=[10], max_steps=400).y[0, -1]

    expected = (np.sin(50) - 5 * np.cos(50) + 5 * np.exp(-10)) / 13
    assert second(end)(ca.zeros((), "float32")).item() == pytest.approx(expected, rel=5e-3)
