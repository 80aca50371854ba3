## Combines an expression's values over the reduced axes.
##
## There are two walks (`codegen/walk.mako`). A piece of the kept axes is called a slot, and a piece of the reduced ones
## a step. Only one of the two has lanes: the steps in `<name>_rows`, and the slots in `<name>_columns`.
##
## The steps of a slot are cut into splits, and a team of work-items (on a CPU, one) shares each split. Where there are
## several splits, their results meet in one of three ways. If they are few, the last group to finish combines them.
## Otherwise `<name>_partial_rows` or `<name>_partial_columns` reduces them again. Or they are added atomically to a
## result that `<name>_clear` has zeroed.
##
## Parameters: `lanes`, `wide`, `group_size`, and
##   name                     what the kernels' names start with
##   expression               an `Expression` whose first result is the terms. Any others are stored as they are
##   partials                 one that reads the splits' results
##   combine                  the function that joins two terms, or with `locates`, tells whether the first wins
##   locates                  also find the winner's position, which is the expression's last input
##   kept_rank, reduced_rank  of the two walks
##   steps_per_block          how often a floating-point sum starts afresh; 0 for other reductions
##   state_words              the 32-bit words that hold a `State`
##   kernels                  which ones to write, each as whether it is partial and whether it is for columns
##   lane_steps               each operand's step from lane to lane in the first pass, or None to take it from the walk
##   fixed                    the inputs of the first pass that the compiler is told stay put: in slots, and in steps
##   atomic                   the splits' results may be added atomically
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%namespace name="atomics" file="/codegen/atomics.mako"/>
<%namespace name="combining" file="/codegen/combining.mako"/>
<%namespace name="shuffle" file="/codegen/shuffles.mako"/>
<%! from clarrays._codegen.combining import halvings %>
<% total = expression.results[0].type %>
${common.prelude(expression.types, wide)}
${code.define_functions(expression.functions + combine)}
${walk.lanes(lanes)}
#define GROUP_SIZE ${group_size}
${shuffle.define()}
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

% if not serial:
// Groups share no cache that OpenCL 1.2 keeps consistent, so the results of splits pass through atomic operations.
typedef union {
    uint words[${state_words}];
    State state;
} Shared;

// Returns something of the old words. Whoever has that knows that the new ones have arrived.
static inline uint publish(volatile __global uint *words, State state)
{
    Shared shared = {{0}};
    shared.state = state;
    uint receipt = 0;
    UNROLL for (int word = 0; word < ${state_words}; word++) receipt |= atomic_xchg(words + word, shared.words[word]);
    return receipt;
}

static inline State published(volatile __global uint *words)
{
    Shared shared;
    UNROLL for (int word = 0; word < ${state_words}; word++) shared.words[word] = atomic_or(words + word, 0);
    return shared.state;
}
% endif

% if atomic:
${atomics.define(total, combine.c_name, "swap")}

<%common:kernel name="${name}_clear" group_size="${group_size}">
    ${common.takes_pointer("out", total.stored, writes=True)}
    ${common.takes_integer("count")}

    if (get_global_id(0) < count) out[get_global_id(0)] = 0;
</%common:kernel>
% endif

typedef struct {
    index_t size, member_shift, slot_shift;  // a team's size, and where its bits lie in the local id
    index_t blocks, block_multiplier, block_shift;  // the groups (on a CPU, work-items) of one split
    index_t splits, steps_per_split;
    index_t outputs;
    index_t adds_atomically, last_finishes;
} Teams;

## Combines one step into `values` (and `positions`), of which there are `states`: one for each lane, or one in all.
<%def name="take_step(expression, states)">
        ${code.load(expression.inputs, expression.reads_tables)}
        ${code.evaluate(expression)}
% for side in expression.results[1:]:
        ${walk.store(f"side{loop.index}", side.type, side.at_lane)}
% endfor
<% term, total = expression.results[0].at_lane, expression.results[0].type %>
% if locates and states > 1:
        FOR_LIVE {
            ${combining.keep_winner(combine, "values", "positions", expression.results[0], expression.inputs[-1], wide)}
        }
% elif locates:
        State best;
        FOR_LANES if (lane == 0 || ((lane < live) & ${combine.c_name}(${term}, best.value)))
            best = (State){${term}, (index_t)${expression.inputs[-1].at_lane}};
        best = merged(best, (State){values[0], positions[0]});
        values[0] = best.value;
        positions[0] = best.position;
% elif states > 1:
        FOR_LIVE ${combining.accumulate(combine, "values", expression.results[0])}
% else:
        ${total.value} terms[LANES];
        FOR_LANES terms[lane] = lane < live ? ${term} : identity;
        ${combining.in_pairs(combine, "terms", lanes)}
        values[0] = ${combine.c_name}(values[0], terms[0]);
% endif
</%def>

