"""Spectra, trends and Fourier resampling, against SciPy's."""

import numpy as np
import pytest
import scipy.signal

import clarrays as ca

slow = pytest.mark.slow


def assert_same(ours, theirs, tolerance=None):
    for found, due in zip(*(x if isinstance(x, tuple) else (x,) for x in (ours, theirs)), strict=True):
        assert (found.shape, found.dtype) == (due.shape, due.dtype)
        bound = tolerance or (2e-5 if due.dtype in ("float32", "complex64") else 1e-11)
        np.testing.assert_allclose(found.get(), due, rtol=0, atol=bound * abs(due).max(initial=0))


def signal(rng, shape, dtype):
    x = 100 * rng.normal(size=shape) + 30
    return (x + 100j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def squared_detrend(rows):
    return rows - (rows * rows).mean(-1, keepdims=True) / 1000


CASES = [
    ("welch", [(5003,)], "float32", {"fs": np.float64(8000)}),
    ("welch", [(701, 3)], "float64", {"nperseg": 31, "nfft": 45, "axis": 0, "average": "median", "detrend": "linear"}),
    ("welch", [(5003,)], "complex64", {"window": np.hanning(64), "scaling": "spectrum", "detrend": False}),
    ("welch", [(5003,)], "float32", {"detrend": squared_detrend}),
    ("periodogram", [(3, 300)], "int16", {"nfft": 256}),
    ("csd", [(2, 1, 900), (3, 900)], "float32", {"nperseg": 64, "average": "median"}),
    ("csd", [(900,), (700,)], "float32", {"nperseg": 64, "noverlap": 50}),
    ("coherence", [(5003,), (5003,)], "float32", {}),
    ("stft", [(5003,)], "float32", {}),
    ("stft", [(500, 2)], "float64", {"nperseg": 33, "boundary": "odd", "axis": 0, "scaling": "psd", "fs": 3.0}),
    ("spectrogram", [(5003,)], "float32", {"fs": 10.0}),
    ("spectrogram", [(5003,)], "float32", {"mode": "magnitude", "return_onesided": False}),
    ("istft", [(129, 41)], "complex64", {}),
    ("istft", [(3, 2, 17)], "complex128", {"time_axis": 0, "freq_axis": 2, "nperseg": 33, "noverlap": 29}),
    ("hilbert", [(3, 256)], "float32", {}),
    ("hilbert", [(40, 3)], "float64", {"N": 45, "axis": 0}),
    ("detrend", [(3, 5003)], "float32", {}),
    ("detrend", [(100, 3)], "int32", {"axis": 0, "bp": [40, 20, 41]}),
    ("resample", [(256, 3)], "float32", {"num": 64, "window": "hann"}),
    ("resample", [(64,)], "float32", {"num": 256, "t": np.arange(64) / 7 + 1}),
    ("resample", [(64,)], "complex64", {"num": 256}),
    ("resample", [(256,)], "complex64", {"num": 64, "domain": "freq"}),
]


@slow
@pytest.mark.parametrize(("name", "shapes", "dtype", "options"), CASES, ids=[case[0] for case in CASES])
def test_results_are_scipys(rng, name, shapes, dtype, options):
    signals = [signal(rng, shape, dtype) for shape in shapes]
    due = getattr(scipy.signal, name)(*signals, **options)
    assert_same(getattr(ca.signal, name)(*map(ca.asarray, signals), **options), due)


@slow
def test_a_round_trip_under_jit_and_vmap_without_float64(rng, basic_device):
    x = signal(rng, (3, 1024), "float32")
    there_and_back = ca.jit(ca.vmap(lambda x: ca.signal.istft(ca.signal.stft(x)[2])[1]))
    for _ in range(3):
        assert_same(there_and_back(ca.asarray(x)), x)


@slow
def test_gradients_reach_the_signal_and_the_window(rng):
    x, window, weights = rng.normal(size=200), np.hanning(32) + 0.1, rng.normal(size=17)
    dx, dwindow = rng.normal(size=200), rng.normal(size=32)

    def loss(module, x, window):
        return (module.welch(x, window=window)[1] * weights).sum()

    by_x, by_window = ca.grad(lambda both: loss(ca.signal, *both))((ca.asarray(x), ca.asarray(window)))
    ahead, behind = (loss(scipy.signal, x + h * dx, window + h * dwindow) for h in (1e-6, -1e-6))
    assert by_x.get() @ dx + by_window.get() @ dwindow == pytest.approx((ahead - behind) / 2e-6, rel=1e-6)


@slow
def test_welch_takes_few_launches(rng):
    x = ca.asarray(signal(rng, 5003, "float32"))
    ca.signal.welch(x)
    with ca.profile() as p:
        ca.signal.welch(x)
    assert len(p.kernels) <= 5


@slow
def test_samples_that_no_window_covers_are_warned_of(rng):
    with pytest.warns(UserWarning, match="NOLA"):
        ca.signal.istft(signal(rng, (129, 41), "complex64"), boundary=False)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("welch", {"nperseg": 0}, "nperseg"),
        ("welch", {"nperseg": 8, "noverlap": 8}, "noverlap"),
        ("welch", {"nperseg": 8, "nfft": 7}, "nfft"),
        ("welch", {"nperseg": 8, "average": "mode"}, "average"),
        ("welch", {"nperseg": 8, "detrend": "cubic"}, "trend"),
        ("welch", {"window": np.ones(99)}, "longer"),
        ("welch", {"window": np.ones(4), "nperseg": 5}, "length"),
        ("welch", {"scaling": "psd"}, "scaling"),
        ("stft", {"boundary": "wrap"}, "boundary"),
        ("spectrogram", {"mode": "power"}, "mode"),
        ("istft", {}, "axis"),
        ("hilbert", {"N": 0}, "positive"),
        ("detrend", {"bp": [21]}, "breakpoints"),
        ("resample", {"num": 0}, "sample"),
        ("resample", {"num": 3, "domain": "space"}, "domain"),
    ],
)
def test_bad_arguments_are_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(ca.signal, name)(np.ones(20), **options)


@slow
def test_coherence_of_unequal_lengths(rng):
    x, y = rng.normal(size=1000), rng.normal(size=700)
    for pair in (x, y), (y, x):
        assert_same(ca.signal.coherence(*pair, nperseg=64), scipy.signal.coherence(*pair, nperseg=64))


@slow
def test_a_traced_parameter_of_a_window_is_not_kept(rng):
    x = rng.normal(size=200)

    def power(x, beta):
        return ca.signal.welch(x, window=("kaiser", beta), nperseg=16)

    for function in ca.jit(power), power:
        for beta in 2.0, 3.0, 4.0, 2.0:
            assert_same(function(ca.asarray(x), beta), scipy.signal.welch(x, window=("kaiser", beta), nperseg=16))


@slow
def test_a_complex_window(rng):
    x, options = rng.normal(size=100), {"window": signal(rng, 8, "complex128"), "return_onesided": False}
    assert_same(ca.signal.welch(x, **options), scipy.signal.welch(x, **options))
