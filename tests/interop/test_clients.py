"""Other libraries compute on `CLArray`s, and the data stays on the device."""

from contextlib import contextmanager

import dask.array as da
import einops.array_api as einops
import numpy as np
import pytest
import scipy.special
import scipy.stats
import sklearn
import xarray as xr
from dask.sizeof import sizeof
from distributed import Client, LocalCluster
from helpers import assert_same, sample
from sklearn import decomposition, discriminant_analysis, linear_model, metrics, mixture, preprocessing

import clarrays as ca

ROWS = 1500


@contextmanager
def on_the_device():
    """Scalars and a model's few parameters may reach the host, but nothing with an entry for each row."""
    with ca.profile() as p:
        yield
    assert p.kernels and all(t.nbytes < ROWS for t in p.transfers if t.direction == "to_host")


@pytest.fixture
def host(rng):
    return sample(rng, (ROWS, 4), "float64")


@pytest.fixture
def dispatch():
    with sklearn.config_context(array_api_dispatch=True):
        yield


@pytest.mark.sampled(1)
@pytest.mark.parametrize("scaler", ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "Normalizer"])
def test_sklearn_scalers(scaler, host, dispatch):
    x, make = ca.asarray(host), getattr(preprocessing, scaler)
    with on_the_device():
        found = make().fit_transform(x)
    assert_same(found, make().fit_transform(host), ulps=64, scale=1)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
def test_sklearn_logistic_regression_and_metrics(classes, host, rng, dispatch):
    labels = (host[:, :classes] + rng.normal(size=(ROWS, classes))).argmax(1)

    def scores(x, y):
        model = linear_model.LogisticRegression(tol=1e-8).fit(x, y)
        predicted, probabilities = model.predict(x), model.predict_proba(x)
        numbers = [metrics.accuracy_score(y, predicted), metrics.r2_score(x[:, 0], x[:, 0] + x[:, 1])]
        return probabilities, [
            *numbers,
            metrics.mean_squared_error(x, x * x),
            metrics.f1_score(y, predicted, average="macro"),
        ]

    with on_the_device():
        probabilities, numbers = scores(ca.asarray(host), ca.asarray(labels))
    expected = scores(host, labels)
    np.testing.assert_allclose(probabilities.get(), expected[0], atol=1e-6)
    assert numbers == pytest.approx(expected[1])


@pytest.mark.parametrize(
    "call",
    [
        scipy.stats.zscore,
        scipy.stats.skew,
        scipy.stats.sem,
        lambda x: scipy.stats.gmean(x + 3),
        lambda x: scipy.stats.entropy(x + 3),
        lambda x: scipy.special.logsumexp(x, axis=1),
        lambda x: scipy.special.softmax(x, axis=1),
        scipy.special.gammaln,
        scipy.special.erf,
        scipy.special.expit,
        lambda x: scipy.special.xlogy(x, x + 3),
    ],
)
def test_scipy(call, host):
    x = ca.asarray(host)
    with on_the_device():
        found = call(x)
    assert_same(found, call(host), ulps=256, scale=1)


def test_xarray(host):
    host[::7, 1] = np.nan

    def work(data):
        x = xr.DataArray(data, dims=("time", "site"), coords={"site": list("abcd")})
        anomaly = (x - x.mean("time")) / x.std("time")
        joined = xr.concat([np.exp(anomaly), x.fillna(0).cumsum("time")], "time").transpose()
        return [
            y.data for y in (joined.sel(site=["b", "a"]), x.where(x > 0).max("site"), data * x, x.rolling(time=3).sum())
        ]

    with on_the_device():
        found = work(ca.asarray(host))
    for ours, theirs in zip(found, work(host), strict=True):
        assert_same(ours, theirs, ulps=1000, scale=1)


def test_einops(host):
    def work(x):
        patches = einops.rearrange(x, "(b h) c -> b (c h)", h=5)
        return einops.repeat(einops.reduce(patches, "(b two) f -> b f", "max", two=2), "b f -> b f r", r=3)

    with on_the_device():
        found = work(ca.asarray(host))
    assert_same(found, work(host))


def _dask_work(x):
    return [x.sum(0), x.std(), x.max(1), x.T @ x, (x - x.mean(0)).rechunk((700, 1)), x.argmax(0), x.T.dot(x)]


def test_dask_chunks(host):
    x = ca.asarray(host)
    with on_the_device():
        chunked = da.from_array(x, chunks=(400, 2), asarray=False)
        found = da.compute(*_dask_work(chunked), chunked + x, x * chunked, scheduler="synchronous")
    for ours, theirs in zip(
        found, [*_dask_work(np.asarray(host).view(_Rechunkable)), host + host, host * host], strict=True
    ):
        assert_same(ours, theirs, ulps=256, scale=1)
    assert sizeof(x) == x.nbytes


class _Rechunkable(np.ndarray):
    def rechunk(self, chunks):
        return self


@pytest.mark.slow
def test_dask_on_a_cluster_of_two_processes(host):
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}  # the default look-up aims at an outside host
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **addresses) as cluster,
        Client(cluster) as client,
    ):
        x = da.from_array(host, chunks=(400, 2)).map_blocks(ca.asarray).persist()
        found = da.compute(*_dask_work(x))
        assert all(client.has_what().values())
    for ours, theirs in zip(found, _dask_work(host.view(_Rechunkable)), strict=True):
        assert_same(ours, theirs, ulps=256, scale=1)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("solver", ["full", "covariance_eigh", "randomized"])
def test_sklearn_pca(solver, host, dispatch):
    model = decomposition.PCA(3, svd_solver=solver, power_iteration_normalizer="QR", random_state=0)
    x = ca.asarray(host)
    with on_the_device():
        found = model.fit_transform(x)
    assert_same(found, model.fit_transform(host), ulps=10_000, scale=1)


@pytest.mark.slow
def test_sklearn_ridge_and_discriminant_analysis(host, rng, dispatch):
    targets = host[:, :3] + rng.normal(size=(ROWS, 3))

    def predictions(x, y, labels):
        analysis = discriminant_analysis.LinearDiscriminantAnalysis().fit(x, labels)
        return linear_model.Ridge(solver="svd").fit(x, y).predict(x), analysis.predict_proba(x)

    hosts = host, targets, targets.argmax(1)
    arrays = list(map(ca.asarray, hosts))
    with on_the_device():
        found = predictions(*arrays)
    for ours, theirs in zip(found, predictions(*hosts), strict=True):
        assert_same(ours, theirs, ulps=1000, scale=1)


@pytest.mark.slow
def test_sklearn_gaussian_mixture(host, dispatch):
    host[::2] += 3
    model = mixture.GaussianMixture(2, init_params="random_from_data", random_state=0)
    x = ca.asarray(host)
    with on_the_device():
        found = model.fit(x).score_samples(x)
    assert_same(found, model.fit(host).score_samples(host), ulps=10_000, scale=1)
