## The code of an `Expression` (`clarrays/_codegen/expression.py`), evaluated on every lane of a piece.
##
## Its inputs are called `in0`, `in1` and so on, and its steps `t0`, `t1` and so on. Each has a `<name>_lanes`, except
## that scalars, elements, tables and rows' totals are plain variables; `.at_lane` is the C for either.
## `codegen/walk.mako` explains these names.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%!
    from clarrays._codegen.pieces import evaluation
    from clarrays._codegen.printer import c_block
%>

## Defines the scalar functions that steps call, after the helpers from `scalar/` that they need.
<%def name="define_functions(functions, outlined=())">
% for helper in functions.helpers:
${helper}
% endfor
% for function in functions.each:
<% manner = "__attribute__((noinline))" if function in outlined else "inline" %>\
static ${manner} ${function.c_result} ${function.c_name}(${function.c_parameters})
{
${function.c_body}
}
% endfor
</%def>

## The kernel's parameters for the inputs.
<%def name="parameters(expression)">
% for input in expression.inputs:
    % if input in expression.pointers:
    ${common.takes_array(input.name, input.type)}
    % elif input.kind == "scalar":
    ${common.takes_scalar(input.name, input.type.value)}
    % endif
% endfor
</%def>

## Moves each array's pointer to its first element. A kernel does so once, before any `load`.
<%def name="apply_offsets(expression)">
% for input in expression.pointers:
    ${input.name} += ${input.name}_offset;
% endfor
</%def>

## Declares and fills `<name>_lanes` for each input but the scalars. Needs `live`, `<name>_at` and `<name>_step`.
## All loads come before any arithmetic, so that they are in flight together.
## With `stay_inside`, the lanes that do not exist repeat the last position, so that a table can be read there.
<%def name="load(inputs, stay_inside=False)">
<% place = "min(lane, live - 1)" if stay_inside and not serial else "lane" %>
% for input in inputs:
    % if input.kind == "array":
    ${walk.load(input.name, input.type)}
    % elif input.kind == "position":
    index_t ${input.name}_lanes[LANES];
    FOR_LIVE ${input.at_lane} = ${input.name}_at + ${place} * ${input.name}_step;
    % elif input.kind == "element":
    const ${input.type.value} ${input.at_lane} = live > 0 ? ${input.type.load(input.name, "0")} : ${input.type.zero};
    % endif
% endfor
</%def>

## Declares and computes every step. Needs `live` and what `load` declares.
## `reduce_row(step)` writes the steps that span a row, which only `reduce/rows.mako` has.
<%def name="evaluate(expression, reduce_row=None)">
% for steps in expression.phases:
${reduce_row(steps[0]) if steps[0].spans_row else c_block(evaluation(steps))}
% endfor
</%def>

## The results are stored to `out0`, `out1` and so on.
<%def name="result_parameters(expression)">
% for result in expression.results:
    ${common.takes_array(f"out{loop.index}", result.type, writes=True)}
% endfor
</%def>

## Needs `live` and the result's `<name>_at` and `<name>_step`. It moves the pointer, so it must run only once.
<%def name="store_result(expression, which)">
    out${which} += out${which}_offset;
    ${walk.store(f"out{which}", expression.results[which].type, expression.results[which].at_lane)}
</%def>
