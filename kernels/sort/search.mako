## For each value, how many elements of a sorted row come before it. A work-item does one value's binary search.
##
## Parameters: `group_size`, and `keys`, a `Keys` for `sort/key.mako`.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="key" file="/sort/key.mako"/>
${common.prelude([], True)}
${key.define(*keys)}

typedef struct {
    index_t count, count_per_row;  // of the values
    index_t length, row_stride, stride;
    index_t counts_equal;  // those equal to the value come before it too
} Search;

<%common:kernel name="search_sorted" group_size="${group_size}">
    ${common.takes_pointer("sorted", "bits_t")}
    ${common.takes_integer("sorted_offset")}
    ${common.takes_pointer("values", "bits_t")}
    ${common.takes_integer("values_offset")}
    ${common.takes_pointer("out", "long", writes=True)}
    ${common.takes_struct("search", "Search")}

    const index_t which = get_global_id(0);
    if (which >= search.count) return;
    const bits_t key = key_of(values[values_offset + which], 0);
    if (search.row_stride) sorted_offset += which / search.count_per_row * search.row_stride;
    index_t before = 0;
    for (index_t left = search.length; left > 0; left /= 2) {
        const bits_t middle = key_of(sorted[sorted_offset + (before + left / 2) * search.stride], 0);
        before += middle < key || (search.counts_equal && middle == key) ? left - left / 2 : 0;
    }
    out[which] = before;
</%common:kernel>
