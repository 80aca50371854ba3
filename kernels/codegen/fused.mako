## The code that `jit` fuses around a product or a transform. `fused` is a `Fused`.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%! from clarrays._codegen.printer import c_block, c_parameter, c_term %>

## For a `fused` that has outs. `total` is the type of what it is given.
<%def name="define_finishing(fused, total)">
<%
    inputs = "".join(f", {c_parameter(input.parameter)}" for input in fused.inputs.inputs)
    outs = "".join(f", __global {type.stored} *out{which}" for which, type in enumerate(fused.outs))
%>
// What the fused code makes of one element of the kernel's own result, which lies at `position` in it.
typedef struct {
    % for type in fused.outs:
    ${type.value} out${loop.index};
    % endfor
} Finished;

static inline Finished finished(index_t position, ${total.value} total${inputs})
{
${c_block(fused.finishing)}
    Finished results;
    % for result in fused.results:
    results.out${loop.index} = ${c_term(result)};
    % endfor
    return results;
}

% for place in fused.places:
static inline index_t place_in_out${loop.index}(index_t position)
{
    return ${c_term(place)};
}
% endfor

static inline void store_finished(index_t position, Finished results${outs})
{
    % for which, type in enumerate(fused.outs):
    ${type.store(f"out{which}", f"place_in_out{which}(position)", f"results.out{which}")};
    % endfor
}
</%def>

## The kernel's further parameters.
<%def name="parameters(fused)">
    ${code.parameters(fused.inputs)}
% for type in fused.outs:
    ${common.takes_array(f"out{loop.index}", type, writes=True)}
% endfor
</%def>

<%def name="apply_offsets(fused)">
    ${code.apply_offsets(fused.inputs)}
% for which in range(len(fused.outs)):
    out${which} += out${which}_offset;
% endfor
</%def>

## Gives every work-item the totals. It needs GROUP_SIZE, and reads nothing unless the C condition `has_work` holds.
<%def name="compute_totals(fused, has_work)">
% for total in fused.totals:
<% name, type, combine = total.variable.name, total.variable.type.value, total.combine.c_name %>
    __local ${type} ${name}_shares[GROUP_SIZE];
    ${type} ${name} = ${total.identity.name};
    for (int position = get_local_id(0); ${has_work} && position < ${total.length}; position += GROUP_SIZE)
        ${name} = ${combine}(${name}, ${total.term.c_name}(position${fused.c_arguments_after(loop.index)}));
    for (int distance = GROUP_SIZE / 2; distance > 0; distance /= 2) {
        const int item = get_local_id(0);
        if (item >= distance && item < 2 * distance) ${name}_shares[item] = ${name};
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < distance) ${name} = ${combine}(${name}, ${name}_shares[item + distance]);
    }
    if (get_local_id(0) == 0) ${name}_shares[0] = ${name};
    barrier(CLK_LOCAL_MEM_FENCE);
    ${name} = ${name}_shares[0];
% endfor
</%def>

<%def name="store(fused, position, results)">\
store_finished(${position}, ${results}${"".join(f", out{which}" for which in range(len(fused.outs)))})\
</%def>
