## Sorts short rows by a bitonic network. Each is padded to a power of two, and a tile in local memory holds several.
##
## A group takes a tile. A work-item takes the eight entries whose places differ only in three neighbouring bits, and so
## does three of the network's steps in registers. An entry is a key with its position in the row. Ties go by position,
## which makes the order stable.
##
## Parameters: `group_size`, and
##   keys         a `Keys`, for `sort/key.mako`
##   gives        "values" or "order", as `sort` and `argsort` do, or "largest" for `top_k`: the first `width` of both,
##                in a descending order that starts with NaN
##   tile         the entries of a tile
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="key" file="/sort/key.mako"/>
<% is_packed = keys.bits.dtype.itemsize < 8 %>
${common.prelude([], True)}
${key.define(*keys)}
#define GROUP_SIZE ${group_size}
#define TILE ${tile}
#define SPREAD(at) ((at) ^ ((at) >> 3 & 15))  // against bank conflicts, whichever the three bits are

% if is_packed:
typedef ulong entry_t;
#define ENTRY(key, position) ((ulong)(key) << 32 | (uint)(position))
#define POSITION(entry) ((int)(entry))
#define PRECEDES(a, b) ((a) < (b))
#define LOAD(at) tile[at]
#define STORE(at, entry) tile[at] = (entry)
% else:
typedef ulong2 entry_t;
#define ENTRY(key, position) (ulong2)(key, position)
#define POSITION(entry) ((int)(entry).y)
#define PRECEDES(a, b) (((a).x < (b).x) | (((a).x == (b).x) & (POSITION(a) < POSITION(b))))
#define LOAD(at) ENTRY(tile[at], positions[at])
#define STORE(at, entry) tile[at] = (entry).x, positions[at] = (entry).y
% endif

typedef struct {
    index_t rows, length, padded_shift, descending, width;
} Rows;

## Orders the entries that are `distance` apart. `falls` may depend on the first one's `lane`.
<%def name="exchange(distance, falls)">
                UNROLL for (int lane = 0; lane < 8; lane++) if (!(lane & ${distance})) {
                    const entry_t a = entries[lane], b = entries[lane | ${distance}];
                    const bool swaps = PRECEDES(b, a) != (${falls});
                    entries[lane] = swaps ? b : a;
                    entries[lane | ${distance}] = swaps ? a : b;
                }
</%def>

<%common:kernel name="sort_rows" group_size="${group_size}">
    ${common.takes_pointer("values", "bits_t")}
    ${common.takes_integer("values_offset")}
    ${common.takes_pointer("out", "long" if gives == "order" else "bits_t", writes=True)}
% if gives == "largest":
    ${common.takes_pointer("indices", "long", writes=True)}
    ## The index of each value, or null for its position in its row.
    ${common.takes_pointer("origins", "long")}
% endif
    ${common.takes_struct("shape", "Rows")}

    __local ulong tile[TILE];
% if not is_packed:
    __local ushort positions[TILE];
% endif
    const int item = get_local_id(0), length = shape.length, shift = shape.padded_shift, padded = 1 << shift;
    const index_t first_row = get_group_id(0) * (TILE >> shift);
    const int live = min(shape.rows - first_row, (index_t)(TILE >> shift)) << shift;
    values += values_offset + first_row * length;

    #define FOR_TILE \
        ${"" if serial else "UNROLL "}for (int part = 0, at = item; part < TILE / GROUP_SIZE; part++, at += GROUP_SIZE)
    FOR_TILE {
        const int position = at & (padded - 1),
                  source = (min(at, live - 1) >> shift) * length + min(position, length - 1);
        const bits_t key = ${"~" if gives == "largest" else ""}key_of(values[source], -shape.descending);
        const entry_t entry = ENTRY(position < length ? key : (bits_t)-1, position);
        STORE(SPREAD(at), entry);
    }
    // A level merges runs of 2^level entries, which rise and fall in turn. A round takes the bits from `low` to `top`.
    for (int level = 3; level <= shift; level++)
        for (int top = level; top > 0; top -= 3) {
            const int low = max(top - 3, 0);
            barrier(CLK_LOCAL_MEM_FENCE);
            ${"for (int eight = 0; eight < live / 8; eight++)" if serial else "const int eight = item;"} {
                const int first = eight >> low << (low + 3) | (eight & ((1 << low) - 1));
                const bool falls = (first & (padded - 1)) >> level & 1;
                entry_t entries[8];
                UNROLL for (int lane = 0; lane < 8; lane++) entries[lane] = LOAD(SPREAD(first) ^ SPREAD(lane << low));
                if (level == 3) {  // the two levels below
                    ${exchange(1, "lane >> 1 & 1")}
                    ${exchange(2, "lane >> 2")}
                    ${exchange(1, "lane >> 2")}
                }
% for bit in (2, 1, 0):
                if (top > ${bit}) ${exchange(1 << bit, "falls")}
% endfor
                UNROLL for (int lane = 0; lane < 8; lane++) STORE(SPREAD(first) ^ SPREAD(lane << low), entries[lane]);
            }
        }
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_TILE {
        if (at >= live) break;
        const int row_start = (at >> shift) * length, place = at & (padded - 1), position = POSITION(LOAD(SPREAD(at)));
        if (place >= shape.width) continue;
        const index_t to = (first_row + (at >> shift)) * shape.width + place;
        out[to] = ${"position" if gives == "order" else "values[row_start + position]"};
% if gives == "largest":
        indices[to] = origins ? origins[first_row * length + row_start + position] : position;
% endif
    }
</%common:kernel>
