"""Patches, gathers, loops and products fuse with the work around them, and independent launches are shared."""

from functools import partial

import numpy as np
import pytest
from helpers import sample
from test_fusion import launches

import clarrays as ca


def laplacian(xp, x):
    return 4 * x - xp.roll(x, 1, 0) - xp.roll(x, -1, 0) - xp.roll(x, 1, 1) - xp.roll(x, -1, 1)


def in_boxes(xp, x):
    out = xp.zeros_like(x)
    out[1:] += x[:-1]
    out[:, :70] -= x[:, -70:] * 2
    return out


def sum_and_its_terms(xp, x):
    terms = x * x + 1
    return terms, terms.sum() / x.size


ONE_KERNEL = {
    "rolls": laplacian,
    "a pad": lambda xp, x: xp.pad(x, ((1, 2), (3, 4))),
    "slices of a pad": lambda xp, x: (p := xp.pad(x, 1))[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:],
    "a join of maps": lambda xp, x: xp.concatenate([-x[:, 50:], x[:, :50] * 3], axis=1) * x,
    "a stack, in float16": lambda xp, x: xp.stack([x.astype("float16") * 3, x.astype("float16")], axis=-1) + 1,
    "writes to boxes": in_boxes,
    "a roll in a row's sum": lambda xp, x: (xp.roll(x, 3, 1) * x).sum(axis=1),
    "a short sum in a map": lambda xp, x: xp.sqrt(((x[:, None, :3] - x[None, :, :3]) ** 2).sum(axis=2)),
    "a short sum in an argmin": lambda xp, x: abs(x[:, None, :5] - x[None, :9, :5]).sum(axis=2).argmin(axis=1),
}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", ONE_KERNEL)
def test_one_kernel(name, each_form, rng):
    assert len(launches(ONE_KERNEL[name], sample(rng, (61, 103)), ulps=256)) == 1


def test_a_gather_is_computed_by_its_reader(each_form, rng):
    table, rows = sample(rng, (500, 37)), rng.integers(-500, 500, 301)
    names = launches(lambda xp, table, rows: (table[rows] * table[rows[::-1]]).sum(axis=1), table, rows, ulps=256)
    assert len([name for name in names if "reach" not in name]) == 1  # the others check the caller's indices


@pytest.mark.slow
def test_many_gathers_from_one_table_are_split_to_fit_the_arguments(rng):
    def windows(xp, table, starts):
        return sum(table[step:][starts] for step in range(45))

    names = launches(windows, rng.permutation(500), rng.integers(0, 400, 301))
    assert 1 < len([name for name in names if name.startswith("fused")]) < 5


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("m", "k", "n"), [(61, 103, 37), (1, 300, 129), (131, 70, 1), (3, 5, 2), (301, 40, 203), (5, 70_001, 7)]
)
def test_maps_go_into_a_products_stores(each_form, rng, m, k, n):
    def layer(xp, x, w, bias, residual):
        product = x @ w
        return xp.maximum(product + bias, 0) + residual, (product > 1).astype("int8")

    hosts = [rng.integers(-2, 3, shape).astype("float32") for shape in [(m, k), (k, n), n, (m, n)]]
    with ca.profile() as bare:
        ca.asarray(hosts[0]) @ ca.asarray(hosts[1])
    assert len(launches(layer, *hosts, ulps=0)) == len(bare.kernels)


def test_a_product_stores_in_another_order_and_in_place(each_form, rng):
    def heads(xp, a, b, w):
        w -= 2 * (a[0] @ b[0])
        return (a @ b).swapaxes(0, 1).reshape(33, -1), w

    hosts = [rng.integers(-2, 3, shape).astype("float32") for shape in [(5, 33, 20), (5, 20, 18), (33, 18)]]
    assert len(launches(heads, *hosts, ulps=0)) == 2


@pytest.mark.parametrize("rows", [1, 9])
def test_a_cast_and_a_scale_go_into_a_products_loads(each_form, rng, rows):
    v, w = rng.integers(-2, 3, (rows, 301)).astype("float32"), rng.integers(-9, 9, (301, 403)).astype("int8")
    scales = rng.integers(1, 4, 403).astype("float32")
    with ca.profile() as p:
        assert len(launches(lambda xp, v, w, s: v @ (w.astype("float32") * s), v, w, scales, ulps=0)) == 1
    assert p.peak_bytes < 2 * w.nbytes


def test_products_of_one_operand_share_a_launch(each_form, rng):
    x, *weights = (rng.integers(-2, 3, shape).astype("float32") for shape in [(33, 70), *[(70, 45)] * 3])
    assert len(launches(lambda xp, x, q, k, v: (x @ q, x @ k, x @ v), x, *weights, ulps=0)) == 1


def rms_norm(xp, x, w, v):
    normed = x / xp.sqrt((x * x).mean() + 1e-5)
    return normed @ w, normed @ v


def layer_norm(xp, x, w, v):
    centred = x - x.mean()
    return xp.maximum(w.T @ (centred / xp.sqrt((centred * centred).mean())), 0)


