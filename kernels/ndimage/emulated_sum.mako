## A weighted sum with an integer result, on a device without float64. SciPy truncates a float64 sum, so near a whole
## number its last bit decides. A float32 sum with a bound on its error settles most elements, and the others are
## summed again in emulated float64.
##
## Parameters: those of `results.mako`, where `term` is a ulong, `cval` holds the bits of a float64, and
##   rank          the number of the window's axes
##   weight        the type of the weights. A ulong holds the bits of a float64
##   resumes       the sum starts from `earlier`, the result of the taps before these
##   is_partial    more taps follow, so the result is the bits of the sum
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="results" file="/ndimage/results.mako"/>
<%namespace name="neighbours" file="/ndimage/neighbours.mako"/>
<%namespace name="float64" file="/ndimage/float64.mako"/>
<% estimates = not (resumes or is_partial) %>
${results.define(source, term, out, fused, wide)}
${float64.define()}
#define GROUP_SIZE ${group_size}
typedef float value_t;
#define value_of(x) ((float)(x))
${neighbours.define(rank, lanes)}
${neighbours.define_neighbour()}
${neighbours.define_read_line(source) if serial and estimates else ""}
#define WEIGHT(tap) ${float64.of(weight, "weights[tap]", holds_bits=True)}

static inline Double value_at(__global const ${source.stored} *x, index_t at, ulong cval)
{
    return at < 0 ? of_bits(cval) : ${float64.of(source, source.load("x", "at"), holds_bits=False)};
}

// The taps after the first `walk->singles` come in pairs, with equal or opposite weights.
static inline Double sum_around(
    index_t centre, Double start, const Walk *walk, __global const ${source.stored} *x, __global const int *shifts,
    __global const ${weight.stored} *weights, ulong cval)
{
    index_t place[RANK], rest = OVER(centre, walk->inner);
    FOR_AXES {
        const index_t above = OVER(rest, walk->axes[axis]);
        place[axis] = rest - above * walk->axes[axis].size;
        rest = above;
    }
    Double sum = start;
    for (index_t tap = 0; tap < walk->taps; tap++) {
        const Double weight = WEIGHT(tap);
        Double value = value_at(x, neighbour(walk, centre, place, shifts + tap * RANK), cval);
        if (tap >= walk->singles) {
            tap++;
            const Double other = value_at(x, neighbour(walk, centre, place, shifts + tap * RANK), cval);
            value = plus(value, negated_if(weights[tap] != weights[tap - 1], other));
        }
        if (weights[tap] != 0 || !walk->skips_zeros) sum = plus(sum, times(value, weight));
    }
    return sum;
}

<%common:kernel name="emulated_sum" group_size="${group_size}">
    ${common.takes_array("x", source)}
    ${common.takes_pointer("shifts", "int")}
    ${common.takes_integer("shifts_offset")}
    ${common.takes_array("weights", weight)}
% if resumes:
    ${common.takes_array("earlier", term)}
% endif
    ${results.parameters(term, out, fused)}
    ${common.takes_struct("walk", "Walk")}

    ${neighbours.take_piece()}
    x += x_offset;
    shifts += shifts_offset;
    weights += weights_offset + set * walk.taps;
% if estimates:
    ${estimate()}
% endif
    FOR_RESULTS {
        ulong found;
% if estimates:
        // A term is rounded three times, and then by each addition. The other five cover the next lines.
        const float error = size[lane] * (walk.taps + 8) * 0x1.01p-24f;
        const float least = trunc((total[lane] - error) * share), most = trunc((total[lane] + error) * share);
        if (least == most && size[lane] < 0x1p30f)
            found = (int)least;
        else
% endif
        {
            const Double start = ${"of_bits(earlier[earlier_offset + POSITION])" if resumes else "ZERO"};
            const Double sum = sum_around(POSITION, start, &walk, x, shifts, weights, cval);
            found = ${"bits_of(sum)" if is_partial else "truncated(divisor == 1 ? sum : over(sum, divisor))"};
        }
        ${results.store(out, fused, "POSITION", "found")}
    }
</%common:kernel>

## Declares each lane's `total`, the `size` that it would have if nothing cancelled, and the `share` that is the result.
<%def name="estimate()">
    const float outside = float_of(of_bits(cval)), share = DIVIDE(1.0f, (float)(uint)divisor);
    float total[LANES], size[LANES];
    FOR_LANES total[lane] = size[lane] = 0;
    for (index_t tap = 0; tap < walk.taps; tap++) {
        const float weight = ${"float_of(WEIGHT(tap))" if weight.value == "ulong" else "weights[tap]"};
        <%neighbours:each_value type="${source}" tap="tap">
            total[lane] += value * weight;
            size[lane] += fabs(value * weight);
        </%neighbours:each_value>
    }
</%def>
