"""Attention on matrix units: on the device's own, and on pip's PoCL with a stand-in for each vendor's."""

from functools import partial

import numpy as np
import pytest
from primitives.test_matrix_units import BRAIN, HALF, units  # noqa: F401
from test_attention import assert_close, inputs, reference, reference_gradients

import clarrays as ca
from clarrays import nn

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("units")]


def kernels_of(profile):
    return [run.name.removeprefix("attention_") for run in profile.kernels if run.name.startswith("attention")]


def result_and_gradients(q, k, v, g, **options):
    with ca.profile() as profile:
        result, pullback = ca.vjp(partial(nn.attention, **options), *map(ca.asarray, (q, k, v)))
        gradients = pullback(ca.asarray(g))
    assert kernels_of(profile) == ["units", *["units_backward"] * 3]
    return result, *gradients


@pytest.mark.parametrize("family", ["rdna3"])
def test_a_mask_hides_anything_and_tiny_weights_keep_their_digits(rng):
    q, k, v, g = inputs(rng, (2,), 141, 150, 24, 40, HALF)
    mask = rng.random((2, 141, 150)) < 0.5
    mask[0, 3], mask[..., 70:75], mask[1, :, :40] = False, False, False
    expected = reference(q, k, v, mask), *reference_gradients(q, k, v, g, mask=mask)
    q[0, 3], k[:, 70:72], k[:, 72], v[:, 71], v[:, 73:75] = np.nan, np.nan, np.inf, np.nan, -np.inf
    for ours, theirs in zip(result_and_gradients(q, k, v, g, mask=mask), expected, strict=True):
        assert_close(ours, theirs, HALF)
    # The scores are the same, and so is the gradient for q, but that for the scores is far below float16's range.
    dq = result_and_gradients(q, k * 2**14, v, g * 2**-6, mask=mask, scale=24**-0.5 * 2**-14)[1]
    assert_close(dq * 2**6, expected[1], HALF)


@pytest.mark.parametrize("family", ["arc-a"])
def test_causal_gradients_with_odd_widths(wide_indices, rng):
    q, k, v, g = inputs(rng, (), 150, 171, 19, 13, BRAIN)
    expected = reference(q, k, v, causal=True), *reference_gradients(q, k, v, g, causal=True)
    for ours, theirs in zip(result_and_gradients(q, k, v, g, causal=True), expected, strict=True):
        assert_close(ours, theirs, BRAIN)


@pytest.mark.parametrize("family", ["cdna"])
def test_only_the_queries_that_see_a_bad_number_get_it(rng):
    q, k, v, _ = inputs(rng, (3,), 83, 90, 32, 32, BRAIN)
    expected = reference(q, k, v, causal=True)
    k[0, 9, 1], v[1, 9, 1], v[2, 9, 1:3] = np.nan, np.nan, (np.inf, -np.inf)
    expected[0, 9:], expected[1, 9:, 1], expected[2, 9:, 1:3] = np.nan, np.nan, (np.inf, -np.inf)
    with ca.profile() as profile:
        result = nn.attention(q, k, v, causal=True)
    assert kernels_of(profile) == ["units"]
    np.testing.assert_allclose(result.get().astype(float), expected, atol=2**-6)


@pytest.mark.parametrize("family", ["rdna4"])
def test_many_keys_in_parts_with_a_bias(rng):
    q, k, v, _ = inputs(rng, (), 13, 1303, 16, 16, HALF)
    bias = rng.normal(size=(13, 1303)).astype("float32")
    with ca.profile() as profile:
        assert_close(nn.attention(q, k, v, bias), reference(q, k, v, bias), HALF)
    assert kernels_of(profile) == ["units", "rows"]


@pytest.mark.parametrize("family", ["arc-b"])
def test_a_fused_gate_on_wide_heads(rng):
    q, k, v, gate = inputs(rng, (2,), 70, 45, 128, 104, HALF)
    gated, arrays = ca.jit(lambda q, k, v, gate: nn.attention(q, k, v) * gate), list(map(ca.asarray, (q, k, v, gate)))
    with ca.profile() as profile:
        assert_close(gated(*arrays), reference(q, k, v) * gate, HALF)
    assert [run.name for run in profile.kernels] == ["attention_units"]