def gated(xp, x, w, v):
    gate = x @ w
    return (gate / (1 + xp.exp(-gate)) * (x @ v)) @ w.T


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    ("function", "count"), [(layer_norm, 1), (rms_norm, 1), (gated, 2), (lambda xp, x, w, v: x / abs(x).max() @ w, 1)]
)
def test_a_vectors_product_computes_its_norm_or_its_gate(each_form, rng, function, count):
    x, (w, v) = rng.standard_normal(601, "float32"), rng.standard_normal((2, 601, 83), "float32") / 25
    with ca.profile() as p:
        found = ca.jit(partial(function, ca))(*map(ca.asarray, (x, w, v)))
    np.testing.assert_allclose(ca.asarray(found).get(), function(np, x.astype(float), w, v), atol=2e-5)
    assert len(p.kernels) == count or ca.default_device()._capabilities.is_serial


def test_an_optimisers_updates_share_a_launch(each_form, rng):
    def descend(xp, *arrays):
        for weights, gradient in zip(arrays[::2], arrays[1::2], strict=True):
            weights -= 0.1 * gradient
        return arrays[::2]

    hosts = [sample(rng, size) for size in (700, 700, 33, 33, 1201, 1201)]
    assert len(launches(descend, *hosts)) == 1


def test_a_reduction_stores_its_terms_and_ends_in_one_launch_on_a_gpu(each_form, rng):
    passes = ca.default_device()._capabilities.choose(cpu=2, gpu=1)
    assert len(launches(sum_and_its_terms, sample(rng, (301, 1003)))) == passes + 1  # the division


def test_all_pairs_take_no_memory(each_form, rng):
    def forces(xp, x):
        offsets = x[None] - x[:, None]
        return (offsets / ((offsets**2).sum(axis=2, keepdims=True) + 1)).sum(axis=1)

    with ca.profile() as p:
        launches(forces, sample(rng, (1201, 3), "float32"), ulps=4096)
    assert p.peak_bytes < 1201**2


@pytest.mark.slow
@pytest.mark.parametrize(("targets", "sources", "width"), [(1201, 1103, 2), (1103, 1201, 4), (5, 700_001, 3)])
def test_the_parts_of_a_force_share_its_distance(each_form, rng, targets, sources, width):
    def forces(xp, x, y, masses):
        offsets = y[None] - x[:, None]
        return (offsets * (masses[::-1] * (offsets**2).sum(axis=2))[:, :, None]).sum(axis=1)

    hosts = [rng.integers(-9, 9, shape) for shape in [(targets, width), (sources, width), sources]]
    launches(forces, *hosts, ulps=0)


@pytest.mark.slow
def test_long_planes_are_stacked_in_one_launch(each_form, rng):
    def streamed(xp, f):
        stacked = xp.stack([xp.roll(f[plane], (plane - 2, 1 - plane), (0, 1)) for plane in range(5)])
        return stacked.reshape(-1)[20_011:] + 1

    names = launches(streamed, sample(rng, (5, 151, 203), "float32"), ulps=0)
    assert len(names) == 1 or ca.default_device()._capabilities.is_serial


@pytest.mark.slow
def test_a_small_softmax_down_the_columns_is_one_launch_on_a_gpu(each_form, rng):
    def softmax(xp, x):
        terms = xp.exp(x - x.max(axis=0))
        return terms / terms.sum(axis=0)

    names = launches(softmax, sample(rng, (301, 7), "float32"))
    assert len(names) <= 2 or ca.default_device()._capabilities.is_serial


def test_a_stencil_in_place_copies_nothing_back(each_form, rng):
    def diffuse(xp, u):
        for _ in range(6):
            u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        return u

    assert len(launches(diffuse, sample(rng, (61, 103)))) == ca.default_device()._capabilities.choose(cpu=6, gpu=3)


def test_a_small_write_to_a_large_array_stays_in_place(each_form, rng):
    def remember(xp, cache, x):
        cache[3] = x
        cache[4] = cache[:4].sum(axis=0)
        return cache

    cache = sample(rng, (3000, 50))
    with ca.profile() as p:
        launches(remember, cache, sample(rng, 50))
    assert p.peak_bytes < 1.5 * cache.nbytes


@pytest.mark.sampled(2)
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_small_whole_powers_are_multiplied_out(rng, dtype):
    host = np.concatenate([sample(rng, 999, dtype), np.array([0, -0.0, np.inf, -np.inf, np.nan], dtype)])
    for power in (3, 4):
        np.testing.assert_allclose(
            (ca.asarray(host) ** power).get(), host**power, 3 * np.finfo(dtype).eps, np.finfo(dtype).tiny
        )
        slope = ca.grad(lambda x, power=power: (x**power).sum())(host[:999]).get()
        np.testing.assert_allclose(
            slope, power * host[:999] ** (power - 1), 4 * np.finfo(dtype).eps, np.finfo(dtype).tiny
        )
