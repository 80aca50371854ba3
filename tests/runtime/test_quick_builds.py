"""A source that is made quick to build for pip's PoCL does what the plain one does."""

import numpy as np
import pyopencl as cl
import pytest

import clarrays as ca
from clarrays import interop
from clarrays._runtime import pocl, pocl_source

pytestmark = pytest.mark.skipif(not pocl.is_wheel(ca.default_device()._handle), reason="needs pip's PoCL")

SOURCE = """
#define LAST (get_global_size(0) - 1)
static float halved(float x) { return ldexp(x, -1) + get_group_id(0); }
__kernel __attribute__((reqd_work_group_size(1, 1, 1))) void first(__global float *x, const int n)  // of x
{
    if (get_global_id(0) >= n) return;
    x[get_global_id(0)] = fmax(halved(get_global_id(0)), 2.0f) + LAST + get_num_groups(0) + get_local_id(0);
}
"""


def test_ids_macros_and_helpers():
    queue, x = interop.queue(), ca.zeros(7, "float32")
    program = cl.Program(queue.context, pocl_source.quick_to_build(SOURCE)).build([pocl_source.SKIP_OPTION, "-w"])
    cl.Kernel(program, "first")(queue, (7,), (1,), interop.to_pyopencl(x).data, np.int32(5))
    assert x.tolist() == [*(np.maximum(1.5 * np.arange(5), 2) + 13), 0, 0]


def test_a_name_that_the_preprocessor_pastes_together_gets_the_whole_header():
    source = "#define CALL(a, b) a##b\n__kernel void cubed(__global float *x) { x[0] = CALL(pow, n)(x[0], 3); }"
    queue, x = interop.queue(), ca.full(1, 2, "float32")
    cl.Kernel(x.device._queue.build(source), "cubed")(queue, (1,), (1,), interop.to_pyopencl(x).data)
    assert x.item() == 8
