## An expression with reductions along rows, and the maps around them, such as a softmax.
##
## A row is read once and stays in registers. On a GPU a team of neighbouring work-items shares it, with their lanes
## interleaved. On a CPU one work-item has it all.
##
## Parameters: `wide`, `group_size`, and
##   name        of the kernel
##   expression  an `Expression`, some of whose steps span a row
##   once_a_row  for each result, whether it has one value for a row and not one for each element
##   widest      the largest type that a team exchanges through local memory
##   rank        of the walk over the rows
##   team        the work-items that share a row
##   lanes       the most elements of a row that a work-item holds
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%namespace name="combining" file="/codegen/combining.mako"/>
<%namespace name="shuffle" file="/codegen/shuffles.mako"/>
<%! from clarrays._codegen.printer import c_term %>
<%
    results = range(len(expression.results))
    operands = [input.name for input in expression.strided] + [f"out{which}" for which in results]
%>
${common.prelude(expression.types, wide)}
${code.define_functions(expression.functions)}
${walk.lanes(lanes)}
#define GROUP_SIZE ${group_size}
${shuffle.define()}
${walk.declare("Walk", rank, operands)}

typedef struct {
    index_t length;
    index_t stride[${len(operands)}];
} Row;
${common.struct_holds("Row", 1 + len(operands))}

## Declares `<step.name>`, the total of the whole row, in every member of the team.
<%def name="reduce_row(step)">
<%
    total, combine = step.type.value, step.function.c_name
    term, identity = (value.at_lane for value in step.arguments)
    terms = min(lanes, 64) if serial else lanes
%>
    ${total} ${step.name};
    {
        ${total} terms[${terms}];
% if serial:
        FOR_FIRST(${terms}) terms[lane] = ${identity};
        for (int first = 0; first < live; first += ${terms})
            FOR_FIRST(min(live - first, ${terms}))
                ${combining.accumulate(step.function, "terms", step.arguments[0], ahead="first")}
% else:
        FOR_LANES terms[lane] = lane < live ? ${term} : ${identity};
% endif
        ${combining.in_pairs(step.function, "terms", terms)}
        ${step.name} = terms[0];
% if not serial:
    % if context.get("shuffles"):
        ${shuffle.combine_near(total, step.name, combine, team)}
        UNROLL for (int distance = SHUFFLE_WIDTH; distance < ${team}; distance *= 8)
            ${pool(step, "distance", f"min(8, {team} / distance)")}
    % else:
        % for distance in (1 << shift for shift in range(0, team.bit_length() - 1, 3)):
        ${pool(step, distance, min(8, team // distance))}
        % endfor
    % endif
% endif
    }
</%def>

## `count` members, `distance` apart, pool their totals, and all get the same. Two buffers in turn need one barrier.
<%def name="pool(step, distance, count)">
        {
            __local ${step.type.value} *totals = (__local ${step.type.value} *)exchange[turn ^= 1];
            totals[item] = ${step.name};
            barrier(CLK_LOCAL_MEM_FENCE);
            totals += item & ~((${count} - 1) * ${distance});
            ${step.name} = totals[0];
            UNROLL for (int other = 1; other < ${count}; other++)
                ${step.name} = ${step.function.c_name}(${step.name}, totals[other * ${distance}]);
        }
</%def>

<%common:kernel name="${name}" group_size="${group_size}">
    ${code.parameters(expression)}
    ${code.result_parameters(expression)}
    ${common.takes_struct("walk", "Walk")}
    ${common.takes_struct("row", "Row")}

% if serial:
    const int member = 0, team_size = 1;
    const index_t which_row = get_global_id(0);
    if (which_row >= walk.pieces) return;
    const int live = row.length;
% else:
    __local ${widest.value} exchange[2][GROUP_SIZE];
    int turn = 0;
    const int item = get_local_id(0), team_size = ${team}, member = item & (team_size - 1);
    const index_t which_row = get_global_id(0) / team_size;
    const int live = which_row < walk.pieces ? (uint)(row.length - member + team_size - 1) / team_size : 0;
% endif
    ${walk.take_element("walk", "which_row", rank, operands)}
% for operand in operands:
    ${operand}_at += member * row.stride[${loop.index}];
    const index_t ${operand}_step = team_size * row.stride[${loop.index}];
% endfor
    ${code.apply_offsets(expression)}
    ${code.load(expression.inputs, expression.reads_tables)}
    ${code.evaluate(expression, reduce_row)}
% for which, result in enumerate(expression.results):
    % if once_a_row[which]:
    if (member == 0 && live > 0)
        ${result.type.store(f"out{which} + out{which}_offset", f"out{which}_at", c_term(result.at(0)))};
    % else:
    ${code.store_result(expression, which)}
    % endif
% endfor
</%common:kernel>
