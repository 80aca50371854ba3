## Marks the last occurrence of each key, so that an assignment through repeated indices has one writer for a target.
##
## `holders` is an open-addressed hash table, in which each key's slot holds the latest position seen with that key.
## Three kernels run in turn. `_clear` empties it, with a work-item for each slot. Then, with one for each position,
## `_claim` enters the position in its key's slot, and `_mark` tells whether it stayed there.
##
## Parameters: `group_size`, and `key_type`, the type of the keys.
<%namespace name="common" file="/codegen/common.mako"/>
${common.prelude([], True)}
#define GROUP_SIZE ${group_size}
#define EMPTY (-1)

typedef struct {
    index_t count, key_stride;
    index_t limit;  // keys lie in [-limit, limit), and negative ones count from the end
    index_t slots;  // one for every key, or else a power of two
} Table;

#define KEY(position) wrapped(keys[keys_offset + (position) * table.key_stride], table.limit)

static inline long wrapped(long key, long limit)
{
    return key + (key >> 63 & limit);  // see `move_by_index`
}

static inline ulong scrambled(ulong key)
{
    key *= 0x9e3779b97f4a7c15UL;
    return (key ^ key >> 32) * 0x9e3779b97f4a7c15UL >> 24;
}

static inline long first_slot(long key, long limit, long slots)
{
    return slots == limit ? clamp(key, 0L, slots - 1) : (long)scrambled(key) & (slots - 1);
}

<%common:kernel name="last_occurrence_clear" group_size="${group_size}">
    ${common.takes_pointer("holders", "int", writes=True)}
    ${common.takes_struct("table", "Table")}

    if (get_global_id(0) < table.slots) holders[get_global_id(0)] = EMPTY;
</%common:kernel>

<%common:kernel name="last_occurrence_claim" group_size="${group_size}">
    ${common.takes_array("keys", key_type)}
    ${common.takes_pointer("holders", "int", writes=True)}
    ${common.takes_struct("table", "Table")}

    // Going backwards, most positions find a later holder and need no second atomic.
    const int position = table.count - 1 - (long)get_global_id(0);
    const long key = position >= 0 ? KEY(position) : 0;

    // A position that is beaten within its group never contends for the table.
    __local int latest[GROUP_SIZE];
    latest[get_local_id(0)] = EMPTY;
    barrier(CLK_LOCAL_MEM_FENCE);
    const int bucket = scrambled(key + get_group_id(0)) % GROUP_SIZE;
    atomic_max(&latest[bucket], position);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (position < 0 || (latest[bucket] > position && KEY(latest[bucket]) == key)) return;

    for (long slot = first_slot(key, table.limit, table.slots);; slot = (slot + 1) & (table.slots - 1)) {
        const int holder = atomic_cmpxchg(&holders[slot], EMPTY, position);
        if (holder == EMPTY) return;
        if (table.slots == table.limit || KEY(holder) == key) {
            if (holder < position) atomic_max(&holders[slot], position);
            return;
        }
    }
</%common:kernel>

<%common:kernel name="last_occurrence_mark" group_size="${group_size}">
    ${common.takes_array("keys", key_type)}
    ${common.takes_pointer("holders", "int")}
    ${common.takes_pointer("is_last", "uchar", writes=True)}
    ${common.takes_struct("table", "Table")}

    if (get_global_id(0) >= table.count) return;
    const int position = get_global_id(0);
    const long key = KEY(position);
    long slot = first_slot(key, table.limit, table.slots);
    if (table.slots != table.limit)
        while (holders[slot] != EMPTY && KEY(holders[slot]) != key) slot = (slot + 1) & (table.slots - 1);
    is_last[position] = holders[slot] == position;
</%common:kernel>
