## Reduces the segments of lines, which may have any lengths and may overlap.
##
## `total_blocks` is launched once for each level of a tree. It totals every BLOCK elements of a line, then every BLOCK
## of those totals, and so on. In `reduce_segments` a work-item takes one segment, and covers it with the largest blocks
## that fit, so it reads fewer than 2 * BLOCK values on each level however long the segment is.
## Without a tree, a launch takes `steps` terms of each segment after the first `done`, and leaves its total in `out`.
##
## Parameters: `wide`, `group_size`, and
##   type       the elements' type
##   combine    the function that joins two totals
##   rounding   the function to apply after each step, or None
##   functions  those two, to be defined
##   block      the values in a block, or 0 for no tree, if the terms must be taken in order
##   rank       of the walks, which have the array's axes
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
${common.prelude(functions.types, wide)}
${code.define_functions(functions)}
#define BLOCK ${block}
#define COMBINE(x, y) ${rounding.c_name if rounding else ""}(${combine.c_name}(x, y))
#define ELEMENT(place) ${type.load("x", "x_at + (place) * line.stride")}
// A line's levels follow each other, so they share one numbering of nodes.
#define NODE(place) tree[tree_at + (place) * line.node_stride]

typedef struct {
    index_t length, stride, node_stride;
    index_t segments, index_stride;
} Line;

## The operands `block` and `segment` have no memory: their `_at` is the number within the line.
<%
    of_blocks = ["x", "tree", "block"]
    of_segments = ["x", "tree", "indices", "out", "segment"]
%>
% if block:
${walk.declare("Blocks", rank, of_blocks)}

// Fills the level that starts at node `level` from the one that starts at `below`. The first has the elements below it.
<%common:kernel name="total_blocks" group_size="${group_size}">
    ${common.takes_array("x", type)}
    ${common.takes_pointer("tree", type.value, writes=True)}
    ${common.takes_integer("below")}
    ${common.takes_integer("level")}
    ${common.takes_struct("blocks", "Blocks")}
    ${common.takes_struct("line", "Line")}

    const index_t which = get_global_id(0);
    if (which >= blocks.pieces) return;
    x += x_offset;
    ${walk.take_element("blocks", "which", rank, of_blocks)}
    ${type.value} values[BLOCK];
    if (level == 0) {
        UNROLL for (int i = 0; i < BLOCK; i++) values[i] = ELEMENT(block_at * BLOCK + i);
    } else {
        UNROLL for (int i = 0; i < BLOCK; i++) values[i] = NODE((index_t)below + block_at * BLOCK + i);
    }
    UNROLL for (int half_width = BLOCK / 2; half_width > 0; half_width /= 2)
        UNROLL for (int i = 0; i < BLOCK / 2; i++)
            if (i < half_width) values[i] = COMBINE(values[i], values[i + half_width]);
    NODE((index_t)level + block_at) = values[0];
</%common:kernel>

## Combines into `total` the values from `low` to `high` that fill no block, and leaves the range of the blocks.
<%def name="take_ends(value)">
    {
        const index_t inner_low = min((low + BLOCK - 1) / BLOCK * BLOCK, high);
        const index_t inner_high = max(high / BLOCK * BLOCK, inner_low);
        for (index_t i = low; i < inner_low; i++) total = COMBINE(total, ${value});
        for (index_t i = inner_high; i < high; i++) total = COMBINE(total, ${value});
        low = inner_low / BLOCK;
        high = inner_high / BLOCK;
    }
</%def>
% endif

${walk.declare("Segments", rank, of_segments)}

<%common:kernel name="reduce_segments" group_size="${group_size}">
    ${common.takes_array("x", type)}
    ${common.takes_pointer("tree", type.value)}
    ${common.takes_pointer("indices", "long")}
    ${common.takes_integer("indices_offset")}
    ${common.takes_pointer("out", type.stored, writes=True)}
% if not block:
    ${common.takes_integer("done")}
    ${common.takes_integer("steps")}
% endif
    ${common.takes_struct("segments", "Segments")}
    ${common.takes_struct("line", "Line")}

    const index_t which = get_global_id(0);
    if (which >= segments.pieces) return;
    x += x_offset;
    indices += indices_offset;
    ${walk.take_element("segments", "which", rank, of_segments)}
    // Under `jit` a bad index may get here before its check has been read.
    const long length = line.length;
    const index_t start = clamp(indices[indices_at], 0L, length - 1);
    const long next = segment_at + 1 < line.segments ? indices[indices_at + line.index_stride] : length;
    ${type.value} total = ELEMENT(start);
    index_t low = start + 1, high = clamp(next, (long)low, length);
% if block:
    ${take_ends("ELEMENT(i)")}
    for (index_t level = 0, nodes = line.length / BLOCK; low < high; level += nodes, nodes /= BLOCK)
        ${take_ends("NODE(level + i)")}
% else:
    if (done) {
        if (done >= high - low) return;
        total = ${type.load("out", "out_at")};
        low += done;
    }
    if (steps < high - low) high = low + steps;
    for (index_t i = low; i < high; i++) total = COMBINE(total, ELEMENT(i));
% endif
    ${type.store("out", "out_at", "total")};
</%common:kernel>
