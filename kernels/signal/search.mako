## Walks along a line while its elements stay above a level, or at or below it. A NaN ends every walk.
##
## A work-item makes one walk, from `start` towards `stop`, which it does not look at. `lows` and `highs` hold the
## extremes of the line's whole blocks of 2^bits elements, then those of the blocks of such blocks, and so on. The walk
## takes ever larger blocks until one fails, and then ever smaller ones, so its steps are logarithmic in its length.
##
## Parameters: `type` of the elements, `index` for positions, `bits` and `group_size`.
<%namespace name="common" file="/codegen/common.mako"/>
${common.prelude([type], True)}

<%common:kernel name="search" group_size="${group_size}">
    ${common.takes_array("x", type)}
    ${common.takes_array("lows", type)}
    ${common.takes_array("highs", type)}
    ${common.takes_array("levels", type)}
    ${common.takes_array("starts", index)}
    ${common.takes_array("stops", index)}
    ${common.takes_array("ends", index, writes=True)}
    ${common.takes_array("minima", type, writes=True)}
    ${common.takes_integer("count")}
    ${common.takes_integer("walks_per_line")}
    ${common.takes_integer("length")}
    ${common.takes_integer("blocks_per_line")}
    ${common.takes_integer("stays_above")}

    const long walk = get_global_id(0);
    if (walk >= count) return;
    const long line = walk / walks_per_line;
    x += x_offset + line * length;
    lows += lows_offset + line * blocks_per_line;
    highs += highs_offset + line * blocks_per_line;

    const ${type.value} level = levels[levels_offset + walk];
    const long stop = clamp(stops[stops_offset + walk], -1L, length);
    long at = starts[starts_offset + walk];
    const bool is_forwards = stop > at;
    long left = at < 0 || at >= length ? 0 : is_forwards ? stop - at : at - stop;

    ${type.value} least = level;
    int shift = 0;               // a block has 2^shift elements
    long first_block = -length;  // where those of that size start, as if the line came just before the tables
    bool may_grow = true;
    while (left > 0) {
        const long size = 1L << shift, larger = size << ${bits};
        if (may_grow && left >= larger && ((is_forwards ? at : at + 1) & (larger - 1)) == 0) {
            first_block += length >> shift;
            shift += ${bits};
            continue;
        }
        if (size <= left) {
            const ${type.value} low = shift ? lows[first_block + (at >> shift)] : x[at];
            const ${type.value} high = shift ? highs[first_block + (at >> shift)] : low;
            if (stays_above ? low > level : high <= level) {
                least = low < least ? low : least;
                at += is_forwards ? size : -size;
                left -= size;
                continue;
            }
        }
        if (shift == 0) break;
        may_grow = false;
        shift -= ${bits};
        first_block -= length >> shift;
    }
    ends[ends_offset + walk] = at;
    minima[minima_offset + walk] = least;
</%common:kernel>
