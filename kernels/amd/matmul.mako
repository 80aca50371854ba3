## AMD's matrix instructions, for `matmul/slabs.mako`: WMMA on RDNA3 and RDNA4, and MFMA from CDNA2 on.
##
## Each gives a lane one column of a 16 × 16 product. So they take `b` first, and the lane gets part of a row.
## Any order along k will do if both factors share it, so a lane always reads neighbours.
<%page args="units, type"/>
<%
    words, totals, is_half = units.words, 16 * 16 // units.lanes, type.suffix == "f16"
    cards = {
        "rdna3": ["__GFX11__"],
        "rdna4": ["__GFX12__"],
        "cdna": ["__gfx90a__", "__gfx940__", "__gfx941__", "__gfx942__", "__gfx950__"],
    }[units.name]
    instruction = {
        "rdna3": f"wmma_f32_16x16x16_{type.suffix}_w32",
        "rdna4": f"wmma_f32_16x16x16_{type.suffix}_w32_gfx12",
        "cdna": "mfma_f32_16x16x16" + ("f16" if is_half else "bf16_1k"),
    }[units.name]
    cast = f"as_{'half' if is_half else 'short'}{2 * words}"
%>
// `__has_builtin` will not do: it admits RDNA3's instruction on RDNA4, where the compiler then aborts.
#if !(${" || ".join(f"defined({card})" for card in cards)})
#error "these matrix instructions are another card's"
#endif
#if defined(__AMDGCN_WAVEFRONT_SIZE) && __AMDGCN_WAVEFRONT_SIZE != WAVE
#error "these matrix instructions are for waves of another size"
#endif
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define UNIT_N 16
#define LANE_ROWS 1
#define LANE_COLUMNS ${totals}
#define SHARER (lane / 16)
#define ROW(r) (lane % 16)
typedef uint${words} a_fragment, b_fragment;
typedef union { float${totals} all; float each[${totals}]; } Totals;

% if units.name == "rdna3":
// Both halves of a wave hold all of each factor.
static inline a_fragment read_a(__local const ushort *corner, uint rows, uint lane)
{
    return (uint8)(AS(uint4, corner + PLACE(rows, lane % 16, 0)), AS(uint4, corner + PLACE(rows, lane % 16, 8)));
}

// The halves get alternate results. Reading the rows of `b` in the order 0, 4, 1, 5, ... makes those runs of four.
#define read_b(corner, rows, lane) read_a(corner, rows, (lane & 8) + lane % 2 * 4 + lane % 8 / 2)
#define COLUMN(c) ((c) / 4 * 8 + SHARER * 4 + (c) % 4)
% else:
static inline a_fragment read_a(__local const ushort *corner, uint rows, uint lane)
{
    return AS(a_fragment, corner + PLACE(rows, lane % 16, lane / 16 * ${2 * words}));
}

#define read_b read_a
#define COLUMN(c) (SHARER * LANE_COLUMNS + (c))
% endif

#define MULTIPLY(totals, a, b) totals.all = \
    __builtin_amdgcn_${instruction}(${cast}(b), ${cast}(a), totals.all${", 0, 0, 0" * (units.name == "cdna")})
% if units.name == "cdna" and is_half:

// CDNA2's float16 instruction takes all below 2⁻¹⁴ for zero. That for float32 has the same layout, one step at a time.
#ifdef __gfx90a__
#undef MULTIPLY
#define MULTIPLY(totals, a, b) FOR(e, 4) totals.all = __builtin_amdgcn_mfma_f32_16x16x4f32( \
    (float)as_half4(b)[e], (float)as_half4(a)[e], totals.all, 0, 0, 0)
#endif
% endif
