## One pass of a stable sort of each row by one digit of its keys, with an optional payload.
##
## A group (on a CPU, a work-item) owns a tile of a row. The counts lie by row, then digit, then tile, so their
## running sum places every element.
<%namespace name="common" file="common.mako"/>
<%namespace name="key" file="sort_key.mako"/>
<%namespace name="team" file="team_scan.mako"/>
<%namespace name="nvidia" file="nvidia/teams.mako"/>
${common.prelude([], wide)}
${key.define(*keys)}
#define GROUP_SIZE ${group_size}
#define LANES ${lanes}
#define TILE (GROUP_SIZE * LANES)
#define DIGITS 256  // on a GPU, one for each work-item
#define DIGIT(x) ((int)(key_of(x, flip) >> shift) & (DIGITS - 1))

typedef struct {
    index_t length, tiles, tile_multiplier, tile_shift;
    index_t descending, shift;
} Pass;

<%def name="take_tile()">
    const int item = get_local_id(0), shift = pass.shift;
    const bits_t flip = -pass.descending;
    const index_t row = quotient(get_group_id(0), pass.tile_multiplier, pass.tile_shift), tile = get_group_id(0) - row * pass.tiles;
    const index_t first = row * pass.length + tile * TILE;
    const int live = min(pass.length - tile * TILE, (index_t)TILE);
    const long first_count = (long)row * DIGITS * pass.tiles + tile;
    values += values_offset + first;
</%def>

${common.kernel(group_size)} radix_count(__global const bits_t *values, offset_t values_offset, __global index_t *counts, const Pass pass)
{
    ${take_tile()}
% if serial:
    index_t seen[DIGITS] = {0};
    for (int at = 0; at < live; at++) seen[DIGIT(values[at])]++;
    for (int digit = 0; digit < DIGITS; digit++) counts[first_count + digit * pass.tiles] = seen[digit];
% else:
    __local int seen[DIGITS];
    bits_t loaded[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++) loaded[lane] = values[min(lane * GROUP_SIZE + item, live - 1)];
    seen[item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int lane = 0; lane < LANES; lane++)
        if (lane * GROUP_SIZE + item < live) atomic_inc(seen + DIGIT(loaded[lane]));
    barrier(CLK_LOCAL_MEM_FENCE);
    counts[first_count + item * pass.tiles] = seen[item];
% endif
}

${common.kernel(group_size)} radix_move(
    __global const bits_t *values,
    offset_t values_offset,
    __global bits_t *moved_values,
% if has_payload:
    __global const index_t *payloads,
    __global index_t *moved_payloads,
% endif
    __global const index_t *running_counts,
    const Pass pass)
{
    ${take_tile()}
% if serial:
    index_t place[DIGITS];
    for (int digit = 0; digit < DIGITS; digit++) place[digit] = running_counts[first_count + digit * pass.tiles];
    for (int source = live - 1; source >= 0; source--) {
        const bits_t value = values[source];
        const index_t to = --place[DIGIT(value)];
        moved_values[to] = value;
    % if has_payload:
        moved_payloads[to] = payloads[first + source];
    % endif
    }
% else:
    // The tile is ordered in local memory first, so that neighbours write neighbouring elements.
    #define TEAM 32
    #define TEAMS (GROUP_SIZE / TEAM)
    #define SOURCE(lane) ((item / TEAM * LANES + (lane)) * TEAM + item % TEAM)
    __local ${staged.stored} staged[TILE];
    __local ushort seen[TEAMS * DIGITS], totals[2][GROUP_SIZE];
    __local index_t bases[DIGITS];
    __local ushort *team_seen = seen + item / TEAM * DIGITS;
    bits_t loaded[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++) loaded[lane] = values[min(SOURCE(lane), live - 1)];
    const index_t running_count = running_counts[first_count + item * pass.tiles];
    UNROLL for (int which = 0; which < TEAMS; which++) seen[which * DIGITS + item] = 0;
    % if variant in ("portable", "atomic"):
    __local uint *claims = (__local uint *)staged;  // two sets in turn, of a word for each team and digit
    UNROLL for (int which = 0; which < 2 * TEAMS; which++) claims[which * DIGITS + item] = 0;
    % endif
    barrier(CLK_LOCAL_MEM_FENCE);

    // Each team ranks its stretch of the tile, one element for each member at a time. Padding sorts last.
    const uint own_bit = 1u << item % TEAM;
    int digits[LANES], places[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        const int digit = digits[lane] = DIGIT(loaded[lane]) | (SOURCE(lane) < live ? 0 : DIGITS - 1);
<% sync = "barrier(CLK_LOCAL_MEM_FENCE);" if variant == "portable" else 'asm volatile("bar.warp.sync 0xffffffff;" : : : "memory");' %>
    % if variant in ("portable", "atomic"):
        __local uint *claim = claims + (lane % 2 * TEAMS + item / TEAM) * DIGITS + digit;
        atomic_or(claim, own_bit);
        ${sync}
        const uint peers = *claim;  // the members with this digit
    % else:
        ${nvidia.peers("digit", 8, variant)}
        ${sync}
    % endif
        const int earlier = team_seen[digit], earlier_peers = popcount(peers & (own_bit - 1));
        places[lane] = earlier + earlier_peers;
        ${sync}
        if (earlier_peers == 0) {
            team_seen[digit] = earlier + popcount(peers);
    % if variant in ("portable", "atomic"):
            *claim = 0;
    % endif
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Each work-item turns one digit's counts into the places where they start.
    int own = 0, counts[TEAMS];
    UNROLL for (int which = 0; which < TEAMS; which++) own += counts[which] = seen[which * DIGITS + item];
    const int member = item, team_size = GROUP_SIZE;
    #define PLUS(a, b) ((a) + (b))
    ${team.exclusive("int", "PLUS", "0")}
    int start = before;
    UNROLL for (int which = 0; which < TEAMS; which++) {
        seen[which * DIGITS + item] = start;
        start += counts[which];
    }
    bases[item] = running_count - min(start, live);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int lane = 0; lane < LANES; lane++) staged[places[lane] += team_seen[digits[lane]]] = loaded[lane];
    % if has_payload:
    index_t carried[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++) carried[lane] = payloads[first + min(SOURCE(lane), live - 1)];
    % endif
    barrier(CLK_LOCAL_MEM_FENCE);

    index_t targets[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        const int place = lane * GROUP_SIZE + item;
        const bits_t value = staged[place];
        targets[lane] = bases[DIGIT(value)] + place;
        if (place < live) moved_values[targets[lane]] = value;
    }
    % if has_payload:
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int lane = 0; lane < LANES; lane++) staged[places[lane]] = carried[lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int lane = 0; lane < LANES; lane++)
        if (lane * GROUP_SIZE + item < live) moved_payloads[targets[lane]] = staged[lane * GROUP_SIZE + item];
    % endif
% endif
}
