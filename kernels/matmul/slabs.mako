## What the kernels for matrix units share: slabs of 16-bit floats in local memory, and their products.
##
## A slab has `rows` and a `depth` along k. The product of two has a row for each row of `a`, and a column for each row
## of `b`. The work-items that run an instruction together are a *wave*, and each is one of its WAVE *lanes*.
##
## `units` is a `Units`, and names a vendor's template. That one refuses to build for any other card, and defines:
##
##   UNIT_N                   the rows of `b` that a wave multiplies at once with UNIT_M of `a`, 16 deep
##   read_a, read_b           a lane's fragment of those rows, as an `a_fragment` or a `b_fragment`
##   MULTIPLY(totals, a, b)   adds the product of the wave's fragments to its `Totals`
##   LANE_ROWS, LANE_COLUMNS  of the results in a lane's `Totals`, whose member `each` has them row by row
##   ROW(r), COLUMN(c)        where those lie in the product. Columns come in runs of `units.run` neighbours
##   SHARER                   the lane's number among the SHARERS that have the same rows

<%def name="declare(units, type)">
#define WAVE ${units.lanes}
#define UNIT_M ${units.rows}
#define BLOCK ${units.block}  // elements of a row that lie together in a slab
#define SHARERS (UNIT_N / LANE_COLUMNS)
// A slab is a plane for each block along k. Gaps after every eighth row and after each plane avoid bank conflicts.
#define PLACE(rows, row, k) (((k) / BLOCK * ((rows) / 8 * 9 + 2) + (row) + (row) / 8) * BLOCK + (k) % BLOCK)
#define SLAB(name, rows, depth) __local ushort name[PLACE(rows, 0, depth)] __attribute__((aligned(128)))
#define AS(type, pointer) (*(__local type *)(pointer))
#define FOR(i, count) UNROLL for (uint i = 0; i < (count); i++)
<%include file="/${units.template}.mako" args="units=units, type=type"/>
</%def>

## Declares `item`, `wave` and `lane`. In a group with one axis, every vendor fills its waves in order.
<%def name="take_place()">
    const uint item = get_local_id(0) % GROUP_SIZE, wave = item / WAVE, lane = item % WAVE;
</%def>

## Repeats the caller's body for this work-item's chunks of a slab, which are eight neighbours in global memory.
## Declares the chunk's number `part`, and its `first_row` and `first_k`. Chunks that run across the rows come in
## pairs, one step along k apart.
<%def name="for_chunks(rows, depth, runs_along_k)">
<% together = 1 if runs_along_k else 2 %>
        FOR(part, ${chunks(rows, depth, runs_along_k)}) {
            const uint number = item + part / ${together} * GROUP_SIZE;
% if runs_along_k:
            const uint first_row = number / (${depth} / 8), first_k = number % (${depth} / 8) * 8;
% else:
            const uint first_row = number / 4 % (${rows} / 8) * 8;
            const uint first_k = number / (${rows} / 2) * 8 + number % 4 * 2 + part % 2;
% endif
            if (number < ${rows} * ${depth} / ${8 * together}) {
                ${caller.body()}
            }
        }
</%def>

<%def name="chunks(rows, depth, runs_along_k)">\
<% together = 1 if runs_along_k else 2 %>\
(${rows} * ${depth} / ${8 * together} + GROUP_SIZE - 1) / GROUP_SIZE * ${together}\
</%def>

<%def name="declare_fetched(name, rows, depth, factor)">
    uint4 ${name}_fetched[${chunks(rows, depth, factor.runs_along_k)}];
</%def>

## Reads this work-item's chunks of `array` into `<name>_fetched`. From the slab's `row` and the place `along` it, the
## caller's body declares whether an element `exists`, and its index `at`. A missing one reads as zero.
<%def name="fetch(name, array, rows, depth, factor)">
<% locate = capture(caller.body) %>
        <%self:for_chunks rows="${rows}" depth="${depth}" runs_along_k="${factor.runs_along_k}">
% if factor.width > 1:
                const index_t row = first_row, along = first_k;
                ${locate}
                ${name}_fetched[part] = exists ? *(__global const uint4 *)(${array} + at) : (uint4)0;
% else:
                uint bits[8];
                FOR(e, 8) {
                    const index_t row = first_row${"" if factor.runs_along_k else " + e"};
                    const index_t along = first_k${" + e" if factor.runs_along_k else ""};
                    ${locate}
                    // With no branch, the loads overlap.
                    bits[e] = ((__global const ushort *)${array})[exists ? at : 0] & (exists ? 0xffff : 0);
                }
                ${name}_fetched[part] = (uint4)(${", ".join(f"bits[{e}] | bits[{e + 1}] << 16" for e in (0, 2, 4, 6))});
% endif
        </%self:for_chunks>
</%def>

## Writes `<name>_fetched` to `<name>_slab`.
<%def name="stage(name, rows, depth, factor)">
        <%self:for_chunks rows="${rows}" depth="${depth}" runs_along_k="${factor.runs_along_k}">
                __local ushort *const target = ${name}_slab + PLACE(${rows}, first_row, first_k);
% if factor.runs_along_k:
                AS(uint4, target) = ${name}_fetched[part];
% else:
                if (part % 2 == 0) {
                    const uint4 first = ${name}_fetched[part], second = ${name}_fetched[part | 1];
                    const uint4 even = (first & 0xffffu) | second << 16, odd = first >> 16 | (second & 0xffff0000u);
    % for e in range(8):
                    AS(uint, target + ${e} * BLOCK) = ${"odd" if e % 2 else "even"}.s${e // 2};
    % endfor
                }
% endif
        </%self:for_chunks>
</%def>

## Declares a wave's `totals` for a block of `rows` × `columns`, as zeros.
<%def name="declare_totals(totals, rows, columns)">
    Totals ${totals}[${rows} / UNIT_M][${columns} / UNIT_N];
    FOR(i, ${rows} / UNIT_M) FOR(j, ${columns} / UNIT_N) FOR(e, LANE_ROWS * LANE_COLUMNS) ${totals}[i][j].each[e] = 0;
</%def>

## Adds the product of two slabs to a wave's `totals`. `a` and `b` each give a slab's name and rows, and the first and
## the count of the rows that the wave takes.
<%def name="multiply(totals, a, b, depth)">
<% (a_slab, a_rows, a_first, rows), (b_slab, b_rows, b_first, columns) = a, b %>
        FOR(step, ${depth} / 16) {
            __local const ushort *const a_corner = ${a_slab} + PLACE(${a_rows}, ${a_first}, step * 16);
            __local const ushort *const b_corner = ${b_slab} + PLACE(${b_rows}, ${b_first}, step * 16);
            a_fragment left[${rows} / UNIT_M];
            FOR(i, ${rows} / UNIT_M) left[i] = read_a(a_corner + PLACE(${a_rows}, i * UNIT_M, 0), ${a_rows}, lane);
            FOR(j, ${columns} / UNIT_N) {
                const b_fragment right = read_b(b_corner + PLACE(${b_rows}, j * UNIT_N, 0), ${b_rows}, lane);
                FOR(i, ${rows} / UNIT_M) MULTIPLY(${totals}[i][j], left[i], right);
            }
        }
</%def>
