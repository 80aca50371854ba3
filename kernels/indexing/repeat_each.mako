## `repeat` with a count for each element.
##
## A work-item takes one piece of `out` (`codegen/walk.mako`). `ends` is the running sum of the counts, and a binary
## search of it finds each result's source, so the cost does not depend on how the counts are spread. The operand
## `position` has no memory: `position_at` is the result's coordinate along the repeated axis.
##
## Parameters: `rank`, `lanes`, `wide`, `group_size`, and `type`, that of the elements.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<% operands = ["source", "position", "out"] %>
${common.prelude([type], wide)}
${walk.lanes(lanes)}
${walk.declare("Walk", rank, operands)}

static inline index_t first_end_beyond(__global const long *ends, index_t count, index_t position)
{
    index_t found = 0;
    for (index_t left = count; left > 1; left -= left / 2)
        found += ends[found + left / 2 - 1] <= position ? left / 2 : 0;
    return found;
}

<%common:kernel name="repeat_each" group_size="${group_size}">
    ${common.takes_array("source", type)}
    ${common.takes_pointer("ends", "long")}
    ${common.takes_integer("ends_offset")}
    ${common.takes_array("out", type, writes=True)}
    ${common.takes_integer("count")}
    ${common.takes_integer("source_stride")}
    ${common.takes_struct("walk", "Walk")}

    if (get_global_id(0) >= walk.pieces) return;
    ${walk.take_piece("walk", "get_global_id(0)", rank, operands)}
    source += source_offset;
    out += out_offset;
    ${type.value} values[LANES];
    index_t element = 0;
    FOR_LIVE if (lane < live) {
        if (lane == 0 || position_step != 0)
            element = first_end_beyond(ends + ends_offset, count, position_at + lane * position_step);
        values[lane] = source[source_at + lane * source_step + element * (index_t)source_stride];
    }
    ${walk.store("out", type, "values[lane]")}
</%common:kernel>
