"""Makes pip's PoCL build a GPU's kernels several times faster. No user runs them there, so their speed is no matter."""

import clarrays as ca
from clarrays._runtime.source import KernelSource, ProgramSource

# PoCL wraps a kernel in loops over its group, inlines that into two launchers, and optimises all three. But LLVM never
# inlines a caller of a function that may return twice. And with `minsize`, it does not vectorise those loops.
PRELUDE = """\
#define __kernel __kernel __attribute__((minsize))
static __attribute__((noinline, optnone, returns_twice)) void prevent_inlining(void) { __asm__ volatile(""); }
"""


def lightly_optimised(source):
    def marked(part):
        # The body for groups of one becomes a function, which PoCL may have to inline.
        is_for_groups = isinstance(part, KernelSource) and part.group_size > 1
        return part._replace(body=f"    prevent_inlining();\n{part.body}") if is_for_groups else part

    return ProgramSource((PRELUDE, *map(marked, source.parts)))


def hasten(quick_to_build):
    """The CPU's own kernels are still built just as they are for users."""

    def hastened(source):
        return quick_to_build(source if ca.default_device()._capabilities.is_serial else lightly_optimised(source))

    return hastened
