## Moves the elements that a mask selects, in C order, between an array and a packed vector.
##
## A group (on a CPU, a work-item) takes a tile of the mask. `mask_count` first counts each tile's true elements. The
## running sum of those counts, `ends`, then tells the other kernels where each tile starts in the vector.
##
## Parameters: `rank`, `wide`, `group_size`, and
##   action  which kernel to write: "count", "compress" (from the array to the vector), "expand" (the reverse) or
##           "locate" (as "compress", but it writes the offsets that the array's strides give, and reads no array)
##   type    of the elements
##   tile    the elements of a tile
##   lanes   those that each of a GPU's work-items takes
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="team_scan" file="/scan/team.mako"/>
<% operands = ["mask"] if action == "count" else ["mask", "array"] %>
${common.prelude([type], wide)}
${walk.lanes(lanes)}
${walk.declare("Walk", rank, operands)}
#define GROUP_SIZE ${group_size}
#define TILE ${tile}
#define PLUS(a, b) ((a) + (b))

<%common:kernel name="mask_${action}" group_size="${group_size}">
    ${common.takes_pointer("mask", "uchar")}
    ${common.takes_integer("mask_offset")}
% if action == "count":
    ${common.takes_pointer("counts", "long", writes=True)}
% else:
    ${common.takes_pointer("ends", "long")}
    ${common.takes_integer("ends_offset")}
    % if action != "locate":
    ${common.takes_array("array", type, writes=action == "expand")}
    % endif
    ${common.takes_array("packed", type, writes=action != "expand")}
    ${common.takes_integer("packed_stride")}
    ${common.takes_integer("packed_size")}
% endif
    ${common.takes_struct("walk", "Walk")}

    mask += mask_offset;
    const index_t tile = ${"get_global_id(0)" if serial else "get_group_id(0)"}, first = tile * TILE;
% if action != "count":
    % if action != "locate":
    array += array_offset;
    % endif
    packed += packed_offset;
% endif
% if serial:
    ${alone(operands)}
% else:
    ${in_group(operands)}
% endif
</%common:kernel>

<%def name="source()">\
${"array_at" if action == "locate" else "array[array_at]" if action == "compress" else "packed[place * packed_stride]"}\
</%def>

<%def name="destination()">\
${"array[array_at]" if action == "expand" else "packed[place * packed_stride]"}\
</%def>

## A CPU's work-item goes through its tile in order.
<%def name="alone(operands)">
    if (first >= walk.pieces) return;
    long place = ${"0" if action == "count" else "tile > 0 ? ends[ends_offset + tile - 1] : 0"};
    for (index_t element = first; element < min(first + TILE, walk.pieces); element++) {
        ${walk.take_element("walk", "element", rank, operands)}
% if action != "count":
        if (mask[mask_at] && place < packed_size) ${destination()} = ${source()};
% endif
        place += mask[mask_at] != 0;
    }
% if action == "count":
    counts[tile] = place;
% endif
</%def>

## A GPU's group finds each selected element's place by a running count across the tile.
<%def name="in_group(operands)">
    __local int totals[2][GROUP_SIZE];
    const int item = get_local_id(0), member = item, team_size = GROUP_SIZE;
    uchar selected[LANES];
% if action == "compress":
    ${type.value} values[LANES];
% endif
    FOR_LANES {
        const index_t element = first + lane * GROUP_SIZE + item;
        ${walk.take_element("walk", "element", rank, operands)}
        selected[lane] = element < walk.pieces ? mask[mask_at] : 0;
    }
% if action == "count":
    int own = 0;
    FOR_LANES own += selected[lane] != 0;
    ${team_scan.exclusive(
        "int", "PLUS", "0", own="own", scratch="totals", team=("item", "member", "team_size"),
        before="before", total="team_total",
    )}
    if (item == 0) counts[tile] = team_total;
% else:
    % if action == "compress":
    FOR_LANES {  // early, to be in flight during the scan
        ${walk.take_element("walk", "first + lane * GROUP_SIZE + item", rank, operands)}
        values[lane] = selected[lane] ? array[array_at] : ${type.zero};
    }
    % endif
    // Lanes lie a group apart, to coalesce. Each work-item ranks LANES neighbours, in one vector.
    __local ushort${lanes} ranks[GROUP_SIZE];
    __local ushort *rank_of = (__local ushort *)ranks;
    FOR_LANES rank_of[lane * GROUP_SIZE + item] = selected[lane] != 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    const ushort${lanes} flags = ranks[item];
    ushort${lanes} within;
    int own = 0;
    % for lane in "0123456789abcdef"[:lanes]:
    within.s${lane} = own, own += flags.s${lane};
    % endfor
    ${team_scan.exclusive(
        "int", "PLUS", "0", own="own", scratch="totals", team=("item", "member", "team_size"),
        before="before", total="team_total",
    )}
    ranks[item] = within + (ushort)before;
    barrier(CLK_LOCAL_MEM_FENCE);
    const index_t start = tile > 0 ? ends[ends_offset + tile - 1] : 0;
    FOR_LANES {
        ${walk.take_element("walk", "first + lane * GROUP_SIZE + item", rank, operands)}
        const index_t place = start + rank_of[lane * GROUP_SIZE + item];
        if (selected[lane] && place < packed_size)
            ${destination()} = ${"values[lane]" if action == "compress" else source()};
    }
% endif
</%def>
