"""What `jit` fuses, drops and reuses, seen through `profile`."""

from functools import partial

import numpy as np
import pytest
from helpers import assert_same, sample
from hypothesis import given
from hypothesis import strategies as st

import clarrays as ca
from clarrays._fusion.access import Access


def launches(function, *hosts, ulps=32):
    """The kernels that `function(namespace, *arrays)` takes under `jit`, once its results are NumPy's."""
    expected = function(np, *(host.copy() for host in hosts))
    arrays = list(map(ca.asarray, hosts))
    with ca.profile() as p:
        found = ca.jit(partial(function, ca))(*arrays)
    for ours, theirs in zip(*((x if isinstance(x, tuple) else [x]) for x in (found, expected)), strict=True):
        assert_same(ours, theirs, ulps, scale=1)
    return [kernel.name for kernel in p.kernels]


def softmax(xp, x, w):
    terms = xp.exp(x - x.max(axis=-1, keepdims=True))
    return terms / terms.sum(axis=-1, keepdims=True)


def layer_norm(xp, x, w):
    mean = x.mean(axis=-1, keepdims=True)
    return (x - mean) / xp.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) * w, mean


def adam(xp, x, w):
    mean, variance = x[:100], x[100:200]
    return mean + 0.1 * (w - mean), variance + 0.01 * (w**2 - variance)


ONE_KERNEL = {
    "broadcasts and several outputs": lambda xp, x, w: (xp.tanh(x * w + 1), (x - w).astype("float64"), x > w),
    "views": lambda xp, x, w: ((x * 2).T + w[:, None])[::-1, 3:] + 1,
    "repeat": lambda xp, x, w: xp.repeat(x * 2, 3, axis=1).reshape(-1) + xp.arange(x.size * 3, dtype="float32") % 2,
    "float16 rounds at each step": lambda xp, x, w: ((x.astype("float16") * 3 + 1) * 7).astype("float32"),
    "both parts of modf": lambda xp, x, w: xp.modf(x * 3),
    "writes": lambda xp, x, w: xp.multiply(xp.add(x, w, out=x), 2, out=x),
    "siblings": adam,
    "into a reduction": lambda xp, x, w: (x * w).sum(axis=1),
    "into argmax": lambda xp, x, w: (x + w).argmax(axis=1),
    "softmax": softmax,
    "layer normalisation": layer_norm,
    "two reductions of one row": lambda xp, x, w: (x.min(axis=1), (x > w).sum(axis=1)),
}


@pytest.mark.sampled(4)
@pytest.mark.parametrize("name", ONE_KERNEL)
def test_one_kernel(name, each_form, rng):
    assert len(launches(ONE_KERNEL[name], sample(rng, (203, 1001)), sample(rng, 1001), ulps=64)) == 1


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    ("length", "on_cpu", "on_gpu"), [(2, 1, 1), (7, 1, 1), (130, 1, 1), (2048, 1, 1), (5000, 3, 1), (9000, 3, 3)]
)
def test_rows_of_any_length(length, on_cpu, on_gpu, each_form, rng):
    """A row too long for one kernel takes one for each reduction, and one for the result."""
    names = launches(softmax, sample(rng, (3, 23, length)), sample(rng, length))
    assert len(names) == (on_cpu if ca.default_device()._capabilities.is_serial else on_gpu)


def test_maps_fuse_into_column_sums_and_whole_ones(each_form, rng):
    """As many launches as the bare sums take, whose passes depend on the size of the device."""
    x, w = sample(rng, (203, 1001)), sample(rng, 1001)
    names = launches(lambda xp, x, w: ((x * w).sum(axis=0), xp.ones(9000).sum()), x, w, ulps=400)
    matrix, ones = ca.asarray(x), ca.ones(9000)
    with ca.profile() as bare:
        matrix.sum(axis=0), ones.sum()
    assert len(names) == len(bare.kernels)
    assert all("sum" in name for name in names)


def test_64_bit_indices(each_form, wide_indices, rng):
    assert len(launches(layer_norm, sample(rng, (5, 33)), sample(rng, 33))) == 1


def test_dead_and_repeated_work_is_dropped(each_form, rng):
    def wasteful(xp, x):
        xp.cumsum(x @ x)
        return (x.copy() @ x) + (x @ x.copy())

    assert len(launches(wasteful, sample(rng, (9, 9)))) == 1


def test_buffers_are_reused(each_form):
    x = ca.ones((200, 200), "float32")

    def powers(x):
        y = x
        for _ in range(20):
            y = (y @ x) / 200
        return y

    with ca.profile() as p:
        found = ca.jit(powers)(x)
    assert float(found[0, 0]) == 1
    assert len(p.kernels) == 20
    assert p.peak_bytes < 2.5 * x.nbytes


def test_the_gradient_of_a_jitted_function_is_fused(each_form, rng):
    x = ca.asarray(sample(rng, (203, 1001)))
    value, pullback = ca.vjp(ca.jit(partial(softmax, ca, w=None)), x)
    with ca.profile() as p:
        (found,) = pullback(x)
    assert len(p.kernels) == 1
    assert_same(found, (value * (x - (value * x).sum(axis=1, keepdims=True))).get(), ulps=8, scale=1)


@pytest.mark.slow
def test_long_chains_and_many_inputs_are_split(each_form, monkeypatch):
    for limit in ("compiling._LONG_TRACE", "unfused._MOST_FUSED"):  # or the chain would not be fused as it is
        monkeypatch.setattr(f"clarrays._transforms.jit.long_traces.{limit}", 10**6)

    def chain(x):
        for _ in range(5000):
            x = x * 3 + 1
        return x

    x = np.arange(500, dtype="uint32")
    with ca.profile() as p:
        assert_same(ca.jit(chain)(x), chain(x))
    assert len(p.kernels) == 105
    hosts = [x + k for k in range(300)]
    with ca.profile() as p:
        assert_same(ca.jit(lambda arrays: sum(arrays[1:], arrays[0]))(hosts), sum(hosts))
    assert len(p.kernels) == 22
    assert all(kernel.source.count("offset_t in") <= 16 for kernel in p.kernels)


_axes = st.lists(st.tuples(st.sampled_from([2, 3, 4, 6]), st.integers(-13, 13)), max_size=3)


def _walked(access):
    positions = np.array(access.offset)
    for size, stride in access.axes:
        positions = positions[..., None] + stride * np.arange(size)
    return positions.ravel()


@given(_axes, _axes, st.integers(0, 20))
def test_composed_accesses_visit_the_same_elements(inner, outer, spare):
    inner = Access.of(inner, 5)
    outer = Access.of(outer, spare - int(_walked(Access.of(outer)).min()))
    if _walked(outer).max() < _walked(inner).size and (composed := inner.after(outer)):
        np.testing.assert_array_equal(_walked(composed), _walked(inner)[_walked(outer)])
