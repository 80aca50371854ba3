## Combines an expression's values over the reduced axes.
##
## A slot is a piece of the kept axes, and a step a piece of the reduced ones; one of the two has the lane
## axis. The steps of a slot are cut into splits, and a team of work-items shares each split. Where there
## are several splits, their results are reduced again by the `_partials` kernel, or added atomically.
<%namespace name="common" file="common.mako"/>
<%namespace name="walk" file="walk.mako"/>
<%namespace name="code" file="expression.mako"/>
<%namespace name="atomics" file="atomics.mako"/>
<% total = expression.result.type %>
${common.prelude(expression.types, wide)}
${code.define_functions(expression.functions + combine)}
${walk.lanes(lanes)}
#define GROUP_SIZE ${group_size}
// A sum starts afresh after this many steps, which keeps its rounding errors as small as a pairwise sum's.
#define STEPS_PER_BLOCK ${steps_per_block}

typedef struct {
    ${total.value} value;
% if locates:
    index_t position;
% endif
} State;

% if locates:
// `combine` tells whether its first argument beats its second. Positions only grow within a lane.
static inline State extended(State best, State next)
{
    const bool wins = ${combine.c_name}(next.value, best.value);
    best.value = wins ? next.value : best.value;
    best.position = wins ? next.position : best.position;
    return best;
}

static inline State merged(State a, State b)
{
    return a.position < b.position ? extended(a, b) : extended(b, a);
}
% else:
static inline State merged(State a, State b)
{
    a.value = ${combine.c_name}(a.value, b.value);
    return a;
}
#define extended merged
% endif

% if atomic:
${atomics.enable(total)}
${atomics.by_swapping(total, combine.c_name)}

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

<%def name="reduction(kernel_name, expression, kept_rank, reduced_rank)">
<%
    total = expression.result.type
    inputs = [input.name for input in expression.strided]
    operands = inputs + ["out"]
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
% if serial:
    const index_t block = get_global_id(0), member = 0, team_size = 1;
    const index_t split = quotient(block, teams.block_multiplier, teams.block_shift);
    const index_t slot = block - split * teams.blocks;
    if (split >= teams.splits) return;
% else:
    const int item = get_local_id(0), team_size = teams.size, slots_per_group = GROUP_SIZE >> popcount(team_size - 1);
    const int member = (item >> teams.member_shift) & (team_size - 1);
    const index_t block = get_group_id(0);
    const index_t split = quotient(block, teams.block_multiplier, teams.block_shift);
    const index_t slot = (block - split * teams.blocks) * slots_per_group + ((item >> teams.slot_shift) & (slots_per_group - 1));
% endif
    const bool has_slot = slot < kept.pieces, lanes_are_reduced = reduced.lane_axis >= 0;
    int live = 1;
% for operand in operands:
    index_t ${operand}_at = 0;
% endfor
    ${walk.locate("kept", "slot", kept_rank, operands)}
    const int live_outputs = has_slot ? live : 0;
% for input in inputs:
    const index_t ${input}_first = ${input}_at, ${input}_step = kept.lane_step[${loop.index}] + reduced.lane_step[${loop.index}];
% endfor

    const State empty = {identity};
    State state[LANES];
    FOR_LANES state[lane] = empty;
    index_t step = split * teams.steps_per_split + member;
    const index_t end = has_slot ? min((split + 1) * teams.steps_per_split, reduced.pieces) : 0;
% if steps_per_block:
    while (step < end) {
    State earlier[LANES];
    FOR_LANES { earlier[lane] = state[lane]; state[lane] = empty; }
    for (const index_t block_end = min(step + STEPS_PER_BLOCK * team_size, end); step < block_end; step += team_size) {
% else:
    for (; step < end; step += team_size) {
% endif
% for input in inputs:
        ${input}_at = ${input}_first;
% endfor
        ${walk.locate("reduced", "step", reduced_rank, inputs)}
        ${code.load(expression.inputs)}
        ${code.evaluate(expression)}
        FOR_LANES {
            const State next = {lane < live ? ${expression.result.at_lane} : identity${f", {expression.inputs[-1].at_lane}" if locates else ""}};
            state[lane] = extended(state[lane], next);
        }
    }
% if steps_per_block:
    FOR_LANES state[lane] = merged(earlier[lane], state[lane]);
    }
% endif

    if (lanes_are_reduced) {
% for distance in [lanes >> level for level in range(1, lanes.bit_length())]:
        UNROLL for (int lane = 0; lane < ${distance}; lane++) state[lane] = merged(state[lane], state[lane + ${distance}]);
% endfor
    }
% if not serial:
    ${merge_team()}
% endif

    if (member > 0) return;
    FOR_LANES if (lane < live_outputs) {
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

## Leaves each team's result with its first member.
<%def name="merge_team()">
    __local State shared[LANES][GROUP_SIZE];
    if (team_size > 1) {
        const int states = lanes_are_reduced ? 1 : LANES;
        FOR_LANES if (lane < states) shared[lane][item] = state[lane];
        for (int distance = team_size / 2; distance > 0; distance /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (member < distance) {
                const int partner = item + (distance << teams.member_shift);
                if (lanes_are_reduced)
                    shared[0][item] = state[0] = merged(state[0], shared[0][partner]);
                else
                    FOR_LANES shared[lane][item] = state[lane] = merged(state[lane], shared[lane][partner]);
            }
        }
    }
</%def>

${reduction(name, expression, kept_rank, reduced_rank)}
${reduction(f"{name}_partials", partials, 1, 1)}
