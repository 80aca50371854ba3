## Addressing through index arrays, shared by gather and scatter. `index_types` has the type of each index array.
## A negative index counts from the end. One that is still out of range selects nothing.
##
## The kernel must use these names. The indexed array is `table`, and the index arrays are `index0`, `index1` and so on;
## all are operands of its walk (`codegen/walk.mako`), which moves along the table's other axes. Its parameter `indexed`
## is the `IndexedAxes`.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>

<%def name="declare(index_types)">
typedef struct {
    index_t size[${len(index_types)}], stride[${len(index_types)}];
} IndexedAxes;
${common.struct_holds("IndexedAxes", 2 * len(index_types))}

// Moves `at` along an indexed axis, and tells whether the index was in range.
static inline bool move_by_index(index_t *at, long index, index_t size, index_t stride)
{
    index += index >> 63 & size;  // if it is negative. Mesa 22 gets `index < 0` wrong for a widened int
    const bool in_range = (ulong)index < (ulong)size;
    *at += (in_range ? (index_t)index : 0) * stride;
    return in_range;
}
</%def>

<%def name="parameters(index_types)">
% for type in index_types:
    ${common.takes_array(f"index{loop.index}", type)}
% endfor
</%def>

## Moves the pointers of the table and the index arrays to their first elements.
<%def name="apply_offsets(index_types)">
% for axis in range(len(index_types)):
    index${axis} += index${axis}_offset;
% endfor
    table += table_offset;
</%def>

## Moves `table_at` by the indices at each `index<n>_at`, and declares `found`: whether all of them were in range.
<%def name="address_first_lane(index_types)">
    bool found = true;
% for axis in range(len(index_types)):
    found &= move_by_index(&table_at, index${axis}[index${axis}_at], indexed.size[${axis}], indexed.stride[${axis}]);
% endfor
</%def>

## Declares `address[lane]`, an offset into `table`, and `found[lane]`: whether the lane is live and its indices are in
## range. Needs what `walk.take_piece` declares, and also declares each `index<n>_lanes`.
<%def name="address_lanes(index_types)">
    index_t address[LANES];
    bool found[LANES];
    FOR_LIVE {
        address[lane] = table_at + lane * table_step;
        found[lane] = lane < live;
    }
% for axis, type in enumerate(index_types):
    ${walk.load(f"index{axis}", type)}
    FOR_LIVE found[lane] &=
        move_by_index(&address[lane], index${axis}_lanes[lane], indexed.size[${axis}], indexed.stride[${axis}]);
% endfor
</%def>

## The condition under which `address_first_lane` serves a whole piece. Needs each `index<n>_step`.
<%def name="lanes_share_indices(index_types)">\
${" && ".join(f"index{axis}_step == 0" for axis in range(len(index_types)))}\
</%def>
