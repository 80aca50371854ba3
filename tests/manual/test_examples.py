import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import DATA
from PIL import Image

import clarrays as ca

pytestmark = pytest.mark.usefixtures("replays_only")

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
def test_digits_learns_with_the_data_on_the_device():
    train = runpy.run_path(str(EXAMPLES / "digits.py"))["train"]
    with ca.profile() as p:
        assert train(epochs=10, seed=0) >= 0.97
    assert max(t.nbytes for t in p.transfers if t.direction == "to_host") <= 16  # a loss, or an index check's flag


def test_dirichlet_recovers_the_concentrations():
    example = runpy.run_path(str(EXAMPLES / "dirichlet.py"))
    samples = np.random.default_rng(0).dirichlet(example["TRUE_CONCENTRATIONS"], 20_000)
    fitted = example["fit"](ca.asarray(samples, ca.float32), steps=400)
    assert fitted.dtype == "float32"
    np.testing.assert_allclose(fitted.get(), example["TRUE_CONCENTRATIONS"], rtol=0.03)


@pytest.mark.skipif(not (DATA / "cora_graph.mtx").exists(), reason="set CLARRAYS_TEST_DATA to a folder with Cora")
@pytest.mark.slow
def test_the_graph_network_matches_the_published_accuracy():
    example = runpy.run_path(str(EXAMPLES / "gcn.py"))
    cora = example["load"](DATA)
    # The published figure is a mean over runs too.
    assert np.mean([example["train"](*cora, epochs=200, seed=seed) for seed in range(4)]) >= 0.805


@pytest.mark.slow
def test_the_sampler_matches_quadrature():
    example = runpy.run_path(str(EXAMPLES / "sampler.py"))
    data = example["simulate"](0)
    draws, (means, spreads) = example["sample"](data, chains=61, rounds=3, seed=0).get(), example["quadrature"](data)
    np.testing.assert_allclose((draws.mean(axis=0) - means) / spreads, 0, atol=0.1)
    np.testing.assert_allclose(draws.std(axis=0), spreads, rtol=0.1)


@pytest.mark.slow
def test_the_gaussian_process_reaches_the_likelihood_of_scikit_learn():
    example = runpy.run_path(str(EXAMPLES / "gaussian_process.py"))
    data = example["load"](120)
    assert example["fit"](*data)[1] == pytest.approx(example["reference"](*data), abs=0.05)


@pytest.mark.slow
def test_turbulence_decays_exactly_and_conserves_enstrophy(tmp_path):
    example = runpy.run_path(str(EXAMPLES / "turbulence.py"))
    assert example["taylor_green_error"](48) < 2e-5
    start = example["random_vortices"](48, 0)
    end = example["evolve"](start, 0.0, 0.01, 100)
    assert float(abs(end - start).mean()) > 1
    assert float((end**2).mean()) == pytest.approx(float((start**2).mean()), rel=1e-4)
    example["save_picture"](end, tmp_path / "flow.png")
    assert Image.open(tmp_path / "flow.png").size == (48, 48)


@pytest.mark.slow
def test_the_epidemic_fit_finds_the_rates():
    example = runpy.run_path(str(EXAMPLES / "epidemic.py"))
    truth, counts = example["simulate"](70, 0)
    infection, recovery = example["fit"](counts, steps=60)
    assert recovery == pytest.approx(example["TRUE_RECOVERY"], rel=0.01)
    np.testing.assert_allclose(infection.get(), truth.get(), rtol=0.02)


@pytest.mark.slow
def test_the_coins_are_found_and_are_round(tmp_path):
    example = runpy.run_path(str(EXAMPLES / "objects.py"))
    photo = ca.asarray(example["data"].coins())
    labels, count = example["segment"](photo)
    assert count == 24
    table = example["measure"](photo, labels, count)
    np.testing.assert_allclose(np.sqrt(np.divide(table["area"], np.pi)), table["radius"], rtol=0.15)
    example["save_picture"](photo, labels, tmp_path / "coins.png")
    assert Image.open(tmp_path / "coins.png").size == photo.shape[::-1]
