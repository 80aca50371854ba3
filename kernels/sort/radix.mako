## One pass of a stable sort of each row by one digit of its keys, with an optional payload.
##
## A group (on a CPU, a work-item) owns a chunk of a row. `radix_count` counts how often each digit occurs in it. The
## counts lie by row, then digit, then chunk, and a scan between the two kernels makes them running sums over the
## chunks. From those, `radix_move` knows where the chunk's elements with each digit start, and moves them in order.
##
## Parameters: `wide`, `group_size`, and
##   keys         a `Keys`, for `sort/key.mako`
##   has_payload  an index moves with each value
##   lanes        the elements of a tile that each of a GPU's work-items takes
##   staged       a type that can hold a value or a payload, for the tile in local memory
##   votes        find equal digits by NVIDIA's warp votes, not by atomics in local memory
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="key" file="/sort/key.mako"/>
<%namespace name="team_scan" file="/scan/team.mako"/>
<%namespace name="nvidia" file="/nvidia/teams.mako"/>
${common.prelude([], wide)}
${key.define(*keys)}
#define DIGITS 256  // on a GPU, one for each work-item
#define DIGIT(x) ((int)(key_of(x, flip) >> shift) & (DIGITS - 1))
% if not serial:
#define GROUP_SIZE ${group_size}
#define LANES ${lanes}
#define TILE (GROUP_SIZE * LANES)
#define FOR_LANES UNROLL for (int lane = 0; lane < LANES; lane++)
% endif

typedef struct {
    index_t length, chunk_length, chunks, chunk_multiplier, chunk_shift;
    index_t descending, shift;
} Pass;

## Declares the group's `row` and `chunk`, the chunk's `first` element and `length`, `item`, and the `shift` and `flip`
## that DIGIT reads. Moves `values` to the chunk and `counts` to the row.
<%def name="take_chunk()">
    const int item = get_local_id(0), shift = pass.shift;
    const bits_t flip = -pass.descending;
    const index_t row = quotient(get_group_id(0), pass.chunk_multiplier, pass.chunk_shift),
                  chunk = get_group_id(0) - row * pass.chunks;
    const index_t first = row * pass.length + chunk * pass.chunk_length;
    const index_t length = min(pass.length - chunk * pass.chunk_length, pass.chunk_length);
    values += values_offset + first;
    counts += (long)row * DIGITS * pass.chunks;
</%def>

<%common:kernel name="radix_count" group_size="${group_size}">
    ${common.takes_pointer("values", "bits_t")}
    ${common.takes_integer("values_offset")}
    ${common.takes_pointer("counts", "index_t", writes=True)}
    ${common.takes_struct("pass", "Pass")}

    ${take_chunk()}
% if serial:
    index_t seen[DIGITS] = {0};
    for (index_t at = 0; at < length; at++) seen[DIGIT(values[at])]++;
    for (int digit = 0; digit < DIGITS; digit++) counts[digit * pass.chunks + chunk] = seen[digit];
