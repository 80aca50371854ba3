"""Convolution and pooling against loops over the taps in NumPy, SciPy, and finite differences."""

import itertools
from functools import partial

import numpy as np
import pytest
from helpers import assert_same, check_gradients, sample
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import clarrays as ca
from clarrays import nn


def whole(rng, shape, dtype="float32"):
    """Values whose products sum exactly in any order."""
    return (rng.integers(-2, 3, shape) + (1j * rng.integers(-2, 3, shape) if "complex" in dtype else 0)).astype(dtype)


def taps_of(window, places, stride, dilation):
    """Each tap, with the elements of the padded space that it meets."""
    stride, dilation = (np.broadcast_to(x, len(window)) for x in (stride, dilation))
    for tap in np.ndindex(*window):
        each = zip(tap, places, stride, dilation, strict=True)
        yield tap, (slice(None), *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, n, s, d in each))


def padded(x, window, stride, padding, dilation=1, fill=0):
    rank = x.ndim - 2
    x = np.pad(x, [(0, 0), *np.broadcast_to(padding, (rank, 2)), (0, 0)], constant_values=fill)
    return x, (np.array(x.shape[1:-1]) - (np.array(window) - 1) * dilation - 1) // stride + 1


def in_groups(x, w, groups):
    return np.concatenate(list(map(np.matmul, np.split(x, groups, -1), np.split(w, groups, -1))), -1)


def reference_conv(x, w, stride=1, padding=0, dilation=1, groups=1):
    x, places = padded(x, w.shape[:-2], stride, padding, dilation)
    return sum(in_groups(x[met], w[tap], groups) for tap, met in taps_of(w.shape[:-2], places, stride, dilation))


def reference_transpose(x, w, stride=1, padding=0, dilation=1, groups=1, output_padding=0):
    window, places = np.array(w.shape[:-2]), np.array(x.shape[1:-1])
    space = (places - 1) * stride + (window - 1) * dilation + 1 + output_padding
    result = np.zeros((len(x), *space, w.shape[-1]), np.result_type(x, w))
    for tap, met in taps_of(window, places, stride, dilation):
        result[met] += in_groups(x, w[tap], groups)
    cuts = zip(space, np.broadcast_to(padding, (len(space), 2)), strict=True)
    return result[:, *(slice(before, size - after) for size, (before, after) in cuts)]


def reference_gradients(x, w, g, stride=1, padding=0, dilation=1, groups=1):
    whole_x, places = padded(x, w.shape[:-2], stride, padding, dilation)
    dx, dw = np.zeros_like(whole_x), np.zeros_like(w)
    for tap, met in taps_of(w.shape[:-2], places, stride, dilation):
        dx[met] += np.concatenate(
            [y @ u.T for y, u in zip(np.split(g, groups, -1), np.split(w[tap], groups, -1), strict=True)], -1
        )
        dw[tap] = np.concatenate(
            [
                np.tensordot(u, y, [range(x.ndim - 1)] * 2)
                for u, y in zip(np.split(whole_x[met], groups, -1), np.split(g, groups, -1), strict=True)
            ],
            -1,
        )
    cuts = zip(x.shape[1:-1], np.broadcast_to(padding, (x.ndim - 2, 2)), strict=True)
    return dx[:, *(slice(before, before + size) for size, (before, _) in cuts)], dw


def reference_pool(combine, x, window, stride, padding):
    x, places = padded(x, window, stride, padding, fill=-np.inf if combine is np.max else 0)
    return combine([x[met] for _, met in taps_of(window, places, stride, 1)], 0)


def check_with_gradients(x, w, arrange=ca.asarray, **options):
    expected = reference_conv(x, w, **options)
    result, pullback = ca.vjp(partial(nn.conv, **options), arrange(x), arrange(w))
    assert_same(nn.conv(arrange(x), arrange(w), **options), expected)
    assert_same(result, expected)
    g = whole(np.random.default_rng(1), expected.shape)
    for ours, theirs in zip(pullback(arrange(g)), reference_gradients(x, w, g, **options), strict=True):
        assert_same(ours, theirs)


