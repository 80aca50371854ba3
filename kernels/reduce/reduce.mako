## Combines an expression's values over the reduced axes.
##
## There are two walks (`codegen/walk.mako`). A piece of the kept axes is called a slot, and a piece of the reduced ones
## a step. Only one of the two has lanes: the steps in `<name>_rows`, and the slots in `<name>_columns`.
##
## The steps of a slot are cut into splits, and a team of work-items (on a CPU, one) shares each split. Where there are
## several splits, their results are reduced again by `<name>_partial_rows` or `<name>_partial_columns`, or else added
## atomically to a result that `<name>_clear` has zeroed.
##
## Parameters: `lanes`, `wide`, `group_size`, and
##   name                     what the kernels' names start with
##   expression               an `Expression` that gives the terms
##   partials                 one that reads the splits' results
##   combine                  the function that joins two terms, or with `locates`, tells whether the first wins
##   locates                  also find the winner's position, which is the expression's last input
##   kept_rank, reduced_rank  of the two walks
##   steps_per_block          how often a floating-point sum starts afresh; 0 for other reductions
##   atomic                   the splits' results may be added atomically
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%namespace name="atomics" file="/codegen/atomics.mako"/>
<%!
    def halvings(count):
        return [count >> level for level in range(1, count.bit_length())]
%>
<% total = expression.result.type %>
${common.prelude(expression.types, wide)}
${code.define_functions(expression.functions + combine)}
${walk.lanes(lanes)}
#define GROUP_SIZE ${group_size}
// A sum starts afresh after this many steps, which keeps its rounding errors as small as a pairwise sum's.
#define STEPS_PER_BLOCK ${steps_per_block}

typedef struct {
% if locates and total.dtype.kind != "f" and total.dtype.itemsize < 4:
    int value;  // Mesa misplaces the fields of a struct with padding
% else:
    ${total.value} value;
% endif
% if locates:
    index_t position;
% endif
} State;

static inline State merged(State a, State b)
{
% if locates:
    // `combine` tells whether its first argument beats its second, and the earlier position wins a tie.
    const bool b_wins =
        a.position < b.position ? ${combine.c_name}(b.value, a.value) : !${combine.c_name}(a.value, b.value);
    a.position = b_wins ? b.position : a.position;
    a.value = b_wins ? b.value : a.value;
% else:
    a.value = ${combine.c_name}(a.value, b.value);
% endif
    return a;
}

% if atomic:
${atomics.define(total, combine.c_name, "swap")}

${common.kernel(group_size)} ${name}_clear(__global ${total.stored} *out, offset_t count)
{
    if (get_global_id(0) < count) out[get_global_id(0)] = 0;
}
% endif

typedef struct {
    index_t size, member_shift, slot_shift;  // a team's size, and where its bits lie in the local id
    index_t blocks, block_multiplier, block_shift;  // the groups (on a CPU, work-items) of one split
    index_t splits, steps_per_split;
    index_t outputs;
    index_t adds_atomically;
} Teams;

## Combines one step into `values` (and `positions`), of which there are `states`: one for each lane, or one in all.
<%def name="take_step(expression, states)">
        ${code.load(expression.inputs)}
        ${code.evaluate(expression)}
<% term, total = expression.result.at_lane, expression.result.type %>
% if locates and states > 1:
        FOR_LIVE {  // positions only grow within a lane, so the first of equal values stays
            const ${total.value} best = values[lane], term = ${term};
            const index_t best_at = positions[lane], term_at = ${expression.inputs[-1].at_lane};
            const bool wins = ${combine.c_name}(term, best);
            values[lane] = wins ? term : best;
            positions[lane] = wins ? term_at : best_at;
        }
% elif locates:
        State best;
        FOR_LANES if (lane == 0 || ((lane < live) & ${combine.c_name}(${term}, best.value)))
            best = (State){${term}, (index_t)${expression.inputs[-1].at_lane}};
        best = merged(best, (State){values[0], positions[0]});
        values[0] = best.value;
        positions[0] = best.position;
% elif states > 1:
        FOR_LIVE values[lane] = ${combine.c_name}(values[lane], ${term});
% else:
        ${total.value} terms[LANES];
        FOR_LANES terms[lane] = lane < live ? ${term} : identity;
    % for distance in halvings(lanes):
        FOR_FIRST(${distance}) terms[lane] = ${combine.c_name}(terms[lane], terms[lane + ${distance}]);
    % endfor
        values[0] = ${combine.c_name}(values[0], terms[0]);
% endif
</%def>

