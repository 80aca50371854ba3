"""Attention against its formula in NumPy's float64, and against finite differences."""

from functools import partial

import numpy as np
import pytest
from helpers import Tally, assert_same, check_gradients, sample

import clarrays as ca
from clarrays import nn
from clarrays._core.plan_cache import forget_plans
from clarrays._nn import attention_formulas
from clarrays._primitives.attention import backward, forward, tiles
from clarrays._primitives.attention.source import Source

slow = partial(pytest.param, marks=pytest.mark.slow)


def weights_of(q, k, mask=None, causal=False, scale=None):
    scores = q.astype(float) @ k.astype(float).mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    scores = np.where(np.tri(*scores.shape[-2:]) if causal else True, scores, -np.inf)
    terms = np.exp(scores - np.nan_to_num(scores.max(-1, keepdims=True), neginf=0))
    return terms / np.maximum(terms.sum(-1, keepdims=True), 1e-300)


def reference(q, k, v, mask=None, causal=False, scale=None):
    return weights_of(q, k, mask, causal, scale) @ v.astype(float)


def reference_gradients(q, k, v, g, **options):
    p, slopes = weights_of(q, k, **options), g.astype(float) @ v.astype(float).mT
    slopes = p * (slopes - (p * slopes).sum(-1, keepdims=True)) * q.shape[-1] ** -0.5
    return slopes @ k.astype(float), slopes.mT @ q.astype(float), p.mT @ g.astype(float)


def inputs(rng, stack, queries, keys, width, v_width, dtype="float32"):
    shapes = (queries, width), (keys, width), (keys, v_width), (queries, v_width)
    return [sample(rng, (*stack, *shape), "float64").astype(dtype) for shape in shapes]


def assert_close(ours, theirs, dtype="float32"):
    """Within a few roundings of the largest value, as sums that cancel allow."""
    assert (ours.shape, ours.dtype) == (theirs.shape, dtype)
    tolerance = (4 if ours.itemsize == 2 else 32) * float(ca.finfo(dtype).eps)
    np.testing.assert_allclose(ours.get().astype(float), theirs, rtol=0, atol=tolerance * max(abs(theirs).max(), 1))


def check(q, k, v, g, arrange=ca.asarray, **options):
    function, expected = partial(nn.attention, **options), reference(q, k, v, **options)
    assert_close(function(*map(arrange, (q, k, v))), expected, q.dtype)
    result, pullback = ca.vjp(function, *map(arrange, (q, k, v)))
    assert_close(result, expected, q.dtype)
    for ours, theirs in zip(pullback(arrange(g)), reference_gradients(q, k, v, g, **options), strict=True):
        assert_close(ours, theirs, q.dtype)


SIZES = {
    "many tiles": ((2, 3), 203, 331, 32, 32),
    "one head in stripes": ((), 517, 517, 32, 32),
    "few queries and a long cache": ((3,), 2, 5003, 32, 32),
    "many queries and few keys": ((), 1301, 21, 32, 32),
    "one tile of queries and many keys": ((), 13, 2503, 32, 32),
    "odd widths": ((3,), 67, 70, 7, 45),
    "wide heads": ((2,), 75, 90, 128, 128),
    "too wide for the kernels": ((2,), 19, 23, 300, 5),
}


@pytest.mark.pairwise
@pytest.mark.sampled(2)
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("sizes", [*list(SIZES)[:3], *map(slow, list(SIZES)[3:])])
def test_results_and_gradients(each_form, sizes, causal, rng):
    check(*inputs(rng, *SIZES[sizes]), causal=causal)


@pytest.mark.slow
@pytest.mark.parametrize("is_backward", [False, True])
def test_every_tile(each_form, is_backward, monkeypatch, rng):
    q, k, v, g = inputs(rng, (2,), 150, 141, 64, 48)
    for each in tiles.fitting(ca.default_device(), q.dtype, Source(64, 48), is_backward, surely=True):
        forget_plans()
        monkeypatch.setattr(backward if is_backward else forward, "fitting", lambda *_, each=each, **__: [each])
        check(q, k, v, g, causal=True)
    forget_plans()


