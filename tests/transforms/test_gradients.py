"""The gradient engine. Each operation's own rule is tested beside the operation."""

import collections
import gc
import threading

import numpy as np
import pytest
from helpers import assert_same, check_gradients, sample

import clarrays as ca
from clarrays._core.layout import overlap
from clarrays._core.saved import _bounds_of

Pair = collections.namedtuple("Pair", "left right")


def test_nested_arguments_and_options():
    def loss(tree, scale, *, shift):
        return (tree["a"][0] * tree["b"].left).sum() * scale + shift, {"seen": tree["a"][0] + 1}

    tree = {"a": [ca.asarray([1.0, 2]), ca.ones(3, "float32")], "b": Pair(ca.asarray(3.0), None)}
    (value, aux), (for_tree, for_scale) = ca.value_and_grad(loss, (0, -1), has_aux=True)(tree, 2.0, shift=1)
    assert (float(value), aux["seen"].tolist(), float(for_scale)) == (19, [2, 3], 9)
    assert_same(for_tree["a"][0], [6.0, 6])
    assert_same(for_tree["a"][1], np.zeros(3, "float32"))
    assert (type(for_tree["b"]), float(for_tree["b"].left), for_tree["b"].right) == (Pair, 6, None)


def test_any_order():
    function = ca.sin
    for expected in (np.cos(0.5), -np.sin(0.5), -np.cos(0.5), np.sin(0.5)):
        function = ca.grad(function)
        assert_same(function(0.5), expected, ulps=8)


def test_nested_gradients_do_not_confuse_their_variables():
    assert float(ca.grad(lambda x: x * ca.grad(lambda y: x + y)(x))(3.0)) == 1
    assert float(ca.grad(lambda x: x * ca.grad(lambda y: x * y)(x))(3.0)) == 6


def test_aliased_arguments_get_separate_gradients():
    x = ca.asarray([2.0, 3])
    first, second = ca.grad(lambda a, b: (a + b + x * x).sum(), (0, 1))(x, x)
    first += 1
    assert (first.tolist(), second.tolist()) == ([2, 2], [1, 1])


def test_broadcasts_and_casts(rng):
    x, y = sample(rng, (4, 1, 3), "float64"), sample(rng, (5, 1), "float64")
    check_gradients(lambda xp, x, y: xp.broadcast_to(x, (2, 4, 5, 3))[::-1, 1:] * y + x[0, 0, 0], x, y, order=2)
    check_gradients(lambda xp, x, z: (x * z).imag * z.real + abs(z), y, sample(rng, 3, "complex128"), order=2)
    half = ca.grad(lambda h: (h * np.float32([1, 2])).astype("float64").sum())(ca.ones((), "float16"))
    assert_same(half, np.float16(3))


def random_program(seed):
    """Writes through overlapping views of two 4 × 4 arrays."""
    rng = np.random.default_rng(seed)
    regions = [np.s_[:3, :3], np.s_[1:, 1:], np.s_[2::-1, 1:], np.s_[1:, :0:-1]]
    steps = [(rng.integers(6), rng.integers(2, size=3), rng.integers(4, size=3), rng.integers(2)) for _ in range(6)]

    def program(xp, x, y):
        arrays = [x, y * 1]
        for action, which, where, transposed in steps:
            target, a, b = (arrays[i][regions[j]] for i, j in zip(which, where, strict=True))
            a = a.T if transposed else a
            if action == 0:
                target += a * b
            elif action == 1:
                target *= xp.sin(a)
            elif action == 2:
                target[...] = a[0]
            elif action == 3:
                xp.multiply(a, b, out=target, where=np.eye(3, dtype=bool))
            elif action == 4:
                xp.sin(a, out=target)
            else:
                target[1:] = 0.5
        return arrays[0] * arrays[1]

    return program


@pytest.mark.sampled(4)
@pytest.mark.parametrize("seed", range(40))
def test_programs_that_write_through_views(seed, rng):
    x, y = sample(rng, (4, 4), "float64") / 2, sample(rng, (4, 4), "float64") / 2
    check_gradients(random_program(seed), x, y, order=2)


def test_a_constant_array_joins_the_gradient_when_written_to(rng):
    def recurrence(xp, weights, start):
        states = xp.zeros((6, 3))
        states[0] = start
        for step in range(1, 6):
            states[step] = xp.tanh(states[step - 1] * weights)
        return states

    check_gradients(recurrence, sample(rng, 3, "float64"), sample(rng, 3, "float64"), order=2)