LAYERS = {
    "3 × 3": ((3, 19, 23, 20), (3, 3, 20, 72), {"padding": 1}),
    "odd channels": ((2, 17, 9, 7), (2, 3, 7, 33), {"padding": [(0, 1), (2, 0)], "dilation": (2, 1)}),
    "a strided 7 × 7": ((2, 45, 38, 3), (7, 7, 3, 24), {"stride": 2, "padding": 3}),
    "patches": ((2, 26, 24, 8), (4, 4, 8, 12), {"stride": 4}),
    "1 × 1": ((3, 11, 13, 20), (1, 1, 20, 28), {}),
    "a strided 1 × 1": ((3, 11, 13, 20), (1, 1, 20, 28), {"stride": 2}),
    "groups": ((2, 15, 14, 24), (3, 3, 8, 36), {"stride": (1, 2), "padding": 1, "groups": 3}),
    "depthwise": ((3, 29, 31, 24), (3, 3, 1, 24), {"padding": 1, "groups": 24}),
    "depthwise, strided and multiplied": ((2, 21, 20, 7), (5, 4, 1, 28), {"stride": 2, "padding": 2, "groups": 7}),
    "one channel": ((2, 70, 61, 1), (5, 3, 1, 1), {"padding": 2}),
    "one axis, and a long sum": ((3, 25_001, 5), (4, 5, 6), {"stride": 1, "dilation": 3}),
    "many taps": ((1, 5, 6, 300), (3, 3, 300, 9), {"padding": 1}),
    "three axes": ((2, 9, 8, 11, 8), (3, 2, 3, 8, 12), {"stride": (2, 1, 3), "padding": 1, "dilation": (1, 2, 2)}),
}
QUICK = ["3 × 3", "a strided 7 × 7", "1 × 1", "depthwise", "three axes"]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("layer", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in LAYERS])
def test_layers_and_both_gradients(each_form, layer, rng):
    x, w, options = LAYERS[layer]
    check_with_gradients(whole(rng, x), whole(rng, w), **options)


@pytest.mark.parametrize("layer", ["3 × 3", pytest.param("depthwise", marks=pytest.mark.slow)])
def test_any_strides(each_form, layer, rng):
    x, w, options = LAYERS[layer]
    check_with_gradients(whole(rng, x), whole(rng, w), lambda x: ca.asarray(x.T.copy()).T, **options)
    check_with_gradients(whole(rng, x), whole(rng, w), lambda x: ca.flip(ca.asarray(np.flip(x).copy())), **options)


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["a strided 7 × 7", "depthwise"])
def test_64_bit_indices(each_form, wide_indices, layer, rng):
    x, w, options = LAYERS[layer]
    check_with_gradients(whole(rng, x), whole(rng, w), **options)


@given(st.data())
@settings(max_examples=120)
def test_random_geometries(data):
    def draw(low, high):
        return data.draw(st.integers(low, high))

    rng, (groups, inputs, outputs) = np.random.default_rng(0), data.draw(st.sampled_from([(1, 5, 3), (3, 1, 1)]))
    taps, stride, dilation, padding = draw(1, 6), draw(1, 6), draw(1, 4), [(draw(0, 5), draw(0, 5))]
    size = max((taps - 1) * dilation + 1 - sum(padding[0]), 1) + draw(0, 12)
    x, w = whole(rng, (2, size, groups * inputs)), whole(rng, (taps, inputs, groups * outputs))
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    check_with_gradients(x, w, **options)
    options["output_padding"] = draw(0, 3) + sum(padding[0])
    assert_same(nn.conv_transpose(x, w, **options), reference_transpose(x, w, **options))


def test_against_scipy(rng):
    image, window = sample(rng, (41, 37)), sample(rng, (5, 3))
    x, w = image[None, :, :, None], window[..., None, None]
    assert_same(nn.conv(x, w, padding="same")[0, ..., 0], signal.correlate2d(image, window, "same"), 8, 10)
    assert_same(nn.conv_transpose(x, w)[0, ..., 0], signal.convolve2d(image, window), 8, 10)