@pytest.mark.slow
def test_the_smallest_tile_with_wide_values(monkeypatch, rng):
    """Only on the device's own kernels: PoCL 3.0's optimiser miscompiles a GPU's at these widths."""
    q, k, v, g = inputs(rng, (), 5, 2, 8, 100)
    smallest = tiles.fitting(ca.default_device(), q.dtype, Source(8, 100), True, surely=True)[-1:]
    monkeypatch.setattr(backward, "fitting", lambda *_, **__: smallest)
    check(q, k, v, g)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("queries", [1, 70])
@pytest.mark.parametrize("kind", ["boolean", slow("added")])
def test_masks_and_rows_that_see_nothing(each_form, kind, queries, rng):
    q, k, v, g = inputs(rng, (3,), queries, 1500, 32, 32)
    mask = rng.random((3, queries, 1500)) < 0.5
    mask[0, 0], mask[1, :, :1100] = False, False
    mask = mask if kind == "boolean" else np.where(mask, sample(rng, mask.shape), -np.inf).astype("float32")
    check(q, k, v, g, mask=mask)
    assert_same(nn.attention(q, k, v, mask)[0, 0], np.zeros(32, "float32"))
    assert_close(nn.attention(q, k, v, mask[1, 0]), reference(q, k, v, mask[1, 0]))


def spoilt(x, rows):
    x = x.copy()
    x[..., rows, :] = np.resize([np.nan, np.inf, -np.inf, 3e38, 3e38], x[..., rows, :].shape[:-1])[..., None]
    return x


HIDING = ["causal", "boolean", slow("added")]


def hiding(kind, rng, queries, keys):
    """Options that hide some keys from all queries, and those keys."""
    if kind == "causal":
        return {"causal": True}, np.arange(keys) >= queries
    is_hidden = rng.random(keys) < 0.2
    mask = (rng.random((3, queries, keys)) < 0.5) & ~is_hidden
    return {"mask": mask if kind == "boolean" else np.where(mask, 1, -np.inf).astype("float32")}, is_hidden


@pytest.mark.pairwise
@pytest.mark.sampled(1)
@pytest.mark.parametrize("kind", HIDING)
@pytest.mark.parametrize("sizes", [(1, 1500, 32, 32), (70, 1500, 32, 32), slow((19, 23, 300, 5))])
def test_hidden_keys_and_values_may_hold_anything(each_form, kind, sizes, rng):
    q, k, v, g = inputs(rng, (3,), *sizes)
    options, is_hidden = hiding(kind, rng, *sizes[:2])
    function, expected = partial(nn.attention, **options), reference(q, k, v, **options)
    for given in (spoilt(k, is_hidden), v), (k, spoilt(v, is_hidden)):
        assert_close(function(q, *given), expected)
        result, pullback = ca.vjp(function, q, *given)
        assert_close(result, expected)
        for ours, theirs in zip(pullback(g), reference_gradients(q, k, v, g, **options), strict=True):
            assert_close(ours, theirs)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(203, 331, 32, 32), slow((19, 23, 300, 5))])
def test_only_the_queries_that_see_a_bad_number_get_it(each_form, sizes, rng):
    q, k, v, g = inputs(rng, (3,), *sizes)
    expected, dq = reference(q, k, v, causal=True), reference_gradients(q, k, v, g, causal=True)[0]
    k[0, 9, 1], v[1, 9, 1], v[2, 9, 1:3] = np.nan, np.nan, (np.inf, -np.inf)
    expected[0, 9:], expected[1, 9:, 1], expected[2, 9:, 1:3] = np.nan, np.nan, (np.inf, -np.inf)
    result, pullback = ca.vjp(partial(nn.attention, causal=True), q, k, v)
    np.testing.assert_allclose(result.get(), expected, atol=1e-5)
    ours = pullback(g)
    assert_close(ours[0][:, :9], dq[:, :9])
    assert not ca.isfinite(ours[0][:, 9:]).any() and not ours[1][:, sizes[0] :].any()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["causal", "added"])
