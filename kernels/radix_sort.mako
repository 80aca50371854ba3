## One pass of a stable sort of each row by one digit of its keys, with an optional payload.
##
## A group (on a CPU, a work-item) owns a tile of a row. The counts lie by row, then digit, then tile, so their
## running sum places every element.
<%namespace name="common" file="common.mako"/>
<%namespace name="key" file="sort_key.mako"/>
<%namespace name="team" file="team_scan.mako"/>
${common.prelude([], wide)}
${key.define(*keys)}
#define GROUP_SIZE ${group_size}
#define LANES ${lanes}
#define TILE (GROUP_SIZE * LANES)
#define DIGITS ${2 ** digit_bits}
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

% if not serial:
// A work-item counts its own digits in four bits each. The group's table of those has the work-items within the
// digits, and is padded against bank conflicts.
#define TALLY(digit) (1UL << 4 * (digit))
#define TALLIED(tally, digit) ((int)((tally) >> 4 * (digit)) & 15)
#define PADDED(at) ((at) + (at) / DIGITS * 2)
#define PLUS(a, b) ((a) + (b))
% endif

## Fills the table from each work-item's `tally`, and declares `own`, the sum of this one's stretch of it.
<%def name="share_tallies()">
    UNROLL for (int digit = 0; digit < DIGITS; digit++) table[PADDED(digit * GROUP_SIZE + item)] = TALLIED(tally, digit);
    barrier(CLK_LOCAL_MEM_FENCE);
    int own = 0;
    UNROLL for (int which = 0; which < DIGITS; which++) own += table[PADDED(item * DIGITS) + which];
</%def>

${common.kernel(group_size)} radix_count(__global const bits_t *values, offset_t values_offset, __global index_t *counts, const Pass pass)
{
    ${take_tile()}
% if serial:
    index_t seen[DIGITS] = {0};
    for (int at = 0; at < live; at++) seen[DIGIT(values[at])]++;
    for (int digit = 0; digit < DIGITS; digit++) counts[first_count + digit * pass.tiles] = seen[digit];
% else:
    __local ushort table[PADDED(DIGITS * GROUP_SIZE)], stretches[GROUP_SIZE];
    bits_t loaded[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++) loaded[lane] = values[min(lane * GROUP_SIZE + item, live - 1)];
    ulong tally = 0;
    UNROLL for (int lane = 0; lane < LANES; lane++) tally += lane * GROUP_SIZE + item < live ? TALLY(DIGIT(loaded[lane])) : 0;
    ${share_tallies()}
    stretches[item] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item >= DIGITS) return;
    int count = 0;
    for (int which = 0; which < GROUP_SIZE / DIGITS; which++) count += stretches[item * (GROUP_SIZE / DIGITS) + which];
    counts[first_count + item * pass.tiles] = count;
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
% else:
    // The tile is ordered in local memory first, so that neighbours write neighbouring elements.
    __local bits_t staged[TILE];
    __local ushort table[PADDED(DIGITS * GROUP_SIZE)], totals[2][GROUP_SIZE];
    __local index_t bases[DIGITS];
    UNROLL for (int lane = 0; lane < LANES; lane++) staged[lane * GROUP_SIZE + item] = values[min(lane * GROUP_SIZE + item, live - 1)];
    barrier(CLK_LOCAL_MEM_FENCE);

    // Each work-item ranks a run of elements. LANES is odd, so the runs start in different banks.
    int digits[LANES], places[LANES];
    ulong tally = 0;
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        digits[lane] = DIGIT(staged[item * LANES + lane]);
        places[lane] = TALLIED(tally, digits[lane]);
        tally += item * LANES + lane < live ? TALLY(digits[lane]) : 0;
    }
    ${share_tallies()}
    const int member = item, team_size = GROUP_SIZE;
    ${team.exclusive("int", "PLUS", "0")}
    int start = before;
    UNROLL for (int which = 0; which < DIGITS; which++) {
        const int count = table[PADDED(item * DIGITS) + which];
        table[PADDED(item * DIGITS) + which] = start;
        start += count;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int lane = 0; lane < LANES; lane++) places[lane] += table[PADDED(digits[lane] * GROUP_SIZE + item)];
    if (item < DIGITS) {
        const int end = item + 1 < DIGITS ? table[PADDED((item + 1) * GROUP_SIZE)] : live;
        bases[item] = running_counts[first_count + item * pass.tiles] - end;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int lane = 0; lane < LANES; lane++)
        if (item * LANES + lane < live) table[places[lane]] = item * LANES + lane;  // from here on: each place's source
    barrier(CLK_LOCAL_MEM_FENCE);

    UNROLL for (int lane = 0; lane < LANES; lane++) {
        const int place = lane * GROUP_SIZE + item;
        if (place >= live) break;
        const int source = table[place];
        const bits_t value = staged[source];
        const index_t to = bases[DIGIT(value)] + place;
% endif
        moved_values[to] = value;
% if has_payload:
        moved_payloads[to] = payloads[first + source];
% endif
    }
}
