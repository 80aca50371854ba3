import json
from functools import partial

import numpy as np
import pytest
from conftest import claiming
from helpers import assert_same

import clarrays as ca
from clarrays._cli.tune import tune
from clarrays._primitives.attention.source import Source
from clarrays._primitives.attention.tiles import fitting
from clarrays._primitives.matmul.matrix_units import default_warp_tilings, warp_tiling_sets
from clarrays._primitives.matmul.tilings import Tiling, default_tilings, few_column_tilings, tilings
from clarrays._runtime import tuning_file
from clarrays._tuning import layers, products

FLOAT32 = np.dtype("float32")
# Format 1, as users have it stored. The numbers suit both a CPU and a GPU.
STORED = """{"format": 1, "matmul": {"float32": {"large":
    {"tile_m": 64, "tile_n": 64, "tile_k": 8, "item_m": 4, "item_n": 16, "slices": 1, "reads_ahead": false}}}}"""
HALVES = """{"format": 1, "matrix_units": {"medium":
    {"tile_m": 64, "tile_n": 64, "tile_k": 64, "item_m": 32, "item_n": 32, "stages": 3}}}"""


@pytest.fixture
def fresh_device(tmp_path, monkeypatch):
    """Makes devices that have not read their tuning file yet."""
    monkeypatch.setenv("CLARRAYS_CACHE_DIR", str(tmp_path))
    (tmp_path / "tuning").mkdir()
    if ca.default_device().kind == "cpu":  # Mesa's gets a GPU's kernels, and would take an hour over a GPU's shapes
        monkeypatch.setattr(products, "_gpu_shape", lambda device, role: (1, 128, 64, 128))
    return partial(claiming, has_float64=False, compute_units=2)


def test_tuning_stores_winners_that_later_devices_load(fresh_device, capsys):
    device = fresh_device()
    tune(device, [products.searches], most_candidates=2)
    stored = json.loads(tuning_file.path(device).read_text())["matmul"]["float32"]
    assert tilings(fresh_device(), FLOAT32) == {role: Tiling(**numbers) for role, numbers in stored.items()}
    printed = capsys.readouterr()
    assert "GFLOP/s" in printed.out
    assert "100%" in printed.err


def test_a_candidate_with_a_wrong_result_never_wins(fresh_device, monkeypatch, capsys):
    device, product = fresh_device(), products.tiled_product
    default = default_tilings(device, FLOAT32)["large"]
    monkeypatch.setattr(products, "tiled_product", lambda tiling, *rest: product(tiling, *rest) + (tiling == default))
    tune(device, [products.searches], most_candidates=2)
    assert tilings(fresh_device(), FLOAT32)["large"] != default
    assert "wrong" in capsys.readouterr().out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_stored_tiling_is_the_one_that_runs(fresh_device, encoding):
    device = fresh_device()
    tuning_file.path(device).write_text(STORED, encoding=encoding)
    x = ca.ones((1024, 8), "float32", device=device)
    with ca.profile() as p:
        assert_same(x @ x.T, np.full((1024, 1024), 8, "float32"))
    assert "#define ITEM_N 16" in p.kernels[0].source


@pytest.mark.parametrize(
    "damaged",
    [
        "",
        STORED[:50],
        "[]",
        STORED.replace('"format": 1', '"format": 2'),
        STORED.replace('"tile_k": 8', '"tile_k": "8; int injected"'),
        STORED.replace('"item_m": 4', '"item_m": 0'),
        STORED.replace('"item_m": 4', '"item_m": 7'),
        STORED.replace("large", "huge"),
        STORED.replace("tile_m", "tile"),
        '{"format": 1, "few_columns": {"4": {"tile_m": 64, "tile_n": 16, "tile_k": 8, "item_m": 4, "item_n": 4}}}',
        HALVES.replace('"stages": 3', '"stages": "3; int injected"'),
    ],
)
def test_a_damaged_file_is_ignored_with_a_warning(fresh_device, damaged):
    device, half = fresh_device(ptx_level=80), np.dtype("float16")
    tuning_file.path(device).write_text(damaged)
    with pytest.warns(UserWarning, match="ignoring .* clarrays tune"):
        assert tilings(device, FLOAT32) == default_tilings(device, FLOAT32)
        assert warp_tiling_sets(device, half) == default_warp_tilings(device, half)
    assert tuning_file.path(device).read_text() == damaged


@pytest.mark.slow
def test_attention_is_tuned(fresh_device):
    tune(device := fresh_device(), [layers.attention_searches], most_candidates=2)
    stored, later = json.loads(tuning_file.path(device).read_text()), fresh_device()
    for way, is_backward in (("forward", False), ("backward", True)):
        for kind, source in (("narrow", Source(40, 40)), ("wide", Source(100, 100))):
            speeds = {tiles.name: tiles.speed(source) for tiles in fitting(later, FLOAT32, source, is_backward)}
            assert stored["attention"][way][kind].items() <= speeds.items()
            assert min(stored["attention"][way][kind].values()) > 1e-3  # none was wrong


@pytest.mark.slow
def test_convolutions_with_few_outputs_are_tuned(fresh_device, capsys):
    tune(device := fresh_device(is_serial=False), [layers.convolution_searches], most_candidates=2)
    stored = json.loads(tuning_file.path(device).read_text())["few_columns"]
    assert list(few_column_tilings(fresh_device(is_serial=False), FLOAT32)) == [Tiling(**x) for x in stored.values()]
    assert "skipped" not in capsys.readouterr().out


def test_stored_speeds_choose_the_tiles_of_attention(fresh_device):
    device = fresh_device()
    tuning_file.path(device).write_text(
        '{"format": 1, "attention": {"forward": {"narrow": {"16x16 by 1x1": 1e6, "16x16 by 8x8": 1e6}}}}'
    )
    x = ca.ones((256, 8), "float32", device=device)
    with ca.profile() as p:
        np.testing.assert_allclose(ca.nn.attention(x, x, x).get(), 1, rtol=1e-6)
    assert "#define TILE_Q 16" in p.kernels[0].source


@pytest.mark.parametrize("speed", ["0", "NaN", '"fast"'])
def test_a_damaged_speed_is_ignored_with_a_warning(fresh_device, speed):
    device = fresh_device()
    default = fitting(fresh_device(), FLOAT32, Source(8, 8), False)
    tuning_file.path(device).write_text(
        f'{{"format": 1, "attention": {{"forward": {{"narrow": {{"{default[0].name}": {speed}}}}}}}}}'
    )
    with pytest.warns(UserWarning, match="ignoring .* clarrays tune"):
        assert fitting(device, FLOAT32, Source(8, 8), False) == default


def test_stored_tilings_for_the_matrix_units_come_first(fresh_device):
    device = fresh_device(ptx_level=80)
    tuning_file.path(device).write_text(HALVES)
    assert warp_tiling_sets(device, ca.dtype(ca.bfloat16))[0]["medium"] == (64, 64, 64, 32, 32, 3)
