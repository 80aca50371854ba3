## Turns the lines of an array (outer, length, inner) into the coefficients of their splines.
##
## The filter's response is a sum of gain * pole^|distance| over its poles, so it is a recursion forwards plus one
## backwards, both of the input. A work-item computes one chunk of a line. It starts both recursions from zero, `reach`
## elements outside the chunk, by when the poles' powers are below rounding.
##
## Parameters: `wide`, `group_size`, and
##   poles     pairs of a pole and its gain
##   reach     see above
##   chunk     the length of a chunk
##   lanes     on a CPU, the most neighbouring lines that a work-item takes together
##   halo      if not 0, a GPU's lines lie along memory and pass through local memory, with so many chunks at each end
##   x, out    the types of the input and the result
##   real      the arithmetic's, as `float64.mako` names it. With "Double" there is no halo, and
##   reads_bits, writes_bits  the input or the result holds the bits of a float64. Any other result is an integer
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="float64" file="/ndimage/float64.mako"/>
<%! from functools import reduce %>
<% operands = ["x", "out", "start", "line"] %>
${common.prelude([x, out], wide)}
${float64.define() if real == "Double" else ""}
${float64.define_real(real)}
${walk.declare("Chunks", 3, operands)}
${walk.lanes(lanes)}
#define CHUNK ${chunk}
#define REACH ${reach}
#define STEPS ${"" if serial or real == "Double" else "UNROLL"}
#define FOR_LINES ${"FOR_LIVE" if lanes > 1 else "for (int lane = 0; lane < 1; lane++)"}

typedef struct {
    index_t length, inner, x_step, x_lane_step;
    // The line repeats with this period. Past its end, element i is `turn - i`. `bias` is a multiple of the period.
    index_t period, multiplier, shift, turn, bias;
} Lines;

// Where the element that stands for element i lies. On a GPU, a branch would make each load wait for the last.
static inline index_t extended(index_t i, Lines lines)
{
% if serial:
    if ((uindex_t)i < (uindex_t)lines.length) return i * lines.x_step;
% endif
    const index_t rest = i + lines.bias - quotient(i + lines.bias, lines.multiplier, lines.shift) * lines.period;
    return (rest < lines.length ? rest : lines.turn - rest) * lines.x_step;
}

% if halo:
#define HALO ${halo}
// Each work-item has a chunk, and the walk counts those of the halos too. Groups overlap by their own halos.
<%common:kernel name="spline_filter_rows" group_size="${group_size}">
    ${parameters()}

    __local Real tile[${group_size} * CHUNK];  // CHUNK is odd, so neighbours use different banks
    const int item = get_local_id(0);
    const index_t first = get_group_id(0) * (${group_size} - 2 * HALO);
    if (first >= chunks.pieces) return;
    x += x_offset, out += out_offset;
    UNROLL for (int turn = 0; turn < CHUNK; turn++) {
        const int slot = turn * ${group_size} + item;
        ${walk.take_element("chunks", "min(first + slot / CHUNK, chunks.pieces - 1)", 3, operands)}
        tile[slot] = ${x.load("x", "x_at + extended(start_at + slot % CHUNK - HALO * CHUNK, lines)")};
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const int own = clamp(item, HALO, ${group_size} - HALO - 1) * CHUNK;
    ${recursions("", "tile[own + step]")}
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int step = 0; step < CHUNK; step++) tile[item * CHUNK + step] = results[step][0];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int slot = HALO * CHUNK + item; slot < (${group_size} - HALO) * CHUNK; slot += ${group_size}) {
        if (first + slot / CHUNK >= chunks.pieces) break;
        ${walk.take_element("chunks", "first + slot / CHUNK", 3, operands)}
        const index_t i = start_at + slot % CHUNK - HALO * CHUNK;
        if (i >= 0 && i < lines.length) out[out_at + i * lines.inner] = tile[slot];
    }
</%common:kernel>
% else:
<%common:kernel name="spline_filter" group_size="${group_size}">
    ${parameters()}

    if (get_global_id(0) >= chunks.pieces) return;
    ${walk.take_element("chunks", "get_global_id(0)", 3, operands)}
    x += x_offset + x_at, out += out_offset + out_at;
    const int live = min(lines.inner - line_at, (index_t)LANES);
    const int count = min(lines.length - start_at, (index_t)CHUNK);
    ${recursions(
        f"__global const {x.stored} *const row = x + extended(start_at + step, lines);",
        x.load("row", "lane * lines.x_lane_step"),
    )}
    STEPS for (int step = 0; step < CHUNK; step++)
        if (step < count) {
            __global ${out.stored} *const row = out + (start_at + step) * lines.inner;
    % if real == "Double":
            FOR_LINES row[lane] = ${"bits_of" if writes_bits else "truncated"}(results[step][lane]);
    % else:
            FOR_LINES row[lane] = results[step][lane];
    % endif
        }
</%common:kernel>
% endif

<%def name="parameters()">
    ${common.takes_array("x", x)}
    ${common.takes_array("out", out, writes=True)}
    ${common.takes_struct("chunks", "Chunks")}
    ${common.takes_struct("lines", "Lines")}
</%def>

## Declares and fills `results`. After the statement `prepare`, `element` is the C for the input at `step` and `lane`.
<%def name="recursions(prepare, element)">
<%
    end = "count" if serial else "CHUNK"
    value = capture(float64.of, x, element, reads_bits) if real == "Double" else f"(Real){element}"

    def number(constant):
        return capture(float64.constant, real, constant)

    def advance(way, value):
        states = {f"{way}{n}[lane]": pole for n, (pole, _) in enumerate(poles)}
        return ", ".join(f"{state} = MULTIPLY_ADD({state}, {number(pole)}, {value})" for state, pole in states.items())

    terms = [f"MULTIPLY({number(gain)}, forwards{n}[lane])" for n, (_, gain) in enumerate(poles)]
    from_before = reduce(lambda total, term: f"ADD({total}, {term})", terms)
%>
    Real inputs[CHUNK][LANES], results[CHUNK][LANES];
% for n in range(len(poles)):
    Real forwards${n}[LANES], backwards${n}[LANES];
    FOR_LINES forwards${n}[lane] = backwards${n}[lane] = REAL(0);
% endfor
    STEPS for (int distance = REACH; distance > 0; distance--) {
% for way, step in [("forwards", "-distance"), ("backwards", f"{end} - 1 + distance")]:
        {
            const int step = ${step};
            ${prepare}
            FOR_LINES ${advance(way, value)};
        }
% endfor
    }
    STEPS for (int step = 0; step < ${end}; step++) {
        ${prepare}
        FOR_LINES {
            inputs[step][lane] = ${value};
            ${advance("forwards", "inputs[step][lane]")};
            results[step][lane] = ${from_before};
        }
    }
    STEPS for (int step = ${end} - 1; step >= 0; step--)
        FOR_LINES {
% for pole, gain in poles:
            results[step][lane] =
                MULTIPLY_ADD(backwards${loop.index}[lane], ${number(gain * pole)}, results[step][lane]);
% endfor
            ${advance("backwards", "inputs[step][lane]")};
        }
</%def>
