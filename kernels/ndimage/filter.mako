## Makes one value of each element's neighbours. `neighbours.mako` describes the walk.
##
## Parameters: those of `results.mako`, and
##   rank         the number of the window's axes
##   has_weights  factors of a sum's terms, or heights that are added for a minimum or a maximum
##   network      for a rank among few taps, a `Network`; else None
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="results" file="/ndimage/results.mako"/>
<%namespace name="neighbours" file="/ndimage/neighbours.mako"/>
<%
    has_keys = combines == "rank" and term.dtype.kind == "f"
    value_type = ("long" if term.is_double else "int") if has_keys else term.value
%>
${results.define(source, term, out, fused, wide)}
#define GROUP_SIZE ${group_size}
typedef ${value_type} value_t;
${neighbours.define(rank, lanes)}

% if has_keys:
// Floats are ranked as integers of the same order, with NaN last. Flipping twice gives the float's bits back.
#define FLIPPED(bits) ((bits) < 0 ? (bits) ^ ${value_type.upper()}_MAX : (bits))
static inline value_t value_of(term_t x)
{
    return x != x ? ${value_type.upper()}_MAX : FLIPPED(as_${value_type}(x));
}
#define term_of(key) as_${term.value}(FLIPPED(key))
% else:
#define value_of(x) ((value_t)(x))
#define term_of(value) (value)
% endif
${neighbours.define_read_line(source) if serial else neighbours.define_neighbour()}

<%common:kernel name="filter_${combines}" group_size="${group_size}">
    ${common.takes_array("x", source)}
    ${common.takes_pointer("shifts", "int")}
    ${common.takes_integer("shifts_offset")}
% if has_weights:
    ${common.takes_array("weights", term)}
% endif
    ${results.parameters(term, out, fused)}
    ${common.takes_struct("walk", "Walk")}

    ${neighbours.take_piece()}
    x += x_offset;
    shifts += shifts_offset;
% if has_weights:
    weights += weights_offset + set * walk.taps;
% endif
    const value_t outside = value_of(cval);
    value_t found[LANES];
% if combines == "rank":
    ${by_network() if network else by_bisection()}
% else:
    ${weighted_sum() if combines == "sum" else extreme()}
% endif

    FOR_RESULTS {
        ${results.store(out, fused, "POSITION", "term_of(found[lane])")}
    }
</%common:kernel>

## The taps after the first `walk.singles` come in pairs, with equal or opposite weights.
<%def name="weighted_sum()">
    value_t held[LANES];
    FOR_LANES found[lane] = 0;
% if term.value == "float":
    value_t earlier[LANES];  // the sum is taken in parts, or a long one would round badly
    FOR_LANES earlier[lane] = 0;
% endif
    for (index_t tap = 0, step = 1; tap < walk.taps; tap++, step++) {
        const term_t weight = weights[tap];
        if (tap >= walk.singles) {
            const term_t sign = weights[tap + 1] == weight ? 1 : -1;
            <%neighbours:each_value type="${source}" tap="tap">held[lane] = value;</%neighbours:each_value>
            tap++;
            <%neighbours:each_value type="${source}" tap="tap">
            found[lane] += (SHRUNK(held[lane], divisor) + sign * SHRUNK(value, divisor)) * weight;
            </%neighbours:each_value>
        } else if (weight != 0 || !walk.skips_zeros) {
            <%neighbours:each_value type="${source}" tap="tap">
            found[lane] += SHRUNK(value, divisor) * weight;
            </%neighbours:each_value>
        }
% if term.value == "float":
        if (step % 32 == 0) FOR_LANES {
            const value_t total = earlier[lane] + found[lane];
            found[lane] = IS_FINITE(total) ? found[lane] - (total - earlier[lane]) : 0;
            earlier[lane] = total;
        }
% endif
    }
% if term.value == "float":
    FOR_LANES found[lane] += earlier[lane];
% endif
    if (divisor == 1)  // most sums need no division
        FOR_LANES found[lane] = mean_of(found[lane], 1);
    else
        FOR_LANES found[lane] = mean_of(found[lane], divisor);
</%def>

<%def name="extreme()">
    FOR_LANES found[lane] = IDENTITY_${combines};
    for (index_t tap = 0; tap < walk.taps; tap++) {
% if has_weights:
        const term_t height = weights[tap];
% endif
        <%neighbours:each_value type="${source}" tap="tap">
            const value_t own = value${" + height" if has_weights else ""};
            found[lane] = BETTER_${combines}(found[lane], own);
        </%neighbours:each_value>
    }
</%def>

<%def name="by_network()">
    value_t window[${network.size}][LANES];
% if serial:
    for (int tap = 0; tap < ${network.size}; tap++)
        <%neighbours:each_value type="${source}" tap="tap">window[tap][lane] = value;</%neighbours:each_value>
% else:
    // Only unrolled loops keep the window in registers. At an edge the taps pass through it, to keep that code short.
    if (is_interior) {
        UNROLL for (int tap = 0; tap < ${network.size}; tap++) {
            index_t at = centre[0];
            FOR_AXES at += shifts[tap * RANK + axis] * walk.stride[axis];
            window[tap][0] = value_of(${source.load("x", "at")});
        }
    } else {
        UNROLL for (int tap = 0; tap < ${network.size}; tap++) window[tap][0] = 0;
        for (index_t tap = 0; tap < walk.taps; tap++) {
            const index_t at = neighbour(&walk, centre[0], place[0], shifts + tap * RANK);
            UNROLL for (int slot = ${network.size - 1}; slot > 0; slot--) window[slot][0] = window[slot - 1][0];
            window[0][0] = at < 0 ? outside : value_of(${source.load("x", "at")});
        }
    }
% endif
#define ORDER(a, b) { const value_t low = a < b ? a : b; b = a < b ? b : a; a = low; }
    FOR_LANES {
% for tap in range(network.size):
        value_t v${tap} = window[${tap}][lane];
% endfor
% for low, high in network.exchanges:
        ORDER(v${low}, v${high})
% endfor
        found[lane] = v${network.wanted};
    }
</%def>

## Finds the largest value with at most `walk.wanted` below it, a bit at a time. That needs no room for the window.
<%def name="by_bisection()">
<% bits = 8 * term.dtype.itemsize %>
    value_t trial[LANES];
    int below[LANES];
    FOR_LANES found[lane] = ${"0" if term.dtype.kind in "bu" else f"(value_t)(1UL << {bits - 1})"};
    for (int bit = ${0 if term.dtype.kind == "b" else bits - 1}; bit >= 0; bit--) {
        FOR_LANES trial[lane] = found[lane] ^ (value_t)(1UL << bit);
        FOR_LANES below[lane] = 0;
        for (index_t tap = 0; tap < walk.taps; tap++)
            <%neighbours:each_value type="${source}" tap="tap">
            below[lane] += value < trial[lane];
            </%neighbours:each_value>
        FOR_LANES found[lane] = below[lane] <= walk.wanted ? trial[lane] : found[lane];
    }
</%def>