def test_hidden_numbers_reach_no_other_derivative(kind, rng):
    q, k, v, g = inputs(rng, (3,), 17, 29, 32, 32)
    options, is_hidden = hiding(kind, rng, 17, 29)
    masks = [options.pop("mask")] if kind == "added" else []
    function = partial(nn.attention, **options)
    gradients = ca.grad(lambda *x: (function(*x) * g).sum(), tuple(range(3 + len(masks))))
    second = ca.grad(lambda *x: sum((each**2).sum() for each in gradients(*x)), (0, 1, 2))

    def derivatives(*x):
        ways = (*x[:3], *map(np.ones_like, masks))
        return ca.jvp(function, x, ways)[1], *gradients(*x), *second(*x)

    clean = derivatives(q, k, v, *masks)
    for ours, theirs in zip(derivatives(q, spoilt(k, is_hidden), spoilt(v, is_hidden), *masks), clean, strict=True):
        assert ca.isfinite(theirs).all()
        assert_close(ours, theirs.get())


def test_a_query_that_sees_nothing_may_hold_anything(each_form, rng):
    q, k, v, g = inputs(rng, (3,), 70, 1500, 32, 32)
    mask = rng.random((3, 70, 1500)) < 0.5
    mask[:, 60:] = False
    pullback = ca.vjp(partial(nn.attention, mask=mask), spoilt(q, slice(60, None)), k, v)[1]
    for ours, theirs in zip(pullback(g), reference_gradients(q, k, v, g, mask=mask), strict=True):
        assert_close(ours, theirs)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_dtypes(each_form, dtype, rng):
    check(*inputs(rng, (2,), 70, 83, 16, 16, dtype), causal=True)
    q, k, v, _ = inputs(rng, (2,), 1, 1283, 16, 16, dtype)
    assert_close(nn.attention(q, k, v), reference(q, k, v), dtype)


@pytest.mark.slow
def test_any_strides_and_64_bit_indices(each_form, wide_indices, rng):
    for queries in (1, 41):
        check(*inputs(rng, (2, 3), queries, 50, 16, 16), arrange=lambda x: ca.flip(ca.asarray(np.flip(x).T.copy()).T))