<%def name="reduction(name, expression, kept_rank, reduced_rank, lanes_are_kept)">
<%
    kernel_name = f"{name}_{'columns' if lanes_are_kept else 'rows'}"
    total = expression.result.type
    inputs = [input.name for input in expression.strided]
    operands = inputs + ["out"]
    # A CPU keeps a vector of states even for one result. A GPU's registers are better spent on loads.
    states, outputs = lanes if lanes_are_kept or serial else 1, lanes if lanes_are_kept else 1
    for_states, for_outputs = (f"FOR_FIRST({count})" for count in (states, outputs))
%>
${walk.declare(f"Kept_{kernel_name}", kept_rank, operands)}
${walk.declare(f"Reduced_{kernel_name}", reduced_rank, inputs)}

${common.kernel(group_size)} ${kernel_name}(
    ${code.parameters(expression)}
    __global ${total.stored} *out,
% if locates:
    __global long *out_positions,
% endif
    ${total.value} identity,
    const Kept_${kernel_name} kept,
    const Reduced_${kernel_name} reduced,
    const Teams teams)
{
    ${code.apply_offsets(expression)}
    const index_t block = ${"get_global_id(0)" if serial else "get_group_id(0)"};
    const index_t split = quotient(block, teams.block_multiplier, teams.block_shift);
% if serial:
    const index_t slot = block - split * teams.blocks, member = 0, team_size = 1;
    if (split >= teams.splits) return;
% else:
    const int item = get_local_id(0), team_size = teams.size, slots_per_group = GROUP_SIZE >> popcount(team_size - 1);
    const int member = (item >> teams.member_shift) & (team_size - 1);
    const index_t slot =
        (block - split * teams.blocks) * slots_per_group + ((item >> teams.slot_shift) & (slots_per_group - 1));
% endif
    int live = 1;
% for operand in operands:
    index_t ${operand}_at = 0;
% endfor
    ${walk.locate("kept", "slot", kept_rank, operands, lanes_are_kept)}
    const int live_outputs = slot < kept.pieces ? live : 0;
% for input in inputs:
    const index_t ${input}_first = ${input}_at,
                  ${input}_step = ${"kept" if lanes_are_kept else "reduced"}.lane_step[${loop.index}];
% endfor

    ${total.value} values[${states}];
    ${for_states} values[lane] = identity;
% if locates:
    index_t positions[${states}] = {0};
% endif
    index_t step = split * teams.steps_per_split + member;
    const index_t end = live_outputs > 0 ? min((split + 1) * teams.steps_per_split, reduced.pieces) : 0;
% if steps_per_block:
    while (step < end) {
    ${total.value} earlier[${states}];
    ${for_states} { earlier[lane] = values[lane]; values[lane] = identity; }
    const index_t block_end = min(step + STEPS_PER_BLOCK * team_size, end);
% endif
## The usual case on a GPU is a whole piece whose lanes lie 32 elements apart. It has a loop of its own, in which the
## loads have constant offsets and all start at once. The general loop takes over from the first step that differs.
% for usual in [False] if serial else [True, False]:
    _Pragma("unroll 1") for (; step < ${"block_end" if steps_per_block else "end"}; step += team_size) {
    % for input in inputs:
        ${input}_at = ${input}_first;
    % endfor
        ${walk.locate("reduced", "step", reduced_rank, inputs, not lanes_are_kept)}
    % if usual:
        if (live < LANES || in0_step != 32) break;
        const int live = LANES, in0_step = 32;
    % else:
        if (live <= 0) continue;
    % endif
        ${take_step(expression, states)}
    }
% endfor
% if steps_per_block:
    ${for_states} values[lane] += earlier[lane];
    }
% endif

    State state[${states}];
    ${for_states} state[lane] = (State){values[lane]${", positions[lane]" if locates else ""}};
% for distance in halvings(states // outputs):
    FOR_FIRST(${distance}) state[lane] = merged(state[lane], state[lane + ${distance}]);
% endfor
% if not serial:
    __local State shared[${outputs}][GROUP_SIZE];
    if (team_size > 1) {
        ${for_outputs} shared[lane][item] = state[lane];
        for (int distance = team_size / 2; distance > 0; distance /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            const int partner = item + (distance << teams.member_shift);
            if (member < distance)
                ${for_outputs} shared[lane][item] = state[lane] = merged(state[lane], shared[lane][partner]);
        }
    }
    if (member > 0) return;
% endif

    ${for_outputs} if (lane < live_outputs) {
        const index_t at = out_at + lane * kept.lane_step[${len(inputs)}];
% if atomic:
        if (teams.adds_atomically) {
            update_atomically(out + at, state[lane].value, identity);
            continue;
        }
% endif
        out[split * teams.outputs + at] = state[lane].value;
% if locates:
        out_positions[split * teams.outputs + at] = state[lane].position;
% endif
    }
}
</%def>

% for lanes_are_kept in (False, True):
${reduction(name, expression, kept_rank, reduced_rank, lanes_are_kept)}
${reduction(f"{name}_partial", partials, 1, 1, lanes_are_kept)}
% endfor
