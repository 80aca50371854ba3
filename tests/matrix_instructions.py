"""The vendors' matrix instructions in plain OpenCL C, so that a CPU runs the kernels that use them.

The layouts are those of AMD's matrix instruction calculator and of `cl_intel_subgroup_matrix_multiply_accumulate`.
They are stated here from the instruction's side, and share nothing with the kernels' own.
"""

from typing import NamedTuple

from clarrays._runtime.source import KernelSource, ProgramSource


class Instruction(NamedTuple):
    """D = A B + C. Its expressions are C, and an element is 16 bits of A or B, or a float of D."""

    lanes: int
    a: str  # the lane and the element that hold A[i][k]
    b: str  # and B[k][j]
    d: str  # the i and j of element `e` of `lane`
    results: int  # of a lane
    names: str  # what the card's compiler defines


_AMD = """
#undef as_half4
#undef as_half8
#undef as_half16
#define as_half4 as_short4
#define as_half8 as_short8
#define as_half16 as_short16
"""
_WMMA = """
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32{0}(a, b, c) INSTRUCTION(true, a, b, c)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32{0}(a, b, c) INSTRUCTION(false, a, b, c)
"""
_MFMA = """
#define __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, ...) INSTRUCTION(true, a, b, c)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, ...) INSTRUCTION(false, a, b, c)
"""
_INTEL = """
#define cl_intel_subgroup_matrix_multiply_accumulate
#define intel_reqd_sub_group_size(size) aligned(size == LANES ? 16 : -1)
#define DEALT(p, i) (p)[get_local_id(0) % LANES + (i) * LANES]
#define FOUR(p, i) DEALT(p, i), DEALT(p, i + 1), DEALT(p, i + 2), DEALT(p, i + 3)
#define BLOCK_READ(p) (FOUR(p, 0), FOUR(p, 4))
#define intel_sub_group_block_read8(p) ((uint8)BLOCK_READ(p))
#define intel_sub_group_block_read_us8(p) ((ushort8)BLOCK_READ(p))
#define intel_sub_group_f16_f16_matrix_mad_k16(a, b, c) INSTRUCTION(true, a, b, c)
#define intel_sub_group_bf16_bf16_matrix_mad_k16(a, b, c) INSTRUCTION(false, a, b, c)
"""

INSTRUCTIONS = {
    # Each half of the wave uses its own copy of A and B.
    "rdna3": Instruction(
        32,
        "lane / 16 * 16 + i, k",
        "lane / 16 * 16 + j, k",
        "i = 2 * e + lane / 16, j = lane % 16",
        8,
        "#define __GFX11__" + _AMD + _WMMA.format(""),
    ),
    "rdna4": Instruction(
        32,
        "k / 4 % 2 * 16 + i, k / 8 * 4 + k % 4",
        "k / 4 % 2 * 16 + j, k / 8 * 4 + k % 4",
        "i = lane / 16 * 8 + e, j = lane % 16",
        8,
        "#define __GFX12__" + _AMD + _WMMA.format("_gfx12"),
    ),
    "cdna": Instruction(
        64,
        "k / 4 * 16 + i, k % 4",
        "k / 4 * 16 + j, k % 4",
        "i = lane / 16 * 4 + e, j = lane % 16",
        4,
        "#define __gfx942__" + _AMD + _MFMA,
    ),
    "arc-a": Instruction(8, "k / 2, 2 * i + k % 2", "j, k", "i = e, j = lane", 8, _INTEL),
    "arc-b": Instruction(16, "k, i", "j, k", "i = e, j = lane", 8, "#define cl_intel_subgroup_2d_block_io" + _INTEL),
}

_EXCHANGE = """
#define LANES {lanes}
typedef struct {{ ushort a[16], b[16]; }} Registers;

static float element_of(bool is_half, __local const ushort *bits)
{{
    return is_half ? vload_half(0, (__local const half *)bits) : as_float((uint)*bits << 16);
}}

static __attribute__((noinline)) void add_product(bool is_half, __local const Registers *wave, int lane, float *d)
{{
#define IN(name, lane, element) element_of(is_half, wave[lane].name + (element))
    for (int e = 0; e < {results}; e++) {{
        const int {d};
        for (int k = 0; k < 16; k++) d[e] += IN(a, {a}) * IN(b, {b});
    }}
}}

#define INSTRUCTION(is_half, own_a, own_b, c) ({{ \\
    const uint me = get_local_id(0); \\
    *(__local __typeof__(+own_a) *)registers[me].a = own_a; \\
    *(__local __typeof__(+own_b) *)registers[me].b = own_b; \\
    barrier(CLK_LOCAL_MEM_FENCE); \\
    float{results} d = c; \\
    add_product(is_half, registers + me / LANES * LANES, me % LANES, (float *)&d); \\
    barrier(CLK_LOCAL_MEM_FENCE); \\
    d; }})
"""
_ROLLED = "#undef UNROLL\n#define UNROLL\n"  # or PoCL would take minutes over the barriers


def with_stand_in(source, family):
    """`source` after definitions of all that it asks of the card's compiler."""
    instruction, parts = INSTRUCTIONS[family], []
    for part in source.parts:
        if isinstance(part, KernelSource):
            registers = f"    __local Registers registers[{part.group_size}] __attribute__((aligned(32)));\n"
            parts += _ROLLED, part._replace(body=registers + part.body)
        else:
            parts.append(part)
    return ProgramSource((instruction.names + _EXCHANGE.format(**instruction._asdict()), *parts))
