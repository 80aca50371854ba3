## Sorts short rows by a bitonic network in local memory. Each is padded to a power of two, and a tile holds several.
## Ties go by position, which makes the order stable.
<%namespace name="common" file="common.mako"/>
<%namespace name="key" file="sort_key.mako"/>
${common.prelude([], True)}
${key.define(*keys)}
#define GROUP_SIZE ${group_size}
#define TILE ${tile}

typedef struct {
    index_t rows, length, padded_shift, descending;
} Rows;

${common.kernel(group_size)} sort_rows(
    __global const bits_t *values,
    offset_t values_offset,
    __global ${"long" if gives_order else "bits_t"} *out,
    const Rows shape)
{
    __local bits_t keys[TILE];
    __local ushort positions[TILE];
    const int item = get_local_id(0), length = shape.length, shift = shape.padded_shift, padded = 1 << shift;
    const index_t first_row = get_group_id(0) * (TILE >> shift);
    const int live = min(shape.rows - first_row, (index_t)(TILE >> shift)) << shift;
    values += values_offset + first_row * length;
    out += first_row * length;

    for (int at = item; at < live; at += GROUP_SIZE) {
        const int position = at & (padded - 1);
        keys[at] = position < length ? key_of(values[(at >> shift) * length + position], -shape.descending) : ~(bits_t)0;
        positions[at] = position;
    }
    // A merge first compares mirrored elements, so that every comparison puts the smaller one first.
    for (int merged = 2; merged <= padded; merged *= 2)
        for (int distance = merged / 2; distance > 0; distance /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            const int to_partner = 2 * distance == merged ? merged - 1 : distance;
            for (int pair = item; pair < live / 2; pair += GROUP_SIZE) {
                const int low = 2 * pair - (pair & (distance - 1)), high = low ^ to_partner;
                const bits_t low_key = keys[low], high_key = keys[high];
                const ushort low_position = positions[low], high_position = positions[high];
                const bool swaps = (high_key < low_key) | ((high_key == low_key) & (high_position < low_position));
                keys[low] = swaps ? high_key : low_key;
                keys[high] = swaps ? low_key : high_key;
                positions[low] = swaps ? high_position : low_position;
                positions[high] = swaps ? low_position : high_position;
            }
        }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int at = item; at < live; at += GROUP_SIZE) {
        const int row_start = (at >> shift) * length, place = at & (padded - 1);
        if (place < length) out[row_start + place] = ${"positions[at]" if gives_order else "values[row_start + positions[at]]"};
    }
}
