## table[indices] = values, or with `combine`, table[indices] = combine(table[indices], values).
##
## Plain assignment expects distinct targets, and a work-item takes one piece of the updates (`codegen/walk.mako`).
## Accumulation first merges the updates that a group (on a CPU, a work-item) has for one target, so however the
## indices are distributed, few atomics contend. On a GPU the groups may also update several copies of a small table,
## its replicas: `<name>_clear` fills those with the identity beforehand, and `<name>_gather` joins them afterwards.
##
## Parameters: `rank`, `lanes`, `wide`, `group_size`, and
##   name         of the main kernel
##   values       an `Expression` that gives an update, as the table's type
##   index_types  of the index arrays, one for each indexed axis
##   combine      the function that accumulates, or None to assign
##   atomic       with `combine`, the method of `codegen/atomics.mako`
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%namespace name="indexed" file="/indexing/indexed.mako"/>
<%namespace name="atomics" file="/codegen/atomics.mako"/>
<%
    type, value = values.result.type, values.result.at_lane
    bits = "ulong" if type.dtype.itemsize == 8 else "uint"
    indices = [f"index{axis}" for axis in range(len(index_types))]
    operands = [*(input.name for input in values.strided), *indices, "table"]
%>
${common.prelude(values.types, wide)}
${code.define_functions(values.functions + combine if combine else values.functions)}
${walk.lanes(lanes)}
${walk.declare("Walk", rank, operands)}
${indexed.declare(index_types)}

% if combine:
${atomics.define(type, combine.c_name, atomic)}
// The addresses in use are the table's own, none of which is this far from its first element.
#define NOWHERE ${"LONG_MIN" if wide else "INT_MIN"}
#define SLOT_BITS ${12 if serial else (lanes * group_size).bit_length() - 1}
#define SLOTS (1 << SLOT_BITS)

typedef struct {
    // A group's pieces form a strip of the walk's last axis, which takes in more updates than whole rows would.
    index_t row_length, width_shift, strips, strip_multiplier, strip_shift;
    // A small table is spread over replicas of its `span` of addresses, from `lowest` on, and then gathered.
    index_t replicas, span, lowest;
} Spread;

% if not serial:
<%common:kernel name="${name}_clear" group_size="${group_size}">
    ${common.takes_pointer("replicas", type.value, writes=True)}
    ${common.takes_scalar("identity", type.value)}
    ${common.takes_struct("spread", "Spread")}

    if (get_global_id(0) < spread.replicas * spread.span) replicas[get_global_id(0)] = identity;
</%common:kernel>

<%common:kernel name="${name}_gather" group_size="${group_size}">
    ${common.takes_pointer("replicas", type.value)}
    ${common.takes_array("table", type, writes=True)}
    ${common.takes_scalar("identity", type.value)}
    ${common.takes_struct("spread", "Spread")}

    const index_t at = get_global_id(0);
    if (at >= spread.span) return;
    ${type.value} total = replicas[at];
    for (index_t replica = 1; replica < spread.replicas; replica++)
        total = ${combine.c_name}(total, replicas[replica * spread.span + at]);
    // The gaps of a strided table are still the identity, and are not ours to write.
    if (as_${bits}(total) != as_${bits}(identity)) {
        table += table_offset + spread.lowest + at;
        *table = ${combine.c_name}(*table, total);
    }
</%common:kernel>
% endif

// The salt keeps two busy targets from sharing a slot everywhere.
static inline uint slot_of(index_t address, uint salt)
{
    return (uint)address * (2654435769u + salt * 0x3c6ef372u) >> (32 - SLOT_BITS);
}
% endif

## Declares `live`, the updates' values, and their `address` and `found`. A piece past the end has no live lanes.
<%def name="read_piece(piece)">
    ${walk.take_piece("walk", piece, rank, operands)}
    if (${piece} >= walk.pieces) live = 0;
    ${code.load(values.inputs)}
    ${indexed.address_lanes(index_types)}
    ${code.evaluate(values)}
</%def>

<%common:kernel name="${name}" group_size="${group_size}">
    ${code.parameters(values)}
    ${indexed.parameters(index_types)}
    ${common.takes_array("table", type, writes=True)}
% if combine:
    ${common.takes_scalar("identity", type.value)}
    ${common.takes_struct("spread", "Spread")}
% endif
    ${common.takes_struct("walk", "Walk")}
    ${common.takes_struct("indexed", "IndexedAxes")}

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
</%common:kernel>

## A work-item takes a row of pieces, and holds the totals of recent targets in a private write-back cache.
<%def name="accumulate_in_cache()">
<% type, value = values.result.type, values.result.at_lane %>
    const index_t first = get_global_id(0) * spread.row_length;
    const index_t end = min(first + spread.row_length, walk.pieces);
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

## A group links its updates of one target into a chain. Each update swaps its number into a hash table in local
## memory, and links to the one that it displaced if that has the same target. The head of each chain then totals it,
## and makes one atomic update. No step is ever retried.
<%def name="accumulate_in_chains()">
<% type, value = values.result.type, values.result.at_lane %>
    #define UPDATE (lane * ${group_size} + item)
    __local int latest[SLOTS];
    __local index_t targets[LANES * ${group_size}];  // NOWHERE once another update links to this one
    __local ${type.value} amounts[LANES * ${group_size}];
    __local short links[LANES * ${group_size}];
    const int item = get_local_id(0);
    const index_t group = get_group_id(0), band = quotient(group, spread.strip_multiplier, spread.strip_shift);
    const index_t column =
        ((group - band * spread.strips) << spread.width_shift) + (item & ((1 << spread.width_shift) - 1));
    const index_t row = band * (${group_size} >> spread.width_shift) + (item >> spread.width_shift);
    const index_t piece =
        column < spread.row_length ? min((long)row * spread.row_length + column, (long)walk.pieces) : walk.pieces;
    table += (band & (spread.replicas - 1)) * spread.span;
    ${read_piece("piece")}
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
