## The code of an `Expression` (`clarrays/_primitives/expression.py`), evaluated on every lane of a piece.
<%namespace name="common" file="common.mako"/>
<%namespace name="walk" file="walk.mako"/>

<%def name="define_functions(functions)">
% for helper in functions.helpers:
${helper}
% endfor
% for function in functions.each:
static inline ${function.c_result} ${function.c_name}(${function.c_parameters})
{
    return ${function.c_body};
}
% endfor
</%def>

<%def name="parameters(expression)">
% for input in expression.inputs:
    % if input.kind == "array":
    ${common.array_parameter(input.name, input.type)},
    % elif input.kind == "scalar":
    ${input.type.value} ${input.name},
    % endif
% endfor
</%def>

<%def name="apply_offsets(expression)">
% for input in expression.arrays:
    ${input.name} += ${input.name}_offset;
% endfor
</%def>

## All loads come before any arithmetic, so that they are in flight together.
<%def name="load(inputs)">
% for input in inputs:
    % if input.kind == "array":
    ${walk.load(input.name, input.type)}
    % elif input.kind == "position":
    index_t ${input.name}_lanes[LANES];
    FOR_LIVE ${input.name}_lanes[lane] = ${input.name}_at + lane * ${input.name}_step;
    % endif
% endfor
</%def>

<%def name="evaluate(expression)">
% for step in expression.steps:
    ${step.type.value} ${step.name}_lanes[LANES];
    % if step.function.width > 1:
    for (int part = 0; part * ${step.function.width} < live; part++)
        vstore${step.function.width}(${step.function.c_name}(${", ".join(value.as_vector(step.function.width) for value in step.arguments)}), part, ${step.name}_lanes);
    % else:
    FOR_LIVE ${step.name}_lanes[lane] = ${step.function.c_name}(${", ".join(value.at_lane for value in step.arguments)});
    % endif
% endfor
</%def>
