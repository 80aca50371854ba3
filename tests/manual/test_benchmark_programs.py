"""The benchmark's whole programs, at tiny sizes."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import clarrays as ca
from benchmarks import cases_eager, cases_linalg, cases_programs, cases_transforms, programs
from benchmarks.harness import Comparison, Outcome, load, prepare, save
from benchmarks.libraries import named
from benchmarks.programs import leaves, map_arrays

pytestmark = pytest.mark.usefixtures("replays_only")


def on_device(hosts):
    return map_arrays(ca.asarray, hosts)


def assert_close(results, expected, tolerance=1e-4):
    for result, reference in zip(leaves(results), leaves(expected), strict=True):
        assert (result.shape, result.dtype) == (reference.shape, reference.dtype)
        np.testing.assert_allclose(result.get(), reference, rtol=0, atol=tolerance * np.abs(reference).max())


def assert_matches_numpy(case):
    """Twice, as the second call is a replay, and starts from what the first one wrote."""
    hosts, (ours,) = case.inputs(), case.forms_for("clarrays")
    arrays = on_device(hosts)
    for _ in range(2):
        assert_close(ours(ca, *arrays), case.form(np, *hosts), case.tolerance)
        assert_close(arrays, hosts, case.tolerance)


def assert_gradient(loss, value, gradient, weights, *others):
    """Against NumPy's central differences in float64, along a random direction in each array."""
    weights, rng, step = map_arrays(lambda x: x.astype(float), weights), np.random.default_rng(1), 1e-6
    assert float(value) == pytest.approx(loss(np, weights, *others), rel=1e-5)
    for array, slopes in zip(leaves(weights), leaves(gradient), strict=True):
        direction, losses = rng.standard_normal(array.shape), []
        for move in (step, -2 * step):
            array += move * direction
            losses.append(loss(np, weights, *others))
        array += step * direction
        expected = (losses[0] - losses[1]) / (2 * step)
        assert (slopes * direction).sum() == pytest.approx(expected, abs=1e-4 * float(np.linalg.norm(slopes)))


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    "case",
    [
        cases_programs.conjugate_gradients(steps=3, rows=9, columns=11),
        cases_programs.stencil(steps=3, rows=9, columns=11),
        cases_programs.embedding_step(rows=13, width=5, batch=21),
        cases_programs.gravity(bodies=37),
        cases_programs.nearest_centre(points=37, centres=7, width=3),
        cases_programs.decoder_token(layers=1, width=8, heads=2, tokens=5),
        cases_programs.molecular_forces(atoms=37),
        cases_programs.lattice_boltzmann(rows=83, columns=91),
    ],
    ids=lambda case: case.name,
)
def test_a_program_matches_numpy(case, each_form):
    assert_matches_numpy(case)


@pytest.mark.parametrize("case", cases_eager.CASES, ids=lambda case: case.name)
def test_eager_code_matches_numpy(case):
    assert_matches_numpy(case)


@pytest.mark.slow
def test_the_transformer_matches_numpy():
    assert_matches_numpy(cases_programs.transformer(blocks=2, batch=2, tokens=5, width=6, heads=2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "loss"),
    [
        (cases_programs.rnn_gradient(steps=3, batch=2, width=5), programs.rnn_loss),
        (
            cases_programs.transformer(blocks=1, batch=2, tokens=5, width=6, heads=2, gradient=True),
            partial(programs.transformer_loss, heads=2),
        ),
    ],
    ids=["RNN", "transformer"],
)
def test_a_gradient_matches_finite_differences(case, loss):
    hosts, (ours,) = case.inputs(), case.forms_for("clarrays")
    assert_gradient(loss, *map_arrays(np.asarray, ours(ca, *on_device(hosts))), *hosts)


@pytest.mark.slow
def test_the_training_step_descends_in_place():
    hosts = programs.mlp_inputs(batch=7, widths=(6, 5, 5, 3))
    arrays = on_device(hosts)
    updated, loss = ca.jit(partial(programs.mlp_step, ca, rate=1))(*arrays)
    assert all(new is old for new, old in zip(leaves(updated), leaves(arrays[0]), strict=True))
    moves = [old - new.get() for old, new in zip(leaves(hosts[0]), leaves(updated), strict=True)]
    assert_gradient(programs.mlp_loss, loss, moves, *hosts)


def test_a_run_without_peers_is_checked_against_the_saved_one(tmp_path):
    case, result = cases_programs.gravity(bodies=300), np.arange(900.0)
    earlier = Comparison(case)
    earlier.add("jax", Outcome([result], (0, 4), 0, None, seconds=3))
    earlier.add("clarrays", Outcome([result * np.nan], (0, 1), 0, 9, seconds=1))
    assert earlier.timing.problems == ["clarrays and jax disagree, by nan"]
    save({"programs": [earlier.timing]}, tmp_path / "times.json")

    for ours, problems in ((result, 0), (result * 1.01, 1)):
        later = Comparison(case, *load(tmp_path / "times.json")["programs"])
        later.add("clarrays", Outcome([ours], (0, 2), 0, 5, seconds=2))
        assert (later.timing.speed(), later.timing.launches, len(later.timing.problems)) == (1.5, 5, problems)
        assert later.timing.first_seconds == {"jax": 4, "clarrays": 2}


@pytest.mark.slow
def test_the_gradient_of_the_lstm_matches_finite_differences():
    hosts = cases_transforms.lstm_inputs(steps=70, batch=3, width=5)

    def loss(xp, weights, sequence):
        return float(cases_transforms.lstm_loss(ca, *on_device([weights, sequence.astype(float)])))

    gradient = ca.jit(partial(cases_transforms.lstm_gradient, ca))(*on_device(hosts))
    assert_gradient(loss, cases_transforms.lstm_loss(ca, *on_device(hosts)), map_arrays(np.asarray, gradient), *hosts)


@pytest.mark.parametrize("name", ["eigh, 100 of 30 × 30", "svd, 100 of 30 × 30"])
def test_vectors_may_differ_in_sign_but_not_in_order(name):
    (case,) = (case for case in cases_linalg.cases() if case.name == name)

    def problems(change):
        def changed(xp, a):
            return change(*case.form(xp, a))

        comparison = Comparison(case)
        for each in case, replace(case, form=changed):
            (trial,) = prepare(each, named("numpy"), case.inputs())
            comparison.add("numpy", trial.outcome)
        return comparison.timing.problems

    assert not problems(lambda *parts: [-x if x.ndim == 3 else x for x in parts])
    assert problems(lambda *parts: [x[..., ::-1] if x.ndim == 3 else x for x in parts])