def test_saved_operands_are_copied_only_before_a_write():
    x, constant = ca.ones(1000), ca.full(1000, 3.0)
    with ca.profile() as p:
        _, pullback = ca.vjp(lambda x: ca.exp(x * constant), x)
    assert [kernel.name for kernel in p.kernels] == ["map_copy", "map_multiply", "map_exp"]
    before = pullback(x)[0].get()
    constant[...] = 0
    assert_same(pullback(x)[0], before)


def test_a_masked_ufunc_passes_no_nan():
    gradient = ca.grad(lambda x: ca.divide(1, x, out=ca.zeros(2), where=x != 0).sum())(ca.asarray([0.0, 2]))
    assert_same(gradient, [0, -0.25])


def test_powers_at_zero():
    zero = ca.zeros(3)
    assert_same(ca.grad(lambda x: (x ** ca.arange(3.0) + x**0 + x**3).sum())(zero), [0.0, 1, 0])
    assert_same(ca.grad(lambda y: (zero**y).sum())(ca.ones(3)), np.zeros(3))


def test_vjp_of_several_results():
    result, pullback = ca.vjp(lambda x, y: {"sum": x + y, "same": [x, x], "count": (x > 0).sum()}, 1.0, 2.0)
    assert float(result["sum"]) == 3
    cotangent = ca.asarray(10.0)
    for_x, for_y = pullback({"sum": cotangent, "same": [1, 2], "count": None})
    for_y += 1
    assert (float(for_x), float(for_y), float(cotangent)) == (13, 11, 10)
    with pytest.raises(ValueError, match="keys"):
        pullback({"sum": 1})
    with pytest.raises(ValueError, match="shape"):
        pullback({"sum": [1, 2], "same": None, "count": None})


def test_stop_gradient():
    assert float(ca.grad(lambda x: x * ca.stop_gradient({"x": x})["x"])(3.0)) == 3
    assert float(ca.grad(ca.grad(lambda x: x * x * float(ca.stop_gradient(x))))(3.0)) == 6


@ca.custom_vjp
def softplus(x, scale):
    return ca.log(1 + ca.exp(x)) * scale


softplus.defvjp(
    lambda x, scale: (softplus(x, scale), (x, scale)), lambda kept, g: (g * kept[1] / (1 + ca.exp(-kept[0])), None)
)


def test_custom_vjp():
    assert float(ca.grad(softplus)(1000.0, 2)) == 2  # the automatic gradient is NaN
    assert float(ca.grad(ca.grad(softplus))(0.0, 2)) == 0.5
    assert float(ca.grad(lambda x: ca.value_and_grad(softplus)(x, 2)[0])(1000.0)) == 2


def test_custom_vjp_with_nested_results_and_later_writes():
    @ca.custom_vjp
    def both(pair):
        return pair["x"], pair["x"] * pair["y"]

    both.defvjp(lambda pair: (both(pair), pair), lambda pair, g: ({"x": 10 * g[0] + g[1] * pair["y"], "y": None},))
    y = ca.asarray(3.0)

    def loss(x):
        same, product = both({"x": x, "y": y})
        y[...] = 0
        same *= 2
        return same + product + x

    assert float(ca.grad(loss)(1.0)) == 24


def test_custom_vjp_misuse():
    def with_rule(backward, captured=None):
        function = ca.custom_vjp(lambda x: x)
        function.defvjp(lambda x: (x if captured is None else x * captured, None), backward)
        return function

    with pytest.raises(TypeError, match="defvjp"):
        ca.grad(ca.custom_vjp(ca.sin))(1.0)
    with pytest.raises(ValueError, match="tuple of 1"):
        ca.grad(with_rule(lambda _, g: g))(1.0)
    with pytest.raises(ValueError, match="shape"):
        ca.grad(with_rule(lambda _, g: (g[None],)))(1.0)
    with pytest.raises(TypeError, match="not its argument"):
        ca.grad(lambda x: with_rule(lambda _, g: (g,), captured=x)(x))(1.0)


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (lambda x: ca.nextafter(x, 1), 0.5, "nextafter has no gradient"),
        (lambda x: ca.asarray(np.sin(x.get())), 0.5, "through the host"),
        (lambda x: x * float(x), 0.5, "through the host"),
        (lambda x: x * ca.ones(2), 0.5, "0-dimensional"),
        (lambda x: x * 1j, 0.5, "real"),
        (lambda x: 1.0, 0.5, "CLArrays"),
        (lambda x: x * 1.0, 1, "dtype int64"),
    ],
)
def test_no_silent_zeros(function, argument, message):
    with pytest.raises(TypeError, match=message):
        ca.grad(function)(argument)


