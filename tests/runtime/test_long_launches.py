"""No launch holds a card for long, and cutting one changes no bit of its result."""

import itertools
import signal
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
import scipy.sparse
import scipy.special
from conftest import claiming

import clarrays as ca
from clarrays._linalg.spectral_ops import Eig
from clarrays._runtime import driver, kernel, pacing
from clarrays._runtime.fallback import Refusal

pytestmark = pytest.mark.slow


def card(compute_units=2):
    return claiming(kind="gpu", is_serial=False, compute_units=compute_units, max_group_size=256)


@pytest.fixture
def enqueued(monkeypatch):
    """The kernel's name for each launch that reaches the driver, and its first group if it is a part."""
    launches = []

    def noting(commands, built, items, group, offset=None):
        launches.append((built.function_name, offset and offset[1]))
        return cl.enqueue_nd_range_kernel(commands, built, items, group, offset)

    monkeypatch.setattr(driver, "_loader", lambda: None)
    monkeypatch.setattr(driver, "enqueue_nd_range_kernel", noting)
    return launches


def parts_of(name, enqueued):
    return sum(name in own and first is not None for own, first in enqueued)


def with_clock(monkeypatch, seconds):
    """Every part seems to take so long."""
    monkeypatch.setattr(kernel, "time", SimpleNamespace(perf_counter=itertools.count(0, seconds).__next__))


def on_card(function, *hosts):
    with ca.use_device(card()):
        results = function(*map(ca.asarray, hosts))
    return [x.get() for x in (results if isinstance(results, tuple) else [results])]


def assert_same_bits(results, expected):
    assert [x.tobytes() for x in results] == [x.tobytes() for x in expected]


def thrice(function):
    """A replay binds its kernels at the second call."""
    jitted = ca.jit(function)
    return lambda *arrays: [jitted(*arrays) for _ in range(3)][-1]


def nearest(x):
    return ((x[:, None] - x[::-1] - 1) ** 2).sum(-1).min(1)


def banded(x):
    return scipy.sparse.csr_array(np.triu(np.tril(np.ones((len(x), len(x)), np.float32), 3)))


CUT_BY_GROUPS = {
    "product": ("matmul", (200, 70), lambda x: x @ x.T, lambda x: x @ x.T),
    "total": ("reduce", (70_001,), lambda x: x.sum(), lambda x: x.sum()),
    "all pairs": ("", (301, 3), thrice(nearest), nearest),
    "pool": (
        "window",
        (3, 4001, 1),
        lambda x: ca.nn.max_pool(x, 5, 1),
        lambda x: np.lib.stride_tricks.sliding_window_view(x, 5, 1).max(-1),
    ),
    "sparse": ("spmm", (301, 20), lambda x: ca.sparse.csr_array(banded(x)) @ x, lambda x: banded(x) @ x),
    "stack": ("small_eigh", (301, 3, 3), ca.linalg.eigvalsh, np.linalg.eigvalsh),
    "map": ("", (20_001,), ca.special.erf, scipy.special.erf),
}


@pytest.mark.parametrize("case", CUT_BY_GROUPS)
def test_cut_by_groups(monkeypatch, enqueued, rng, case):
    name, shape, function, reference = CUT_BY_GROUPS[case]
    x = rng.random(shape, np.float32)
    whole = on_card(function, x)
    assert not parts_of("", enqueued)
    monkeypatch.setattr(pacing, "MOST_WORK", 1e4)
    with_clock(monkeypatch, 1)
    assert_same_bits(on_card(function, x), whole)
    assert parts_of(name, enqueued) > 2
    np.testing.assert_allclose(whole[0], reference(x), rtol=1e-5, atol=2e-6)


def test_a_bundle_is_cut_too(monkeypatch, enqueued, rng):
    monkeypatch.setattr(pacing, "MOST_WORK", 1e7)  # one product fits, and three do not
    hosts = [rng.integers(-3, 4, (200, 70)).astype(np.float32) for _ in range(3)]
    results = on_card(ca.jit(lambda *arrays: tuple(x @ x.T for x in arrays)), *hosts)
    np.testing.assert_array_equal(results, [x @ x.T for x in hosts])
    assert parts_of("matmul", enqueued) > 1


def test_launches_grow_with_the_speed_that_their_own_kernel_shows(monkeypatch, enqueued):
    monkeypatch.setattr(pacing, "MOST_WORK", 5e4)
    with_clock(monkeypatch, 1e-3)
    host = np.arange(200_000, dtype=np.float32)
    x, doubled = ca.asarray(host, device=card()), ca.jit(lambda x: x + x)
    for function, expected in [(ca.negative, -host), (doubled, 2 * host)]:
        np.testing.assert_array_equal(function(x).get(), expected)
        sizes = np.diff([first for _, first in enqueued if first is not None])
        assert len(sizes) > 1
        np.testing.assert_array_equal(sizes[1:], 8 * sizes[:-1])
        enqueued.clear()
        for _ in range(3):
            np.testing.assert_array_equal(function(x).get(), expected)
        assert [first for _, first in enqueued] == [None] * 3


