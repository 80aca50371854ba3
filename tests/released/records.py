"""Reads what `tools/record_release.py` wrote for each release."""

import json
from functools import cache
from pathlib import Path

import pytest

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/interface.json"))
assert RELEASES, "the records are missing"


@cache
def read(release, name):
    return json.loads((release / f"{name}.json").read_bytes())


def each_pickle(folder, names="*"):
    """Runs a test for each `file` in that folder of every release."""
    files = [file for release in RELEASES for file in sorted((release / folder).glob(f"{names}.pickle"))]
    assert files, f"no pickles in {folder}"
    return pytest.mark.parametrize("file", files, ids=lambda file: f"{file.parts[-3]}-{file.stem}")


each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
