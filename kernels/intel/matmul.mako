## Intel's matrix instruction, DPAS, for `matmul/slabs.mako`. A wave is a sub-group: of 8 on Arc A, and of 16 on Arc B.
##
## It gives a lane one column of a product with eight rows. So it takes `b` first, and the lane gets part of a row.
<%page args="units, type"/>
<% is_arc_a = units.name == "arc-a" %>
// Arc A would build Arc B's instruction without a word, and compute nothing. Only Arc B has 2-d block reads.
#if !defined(cl_intel_subgroup_matrix_multiply_accumulate) \
    || ${"" if is_arc_a else "!"}defined(cl_intel_subgroup_2d_block_io)
#error "this matrix instruction is another card's"
#endif
// Every kernel states its group's size, so this also reaches those that are wrapped around this program's.
// With half the usual threads, each has 256 registers.
#define reqd_work_group_size(x, y, z) \
    reqd_work_group_size(x, y, z), intel_reqd_sub_group_size(WAVE), annotate("num-thread-per-eu 4")

#define UNIT_N 8
#define LANE_ROWS 1
#define LANE_COLUMNS 8
#define SHARER 0
#define ROW(r) lane
#define COLUMN(c) (c)
typedef int8 a_fragment;
typedef ${"int8" if is_arc_a else "short8"} b_fragment;
typedef union { float8 all; float each[8]; } Totals;

// A lane has all of one row.
#define read_a(corner, rows, lane) AS(int8, corner + PLACE(rows, lane, 0))
// A lane has its share of each of eight rows, which is how a block read deals them out.
% if is_arc_a:
#define read_b(corner, rows, lane) as_int8(intel_sub_group_block_read8((__local const uint *)(corner)))
% else:
#define read_b(corner, rows, lane) as_short8(intel_sub_group_block_read_us8(corner))
% endif

#define MULTIPLY(totals, a, b) totals.all = \
    intel_sub_group_${type.suffix}_${type.suffix}_matrix_mad_k16(b, a, totals.all)
