## Radix selection: finds the keys that a sort would put at a few ranks of each row, and splits the row around them.
##
## A group (on a CPU, a work-item) owns a chunk of a row. A rank's key is found from its highest digit down. A step of
## `select_digits` counts the next digit of the candidates, which are the elements that agree with the key so far, and
## the step after it picks the digit in which the rank falls. A row of one chunk takes all its steps in one launch.
## Longer rows take one in each, and add up their chunks' counts in `totals`. Once the candidates are few, a chunk sets
## its own aside and reads only those. They lie in any order, on which no count depends.
##
## The keys found are the pivots, which cut a row into buckets: below a pivot, equal to it, between it and the next, and
## so on. The last step counts each chunk's buckets, and `select_split` then moves the elements to them, in order.
##
## Parameters: `wide`, `group_size`, and
##   keys        a `Keys`, for `sort/key.mako`
##   lanes       the elements of a tile that each work-item takes
##   most_ranks  in a row
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="key" file="/sort/key.mako"/>
<%namespace name="team_scan" file="/scan/team.mako"/>
${common.prelude([], wide)}
${key.define(*keys)}
#define DIGITS 256
#define BAND 16  // a digit is picked in two stages: a band of this many, and then one of those
#define PLACES ${keys.bits.dtype.itemsize}  // the digits of a key
#define MOST_RANKS ${most_ranks}
#define GROUP_SIZE ${group_size}
#define LANES ${lanes}
#define TILE (GROUP_SIZE * LANES)
#define PLUS(a, b) ((a) + (b))
#define FOR_SHARE(at, count) for (int at = item; at < (count); at += GROUP_SIZE)
#define IS_LIVE(lane) ((lane) * GROUP_SIZE < left)
% if serial:
#define FOR_LANES _Pragma("clang loop unroll(disable)") for (int lane = 0; lane < LANES; lane++)
#define SHARED
#define WAIT(fences)
#define ADD(pointer, count) ((*(pointer) += (count)) - (count))
% else:
#define FOR_LANES UNROLL for (int lane = 0; lane < LANES; lane++)
#define SHARED __local
#define WAIT(fences) barrier(fences)
#define ADD(pointer, count) atomic_add(pointer, count)
% endif

typedef struct {
    index_t length, chunk_length, chunks, chunk_multiplier, chunk_shift;
    index_t ranks, ranks_stride;  // how many a row has, and how far apart two rows' are
    index_t reverses;  // the largest comes first, and NaN before it
    index_t width;  // of a row of the split's result, which drops the rest
    index_t room;  // for the candidates that a chunk sets aside
    index_t first_step, last_step;
} Selection;

// With `parts_zeros`, -0 comes before +0, so that `value_of` can tell them apart.
static inline bits_t selection_key(bits_t x, bits_t flip, bool parts_zeros)
{
    const bits_t key = key_of(x, 0);
% if keys.kind == "f":
    return (bits_t)(key - (parts_zeros & (x >= SIGN) & (key <= SIGN))) ^ flip;
% else:
    return key ^ flip;
% endif
}

static inline bits_t value_of(bits_t key)
{
    return ${{"f": "key & SIGN ? key ^ SIGN : ~key", "i": "key ^ SIGN", "b": "key & 1"}.get(keys.kind, "key")};
}

## Declares `item`, `flip`, the `group` with its `row` and `chunk`, and the chunk's `first` position and `length`. Moves
## `values` to the chunk.
<%def name="take_chunk()">
    if (!shape.length) return;  // a trial launch
    const int item = ${"0" if serial else "get_local_id(0)"}, buckets = 2 * shape.ranks + 1;
    const bits_t flip = -shape.reverses;
    const long group = get_group_id(0), row = quotient(group, shape.chunk_multiplier, shape.chunk_shift);
    const index_t chunk = group - row * shape.chunks, first = chunk * shape.chunk_length;
    const int length = min(shape.length - first, shape.chunk_length);
    values += values_offset + row * shape.length + first;
</%def>

## Declares this work-item's `loaded` values and their `keys`, for the tile that starts at `tile`, and the `left` that
## IS_LIVE reads.
<%def name="load(source, length, parts_zeros='false')">
            const int left = ${length} - tile - item;
            bits_t loaded[LANES], keys[LANES];
