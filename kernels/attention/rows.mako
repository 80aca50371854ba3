## Attention for a few queries, such as one against a long cache. A group takes one query and a part of the keys.
##
## Its teams take the keys in turn, and each keeps a running softmax of its own. A team's members share out the width,
## so that together they read a whole row. Hidden keys are not read at all.
##
## Without `q` and `k` it joins the results for several parts of the keys. Those are then the values, and `mask` is
## their `stats`. In the walk, `query` and `key` have no memory.
##
## Parameters: `wide`, `group_size`, those of `attention/common.mako`, `keeps_stats`, and
##   team   its work-items
##   lanes  the keys that a team takes at a time
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="matmul" file="/matmul/common.mako"/>
<%namespace name="attention" file="/attention/common.mako"/>
<% operands = [*source.inputs, "out", "stats", "query", "key"] %>
${attention.declare(source, product, wide, group_size, operands)}
#define TEAM ${team}
#define TEAMS (GROUP_SIZE / TEAM)
#define LANES ${lanes}
#define FOURS(width) (((width) + 4 * TEAM - 1) / (4 * TEAM))  // a member's runs of four in a row
#define FOR_LANES UNROLL for (int lane = 0; lane < LANES; lane++)
#define FOR_FOURS(width) \
    EACH for (int four = 0, column = 4 * member; four < FOURS(width); four++, column += 4 * TEAM)

typedef struct {
    index_t keys_per_part;
} Outputs;

<%common:kernel name="attention_rows" group_size="${group_size}">
    ${attention.parameters(source)}
    ${common.takes_array("out", product.out, writes=True)}
% if keeps_stats:
    ${common.takes_array("stats", product.total, writes=True)}
% endif
    ${matmul.fused_parameters(product)}
    ${common.takes_struct("scale", "real")}
    ${common.takes_struct("pieces", "Pieces")}
    ${common.takes_struct("sizes", "Inputs")}
    ${common.takes_struct("outputs", "Outputs")}

    SHARED real shares[LANES][GROUP_SIZE] ALIGNED, team_largest[TEAMS], team_sums[TEAMS];
    SHARED real4 team_totals[TEAMS][FOURS(V_WIDTH) * TEAM];
    ${matmul.prepare_fused(product)}
    ${walk.take_element("pieces", "(index_t)get_group_id(0)", product.batch_rank, operands)}
    ${attention.take_member(source)}
    const int item = get_local_id(0) % GROUP_SIZE, team = item / TEAM, member = item % TEAM;
    index_t end = min(key_at + outputs.keys_per_part, sizes.keys);
% if source.is_causal:
    end = min(end, query_at + 1);
% endif
% if source.q:
    real4 query[FOURS(QK_WIDTH)];
    FOR_FOURS(QK_WIDTH)
        ${attention.read_four("query[four]", "q", source.q, "QK_WIDTH", "key_at < end", "0", "column")}
% endif
    real largest = -INFINITY, sum = 0;
    real4 totals[FOURS(V_WIDTH)];
    FOR_FOURS(V_WIDTH) totals[four] = 0;

    _Pragma("unroll 1") for (index_t first = key_at; first < end; first += LANES * TEAMS) {
        #define KEY (first + lane * TEAMS + team)
        #define IS_SEEN (scores[lane] != -INFINITY)
        real scores[LANES];
        FOR_LANES scores[lane] = KEY < end ? ${attention.bias(source, "0", "KEY")} : -INFINITY;
        real4 values[LANES][FOURS(V_WIDTH)];
% if source.q:
        real4 keys[LANES][FOURS(QK_WIDTH)];
        FOR_LANES FOR_FOURS(QK_WIDTH)
            ${attention.read_four("keys[lane][four]", "k", source.k, "QK_WIDTH", "IS_SEEN", "KEY", "column")}
% endif
        FOR_LANES FOR_FOURS(V_WIDTH)
            ${attention.read_four("values[lane][four]", "v", source.v, "V_WIDTH", "IS_SEEN", "KEY", "column")}
% if source.q:
        SYNC;
        FOR_LANES {
            real4 products = 0;
            FOR_FOURS(QK_WIDTH) products = fma(query[four], keys[lane][four], products);
            shares[lane][item] = (products.x + products.y) + (products.z + products.w);
        }
        SYNC;
        FOR_LANES {
            real product = 0;
            UNROLL for (int other = 0; other < TEAM; other++) product += shares[lane][team * TEAM + other];
            if (IS_SEEN) scores[lane] += product * scale;
        }
% endif
        const real before = largest;
        FOR_LANES largest = scores[lane] > largest ? scores[lane] : largest;
        const real shift = shift_for(largest), shrink = EXP(before - shift);
        sum *= shrink;
        FOR_FOURS(V_WIDTH) totals[four] *= shrink;
        FOR_LANES {
            real weight = EXP(scores[lane] - shift);
% if not source.q:
            if (KEY < end) weight *= mask[KEY * sizes.mask_column + 1];
% endif
            sum += weight;
            FOR_FOURS(V_WIDTH) totals[four] = fma((real4)weight, values[lane][four], totals[four]);
        }
    }

    if (member == 0) team_largest[team] = largest;
    SYNC;
    const real own = largest;
    for (int other = 0; other < TEAMS; other++) largest = fmax(largest, team_largest[other]);
    const real shrink = EXP(own - shift_for(largest));
    if (member == 0) team_sums[team] = sum * shrink;
    FOR_FOURS(V_WIDTH) team_totals[team][column / 4] = totals[four] * shrink;
    SYNC;

    if (item >= V_WIDTH || sizes.keys == 0) return;
    sum = 0;
    for (int other = 0; other < TEAMS; other++) sum += team_sums[other];
% if keeps_stats:
    if (item == 0) stats[stats_offset + stats_at] = largest, stats[stats_offset + stats_at + 1] = sum;
% endif
    out = MOVED(${product.out.stored}, out, out_offset + out_at);
    for (int column = item; column < V_WIDTH; column += GROUP_SIZE) {
        real total = 0;
        for (int other = 0; other < TEAMS; other++) total += ((SHARED real *)team_totals[other])[column];
        total = sum == 0 ? 0 : total / sum;
        ${matmul.store(product, "column", "total")};
    }
</%common:kernel>
