"""The files of `kernels/` keep to the style that the linter holds the Python to, and declare their kernels."""

from clarrays._runtime.source import KernelSource, Parameter
from clarrays._runtime.templates import KERNELS, render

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


def test_no_template_writes_a_kernels_head_itself():
    assert not [path.name for path in KERNELS.rglob("*.mako") if "__kernel" in path.read_text(encoding="utf-8")]


def test_a_wrapper_declares_its_own_parameters_and_keeps_the_body():
    parameters = Parameter("x", "__global char *", "output"), Parameter("n", "offset_t", "integer")
    inner = KernelSource("brace", 64, parameters, "    x[n] = '}';  // {\n")
    source = render("wrappers/unless", before="typedef long offset_t;\n", inner=inner)
    outer = source.kernel("brace")
    assert outer.parameters == (Parameter("has_failed", "__global const int *", "input"), *parameters)
    assert outer.group_size == 64 and outer.body.endswith(inner.body)
    assert source.before(outer) == "typedef long offset_t;\n"
