## out = table[indices], with zero where an index is out of range.
##
## A work-item takes one piece of `out` (`codegen/walk.mako`). Where all its lanes have the same indices, as when whole
## rows are taken, it reads them once.
##
## Parameters: `rank`, `lanes`, `wide`, `group_size`, and
##   type         of the elements
##   index_types  of the index arrays, one for each indexed axis
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="indexed" file="/indexing/indexed.mako"/>
<% operands = ["table", *(f"index{axis}" for axis in range(len(index_types))), "out"] %>
${common.prelude([type], wide)}
${walk.lanes(lanes)}
${walk.declare("Walk", rank, operands)}
${indexed.declare(index_types)}

<%common:kernel name="gather" group_size="${group_size}">
    ${common.takes_array("table", type)}
    ${indexed.parameters(index_types)}
    ${common.takes_array("out", type, writes=True)}
    ${common.takes_struct("walk", "Walk")}
    ${common.takes_struct("indexed", "IndexedAxes")}

    if (get_global_id(0) >= walk.pieces) return;
    ${walk.take_piece("walk", "get_global_id(0)", rank, operands)}
    if (live <= 0) return;
    ${indexed.apply_offsets(index_types)}
    out += out_offset;
    if (${indexed.lanes_share_indices(index_types)}) {
        ${indexed.address_first_lane(index_types)}
        if (found) {
            ${walk.load("table", type)}
            ${walk.store("out", type, "table_lanes[lane]")}
        } else
            FOR_LIVE if (lane < live) out[out_at + lane * out_step] = ${type.zero};
        return;
    }
    ${indexed.address_lanes(index_types)}
    ${type.value} values[LANES];
    FOR_LIVE values[lane] = found[lane] ? table[address[lane]] : ${type.zero};
    ${walk.store("out", type, "values[lane]")}
</%common:kernel>