def test_a_part_that_is_too_slow_shortens_the_next():
    pace = pacing.Pace(card())
    pace.note(pacing.MOST_WORK, pacing.SECONDS / 4)
    assert pace.allowance == pytest.approx(4 * pacing.MOST_WORK)
    pace.note(pace.allowance, 2 * pacing.SECONDS)
    assert pace.allowance == pytest.approx(2 * pacing.MOST_WORK)


def test_a_cpu_is_never_cut(monkeypatch, enqueued):
    monkeypatch.setattr(pacing, "MOST_WORK", 1)
    assert (-ca.asarray(np.ones(200_000, np.float32), device=claiming(kind="cpu"))).get().max() == -1
    assert len(enqueued) == 1


def test_a_launch_runs_whole_if_the_driver_refuses_its_parts(monkeypatch, enqueued):
    def refuse(self, template):
        raise Refusal

    monkeypatch.setattr(pacing, "MOST_WORK", 1)
    monkeypatch.setattr(kernel.Kernel, "wrapped", refuse)
    assert on_card(ca.negative, np.ones(200_000, np.float32))[0].max() == -1
    assert len(enqueued) == 1


def test_an_interrupt_between_parts_spoils_no_later_total(monkeypatch):
    def interrupt(self, work, seconds):
        raise KeyboardInterrupt

    monkeypatch.setattr(pacing, "MOST_WORK", 1e4)
    x = ca.asarray(np.ones(70_001, np.float32), device=card())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pacing.Pace, "note", interrupt)
        x.sum()
    x[...] = ca.asarray(np.full(70_001, 2, np.float32), device=x.device)
    assert x.sum().item() == 140_002


