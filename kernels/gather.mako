## out = table[indices], with zero where an index is out of range.
<%namespace name="common" file="common.mako"/>
<%namespace name="walk" file="walk.mako"/>
<%namespace name="indexed" file="indexed.mako"/>
<% operands = ["table", *(f"index{axis}" for axis in range(len(index_types))), "out"] %>
${common.prelude([type], wide)}
${walk.lanes(lanes)}
${walk.declare("Walk", rank, operands)}
${indexed.declare(index_types)}

${common.kernel(group_size)} gather(
    ${common.array_parameter("table", type)},
    ${indexed.parameters(index_types)}
    ${common.array_parameter("out", type, writes=True)},
    const Walk walk,
    const IndexedAxes indexed)
{
    if (get_global_id(0) >= walk.pieces) return;
    ${walk.take_piece(rank, operands)}
    if (live <= 0) return;
    ${indexed.apply_offsets(index_types)}
    out += out_offset;
    if (${indexed.lanes_share_indices(index_types)}) {
        ${indexed.address_first_lane(index_types)}
        const int stored = live;
        live = found ? live : 0;
        ${walk.load("table", type)}
        live = stored;
        ${walk.store("out", type, "table_lanes[lane]")}
        return;
    }
    ${indexed.address_lanes(index_types)}
    ${type.value} values[LANES];
    FOR_LANES values[lane] = found[lane] ? table[address[lane]] : ${type.zero};
    ${walk.store("out", type, "values[lane]")}
}
