"""Peaks, against SciPy's."""

import numpy as np
import pytest
import scipy.signal

import clarrays as ca

pytestmark = pytest.mark.slow
ANY = None, None


def assert_same_peaks(x, **conditions):
    (peaks, properties), (due, due_properties) = (
        module.find_peaks(x, **conditions) for module in (ca.signal, scipy.signal)
    )
    np.testing.assert_array_equal(peaks.get(), due, strict=True)
    assert list(properties) == list(due_properties)
    for key, values in due_properties.items():
        np.testing.assert_allclose(properties[key].get(), values, rtol=1e-12, atol=1e-10, err_msg=key, strict=True)


@pytest.mark.parametrize("wlen", [None, 20.5, 700])
def test_plateaus_ties_and_nans(rng, wlen):
    x = np.round(rng.normal(size=30_011).cumsum())
    x[rng.integers(x.size, size=5)] = np.nan
    assert_same_peaks(x, plateau_size=(1, 4), height=ANY, threshold=ANY, prominence=ANY, width=ANY, wlen=wlen)


def test_all_conditions_together(rng):
    x, floor = rng.normal(size=30_011), np.linspace(-1, 1, 30_011)
    assert_same_peaks(
        x, height=(floor, 3), threshold=(0.1, 3), distance=7.5, prominence=1, width=(1, 4), rel_height=0.7
    )


@pytest.mark.parametrize("distance", [1, 3, 4, 11, 300, 1e9])
@pytest.mark.parametrize("envelope", [0, 1, -1, "waves"])
def test_distance_follows_the_order_of_heights(rng, distance, envelope):
    t = np.arange(20_003)
    trend = 300 * np.sin(t / 400) if envelope == "waves" else envelope * t / 3
    assert_same_peaks(trend + rng.normal(size=t.size) + 2 * (t % 2), distance=distance, prominence=ANY)


def test_a_slope_of_peaks_takes_few_launches():
    x = ca.asarray(np.arange(100_000.0) * (np.arange(100_000) % 2))
    with ca.profile() as p:
        peaks, _ = ca.signal.find_peaks(x, distance=3)
    assert peaks.tolist() == list(range(1, 99_998, 4))
    assert len(p.kernels) < 400


@pytest.mark.parametrize("x", [[], [1], [1, 2], [1, 1, 1], [0, 1, 0], [0, 1, 1], [-np.inf, 0, -1, 1, 0]])
def test_short_signals(x):
    assert_same_peaks(np.array(x, float), height=ANY, distance=3, prominence=ANY, width=ANY)


def test_widths_under_transforms(rng):
    x = rng.normal(size=200)
    peaks, step = scipy.signal.find_peaks(x)[0], 1e-7 * rng.normal(size=200)
    ahead, behind = (scipy.signal.peak_widths(y, peaks)[0] for y in (x + step, x - step))

    def widths(x):
        return ca.signal.peak_widths(x, peaks)[0]

    np.testing.assert_allclose(ca.jit(ca.vmap(widths))(np.stack([x + step, x - step])).get(), [ahead, behind])
    slope = ca.grad(lambda x: widths(x).sum())(ca.asarray(x))
    assert slope.get() @ step == pytest.approx((ahead - behind).sum() / 2, rel=1e-5)


def test_bad_peaks_are_refused_or_warned_of():
    x = np.array([0.0, 2, 1, 3, 0])
    for peaks in ([5], [-1]):
        with pytest.raises(ValueError, match="valid index"):
            ca.signal.peak_prominences(x, peaks)
    with pytest.raises(TypeError, match="integers"):
        ca.signal.peak_widths(x, [1.5])
    with pytest.raises(ValueError, match="invalid"):
        ca.signal.peak_widths(x, [1], prominence_data=([1.0], [2], [4]))
    with pytest.raises(ValueError, match="must match x"):
        ca.signal.find_peaks(x, height=np.ones(3))
    with pytest.warns(RuntimeWarning, match="prominence of 0"):
        ca.signal.peak_prominences(x, [2])