% else:
    __local uint seen[DIGITS];
    seen[item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    _Pragma("unroll 1") for (index_t at = item; at < length; at += TILE) {
        bits_t loaded[LANES];
        FOR_LANES loaded[lane] = values[min(at + lane * GROUP_SIZE, length - 1)];
        FOR_LANES if (at + lane * GROUP_SIZE < length) atomic_inc(seen + DIGIT(loaded[lane]));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    counts[item * pass.chunks + chunk] = seen[item];
% endif
</%common:kernel>

## Reads this work-item's lanes of the tile that starts at `tile`, with `padding` past the end of the chunk.
<%def name="load(into, source, tile, padding)">
        {
            const index_t at = ${tile} + own_first, left = length - at;
            FOR_LANES ${into}[lane] = lane * TEAM < left ? (${source} + at)[lane * TEAM] : ${padding};
        }
</%def>

## Sets `digits` from `loaded`, and `places` to each element's rank among those with its digit in the team's stretch of
## the tile. Leaves each team's count of each digit in `seen`. A team takes one element for each member at a time.
<%def name="rank_in_teams()">
<% team_barrier = nvidia.barrier if votes else lambda: "barrier(CLK_LOCAL_MEM_FENCE);" %>
        FOR_TEAMS seen[which * DIGITS + item] = 0;
% if not votes:
        __local uint *claims = (__local uint *)staged;  // two sets in turn, of a word for each team and digit
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int which = 0; which < 2 * TEAMS; which++) claims[which * DIGITS + item] = 0;
% endif
        barrier(CLK_LOCAL_MEM_FENCE);
        const uint own_bit = 1u << item % TEAM;
        FOR_LANES {
            const int digit = digits[lane] = DIGIT(loaded[lane]);
% if votes:
            ${nvidia.peers("peers", "digit", 8)}
            ${team_barrier()}
% else:
            __local uint *claim = claims + (lane % 2 * TEAMS + item / TEAM) * DIGITS + digit;
            atomic_or(claim, own_bit);
            ${team_barrier()}
            const uint peers = *claim;  // the members with this digit
% endif
            const int earlier = team_seen[digit], earlier_peers = popcount(peers & (own_bit - 1));
            places[lane] = earlier + earlier_peers;
            ${team_barrier()}
            if (earlier_peers == 0) team_seen[digit] = earlier + popcount(peers)${"" if votes else ", *claim = 0"};
        }
        barrier(CLK_LOCAL_MEM_FENCE);
</%def>

<%common:kernel name="radix_move" group_size="${group_size}">
    ${common.takes_pointer("values", "bits_t")}
    ${common.takes_integer("values_offset")}
    ${common.takes_pointer("moved_values", "bits_t", writes=True)}
% if has_payload:
    ## Or null, for each value's position in its row.
    ${common.takes_pointer("payloads", "index_t")}
    ${common.takes_pointer("moved_payloads", "index_t", writes=True)}
% endif
    ${common.takes_pointer("counts", "index_t")}
    ${common.takes_struct("pass", "Pass")}

    if (!pass.length) return;  // a trial launch
    ${take_chunk()}
    #define IN_ROW(digit) counts[(digit) * pass.chunks + pass.chunks - 1]
    #define IN_EARLIER_CHUNKS(digit) (chunk > 0 ? counts[(digit) * pass.chunks + chunk - 1] : 0)
% if serial:
    // A row that is one chunk has no table of counts, which might outweigh it.
    index_t next[DIGITS] = {0}, smaller = row * pass.length;
    if (pass.chunks == 1)
        for (index_t at = 0; at < length; at++) next[DIGIT(values[at])]++;
    for (int digit = 0; digit < DIGITS; digit++) {
        const index_t in_row = pass.chunks == 1 ? next[digit] : IN_ROW(digit);
        next[digit] = smaller + IN_EARLIER_CHUNKS(digit);
        smaller += in_row;
    }
    for (index_t source = 0; source < length; source++) {
        const bits_t value = values[source];
        const index_t to = next[DIGIT(value)]++;
        moved_values[to] = value;
    % if has_payload:
        moved_payloads[to] = payloads ? payloads[first + source] : chunk * pass.chunk_length + source;
    % endif
    }
% else:
    // A tile at a time is ordered in local memory, so that neighbours write neighbouring elements.
    #define TEAM 32
    #define TEAMS (GROUP_SIZE / TEAM)
    #define FOR_TEAMS UNROLL for (int which = 0; which < TEAMS; which++)
    #define PLUS(a, b) ((a) + (b))
    __local ${staged.stored} staged[TILE];
    __local ushort seen[TEAMS * DIGITS];
    __local index_t bases[DIGITS], totals[2][GROUP_SIZE];
    __local ushort *team_seen = seen + item / TEAM * DIGITS;
    const int member = item, team_size = GROUP_SIZE;  // of the scans over the digits

    const int own_first = item / TEAM * TEAM * LANES + item % TEAM;
    const bits_t padding = key_of(~(bits_t)0, flip);  // whose own key is the last
    bits_t loaded[LANES];
    ${load("loaded", "values", "0", "padding")}
    index_t next = row * pass.length + IN_EARLIER_CHUNKS(item);  // the place for this work-item's digit
    {
        const index_t own = IN_ROW(item);
        ${team_scan.exclusive(
            "index_t", "PLUS", "0", own="own", scratch="totals", team=("item", "member", "team_size"),
            before="before", total="team_total",
        )}
        next += before;
    }

    _Pragma("unroll 1") for (index_t tile = 0; tile < length; tile += TILE) {
        int digits[LANES], places[LANES];
        ${rank_in_teams()}

        // Each work-item turns its digit's counts into the places where they start in the tile.
        int own = 0, in_team[TEAMS];
        FOR_TEAMS own += in_team[which] = seen[which * DIGITS + item];
        ${team_scan.exclusive(
            "int", "PLUS", "0", own="own", scratch="totals", team=("item", "member", "team_size"),
            before="before", total="team_total",
        )}
        int start = before;
        FOR_TEAMS seen[which * DIGITS + item] = start, start += in_team[which];
        bases[item] = next - before;
        next += own;
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_LANES staged[places[lane] += team_seen[digits[lane]]] = loaded[lane];
        ${load("loaded", "values", "tile + TILE", "padding")}
    % if has_payload:
        index_t carried[LANES];
        FOR_LANES carried[lane] = chunk * pass.chunk_length + tile + own_first + lane * TEAM;
        if (payloads) ${load("carried", "payloads + first", "tile", "0")}
    % endif
        barrier(CLK_LOCAL_MEM_FENCE);

        index_t targets[LANES];
        const index_t left = length - tile - item;
        FOR_LANES {
            const bits_t value = staged[lane * GROUP_SIZE + item];
            targets[lane] = bases[DIGIT(value)] + item + lane * GROUP_SIZE;
            if (lane * GROUP_SIZE < left) moved_values[targets[lane]] = value;
        }
    % if has_payload:
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_LANES staged[places[lane]] = carried[lane];
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_LANES if (lane * GROUP_SIZE < left) moved_payloads[targets[lane]] = staged[lane * GROUP_SIZE + item];
    % endif
    }
% endif
</%common:kernel>
