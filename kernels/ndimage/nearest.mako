## One axis of a distance transform. Each element finds the `source` on its line for which the source's cost, extended
## by the way between the two, is least. Of equal ones it takes the first.
##
## Sources never go backwards along a line. So on a GPU a launch settles every `spacing`-th element, and searches only
## between the sources of the two around it that earlier launches settled, RADIX times as far apart. A line's searches
## then add up to about RADIX times its length. They go outwards, and stop where the way alone costs too much.
##
## On a CPU a work-item takes whole lines, by the lower envelope of Meijster, Roerdink and Hesselink.
##
## Parameters: `wide`, `group_size`, and
##   type    of the costs
##   metric  "euclidean", whose costs are squares, "taxicab" or "chessboard"
##   radix   a power of two
<%namespace name="common" file="/codegen/common.mako"/>
${common.prelude([type], wide)}
#define RADIX ${radix}
typedef ${type.value} cost_t;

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

<%def name="takes_lines()">
    ${common.takes_array("costs", type)}
    ${common.takes_array("least", type, writes=True)}
    ${common.takes_pointer("sources", "int", writes=True)}
    ${common.takes_integer("sources_offset")}
    ${common.takes_scalar("sampling", type.value)}
    ${common.takes_scalar("unreached", type.value)}
</%def>

% if serial:
// The last place where the earlier of two sources is at least as good as the later. There must be one.
static inline long last_place_of(index_t early, cost_t early_cost, index_t late, cost_t late_cost, cost_t sampling)
{
% if metric == "euclidean" and type.dtype.kind == "f":
    const cost_t shift = (late_cost - early_cost) / (sampling * sampling * (late - early));
    return ((long)early + late + (long)floor(clamp(shift, (cost_t)-0x1p40f, (cost_t)0x1p40f))) / 2;
% elif metric == "euclidean":
    return (late_cost - early_cost + (cost_t)(late - early) * ((cost_t)late + early)) / (2 * (cost_t)(late - early));
% elif metric == "taxicab":
    return late_cost - early_cost >= late - early ? INT_MAX : (late_cost - early_cost + late + early) / 2;
% else:
    const cost_t middle = ((long)early + late) / 2;
    return early_cost <= late_cost ? max(early + late_cost, middle) : min(late - early_cost, middle);
% endif
}

// A source that is the best so far from `start` on.
typedef struct { int source, start; cost_t cost; } Stretch;

<%common:kernel name="nearest_by_envelope" group_size="${1}">
    ${takes_lines()}
    ${common.takes_pointer("stacks", "Stretch", writes=True)}
    ${common.takes_integer("lines")}
    ${common.takes_integer("lines_each")}
    ${common.takes_integer("length")}
    ${common.takes_integer("stride")}

    __global Stretch *stack = stacks + get_global_id(0) * length;
    for (long line = get_global_id(0) * lines_each, end = min(line + lines_each, lines); line < end; line++) {
        const long first = line / stride * length * stride + line % stride;
        int top = -1;
        for (int own = 0; own < length; own++) {
            const cost_t cost = costs[costs_offset + first + own * stride];
            if (cost >= unreached) continue;
            for (; top >= 0; top--) {
                const Stretch last = stack[top];
                const cost_t theirs = EXTENDED(last.cost, cost_of_way(last.start - last.source, sampling));
                if (theirs <= EXTENDED(cost, cost_of_way(last.start - own, sampling))) break;
            }
            long start = 0;
            if (top >= 0) {
                const Stretch last = stack[top];
                start = 1 + max(last_place_of(last.source, last.cost, own, cost, sampling), (long)last.start);
            }
            if (start < length) stack[++top] = (Stretch){own, start, cost};
        }
        if (top < 0) stack[++top] = (Stretch){0, 0, unreached};
        for (int own = length - 1; own >= 0; own--) {
            const Stretch best = stack[top];
            const cost_t cost = EXTENDED(best.cost, cost_of_way(own - best.source, sampling));
            least[least_offset + first + own * stride] = cost < unreached ? cost : unreached;
            sources[sources_offset + first + own * stride] = best.source;
            top -= own == best.start;
        }
    }
</%common:kernel>
% else:
typedef struct {
    index_t items, length, spacing;
    index_t stride, stride_multiplier, stride_shift;  // between a line's elements
    index_t points, point_multiplier, point_shift;  // on a line, at this spacing
    // The sources that this launch may try. A very long line takes several launches, each going on from the last.
    index_t window_start, window_last;
} Level;

<%common:kernel name="nearest_by_search" group_size="${group_size}">
    ${takes_lines()}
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
% endif