% if serial:
            if (left >= LANES) FOR_LANES loaded[lane] = (${source} + tile)[lane];
            else
% endif
            FOR_LANES loaded[lane] = ${source}[min(tile + item + lane * GROUP_SIZE, ${length} - 1)];
            FOR_LANES keys[lane] = selection_key(loaded[lane], flip, ${parts_zeros});
</%def>

## Declares the `bucket` of each of the `keys`. Past the chunk's end it is none of the row's.
<%def name="classify(pivots)">
            uint bucket[LANES];
            FOR_LANES bucket[lane] = IS_LIVE(lane) ? 0 : DIGITS;
            for (int which = 0; which < shape.ranks; which++) {
                const bits_t pivot = ${pivots}[which];
                FOR_LANES bucket[lane] += (keys[lane] >= pivot) + (keys[lane] > pivot);
            }
</%def>

## Runs the caller's body for each `lane` that meets the condition, in order. A CPU tests them all in vectors first.
<%def name="for_lanes_where(condition)">
% if serial:
                uint chosen = 0;
                FOR_LANES chosen |= (uint)(${condition}) << lane;
                if (chosen == ~0u) FOR_LANES {${caller.body()}}
                else for (; chosen; chosen &= chosen - 1) {
                    const int lane = popcount(~chosen & (chosen - 1));
                    ${caller.body()}
                }
% else:
                FOR_LANES if (${condition}) {${caller.body()}}
% endif
</%def>

<%common:kernel name="select_clear" group_size="${group_size}">
    ${common.takes_pointer("totals", "index_t", writes=True)}
    ${common.takes_struct("shape", "Selection")}

    if (!shape.length) return;  // a trial launch
    const int item = get_local_id(0);
    FOR_SHARE(digit, DIGITS) totals[get_group_id(0) * DIGITS + digit] = 0;
</%common:kernel>

