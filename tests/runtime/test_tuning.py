import dataclasses
import json

import numpy as np
import pytest
from helpers import assert_same

import clarrays as ca
from clarrays._cli import tune
from clarrays._primitives.matmul.tilings import Tiling, default_tilings, tilings
from clarrays._runtime import tuning_file

FLOAT32 = np.dtype("float32")
# Format 1, as users have it stored. The numbers suit both a CPU and a GPU.
STORED = """{"format": 1, "matmul": {"float32": {"large":
    {"tile_m": 64, "tile_n": 64, "tile_k": 8, "item_m": 4, "item_n": 16, "slices": 1, "reads_ahead": false}}}}"""


@pytest.fixture
def fresh_device(tmp_path, monkeypatch):
    """Makes devices that have not read their tuning file yet."""
    monkeypatch.setenv("CLARRAYS_CACHE_DIR", str(tmp_path))
    (tmp_path / "tuning").mkdir()
    return lambda: dataclasses.replace(ca.default_device(), has_float64=False, compute_units=2)


def test_tuning_stores_winners_that_later_devices_load(fresh_device, capsys):
    device = fresh_device()
    tune.tune(device, most_candidates=2)
    stored = json.loads(tuning_file.path(device).read_text())["matmul"]["float32"]
    assert tilings(fresh_device(), FLOAT32) == {role: Tiling(**numbers) for role, numbers in stored.items()}
    printed = capsys.readouterr()
    assert "GFLOP/s" in printed.out
    assert "100%" in printed.err


def test_a_candidate_with_a_wrong_result_never_wins(fresh_device, monkeypatch, capsys):
    device, product = fresh_device(), tune.tiled_product
    default = default_tilings(device, FLOAT32)["large"]
    monkeypatch.setattr(tune, "tiled_product", lambda tiling, *rest: product(tiling, *rest) + (tiling == default))
    tune.tune(device, most_candidates=2)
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
    ],
)
def test_a_damaged_file_is_ignored_with_a_warning(fresh_device, damaged):
    device = fresh_device()
    tuning_file.path(device).write_text(damaged)
    with pytest.warns(UserWarning, match="ignoring .* clarrays tune"):
        assert tilings(device, FLOAT32) == default_tilings(device, FLOAT32)
    assert tuning_file.path(device).read_text() == damaged
