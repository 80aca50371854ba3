## y[m] = the sum over i of x[i] h[m * down + shift - i * up], for the i at which both exist.
##
## A work-item takes one result. A launch adds at most `most` of its terms, after the `done` of earlier launches.
##
## Parameters: `wide`, `group_size`, and `type` and `real`, those of the samples and of their parts.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="shared" file="/signal/sections.mako"/>
${shared.define(type, real, wide)}
#define LANES 4

<%common:kernel name="polyphase" group_size="${group_size}">
    ${common.takes_array("x", type)}
    ${common.takes_array("h", type)}
    ${common.takes_array("y", type, writes=True)}
    % for integer in ("lines", "lines_per_filter", "length", "taps", "count", "up", "down", "shift", "done", "most"):
    ${common.takes_integer(integer)}
    % endfor

    const index_t item = get_global_id(0), stride = up;
    if (item >= lines * count) return;
    const index_t line = item / (index_t)count, position = (item - line * count) * down + shift;
    const index_t first = (position < taps ? 0 : (position - (index_t)taps) / stride + 1) + done;
    const index_t stop = position < 0 ? 0 : min(min((index_t)length, position / stride + 1), first + (index_t)most);
    x += x_offset + line * length;
    h += h_offset + line / (index_t)lines_per_filter * taps;
    T totals[LANES] = {done ? y[y_offset + item] : (T)0, (T)0, (T)0, (T)0};
    index_t i = first;
    for (; i + LANES <= stop; i += LANES)
        UNROLL for (int lane = 0; lane < LANES; lane++)
            totals[lane] = multiply_add(x[i + lane], h[position - (i + lane) * stride], totals[lane]);
    for (; i < stop; i++) totals[0] = multiply_add(x[i], h[position - i * stride], totals[0]);
    y[y_offset + item] = (totals[0] + totals[1]) + (totals[2] + totals[3]);
</%common:kernel>