def test_work_done_in_another_thread_is_differentiated():
    def function(x):
        results = []
        worker = threading.Thread(target=lambda: results.append(x * x))
        worker.start()
        worker.join()
        return results[0]

    assert float(ca.grad(function)(3.0)) == 6


def test_a_gradient_frees_its_memory_at_once_even_after_an_error():
    x = ca.ones(100_000)
    gc.collect()
    before = ca.memory_info()["used"]
    gc.disable()
    try:
        ca.grad(lambda x: ca.exp(x * x).sum())(x)
        with pytest.raises(ZeroDivisionError):
            ca.grad(lambda x: (ca.exp(x * x), 1 / 0))(x)
        assert ca.memory_info()["used"] == before
    finally:
        gc.enable()


def test_filling_columns_from_the_earlier_ones_copies_nothing():
    def loss(x):
        h = ca.ones((200, 40))
        for step in range(1, 40):
            h[:, step] = (h[:, :step] * x[:, None]).sum(1) / step
        return h.sum()

    with ca.profile() as profile:
        ca.grad(loss)(ca.ones(200))
    assert profile.peak_bytes < 8 * 200 * 40 * 8  # a copy a step would be 20 times the array


def test_a_write_moves_every_saved_view_that_it_overlaps(rng):
    def random_view(base):
        view = base.reshape([(3, 4, 5), (12, 5), (5, 12), (60,), (6, 10)][rng.integers(5)])
        view = [view, view.real, view.imag, view.T][rng.integers(4)]
        return view[tuple(slice(*rng.integers(size, size=2), rng.choice([1, 1, 2, -1])) for size in view.shape)]

    base = ca.empty((3, 4, 5), "complex64")
    views = [view for view in (random_view(base) for _ in range(2000)) if view.size]
    for kept, written in zip(views, views[::-1], strict=True):
        if overlap(kept._layout, kept._offset, written._layout, written._offset):
            pairs = zip(_bounds_of(kept), _bounds_of(written), strict=True)
            assert all(ours[0] < theirs[1] and theirs[0] < ours[1] for ours, theirs in pairs)


def test_a_custom_rule_may_reuse_its_arrays():
    scratch, factors = ca.zeros(2), np.ones(2)
    scale = ca.custom_vjp(lambda x: x * factors)
    scale.defvjp(lambda x: (scale(x), factors), lambda kept, g: (ca.multiply(g, kept, out=scratch),))

    def loss(a, b):
        first = scale(a)
        factors[:] = 3
        return (first + scale(b)).sum()

    assert [part.tolist() for part in ca.grad(loss, np.arange(2))(ca.ones(2), ca.ones(2))] == [[1, 1], [3, 3]]


def test_a_custom_result_on_the_host_is_refused():
    on_host = ca.custom_vjp(lambda x: np.exp(x.get()))
    on_host.defvjp(lambda x: (on_host(x), x), lambda x, g: (g * ca.exp(x),))
    with pytest.raises(TypeError, match="asarray"):
        ca.grad(lambda x: x + on_host(x))(1.0)


def test_a_custom_rule_for_a_method():
    class Layer:
        @ca.custom_vjp
        def apply(self, x):
            return x

        apply.defvjp(lambda self, x: (x, None), lambda _, g: (None, g * 2.0))

    assert float(ca.grad(Layer().apply)(1.0)) == 2


def test_lists_of_differentiated_arrays_stay_on_the_device():
    def function(xp, x):
        padded = xp.pad(xp.full(2, [x[0], x[1]]), 1, constant_values=(x[1], x[0]))
        return padded * padded

    check_gradients(function, np.array([1.5, -2]))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_windows_that_were_taken_before_the_write(each_form, dtype):
    def loss(x, read):
        buffer = ca.zeros(5000, dtype)
        windows = ca.sliding_window_view(buffer, 3)
        buffer[...] = x
        return read(windows).real.sum()

    expected = np.convolve(np.ones(4998), np.ones(3)).astype(dtype)
    for read in (lambda w: w, lambda w: w[::-1].real, lambda w: w[np.arange(4998)]):
        with ca.deterministic():
            assert_same(ca.grad(loss)(ca.ones(5000, dtype), read), expected)
        assert_same(ca.grad(loss)(ca.ones(5000, dtype), read), expected)


def test_windows_to_second_order(rng):
    check_gradients(
        lambda xp, x: xp.lib.stride_tricks.sliding_window_view(x, (2, 3)) ** 3, sample(rng, (5, 7), float), order=2
    )
