"""A source that is made quick to build for pip's PoCL does what the plain one does."""

import numpy as np
import pyopencl as cl
import pytest
from gpu_kernels_on_pocl import lightly_optimised

import clarrays as ca
from clarrays import interop
from clarrays._runtime import pocl, pocl_source
from clarrays._runtime.source import KernelSource, Parameter, ProgramSource

pytestmark = pytest.mark.skipif(not pocl.is_wheel(ca.default_device()._handle), reason="needs pip's PoCL")

HELPERS = """
#define LAST (get_global_size(0) - 1)
static float halved(float x) { return ldexp(x, -1) + get_group_id(0); }
"""
BODY = """
    if (get_global_id(0) >= n) return;
    x[get_global_id(0)] = fmax(halved(get_global_id(0)), 2.0f) + LAST + get_num_groups(0) + get_local_id(0);
"""
PARAMETERS = Parameter("x", "__global float *", "output"), Parameter("n", "const int", "bytes")
SOURCE = ProgramSource((HELPERS, *(KernelSource(name, 1, PARAMETERS, BODY) for name in ("first", "second"))))


@pytest.mark.parametrize("name", ["first", "second"])
def test_ids_macros_and_helpers(name):
    queue, x = interop.queue(), ca.zeros(7, "float32")
    program = cl.Program(queue.context, pocl_source.quick_to_build(SOURCE)).build([pocl_source.SKIP_OPTION, "-w"])
    cl.Kernel(program, name)(queue, (7,), (1,), interop.to_pyopencl(x).data, np.int32(5))
    assert x.tolist() == [*(np.maximum(1.5 * np.arange(5), 2) + 13), 0, 0]


@pytest.mark.parametrize("group_size", [1, 4])
def test_a_lightly_optimised_kernel_builds(group_size):
    """If it did not, the tests of a GPU's kernels would quietly build the plain sources, and take far longer."""
    queue, x = interop.queue(), ca.zeros(8, "float32")
    source = lightly_optimised(ProgramSource((HELPERS, KernelSource("first", group_size, PARAMETERS, BODY))))
    program = cl.Program(queue.context, pocl_source.quick_to_build(source)).build([pocl_source.SKIP_OPTION, "-w"])
    cl.Kernel(program, "first")(queue, (8,), (group_size,), interop.to_pyopencl(x).data, np.int32(8))
    groups, items = np.divmod(np.arange(8), group_size)
    assert x.tolist() == list(np.maximum(np.arange(8) / 2 + groups, 2) + 7 + 8 // group_size + items)


def test_a_name_that_the_preprocessor_pastes_together_gets_the_whole_header():
    source = "#define CALL(a, b) a##b\n__kernel void cubed(__global float *x) { x[0] = CALL(pow, n)(x[0], 3); }"
    queue, x = interop.queue(), ca.full(1, 2, "float32")
    cl.Kernel(x.device._queue.build(ProgramSource((source,))), "cubed")(queue, (1,), (1,), interop.to_pyopencl(x).data)
    assert x.item() == 8
