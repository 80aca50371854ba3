"""`spatial.distance`, against SciPy's."""

import numpy as np
import pytest
from scipy.spatial import distance as theirs

import clarrays as ca
from clarrays.spatial import distance as ours

slow = pytest.mark.slow
W = np.array([1, 0, 2.5, 0.5, 3])
WEIGHTED = [
    "braycurtis",
    "canberra",
    "chebyshev",
    "cityblock",
    "correlation",
    "cosine",
    "euclidean",
    "hamming",
    "jaccard",
    "sqeuclidean",
]
CASES = [(name, {"w": W}) for name in WEIGHTED] + [
    ("correlation", {}),
    ("hamming", {}),
    ("minkowski", {"p": 0.7, "w": W}),
    ("minkowski", {"p": 150}),
    ("seuclidean", {}),
    ("mahalanobis", {}),
]


def points(rng, count, dtype="float32"):
    x = np.round(2 * rng.normal(size=(count, 5))).astype(dtype)
    x[:, 0], x[:, 2] = 20, x[:, 2] / 2
    x[::3, 0] = 17
    return x


@slow
@pytest.mark.parametrize(("metric", "options"), CASES, ids=[case[0] for case in CASES])
def test_metrics_are_scipys(rng, metric, options):
    a, b = points(rng, 131), points(rng, 157)
    found = ours.cdist(a, b, metric, **options)
    assert found.dtype == "float32"
    due = theirs.cdist(a.astype(float), b.astype(float), metric, **options)
    np.testing.assert_allclose(found.get(), due, rtol=2e-5, atol=1e-7)


@slow
@pytest.mark.parametrize("count", [1, 2, 7, 300])
def test_pdist_and_squareform(rng, count):
    x = points(rng, count, "int32")
    found = ours.pdist(x)
    np.testing.assert_allclose(found.get(), theirs.pdist(x), rtol=1e-14, strict=True)
    square = ours.squareform(found)
    np.testing.assert_array_equal(square.get(), theirs.squareform(found.get()), strict=True)
    np.testing.assert_array_equal(ours.squareform(square).get(), found.get(), strict=True)


@slow
def test_a_function_gets_its_points_in_order(rng):
    def uphill(u, v, scale):
        return scale * (u - 2 * v).max()

    a, b = points(rng, 9), points(rng, 4)
    np.testing.assert_array_equal(ours.cdist(a, b, uphill, scale=2).get(), theirs.cdist(a, b, uphill, scale=2))
    np.testing.assert_array_equal(ours.pdist(a, uphill, scale=2).get(), theirs.pdist(a, uphill, scale=2))


@slow
@pytest.mark.parametrize("metric", ["euclidean", "correlation", "mahalanobis"])
def test_points_far_from_the_origin_without_float64(rng, basic_device, metric):
    x = (1e6 + rng.normal(size=(40, 5))).astype("float32")
    np.testing.assert_allclose(ours.pdist(x, metric).get(), theirs.pdist(x.astype(float), metric), rtol=1e-5)


@slow
@pytest.mark.parametrize("columns", [3, 5])
def test_mahalanobis_within_clusters_that_are_far_apart(rng, basic_device, columns):
    x = (rng.normal(size=(40, columns)) + 1e5 * (np.arange(40) % 2)[:, None]).astype("float32")
    inverse = np.cov(rng.normal(size=(columns, 20)))
    due = theirs.pdist(x.astype(float), "mahalanobis", VI=inverse)
    np.testing.assert_allclose(ours.pdist(x, "mahalanobis", VI=inverse).get(), due, rtol=2e-6)


@slow
@pytest.mark.parametrize("options", [{}, {"metric": "minkowski", "p": 3}])
def test_gradients_are_finite_where_points_coincide(rng, options):
    x, step = rng.normal(size=(2, 9, 3))
    x[5] = x[2]
    slope = ca.grad(lambda x: ours.pdist(x, **options).sum())(ca.asarray(x)).get()
    ahead, behind = (theirs.pdist(x + h * step, **options).sum() for h in (1e-6, -1e-6))
    assert (slope * step).sum() == pytest.approx((ahead - behind) / 2e-6, rel=1e-6)


@slow
@pytest.mark.parametrize("columns", [64, 700])
def test_the_differences_are_never_stored(rng, columns):
    x = rng.normal(size=(501, columns)).astype("float32")
    on_device, due = ca.asarray(x), theirs.pdist(x)
    with ca.profile() as forwards:
        found = ours.pdist(on_device)
    with ca.profile() as backwards:
        slope = ca.grad(lambda x: (ours.pdist(x) ** 2).sum())(on_device)
    np.testing.assert_allclose(found.get(), due, rtol=1e-5)
    np.testing.assert_allclose(slope.get(), 2 * len(x) * (x - x.mean(0)), atol=0.02)
    assert forwards.peak_bytes < 2.1 * found.nbytes + 3 * x.nbytes
    assert backwards.peak_bytes < 10 * (found.nbytes + x.nbytes)


@slow
def test_a_batch(rng):
    x = rng.normal(size=(3, 9, 4))
    np.testing.assert_allclose(ca.vmap(ours.pdist)(x).get(), [theirs.pdist(each) for each in x], rtol=1e-14)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"metric": "nearness"}, ValueError, "unknown"),
        ({"metric": "yule"}, NotImplementedError, "yule"),
        ({"metric": 2}, TypeError, "name or a function"),
        ({"p": 3}, TypeError, "takes no p"),
        ({"metric": "minkowski", "p": 0}, ValueError, "greater than 0"),
        ({"w": [1, 2]}, ValueError, "shape"),
        ({"w": [1, -2, 1]}, ValueError, "negative"),
    ],
)
def test_bad_arguments_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        ours.pdist(np.ones((4, 3)), **options)


def test_bad_shapes_are_refused():
    with pytest.raises(ValueError, match="columns"):
        ours.cdist(np.ones((4, 3)), np.ones((4, 2)))
    with pytest.raises(ValueError, match="vector size"):
        ours.squareform(np.ones(4))


@slow
def test_negative_weights_are_refused_under_jit():
    distances = ca.jit(lambda x, w: ours.cdist(x, x, "cityblock", w=w))
    assert distances(ca.eye(2), ca.ones(2)).tolist() == [[0, 2], [2, 0]]
    with pytest.raises(ValueError, match="must not be negative"):
        distances(ca.eye(2), -ca.ones(2))
