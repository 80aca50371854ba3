## The gradient of the weights of a convolution with few channels in a group, as one partial sum for each part.
##
## A work-item takes LANES taps and WIDTH channels, and loops over its part of the places. `b` is the result's gradient.
## In the walk, `place` and `tap` have no memory: they are the first of each that a work-item takes.
##
## Parameters: `wide`, `group_size`, `lanes`, and those of `conv/common.mako`.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="conv" file="/conv/common.mako"/>
<% operands, total = ["a", "b", "out", "place", "tap"], product.total %>
${conv.declare(product, wide, lanes, width, operands)}

typedef struct {
    index_t places, places_per_part, place_step, b_stride;
    index_t taps, out_stride;
} Sizes;

<%common:kernel name="window_weights" group_size="${group_size}">
    ${common.takes_array("a", product.a.stored)}
    ${common.takes_array("b", product.b.stored)}
    ${common.takes_array("out", product.out, writes=True)}
    ${common.takes_struct("a_window", "Window")}
    ${common.takes_struct("pieces", "Pieces")}
    ${common.takes_struct("sizes", "Sizes")}

    const index_t piece = get_global_id(0);
    if (piece >= pieces.pieces) return;
    ${walk.take_element("pieces", "piece", product.batch_rank, operands)}
    a = MOVED(${product.a.stored.stored}, a, a_offset + a_at);
    b = MOVED(${product.b.stored.stored}, b, b_offset + b_at);
    out = MOVED(${product.out.stored}, out, out_offset + out_at);

    Spot taps[LANES];  // those past the end repeat the last
    ${total.value} totals[LANES][WIDTH];
    FOR_LANES taps[lane] = tap_in(a_window, min(tap_at + lane, sizes.taps - 1));
    FOR_LANES FOR_CHANNELS totals[lane][channel] = ${total.zero};

    for (index_t left = sizes.places_per_part; left > 0 && place_at < sizes.places; left--) {
        const Spot place = place_in(a_window, place_at);
        ${conv.read("gradients", total, product.b, steps[1], "b", "place_at * sizes.b_stride")}
        FOR_LANES {
            const bool inside = is_inside(a_window, place, taps[lane]);
            const index_t at = inside ? place.offset + taps[lane].offset : 0;
            ${conv.read("terms", total, product.a, steps[0], "a", "at")}
            FOR_CHANNELS totals[lane][channel] = ${product.multiply_add.c_name}(
                inside ? terms[channel] : ${total.zero}, gradients[channel], totals[lane][channel]);
        }
        place_at += sizes.place_step;
    }
    FOR_LANES if (tap_at + lane < sizes.taps)
        FOR_CHANNELS out[(tap_at + lane) * sizes.out_stride + channel] = totals[lane][channel];
</%common:kernel>
