## table[indices] = values, or with `combine`, table[indices] = combine(table[indices], values).
##
## Plain assignment expects distinct targets. Accumulation first merges the updates that a group (on a CPU,
## a work-item) has for one target, so however the indices are distributed, few atomics contend.
<%namespace name="common" file="common.mako"/>
<%namespace name="walk" file="walk.mako"/>
<%namespace name="code" file="expression.mako"/>
<%namespace name="indexed" file="indexed.mako"/>
<%namespace name="atomics" file="atomics.mako"/>
<%namespace name="nvidia" file="nvidia/atomics.mako"/>
<%
    type, value = values.result.type, values.result.at_lane
    operands = [*(input.name for input in values.strided), *(f"index{axis}" for axis in range(len(index_types))), "table"]
%>
${common.prelude(values.types, wide)}
${code.define_functions(values.functions + combine if combine else values.functions)}
${walk.lanes(lanes)}
${walk.declare("Walk", rank, operands)}
${indexed.declare(index_types)}

% if combine:
${atomics.enable(type)}
    % if atomic == "nvidia":
${nvidia.add(type)}
    % elif atomic == "swap":
${atomics.by_swapping(type, combine.c_name)}
    % else:
${atomics.by_built_in(type, atomic)}
    % endif
// The addresses in use are the table's own, none of which is this far from its first element.
#define NOWHERE ${"LONG_MIN" if wide else "INT_MIN"}
#define SLOT_BITS ${slot_bits}
#define SLOTS (1 << SLOT_BITS)

// The salt keeps two busy targets from sharing a slot everywhere.
static inline uint slot_of(index_t address, uint salt)
{
    return (uint)address * (2654435769u + salt * 0x3c6ef372u) >> (32 - SLOT_BITS);
}
% endif

<%def name="read_piece(piece)">
    ${walk.take_piece(rank, operands, piece)}
    if (${piece} >= walk.pieces) live = 0;
    ${code.load(values.inputs)}
    ${indexed.address_lanes(index_types)}
    ${code.evaluate(values)}
</%def>

${common.kernel(group_size)} ${name}(
    ${code.parameters(values)}
    ${indexed.parameters(index_types)}
    ${common.array_parameter("table", type, writes=True)},
% if combine:
    ${type.value} identity,
% endif
    const Walk walk,
    const IndexedAxes indexed)
{
    ${code.apply_offsets(values)}
    ${indexed.apply_offsets(index_types)}
% if not combine:
    ${read_piece("get_global_id(0)")}
    FOR_LIVE if (found[lane]) ${type.store("table", "address[lane]", value)};
% elif serial:
    ${accumulate_in_cache()}
% else:
    ${accumulate_in_chains()}
% endif
}

## A work-item takes many pieces, and holds the totals of recent targets in a private write-back cache.
<%def name="accumulate_in_cache()">
<% type, value = values.result.type, values.result.at_lane %>
    const index_t first = get_global_id(0) * ${pieces_per_item};
    const index_t end = min(first + ${pieces_per_item}, walk.pieces);
    index_t held[SLOTS];
    ${type.value} totals[SLOTS];
    for (int slot = 0; slot < SLOTS; slot++) held[slot] = NOWHERE;
    for (index_t piece = first; piece < end; piece++) {
        ${read_piece("piece")}
        for (int lane = 0; lane < live; lane++) {
            if (!found[lane]) continue;
            const uint slot = (uindex_t)address[lane] % (SLOTS - 3);  // near a power of two, but not one
            if (held[slot] == address[lane]) {
                totals[slot] = ${combine.c_name}(totals[slot], ${value});
                continue;
            }
            if (held[slot] != NOWHERE) update_atomically(table + held[slot], totals[slot], identity);
            held[slot] = address[lane];
            totals[slot] = ${value};
        }
    }
    for (int slot = 0; slot < SLOTS; slot++)
        if (held[slot] != NOWHERE) update_atomically(table + held[slot], totals[slot], identity);
</%def>

## Each update swaps itself into a hash table, and links to the one it displaced if that has the same
## target. The head of each chain then totals it. No step is ever retried.
<%def name="accumulate_in_chains()">
<% type, value = values.result.type, values.result.at_lane %>
    #define UPDATE (lane * ${group_size} + item)
    __local int latest[SLOTS];
    __local index_t targets[LANES * ${group_size}];  // NOWHERE once another update links to this one
    __local ${type.value} amounts[LANES * ${group_size}];
    __local short links[LANES * ${group_size}];
    const int item = get_local_id(0);
    ${read_piece("get_global_id(0)")}
    for (int slot = item; slot < SLOTS; slot += ${group_size}) latest[slot] = -1;
    FOR_LANES {
        targets[UPDATE] = found[lane] ? address[lane] : NOWHERE;
        amounts[UPDATE] = ${value};
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_LANES if (found[lane]) {
        const int displaced = atomic_xchg(&latest[slot_of(address[lane], get_group_id(0))], UPDATE);
        const bool same_target = displaced >= 0 && targets[displaced] == address[lane];
        links[UPDATE] = same_target ? displaced : -1;
        if (same_target) targets[displaced] = NOWHERE;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_LANES if (targets[UPDATE] != NOWHERE) {
        ${type.value} total = ${value};
        for (int next = links[UPDATE]; next >= 0; next = links[next]) total = ${combine.c_name}(total, amounts[next]);
        update_atomically(table + address[lane], total, identity);
    }
</%def>
