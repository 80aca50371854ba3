"""The files of `kernels/` keep to the style that the linter holds the Python to."""

from clarrays._runtime.templates import KERNELS

MOST_COLUMNS = 120


def test_no_line_is_too_wide():
    paths = sorted([*KERNELS.rglob("*.mako"), *KERNELS.rglob("*.cl")])
    too_wide = [
        f"{path.relative_to(KERNELS)}:{number}"
        for path in paths
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
        if len(line) > MOST_COLUMNS
    ]
    assert paths and not too_wide