@pytest.mark.parametrize(("size", "taps", "stride", "pads"), [(8, 3, 2, (0, 1)), (7, 4, 1, (1, 2)), (7, 1, 3, (0, 0))])
def test_same_padding(size, taps, stride, pads, rng):
    x, w = whole(rng, (2, size, 5)), whole(rng, (taps, 5, 3))
    assert_same(nn.conv(x, w, stride, "same"), reference_conv(x, w, stride, [pads]))
    cut = max(taps - stride, 0)
    expected = reference_transpose(x, w, stride, [(cut // 2, cut - cut // 2)], output_padding=max(stride - taps, 0))
    assert expected.shape[1] == size * stride
    assert_same(nn.conv_transpose(x, w, stride, "same"), expected)
    assert nn.conv_transpose(x, w, stride, "valid").shape[1] == size * stride + cut


@pytest.mark.slow
def test_the_mean_of_a_large_window_is_accurate(each_form, rng):
    x = rng.uniform(0.1, 0.11, (1, 700, 601, 2)).astype("float32")
    x[0, 5, 5, 1] = np.inf
    np.testing.assert_allclose(nn.avg_pool(x, (700, 601)).get(), x.mean((1, 2), float, keepdims=True), rtol=3e-7)


def test_an_unused_last_input_gets_no_gradient():
    x, w = ca.ones((1, 7, 3), "float32"), ca.ones((2, 1, 3), "float32")
    dx, dw = ca.grad(lambda x, w: nn.conv(x, w, stride=2, groups=3).sum(), (0, 1))(x, w)
    assert_same(dx[0, :, 0], np.float32([1, 1, 1, 1, 1, 1, 0]))
    assert_same(dw, np.full((2, 1, 3), 3, "float32"))


def test_a_nan_reaches_only_the_windows_that_hold_it(rng):
    x, w = whole(rng, (2, 9, 5)), whole(rng, (3, 5, 3))
    x[0, 0, 0], x[1, 4, 2] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        assert_same(nn.conv(x, w, 2, 1), reference_conv(x, w, 2, 1))
        assert_same(nn.conv_transpose(x, w, 2, 1), reference_transpose(x, w, 2, 1))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int32", "complex64"])
@pytest.mark.parametrize("groups", [1, 8])
def test_dtypes(each_form, dtype, groups, rng):
    x, w = whole(rng, (2, 9, 10, 8), dtype), whole(rng, (3, 3, 8 // groups, 8), dtype)
    exact = x.astype(np.result_type(x, "float64")), w.astype(np.result_type(w, "float64"))
    for ours, theirs in [(nn.conv, reference_conv), (nn.conv_transpose, reference_transpose)]:
        assert_same(ours(x, w, 2, 1, groups=groups), theirs(*exact, 2, 1, groups=groups).astype(dtype))


@pytest.mark.parametrize("dtype", ["float64", pytest.param("complex128", marks=pytest.mark.slow)])
def test_second_derivatives(dtype, rng):
    def there_and_back(xp, x, w):
        forward, back = (reference_conv, reference_transpose) if xp is np else (nn.conv, nn.conv_transpose)
        return back(forward(x, w, 2, 1), w, 2)

    check_gradients(there_and_back, sample(rng, (2, 8, 5), dtype), sample(rng, (3, 5, 5), dtype), order=2)


@pytest.mark.parametrize("groups", [1, pytest.param(6, marks=pytest.mark.slow)])
def test_forward_mode_and_vmap(groups, rng):
    xs, ws = whole(rng, (3, 2, 11, 6)), whole(rng, (3, 3, 6 // groups, 6))
    ours, theirs = (partial(f, stride=2, padding=1, groups=groups) for f in (nn.conv, reference_conv))
    assert_same(ca.jvp(ours, (xs[0], ws[0]), (xs[1], ws[1]))[1], theirs(xs[1], ws[0]) + theirs(xs[0], ws[1]))
    assert_same(ca.vmap(ours)(xs, ws), np.stack(list(map(theirs, xs, ws))))
    assert_same(ca.vmap(ours, (None, 0))(xs[0], ws), np.stack([theirs(xs[0], w) for w in ws]))
    per_example = ca.vmap(ca.grad(lambda x, w: (ours(x, w) ** 2).sum() / 2, (0, 1)), (0, None))(xs, ws[0])
    expected = (reference_gradients(x, ws[0], theirs(x, ws[0]), 2, 1, 1, groups) for x in xs)
    for found, each in zip(per_example, zip(*expected, strict=True), strict=True):
        assert_same(found, np.stack(each))


FUSED = {
    "tiles": (lambda x, w: nn.conv(x, w, padding=1), lambda x, w: reference_conv(x, w, padding=1)),
    "depthwise": (
        lambda x, w: nn.conv(x, w[..., :1, :], groups=8),
        lambda x, w: reference_conv(x, w[..., :1, :], groups=8),
    ),
    "transposed": (lambda x, w: nn.conv_transpose(x, w, 2, 1), lambda x, w: reference_transpose(x, w, 2, 1)),
    "pooled": (lambda x, w: nn.max_pool(x, 2), lambda x, w: reference_pool(np.max, x, (2, 2), 2, 0)),
}


@pytest.mark.sampled(1)
@pytest.mark.parametrize("kind", FUSED)
def test_maps_after_it_add_no_launch(each_form, kind, rng):
    (ours, theirs), hosts = FUSED[kind], (whole(rng, (2, 13, 11, 8)), whole(rng, (4, 4, 8, 8)), whole(rng, 8))
    x, w, bias = map(ca.asarray, hosts)
    layer = ca.jit(lambda x, w, bias: ca.maximum(ours(x, w) + bias, 0))
    with ca.profile() as alone:
        ours(x, w)
    with ca.profile() as fused:
        result = layer(x, w, bias)
    assert_same(result, np.maximum(theirs(*hosts[:2]) + hosts[2], 0))
    assert len(fused.kernels) == len(alone.kernels)


def test_no_unfolded_copy_is_made():
    x, w = ca.ones((4, 64, 64, 16), "float32"), ca.ones((5, 5, 16, 16), "float32")
    ca.free_cached_memory()
    before = ca.memory_info()
    ca.grad(lambda x, w: nn.conv(x, w, padding="same").sum(), (0, 1))(x, w)
    after = ca.memory_info()
    assert sum(after.values()) - sum(before.values()) < 6 * x.nbytes


POOLS = [((3, 29, 31, 24), (3, 3), 2, 1), ((2, 1001, 3), (4,), 5, [(3, 0)]), ((2, 7, 9, 8, 5), (2, 3, 2), (2, 1, 2), 0)]


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    ("shape", "window", "stride", "padding"), [POOLS[0], *(pytest.param(*x, marks=pytest.mark.slow) for x in POOLS[1:])]
)
@pytest.mark.parametrize("combine", [np.max, np.mean])
def test_pooling_and_its_derivatives(each_form, combine, shape, window, stride, padding, rng):
    ours = partial(nn.max_pool if combine is np.max else nn.avg_pool, window=window, stride=stride, padding=padding)
    theirs = partial(reference_pool, combine, window=window, stride=stride, padding=padding)
    x, way = sample(rng, shape, "float64") - 3, sample(rng, shape, "float64")
    assert_same(ours(x), theirs(x), 8)
    assert_same(ca.vmap(ours)(np.stack([x, way])), np.stack([theirs(x), theirs(way)]), 8, 1)
    slope = (theirs(x + 1e-7 * way) - theirs(x - 1e-7 * way)) / 2e-7
    np.testing.assert_allclose(ca.jvp(ours, (x,), (way,))[1].get(), slope, atol=1e-7)
    check_gradients(lambda xp, x: (theirs if xp is np else ours)(x) ** 2, x, order=2)


def test_the_first_of_equal_elements_and_any_nan_win():
    x = np.float32([1, 1, 0, np.nan, -np.inf, -np.inf, np.nan, 5]).reshape(1, 8, 1)
    assert_same(nn.max_pool(x, 2).ravel(), np.float32([1, np.nan, -np.inf, np.nan]))
    assert_same(ca.grad(lambda x: nn.max_pool(x, 2).sum())(x).ravel(), np.float32([1, 0, 0, 1, 1, 0, 1, 0]))


def test_pooling_integers():
    x = np.int8([-128, -100, -7, 4]).reshape(1, 4, 1)
    assert_same(nn.max_pool(x, 2, padding=1).ravel(), np.int8([-128, -7, 4]))
    assert_same(nn.avg_pool(x, 2).ravel(), np.array([-114, -1.5]))


@pytest.mark.parametrize(("batch", "inputs", "outputs"), [x for x in itertools.product((0, 2), repeat=3) if 0 in x])
def test_empty_arrays(batch, inputs, outputs):
    x, w = ca.ones((batch, 5, inputs), "float32"), ca.ones((3, inputs, outputs), "float32")
    assert_same(nn.conv(x, w), np.zeros((batch, 3, outputs), "float32"))
    assert_same(nn.conv_transpose(x, w), np.zeros((batch, 7, outputs), "float32"))
    assert_same(nn.max_pool(x, 2), np.ones((batch, 2, inputs), "float32"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, w: nn.conv(x[0, 0], w), "one to three axes"),
        (lambda x, w: nn.conv(x, w[0]), "w must be"),
        (lambda x, w: nn.conv(x.transpose(0, 3, 1, 2), w), "channels come last"),
        (lambda x, w: nn.conv(x, w, groups=4), "divide the 6 output"),
        (lambda x, w: nn.conv(x, w, groups=1.0), "groups must be an integer"),
        (lambda x, w: nn.conv(x, w, stride=0), "stride must be"),
        (lambda x, w: nn.conv(x, w, stride=1.5), "stride must be an integer"),
        (lambda x, w: nn.conv(x, w, dilation=(1, 2, 3)), "dilation must be"),
        (lambda x, w: nn.conv(x, w, dilation=9), "spans"),
        (lambda x, w: nn.conv(x, w, padding=-1), "padding of an axis"),
        (lambda x, w: nn.conv(x, w, padding="full"), '"same", "valid"'),
        (lambda x, w: nn.conv_transpose(x, w, padding=9), "cuts off more"),
        (lambda x, w: nn.max_pool(x, 2, padding=2), "no element"),
        (lambda x, w: nn.avg_pool(x * 1j, 2), "real array"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(ca.ones((2, 7, 8, 4), "float32"), ca.ones((3, 3, 4, 6), "float32"))
