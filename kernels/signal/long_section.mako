## One section (`sections.mako`) whose order is too high for matrices. A group takes a line, and shares out its states.
##
## They form a ring in `ring`, which is so turned at the start that it ends in order. A launch does samples `first` to
## `stop`.
##
## Parameters: `wide`, `group_size`, and `type` and `real`, those of the samples and of their parts.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="shared" file="/signal/sections.mako"/>
${shared.define(type, real, wide)}

<%common:kernel name="long_section" group_size="${group_size}">
    ${common.takes_array("x", type)}
    ${common.takes_array("coefficients", type)}
    ${common.takes_array("starts", type)}
    ${common.takes_array("y", type, writes=True)}
    ${common.takes_array("ring", type, writes=True)}
    % for integer in ("lines_per_filter", "length", "order", "line_stride", "step", "first", "stop"):
    ${common.takes_integer(integer)}
    % endfor

    if (!order) return;
    const offset_t line = get_group_id(0);
    __global const T *b = coefficients + coefficients_offset + line / lines_per_filter * 2 * (order + 1);
    __global const T *a = b + order + 1;
    __global T *state = ring + ring_offset + line * order;
    const index_t start = (order - (length - first) % order) % order;
    for (index_t k = get_local_id(0); k < (first ? 0 : order); k += ${group_size})
        state[(start + k) % order] = starts[starts_offset + line * order + k];
    for (index_t at = first; at < stop; at++) {
        barrier(CLK_GLOBAL_MEM_FENCE);
        const index_t head = (start + at - first) % order;
        const T input = x[x_offset + line * line_stride + at * step], output = multiply_add(b[0], input, state[head]);
        barrier(CLK_GLOBAL_MEM_FENCE);
        if (get_local_id(0) == 0) y[y_offset + line * length + at] = output;
        for (index_t k = get_local_id(0) + 1; k <= order; k += ${group_size}) {
            const index_t place = head + k - (head + k < order ? 0 : order);
            state[place] = multiply_add(-a[k], output, multiply_add(b[k], input, k < order ? state[place] : (T)0));
        }
    }
</%common:kernel>