def test_ctrl_c_waits_for_the_last_part(monkeypatch):
    def interrupt_once(*_):
        monkeypatch.setattr(pacing.Pace, "note", lambda *_: None)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(pacing, "MOST_WORK", 1e4)
    x = ca.asarray(np.ones(70_001, np.float32), device=card())
    monkeypatch.setattr(pacing.Pace, "note", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        ca.negative(x, out=x)
    assert (x.get() == -1).all()


def in_steps(monkeypatch, enqueued, name, function, *hosts, most=2e6):
    """The results, which are the same where each group and work-item must stop early and go on in another launch."""
    whole, count = on_card(function, *hosts), [own for own, _ in enqueued].count(name)
    enqueued.clear()
    monkeypatch.setattr(pacing, "MOST_WORK_OF_A_GROUP", most)
    monkeypatch.setattr(pacing, "MOST_WORK_OF_AN_ITEM", 1000)
    assert_same_bits(on_card(function, *hosts), whole)
    assert [own for own, _ in enqueued].count(name) > count + 2
    return whole


@pytest.mark.parametrize(("name", "most"), [("schur", 2e6), ("eigenvectors", 2e4)])
def test_eig_hands_on_its_state(monkeypatch, enqueued, rng, name, most):
    a = rng.standard_normal((3, 23, 23)).astype(np.float32)
    a[1, 5:9] = np.triu(a[1])[5:9] * np.eye(23)[5:9]  # rows to isolate
    a[2] *= 2.0 ** np.subtract.outer(np.arange(23) % 5, np.arange(23) % 5)  # and to balance
    values, vectors = in_steps(monkeypatch, enqueued, name, lambda a: tuple(ca.linalg.eig(a)), a, most=most)
    np.testing.assert_allclose(a @ vectors, vectors * values[:, None], atol=1e-4)
    assert abs(values[:, None] - np.linalg.eigvals(a)[..., None]).min(-1).max() < 1e-4


def test_the_last_launch_of_eig_finishes_what_is_left(monkeypatch, enqueued, rng):
    monkeypatch.setattr("clarrays._linalg.algorithms.eig._RESERVE", 0)
    a = rng.standard_normal((23, 23)).astype(np.float32)
    (values,) = in_steps(monkeypatch, enqueued, "schur", ca.linalg.eigvals, a)
    assert abs(values - np.linalg.eigvals(a)[:, None]).min(-1).max() < 1e-4


def test_a_panel_hands_on_its_state(monkeypatch, enqueued, rng):
    a = rng.standard_normal((250, 31)).astype(np.float32)
    (r,) = in_steps(monkeypatch, enqueued, "qr_panel", lambda a: ca.linalg.qr(a, "r"), a)
    np.testing.assert_allclose(r, np.linalg.qr(a, "r"), atol=1e-4)


def test_the_reduction_to_three_diagonals_hands_on_its_state(monkeypatch, enqueued, rng):
    monkeypatch.setitem(globals(), "card", lambda: claiming(kind="gpu"))  # the device's own kernels build sooner
    a = rng.standard_normal((45, 45)).astype(np.float32)
    (values,) = in_steps(monkeypatch, enqueued, "tridiagonalise", ca.linalg.eigvalsh, a, most=3e5)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(a), atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_ordered_segments_hand_on_their_totals(monkeypatch, enqueued, rng, dtype):
    x, starts = rng.standard_normal((3, 1002)).astype(dtype), np.array([0, 1, 127, 254, 900, 5, 4, 0])
    (result,) = in_steps(monkeypatch, enqueued, "reduce_segments", lambda *x: ca.subtract.reduceat(*x, 1), x, starts)
    ends = [*np.maximum(starts[1:], starts[:-1] + 1), 1002]
    expected = [np.subtract.accumulate(x[:, start:end], 1)[:, -1] for start, end in zip(starts, ends, strict=True)]
    np.testing.assert_array_equal(result, np.stack(expected, 1))


@pytest.mark.parametrize("combines", ["products", "mean", "max", "argmax"])
def test_a_large_window_hands_on_its_totals(monkeypatch, enqueued, rng, combines):
    x, w = rng.standard_normal((2, 61, 9, 2), np.float32), rng.standard_normal((41, 3, 2, 2), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(x, (41, 3), (1, 2))
    largest = windows.max((-2, -1))
    function, expected = {
        "products": (ca.nn.conv, np.einsum("bhwcij,ijcd->bhwd", windows, w)),
        "mean": (lambda x, _: ca.nn.avg_pool(x, (41, 3), 1), windows.mean((-2, -1))),
        "max": (lambda x, _: ca.nn.max_pool(x, (41, 3), 1), largest),
        "argmax": (
            ca.grad(lambda x, _: ca.nn.max_pool(x, (41, 3), 1).sum()),
            (x[..., None] == largest.ravel()).sum(-1),
        ),
    }[combines]
    (result,) = in_steps(monkeypatch, enqueued, f"window_{combines}", function, x, w)
    np.testing.assert_allclose(result, expected, atol=1e-4)


def test_a_long_k_is_cut_even_where_the_results_fill_the_card(monkeypatch, enqueued, rng):
    monkeypatch.setattr(pacing, "MOST_WORK_OF_A_GROUP", 1e5)
    a, b = (rng.integers(-3, 4, shape).astype(np.float32) for shape in [(9, 20, 2101), (2101, 30)])
    with ca.deterministic():
        (result,) = on_card(lambda a, b: ca.matmul(a, b, out=ca.empty((9, 20, 30), "float32")), a, b)
    np.testing.assert_array_equal(result, a @ b)
    assert enqueued[-1][0] == "matmul_dots"


def empty(*shape):
    return ca.empty(shape, "float32")


# Each has a lower bound on its operations.
FULL_SIZES = {
    "product": (2 * 8192**3, lambda: empty(8192, 8192) @ empty(8192, 8192)),
    "long k": (
        2 * 512**2 * 10**7,
        lambda: ca.broadcast_to(empty(512, 1), (512, 10**7)) @ ca.broadcast_to(empty(512), (10**7, 512)),
    ),
    "attention": (4 * 8 * 32768**2 * 64, lambda: ca.nn.attention(*[empty(8, 32768, 64)] * 3)),
    "a million keys": (4 * 4096 * 10**6 * 64, lambda: ca.nn.attention(empty(4096, 64), *[empty(10**6, 64)] * 2)),
    "attention's gradient": (
        14 * 8 * 32768**2 * 64,
        lambda: ca.grad(lambda x: ca.nn.attention(x, x, x).sum())(empty(8, 32768, 64)),
    ),
    "costly map": (10**10, lambda: ca.special.betainc(empty(4096, 1), empty(4096), 0.5)),
    "convolve": (2 * 10**12, lambda: ca.convolve(*[ca.empty(10**6, "int32")] * 2)),
    "reduceat": (10**8, lambda: ca.subtract.reduceat(empty(10**7), [0])),
    "all pairs": (9 * 10**12, lambda: ca.jit(nearest)(empty(10**6, 3))),
    "eig": (10 * 1000**3, lambda: Eig(True)(empty(1000, 1000))),
}


@pytest.mark.parametrize("case", FULL_SIZES)
def test_full_sizes_are_planned_in_short_launches(monkeypatch, case):
    (operations, function), device, planned = FULL_SIZES[case], card(compute_units=8), []

    def launcher(self, items, group, work):
        return lambda _: planned.append((self.pace, items // group, work))

    monkeypatch.setattr(kernel.Kernel, "launcher", launcher)
    monkeypatch.setattr("clarrays._core.plan.Plan.is_plain", False)  # a direct call would pass by the launcher
    monkeypatch.setattr(kernel.Kernel, "require_to_run", lambda *_: None)
    with ca.use_device(device):
        function()
    assert sum(work for *_, work in planned) >= operations
    for pace, groups, work in planned:
        assert pace.groups_at_once(groups, work / groups) * work / groups <= pacing.MOST_WORK * 1.001
        assert work / groups <= 2 * pacing.MOST_WORK_OF_A_GROUP
