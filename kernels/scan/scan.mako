## Running totals along one axis.
##
## A line of that axis is cut into chunks. A team of work-items (on a CPU, one) takes a chunk, a tile of LANES elements
## for each member at a time, and carries the total from tile to tile. Where a line has several chunks, `<name>` is
## first launched only to total each of them, `partial_<name>` scans those totals, and a second launch of `<name>`
## starts each chunk from the total before it.
##
## Parameters: `lanes`, `wide`, `group_size`, and
##   name        of the first kernel
##   expression  reads the input as the type of the totals
##   partials    the same for the chunks' totals
##   combine     the function that joins two totals
##   stored      the result's type
##   rank        of the walk over the chunks: an axis for those of one line, then the array's other axes
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%namespace name="team_scan" file="/scan/team.mako"/>
${common.prelude(expression.types, wide)}
${code.define_functions(expression.functions + combine)}
${walk.lanes(lanes)}
#define GROUP_SIZE ${group_size}
// Work-items that each take LANES neighbours would otherwise meet in the same banks.
#define PADDED(at) ((at) + (at) / ${128 // expression.result.type.dtype.itemsize})

typedef struct {
    index_t length, in_stride, out_stride;
    index_t team_shift, tiles_per_chunk;
    index_t only_totals;
} Line;

## One kernel. The operand `chunk` has no memory: `chunk_at` is the chunk's number within its line.
<%def name="scan(kernel_name, expression, stored, rank)">
<%
    total, plus = expression.result.type, combine.c_name
    operands = ["in0", "out", "carry", "chunk"]
%>
${walk.declare(f"Chunks_{kernel_name}", rank, operands)}

<%common:kernel name="${kernel_name}" group_size="${group_size}">
    ${code.parameters(expression)}
    ${common.takes_pointer("carries", total.value, writes=True)}
    ${common.takes_pointer("out", stored.stored, writes=True)}
    ${common.takes_scalar("identity", total.value)}
    ${common.takes_struct("chunks", f"Chunks_{kernel_name}")}
    ${common.takes_struct("line", "Line")}

    ${code.apply_offsets(expression)}
% if serial:
    const int team_shift = 0, team_size = 1, member = 0;
% else:
    __local ${total.value} tiles[PADDED(LANES * GROUP_SIZE)], totals[2][GROUP_SIZE];
    const int team_shift = line.team_shift, team_size = 1 << team_shift;
    const int item = get_local_id(0), member = item & (team_size - 1), tile_start = (item - member) * LANES;
% endif
    const index_t team = get_global_id(0) >> team_shift;
    const bool has_chunk = team < chunks.pieces;
% if serial:
    if (!has_chunk) return;
% endif
    ${walk.take_element("chunks", "has_chunk ? team : 0", rank, operands)}
    const index_t in0_step = line.in_stride * team_size, out_step = line.out_stride * team_size;
    index_t position = chunk_at * line.tiles_per_chunk * LANES * team_size + member;
    in0_at += position * line.in_stride;
    out_at += position * line.out_stride;
    ${total.value} carry = chunk_at > 0 && !line.only_totals ? carries[carry_at - 1] : identity;

    for (index_t tile = 0; tile < line.tiles_per_chunk; tile++) {
        const int live = has_chunk ? min(((line.length - 1 - position) >> team_shift) + 1, (index_t)LANES) : 0;
        ${code.load(expression.inputs)}
        ${code.evaluate(expression)}
        ${total.value} values[LANES];
        FOR_LANES values[lane] = lane < live ? ${expression.result.at_lane} : identity;
        if (line.only_totals) {
            FOR_LANES if (lane > 0) values[0] = ${plus}(values[0], values[lane]);
            carry = ${plus}(carry, values[0]);
        } else {
% if not serial:
            if (team_size > 1) {
                ${scan_in_team(total, plus)}
            } else
% endif
            FOR_LANES values[lane] = carry = ${plus}(carry, values[lane]);
            ${walk.store("out", stored, "values[lane]")}
        }
        position += LANES * team_size;
        in0_at += LANES * in0_step;
        out_at += LANES * out_step;
    }
    if (line.only_totals) {
% if not serial:
        const ${total.value} own = carry;
        ${team_scan.exclusive(
            total.value, plus, "identity", own="own", scratch="totals", team=("item", "member", "team_size"),
            before="before", total="team_total",
        )}
        carry = team_total;
% endif
        if (has_chunk && member == 0) carries[carry_at] = carry;
    }
</%common:kernel>
</%def>

## Turns a tile's `values` into running totals that start from `carry`, and adds the whole tile to `carry`.
## A work-item's lanes lie a team apart in memory, so that accesses coalesce. They pass through `tiles` to become
## neighbours, which it can total alone, and then back again.
<%def name="scan_in_team(total, plus)">
                FOR_LANES tiles[PADDED(tile_start + lane * team_size + member)] = values[lane];
                barrier(CLK_LOCAL_MEM_FENCE);
                FOR_LANES values[lane] = tiles[PADDED(item * LANES + lane)];
                FOR_LANES if (lane > 0) values[lane] = ${plus}(values[lane - 1], values[lane]);
                const ${total.value} own = values[LANES - 1];
                ${team_scan.exclusive(
                    total.value, plus, "identity", own="own", scratch="totals", team=("item", "member", "team_size"),
                    before="before", total="team_total",
                )}
                const ${total.value} start = ${plus}(carry, before);
                carry = ${plus}(carry, team_total);
                FOR_LANES tiles[PADDED(item * LANES + lane)] = ${plus}(start, values[lane]);
                barrier(CLK_LOCAL_MEM_FENCE);
                FOR_LANES values[lane] = tiles[PADDED(tile_start + lane * team_size + member)];
</%def>

${scan(name, expression, stored, rank)}
${scan(f"partial_{name}", partials, partials.result.type, 2)}