## Leaves each team's total in the `state` of its first member.
<%def name="merge_team(outputs, for_outputs)">
    if (team_size > 1) {
        ${for_outputs} shared[lane][item] = state[lane];
        for (int distance = team_size / 2; ${shuffle.is_too_far("distance", "teams.member_shift")}; distance /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            const int partner = item + (distance << teams.member_shift);
            if (member < distance)
                ${for_outputs} shared[lane][item] = state[lane] = merged(state[lane], shared[lane][partner]);
        }
% for lane in range(outputs):
        ${shuffle.combine_near("State", f"state[{lane}]", "merged", "team_size", "teams.member_shift")}
% endfor
    }
</%def>

<%def name="reduction(name, expression, kept_rank, reduced_rank, lanes_are_kept, steps=None, fixed=((), ()))">
<%
    kernel_name = f"{name}_{'columns' if lanes_are_kept else 'rows'}"
    total, sides = expression.results[0].type, [f"side{which}" for which in range(len(expression.results) - 1)]
    inputs = [input.name for input in expression.strided] + sides
    operands = inputs + ["out"]
    # A CPU keeps a vector of states even for one result. A GPU's registers are better spent on loads.
    states, outputs = lanes if lanes_are_kept or serial else 1, lanes if lanes_are_kept else 1
    for_states, for_outputs = (f"FOR_FIRST({count})" for count in (states, outputs))
%>
${walk.declare(f"Kept_{kernel_name}", kept_rank, operands)}
${walk.declare(f"Reduced_{kernel_name}", reduced_rank, inputs)}

<%common:kernel name="${kernel_name}" group_size="${group_size}">
    ${code.parameters(expression)}
% for name, side in zip(sides, expression.results[1:]):
    ${common.takes_array(name, side.type, writes=True)}
% endfor
    ${common.takes_pointer("out", total.stored, writes=True)}
% if locates:
    ${common.takes_pointer("out_positions", "long", writes=True)}
% endif
% if not serial:
    ${common.takes_pointer("of_splits", "volatile uint", writes=True)}
    ${common.takes_pointer("finished_splits", "volatile int", writes=True)}
% endif
    ${common.takes_scalar("identity", total.value)}
    ${common.takes_struct("kept", f"Kept_{kernel_name}")}
    ${common.takes_struct("reduced", f"Reduced_{kernel_name}")}
    ${common.takes_struct("teams", "Teams")}

    ${code.apply_offsets(expression)}
% for name in sides:
    ${name} += ${name}_offset;
% endfor
    const index_t block = ${"get_global_id(0)" if serial else "get_group_id(0)"};
    index_t split = quotient(block, teams.block_multiplier, teams.block_shift);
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
<% step = steps[loop.index] if steps else f"{'kept' if lanes_are_kept else 'reduced'}.lane_step[{loop.index}]" %>
    const index_t ${input}_first = ${0 if loop.index in fixed[0] else f"{input}_at"}, ${input}_step = ${step};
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
    % for which in sorted(fixed[1]):
        ${inputs[which]}_at = ${inputs[which]}_first;
    % endfor
    % if usual and steps:
        if (live < LANES) break;
        const int live = LANES;
    % elif usual:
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
    __local volatile uint receipts[GROUP_SIZE];
    __local int is_last;
    ${merge_team(outputs, for_outputs)}
    if (teams.last_finishes) {
        const index_t first = split * teams.outputs + out_at, lane_step = kept.lane_step[${len(inputs)}];
        uint receipt = 0;
        ${for_outputs} if (member == 0 && lane < live_outputs)
            receipt |= publish(of_splits + (first + lane * lane_step) * ${state_words}, state[lane]);
        receipts[item] = receipt;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (item == 0) {
            volatile __global int *finished = finished_splits + (block - split * teams.blocks);
            is_last = atomic_inc(finished) == teams.splits - 1;
            if (is_last) atomic_xchg(finished, 0);
        }
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (!is_last) return;
        // The order is fixed, whichever group is the last, so the result is the same in every run.
        ${for_outputs} state[lane] = (State){identity${", 0" if locates else ""}};
        _Pragma("unroll ${max(4 // outputs, 1)}") for (split = member; split < teams.splits; split += team_size) {
            ${for_outputs} if (lane < live_outputs) {
                const index_t at = split * teams.outputs + out_at + lane * lane_step;
                state[lane] = merged(state[lane], published(of_splits + at * ${state_words}));
            }
        }
        split = 0;
        ${merge_team(outputs, for_outputs)}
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
</%common:kernel>
</%def>

% for is_partial, lanes_are_kept in kernels:
    % if is_partial:
${reduction(f"{name}_partial", partials, 1, 1, lanes_are_kept)}
    % else:
${reduction(name, expression, kept_rank, reduced_rank, lanes_are_kept, lane_steps, fixed)}
    % endif
% endfor