<%common:kernel name="select_digits" group_size="${group_size}">
    ${common.takes_pointer("values", "bits_t")}
    ${common.takes_integer("values_offset")}
    ## Or null, for the one rank at which the split's result ends.
    ${common.takes_pointer("ranks", "long")}
    ${common.takes_integer("ranks_offset")}
    ${common.takes_pointer("aside", "bits_t", writes=True)}
    ## For rows of several chunks: the counts by row, place, prefix and digit, and what each group knows between steps.
    ${common.takes_pointer("totals", "index_t", writes=True)}
    ${common.takes_pointer("states", "ulong", writes=True)}
    ## For each rank its value, or for a split its key.
    ${common.takes_pointer("found", "bits_t", writes=True)}
    ## For a split, or else null: how many of each chunk's elements lie in each bucket and those before it.
    ${common.takes_pointer("ends", "uint", writes=True)}
    ${common.takes_struct("shape", "Selection")}

    SHARED uint seen[MOST_RANKS * DIGITS], set_aside;
    SHARED index_t bands[MOST_RANKS * DIGITS / BAND];
    // For each rank: its key so far, its rank among its candidates, and their number.
    SHARED bits_t pivots[MOST_RANKS];
    SHARED index_t within[MOST_RANKS], candidates[MOST_RANKS];
    // Ranks whose keys agree so far share one of the `prefixes`, and so its counts.
    SHARED bits_t prefixes[MOST_RANKS];
    SHARED int prefix_of[MOST_RANKS], distinct, are_few;

    ${take_chunk()}
    const bool is_alone = shape.chunks == 1, resumes = shape.first_step > 0;
    const int table = shape.ranks * DIGITS;
    aside += group * shape.room;
    #define STATE(field) states[group * (3 * shape.ranks + 1) + (field)]
    #define TOTALS(place) (totals + (row * PLACES + (place)) * table)
    #define COUNTED(at) (is_alone ? (index_t)seen[at] : TOTALS(step - 1)[at])

    int kept = resumes ? STATE(3 * shape.ranks) : -1;  // the number of candidates in `aside`, once it has them all
    FOR_SHARE(which, shape.ranks) {
        if (resumes) {
            pivots[which] = STATE(3 * which);
            within[which] = STATE(3 * which + 1);
            prefix_of[which] = STATE(3 * which + 2);
        } else {
            const long rank = ranks ? ranks[ranks_offset + row * shape.ranks_stride + which] : shape.width - 1;
            within[which] = clamp(rank, 0L, (long)shape.length - 1);  // under `jit`, a bad one is refused only later
            pivots[which] = 0;
            candidates[which] = shape.length;
        }
    }
    WAIT(CLK_LOCAL_MEM_FENCE);

    for (int step = shape.first_step; step <= shape.last_step; step++) {
        // Pick the digit that the step before has counted.
        const int picks = step > 0 ? shape.ranks : 0;
        FOR_SHARE(band, picks * (DIGITS / BAND)) {
            const int start = prefix_of[band / (DIGITS / BAND)] * DIGITS + band % (DIGITS / BAND) * BAND;
            index_t sum = 0;
            for (int digit = 0; digit < BAND; digit++) sum += COUNTED(start + digit);
            bands[band] = sum;
        }
        WAIT(CLK_LOCAL_MEM_FENCE);
        FOR_SHARE(which, picks) {
            const int start = prefix_of[which] * DIGITS;
            index_t rank = within[which], count;
            int digit = 0;
            for (; digit < DIGITS - BAND && rank >= (count = bands[(which * DIGITS + digit) / BAND]); digit += BAND)
                rank -= count;
            for (; rank >= (count = COUNTED(start + digit)) && digit < DIGITS - 1; digit++) rank -= count;
            pivots[which] |= (bits_t)digit << 8 * (PLACES - step);
            within[which] = rank;
            candidates[which] = count;
        }
        WAIT(CLK_LOCAL_MEM_FENCE);

        if (item == 0) {
            int listed = 0;
            index_t remaining = 0;
            for (int which = 0; which < shape.ranks; which++) {
                int at = 0;
                while (at < listed && prefixes[at] != pivots[which]) at++;
                if (at == listed) prefixes[listed++] = pivots[which], remaining += candidates[which];
                prefix_of[which] = at;
            }
            distinct = listed;
            are_few = remaining / shape.chunks <= shape.room / 2;
            set_aside = 0;
        }
        WAIT(CLK_LOCAL_MEM_FENCE);
        const int counted = step < PLACES ? distinct : 0, shift = 8 * max(PLACES - 1 - step, 0);
        const bool sets_aside = are_few && kept < 0 && step < PLACES - 1;
        FOR_SHARE(at, step < PLACES ? counted * DIGITS : buckets) seen[at] = 0;
        WAIT(CLK_LOCAL_MEM_FENCE);

        // Count the next digit.
        const bits_t known = ~(ulong)0 << shift << 8;
        const __global bits_t *source = kept < 0 ? values : aside;
        const int available = !counted ? 0 : kept < 0 ? length : kept;
        for (int tile = 0; tile < available; tile += TILE) {
            ${load("source", "available", "!ends")}
            for (int which = 0; which < counted; which++) {
                const bits_t prefix = prefixes[which];
                <%self:for_lanes_where condition="((keys[lane] & known) == prefix) & IS_LIVE(lane)">
                    ADD(seen + which * DIGITS + (int)(keys[lane] >> shift & (DIGITS - 1)), 1);
                    if (sets_aside) {
                        const uint to = ADD(&set_aside, 1);
                        if (to < shape.room) aside[to] = loaded[lane];
                    }
                </%self:for_lanes_where>
            }
        }
        WAIT(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (sets_aside && set_aside <= shape.room) kept = set_aside;
        FOR_SHARE(at, is_alone ? 0 : counted * DIGITS) {
            const uint count = seen[at];
            __global uint *total = (__global uint *)(TOTALS(step) + at);
% if wide:
            if (count && atomic_add(total, count) > UINT_MAX - count) atomic_inc(total + 1);  // the carry
% else:
            if (count) atomic_add(total, count);
% endif
        }
    }

    const bool is_done = shape.last_step == PLACES;
    FOR_SHARE(which, shape.ranks) {
        if (!is_done) {
            STATE(3 * which) = pivots[which];
            STATE(3 * which + 1) = within[which];
            STATE(3 * which + 2) = prefix_of[which];
            if (which == 0) STATE(3 * shape.ranks) = kept;
        } else if (chunk == 0) {
            found[row * shape.ranks + which] = ends ? pivots[which] : value_of(pivots[which]);
        }
    }

    // Count the buckets. The last has all the rest.
    const int tallied = is_done && ends ? length : 0;
    for (int tile = 0; tile < tallied; tile += TILE) {
        ${load("values", "length")}
        ${classify("pivots")}
        for (int which = 0; which < buckets - 1; which++) {
            uint count = 0;
            FOR_LANES count += bucket[lane] <= which;
            if (count) ADD(seen + which, count);
        }
    }
    WAIT(CLK_LOCAL_MEM_FENCE);
    FOR_SHARE(which, tallied ? buckets : 0) ends[group * buckets + which] = which < buckets - 1 ? seen[which] : length;
</%common:kernel>

## Writes a lane's element at the place `to` of its row.
<%def name="put()">
                    if (to < shape.width) {
                        if (moved) moved[row * shape.width + to] = loaded[lane];
                        if (positions) positions[row * shape.width + to] = first + tile + item + lane * GROUP_SIZE;
                    }
</%def>

<%common:kernel name="select_split" group_size="${group_size}">
    ${common.takes_pointer("values", "bits_t")}
    ${common.takes_integer("values_offset")}
    ${common.takes_pointer("pivots", "bits_t")}
    ${common.takes_pointer("ends", "uint")}
    ## Either may be null.
    ${common.takes_pointer("moved", "bits_t", writes=True)}
    ${common.takes_pointer("positions", "long", writes=True)}
    ${common.takes_struct("shape", "Selection")}

    SHARED index_t next[2 * MOST_RANKS + 1];  // the place for each bucket's next element
% if not serial:
    __local ulong sums[2][GROUP_SIZE];
    __local ushort ranked[TILE];
% endif
    ${take_chunk()}
    pivots += row * shape.ranks;
    ends += row * shape.chunks * buckets;
    #define START(chunk, bucket) ((bucket) > 0 ? ends[(long)(chunk) * buckets + (bucket) - 1] : 0)

    int wanted = 0;  // from this bucket on, the chunk has nothing for the result
    for (int which = 0; which < buckets; which++) {
        index_t own = 0;
        FOR_SHARE(other, shape.chunks) own += START(other, which + (other < chunk));
% if serial:
        const index_t start = own;
% else:
        ${team_scan.exclusive(
            "ulong", "PLUS", "0", own="own", scratch="sums", team=("item", "item", "GROUP_SIZE"),
            before="before", total="start",
        )}
% endif
        if (item == 0) next[which] = start;
        if (start < shape.width && START(chunk, which + 1) > START(chunk, which)) wanted = which + 1;
        WAIT(CLK_LOCAL_MEM_FENCE);
    }

    const int available = wanted ? length : 0;
    for (int tile = 0; tile < available; tile += TILE) {
        ${load("values", "length")}
        ${classify("pivots")}
% if serial:
        <%self:for_lanes_where condition="bucket[lane] < wanted">
            const index_t to = next[bucket[lane]]++;
            ${put()}
        </%self:for_lanes_where>
% else:
        // Lanes lie a group apart, to coalesce, but each work-item ranks LANES neighbours. One scan serves four
        // buckets, whose counts share a word.
        #define IS_TAKEN(bucket) ((bucket) >= lowest && (bucket) < min(lowest + 4, wanted))
        #define FIELD(bucket) (16 * ((bucket) - lowest))
        int neighbours[LANES];
        FOR_LANES ranked[lane * GROUP_SIZE + item] = bucket[lane];
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_LANES neighbours[lane] = ranked[item * LANES + lane];
        for (int lowest = 0; lowest < wanted; lowest += 4) {
            ulong own = 0;
            FOR_LANES own += (ulong)IS_TAKEN(neighbours[lane]) << FIELD(neighbours[lane]);
            ${team_scan.exclusive(
                "ulong", "PLUS", "0", own="own", scratch="sums", team=("item", "item", "GROUP_SIZE"),
                before="before", total="in_tile",
            )}
            ulong earlier = before;
            FOR_LANES if (IS_TAKEN(neighbours[lane])) {
                ranked[item * LANES + lane] = earlier >> FIELD(neighbours[lane]);
                earlier += 1UL << FIELD(neighbours[lane]);
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            FOR_LANES if (IS_TAKEN(bucket[lane])) {
                const index_t to = next[bucket[lane]] + ranked[lane * GROUP_SIZE + item];
                ${put()}
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            if (IS_TAKEN(item)) next[item] += (ushort)(in_tile >> FIELD(item));
        }
% endif
    }
</%common:kernel>
