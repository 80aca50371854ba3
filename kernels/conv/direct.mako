## Combines the elements under a window, for pooling and for convolutions with few channels in a group.
##
## A work-item takes LANES places and WIDTH channels, and loops over the taps. `b` has the weights, if there are any. In
## the walk, `place` and `phase` have no memory: they count the places and the taps of `out_window`.
##
## Parameters: `wide`, `group_size`, `lanes`, those of `conv/common.mako`, and
##   combines  "products" with `b`, or the "mean", the "max" or the "argmax"
##   resumes   the window is so large that a launch takes only the taps `first_tap` to `end_tap` of its first axis
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="matmul" file="/matmul/common.mako"/>
<%namespace name="conv" file="/conv/common.mako"/>
<%
    operands, axes = ["a", "b", "out", "place", "phase"], range(product.window_rank)
    term = product.a.stored if "max" in combines else product.total
    # The arrays that one such launch hands to the next, with their types.
    state = {"totals": term.value} | ({"winners": "index_t"} if "max" in combines else {})
    state |= {"excess": term.value} if combines == "mean" else {}
%>
${conv.declare(product, wide, lanes, width, operands)}

typedef struct {
    index_t places, lane_step, divisor;
    index_t b_start, b_channel_stride;
    index_t taps[RANK], b_stride[RANK];
} Sizes;

<%common:kernel name="window_${combines}" group_size="${group_size}">
    ${common.takes_array("a", product.a.stored)}
% if product.b:
    ${common.takes_array("b", product.b.stored)}
% endif
    ${common.takes_array("out", product.out, writes=True)}
    ${matmul.fused_parameters(product)}
    ${common.takes_struct("a_window", "Window")}
    ${common.takes_struct("out_window", "Window")}
    ${common.takes_struct("pieces", "Pieces")}
    ${common.takes_struct("sizes", "Sizes")}
% if resumes:
    % for name, c_type in state.items():
    ${common.takes_pointer(f"kept_{name}", c_type, writes=True)}
    % endfor
    ${common.takes_integer("first_tap")}
    ${common.takes_integer("end_tap")}
% endif

    const index_t piece = get_global_id(0);
    if (piece >= pieces.pieces) return;
    ${matmul.prepare_fused(product)}
    ${walk.take_element("pieces", "piece", product.batch_rank, operands)}
    if (place_at >= sizes.places) return;
    a = MOVED(${product.a.stored.stored}, a, a_offset + a_at);
% if product.b:
    b = MOVED(${product.b.stored.stored}, b, b_offset + b_at + sizes.b_start);
% endif
    out = MOVED(${product.out.stored}, out, out_offset + out_at);

    Spot places[LANES];  // those past the end repeat the last
    ${term.value} totals[LANES][WIDTH];
    FOR_LANES places[lane] = place_in(a_window, min(place_at + lane * sizes.lane_step, sizes.places - 1));
    FOR_LANES FOR_CHANNELS totals[lane][channel] = ${term.zero};
% if "max" in combines:
    index_t winners[LANES][WIDTH];
    FOR_LANES FOR_CHANNELS winners[lane][channel] = -1;
% elif combines == "mean":
    ${term.value} excess[LANES][WIDTH] = {{0}};  // what rounding has added to each total: Kahan's compensation
% endif

% if resumes:
#define KEPT(array) array[((long)piece * LANES + lane) * WIDTH + channel]
    % for name in state:
    if (first_tap) FOR_LANES FOR_CHANNELS ${name}[lane][channel] = KEPT(kept_${name});
    % endfor
    for (index_t t0 = first_tap; t0 < end_tap; t0++)
% endif
% for axis in axes[resumes:]:
    for (index_t t${axis} = 0; t${axis} < sizes.taps[${axis}]; t${axis}++)
% endfor
        for (index_t summed = 0; summed < a_window.inner[RANK - 1]; summed++) {
            Spot tap;
            tap.offset = summed * a_window.channel_stride;
% for axis in axes:
            tap.along[${axis}] = t${axis} * a_window.tap_step[${axis}];
            tap.offset += tap.along[${axis}] * a_window.stride[${axis}];
% endfor
% if product.b:
            const index_t weight =
                summed * sizes.b_channel_stride${"".join(f" + t{axis} * sizes.b_stride[{axis}]" for axis in axes)};
            ${conv.read("weights", term, product.b, steps[1], "b", "weight")}
% endif
            FOR_LANES {
                // Padding reads the first element and drops it, since a branch would make each load wait for the last.
                const bool inside = is_inside(a_window, places[lane], tap);
                const index_t at = inside ? places[lane].offset + tap.offset : 0;
                ${conv.read("terms", term, product.a, steps[0], "a", "at")}
                ${take_largest(term) if "max" in combines else add_terms(term)}
            }
        }
% if resumes:
    if (end_tap < sizes.taps[0]) {
    % for name in state:
        FOR_LANES FOR_CHANNELS KEPT(kept_${name}) = ${name}[lane][channel];
    % endfor
        return;
    }
% endif

    const Spot phase = tap_in(out_window, phase_at);
    FOR_LANES {
        const index_t number = place_at + lane * sizes.lane_step;
        const Spot place = place_in(out_window, number);
        if (number >= sizes.places || !is_inside(out_window, place, phase)) continue;
        ${product.total.value} values[WIDTH];
        index_t positions[WIDTH];
        bool exists[WIDTH];
        FOR_CHANNELS {
            values[channel] = ${"winners" if combines == "argmax" else "totals"}[lane][channel];
% if combines == "mean":
            values[channel] = DIVIDE(values[channel], sizes.divisor);
% endif
            positions[channel] = out_at + place.offset + phase.offset + channel;
            exists[channel] = true;
        }
        ${matmul.store_elements(product, width, 1 if serial else width)}
    }
</%common:kernel>

<%def name="add_terms(term)">
                FOR_CHANNELS {
                    const ${term.value} x = inside ? terms[channel] : ${term.zero}, total = totals[lane][channel];
% if product.b:
                    totals[lane][channel] = ${product.multiply_add.c_name}(x, weights[channel], total);
% else:
                    const ${term.value} corrected = x - excess[lane][channel], sum = total + corrected;
                    excess[lane][channel] = isfinite(sum) ? (sum - total) - corrected : 0;
                    totals[lane][channel] = sum;
% endif
                }
</%def>

## The first of equal elements wins, and so does the first NaN.
<%def name="take_largest(term)">
                index_t position = 0;
                UNROLL for (int axis = 0; axis < RANK; axis++)
                    position = position * a_window.size[axis] + places[lane].along[axis] + tap.along[axis];
                FOR_CHANNELS {
                    const ${term.value} best = totals[lane][channel];
                    const bool is_larger = !(terms[channel] <= best) && best == best;
                    const bool wins = inside && (is_larger || winners[lane][channel] < 0);
                    totals[lane][channel] = wins ? terms[channel] : best;
                    winners[lane][channel] = wins ? position : winners[lane][channel];
                }
</%def>
