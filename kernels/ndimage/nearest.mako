## One axis of a distance transform. Each element finds the `source` on its line for which the source's cost, extended
## by the way between the two, is least. Of equal ones it takes the first.
##
## Sources never go backwards along a line. So a launch settles every `spacing`-th element, and searches only between the
## sources of the two elements around it that earlier launches settled, RADIX times as far apart. A line's searches
## then add up to less than RADIX times its length. They go outwards, and stop where the way alone costs too much.
##
## Parameters: `wide`, `group_size`, and
##   type    of the costs
##   metric  "euclidean", whose costs are squares, "taxicab" or "chessboard"
##   radix   a power of two
<%namespace name="common" file="/codegen/common.mako"/>
${common.prelude([type], wide)}
#define RADIX ${radix}
typedef ${type.value} cost_t;

typedef struct {
    index_t items, length, spacing;
    index_t stride, stride_multiplier, stride_shift;  // between a line's elements
    index_t points, point_multiplier, point_shift;  // on a line, at this spacing
    // The sources that this launch may try. A very long line takes several launches, each going on from the last.
    index_t window_start, window_last;
} Level;

static inline cost_t cost_of_way(index_t steps, cost_t sampling)
{
% if metric == "euclidean":
    const cost_t way = ${"steps * sampling" if type.dtype.kind == "f" else "steps"};
    return way * way;
% else:
    return abs(steps);
% endif
}

#define EXTENDED(cost, way) ${"max(cost, way)" if metric == "chessboard" else "((cost) + (way))"}

<%common:kernel name="nearest_on_lines" group_size="${group_size}">
    ${common.takes_array("costs", type)}
    ${common.takes_array("least", type, writes=True)}
    ${common.takes_pointer("sources", "int", writes=True)}
    ${common.takes_integer("sources_offset")}
    ${common.takes_scalar("sampling", type.value)}
    ${common.takes_scalar("unreached", type.value)}
    ${common.takes_struct("level", "Level")}

    if (get_global_id(0) >= level.items) return;
    const index_t item = get_global_id(0), stride = level.stride;
    const index_t outer = quotient(item, level.stride_multiplier, level.stride_shift);
    const index_t slab = quotient(outer, level.point_multiplier, level.point_shift);
    const index_t point = outer - slab * level.points + 1;  // counted from one
    if (point % RADIX == 0) return;
    const index_t line = slab * level.length * stride + item - outer * stride, own = point * level.spacing - 1;
    costs += costs_offset + line;
    least += least_offset + line;
    sources += sources_offset + line;

    cost_t best = costs[own * stride];
    index_t source = own;
    if (best != 0) {
        const index_t before = point & -RADIX, after = before + RADIX;
        const index_t low = before ? sources[(before * level.spacing - 1) * stride] : 0;
        const index_t high = after <= level.points ? sources[(after * level.spacing - 1) * stride] : level.length - 1;
        source = level.window_start ? sources[own * stride] : low;
        best = EXTENDED(costs[source * stride], cost_of_way(own - source, sampling));
        const index_t first = max(low + 1, level.window_start), last = min(high, level.window_last);
        for (index_t other = min(own, last); other >= first; other--) {
            const cost_t way = cost_of_way(own - other, sampling);
            if (way > best) break;
            const cost_t cost = EXTENDED(costs[other * stride], way);
            if (cost < best || (cost == best && other < source)) best = cost, source = other;
        }
        for (index_t other = max(own + 1, first); other <= last; other++) {
            const cost_t way = cost_of_way(other - own, sampling);
            if (way >= best) break;
            const cost_t cost = EXTENDED(costs[other * stride], way);
            if (cost < best) best = cost, source = other;
        }
    }
    least[own * stride] = best < unreached ? best : unreached;
    sources[own * stride] = source;
</%common:kernel>