def test_grouped_heads(rng):
    (q, _, _, g), (_, k, v, _) = (inputs(rng, (2, heads), 37, 50, 32, 32) for heads in (6, 2))
    mask, repeated = rng.random((6, 1, 50)) < 0.7, [np.repeat(x, 3, 1) for x in (k, v)]
    result, pullback = ca.vjp(partial(nn.attention, mask=mask), q, k, v)
    assert_close(result, reference(q, *repeated, mask))
    dq, *others = reference_gradients(q, *repeated, g, mask=mask)
    for ours, theirs in zip(pullback(g), [dq, *(x.reshape(2, 2, 3, 50, 32).sum(2) for x in others)], strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("queries", [1, 40])
def test_huge_scores_and_nan(queries, rng):
    q, k, v, _ = inputs(rng, (3,), queries, 90, 32, 32)
    winners = (q @ k.mT).argmax(-1)
    assert_close(nn.attention(q, k, v, scale=1e8), np.take_along_axis(v, winners[..., None], 1))
    q[1, 0, 3] = np.nan
    assert_same(ca.isnan(nn.attention(q, k, v)).any(-1), np.isnan(q).any(-1))


def test_a_scale_that_changes_traces_once(rng):
    (q, k, v, _), traces = inputs(rng, (3,), 1, 90, 32, 32), Tally()
    function = ca.jit(lambda q, k, v, scale: print(file=traces) or nn.attention(q, k, v, scale=scale))
    for scale in (0.1, 0.3):
        assert_close(function(*map(ca.asarray, (q, k, v)), scale), reference(q, k, v, scale=scale))
    assert traces.pairs == 1


@pytest.mark.parametrize("with_bias", [False, slow(True)])
@pytest.mark.slow
def test_second_derivatives_and_forward_mode(with_bias, monkeypatch, rng):
    monkeypatch.setattr(attention_formulas, "_SCORES_IN_A_BLOCK", 1)
    arrays = [*inputs(rng, (2,), 17, 19, 3, 2, "float64")[:3], *[sample(rng, (17, 19), "float64")] * with_bias]
    check_gradients(lambda xp, *x: (reference if xp is np else nn.attention)(*x, causal=True), *arrays, order=2)
    ways = [sample(rng, x.shape, x.dtype) for x in arrays]
    ahead, behind = (
        reference(*(x + step * way for x, way in zip(arrays, ways, strict=True))) for step in (1e-6, -1e-6)
    )
    np.testing.assert_allclose(ca.jvp(nn.attention, arrays, ways)[1].get(), (ahead - behind) / 2e-6, atol=1e-7)


@pytest.mark.slow
def test_vmap_with_shared_keys(rng):
    q, k, v, _ = inputs(rng, (5, 2), 23, 31, 32, 32)
    k, v = k[0], v[0]
    assert_close(ca.vmap(nn.attention, (0, None, None))(q, k, v), reference(q, k, v))
    found = ca.vmap(ca.grad(lambda *x: (nn.attention(*x) ** 2).sum() / 2, (0, 1, 2)), (0, None, None))(q, k, v)
    for ours, theirs in zip(found, reference_gradients(q, k, v, reference(q, k, v)), strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("queries", [1, 45])
def test_split_heads_and_the_maps_after_them_are_one_launch(each_form, queries, rng):
    def layer(attend, x):
        q, k, v = x.reshape(2, -1, 3, 4, 16).transpose(2, 0, 3, 1, 4)
        return attend(q[:, :, :queries], k, v).transpose(0, 2, 1, 3).reshape(2, queries, 64) * 2 + x[:, :queries, :64]

    host = sample(rng, (2, 45, 192))
    x = ca.asarray(host)
    with ca.profile() as profile:
        result = ca.jit(partial(layer, nn.attention))(x)
    assert_close(result, layer(reference, host))
    assert len(profile.kernels) == 1


def test_memory_is_linear_in_the_length():
    q = ca.ones((4096, 32), "float32")
    ca.free_cached_memory()
    before = ca.memory_info()
    ca.grad(lambda *x: nn.attention(*x, causal=True).sum(), (0, 1, 2))(q, q, q)
    after = ca.memory_info()
    assert sum(after.values()) - sum(before.values()) < 32 * q.nbytes  # the scores would take 128


@pytest.mark.parametrize("sizes", [((0,), 3, 4, 5, 6), ((2,), 0, 4, 5, 6), ((2,), 3, 0, 5, 6), ((2,), 3, 4, 5, 0)])
def test_empty_arrays(sizes, rng):
    q, k, v, g = inputs(rng, *sizes)
    assert_same(nn.attention(q, k, v), np.zeros_like(g))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.attention(x[0, 0], x, x), "do not fit"),
        (lambda x: nn.attention(x, x[..., :3], x), "do not fit"),
        (lambda x: nn.attention(x, x, x[:, :3]), "do not fit"),
        (lambda x: nn.attention(x, x[:4], x[:4]), "must divide"),
        (lambda x: nn.attention(x, x[:2], x[:2], x[:2, :, :5] > 0), "mask has 2 heads"),
        (lambda x: nn.attention(x, x, x, x > 0), "does not broadcast"),
        (lambda x: nn.attention(x, x, x, ca.ones((5, 5), int)), "must be boolean"),
        (lambda x: nn.attention(x, x, x, True), "by name"),
        (lambda x: nn.attention(ca.stack([x] * 3), *[ca.stack([x[:2]] * 2)] * 2), r"\(3, 6, 5, 8\), \(2, 2, 5, 8\)"),
        (lambda x: nn.attention(x, x, x * 1j), "real arrays"),
        (lambda x: nn.attention(x, x, x, scale=[1, 2]), "scale must be"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(ca.ones((6, 5, 8), "float32"))
