## One of attention's gradients on matrix units: that for the input `tiles.result`. It holds that input's side.
##
## Each of the three computes the scores again. That is more arithmetic than in `attention/backward.mako`, but a wave
## has registers for only one gradient. `g`, `stats` and `delta` are as there, and `out` is dense.
## In the walk, `held` has no memory: it is where the group's rows start.
##
## Parameters: `wide`, and those of `attention/common.mako` and `attention/on_units.mako`.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="attention" file="/attention/common.mako"/>
<%namespace name="units" file="/attention/on_units.mako"/>
<%
    wanted = tiles.result
    operands, width = [*source.inputs, "stats", "delta", "out", "held"], "V" if wanted == "v" else "QK"
    held, compared, _ = tiles.roles
    holds_queries, is_half = wanted == "q", source.q.stored.suffix == "f16"
    queries, query = ("HELD", "HELD_ROW(r)") if holds_queries else ("STEP", "TILE_COLUMN")
    also_stage = "" if holds_queries else capture(read_stats, "first", "STEP")
%>
${attention.declare(source, product, wide, tiles.group_size, operands)}
${units.declare(source, tiles)}

typedef struct {
    index_t g_row, g_column, stats_row, stats_column, delta_row;
} Gradient;

## Copies what is known of `count` queries from `start` on to local memory.
<%def name="read_stats(start, count)">
        if (item < ${count}) {
            const index_t query = ${start} + item;
            const real sum = query < sizes.queries ? stats[query * gradient.stats_row + gradient.stats_column] : 0;
            shifts[item] = sum == 0 ? 0 : stats[query * gradient.stats_row];
            inverses[item] = sum == 0 ? 0 : 1 / sum;
            deltas[item] = sum == 0 ? 0 : delta[query * gradient.delta_row];
        }
</%def>

<%common:kernel name="attention_units_backward" group_size="${tiles.group_size}">
    ${attention.parameters(source)}
    ${common.takes_array("stats", product.total)}
    ${common.takes_array("delta", product.total)}
    ${common.takes_array("out", product.total, writes=True)}
    ${common.takes_struct("scale", "real")}
    ${common.takes_struct("pieces", "Pieces")}
    ${common.takes_struct("sizes", "Inputs")}
    ${common.takes_struct("gradient", "Gradient")}

    __local real shifts[${queries}], inverses[${queries}], deltas[${queries}];
    ${units.prepare(tiles)}
    ${walk.take_element("pieces", "(index_t)get_group_id(0)", product.batch_rank, operands)}
    ${attention.take_member(source)}
% for name in ["stats", "delta", "out"]:
    ${name} += ${name}_offset + ${name}_at;
% endfor
    const index_t held_first = held_at;
% if holds_queries:
    const index_t start = 0, end = ${"min(sizes.keys, held_first + HELD)" if source.is_causal else "sizes.keys"};
    ${read_stats("held_first", "HELD")}
% else:
    const index_t start = ${"held_first" if source.is_causal else 0}, end = sizes.queries;
% endif
% for name in held:
    ${units.hold(tiles, name, "held_first")}
% endfor

    FOR_COLUMNS(${width}_WIDTH) {
        // In float16 the weights would underflow. So a row's are divided by the power of two that makes the largest
        // so far about 2¹⁴, and so are its totals.
        real divisors[LANE_ROWS];
        FOR(r, LANE_ROWS) divisors[r] = ${"0x1p-100f" if is_half else 1};

        <%units:for_steps tiles="${tiles}" start="start" end="end" also_stage="${also_stage}">
            ${units.compute_scores(source, held[0])}
% if wanted != "v":
            ${units.compare("slopes", held[1], compared[1])}
% endif
            FOR(r, LANE_ROWS) FOR_OWN(STEP) {
                real weight = EXP(OWN(scores) - shifts[${query}]) * inverses[${query}];
% if wanted != "v":
                weight *= (OWN(slopes) - deltas[${query}]) * scale;
% endif
                OWN(scores) = OWN(scores) == -INFINITY ? HIDDEN : weight;
            }
% if is_half:
            real largest[LANE_ROWS];
            FOR(r, LANE_ROWS) {
                largest[r] = 0;
                FOR_OWN(STEP) largest[r] = fmax(largest[r], fabs(OWN(scores)));
            }
            ${units.across_rows("largest", "fmax({}, {})")}
            FOR(r, LANE_ROWS) {
                const real now = fmax(divisors[r], as_float(as_uint(largest[r]) & 0x7f800000) * 0x1p-14f);
                const real inverse = as_float(0x7f000000 - as_uint(now));  // exactly
                const real shrink = divisors[r] * inverse;
                divisors[r] = now;
                FOR_OWN(COLUMNS) OWN(totals) *= shrink;
                ${units.write_weights("inverse")}
            }
% else:
            FOR(r, LANE_ROWS) {
                ${units.write_weights(1)}
            }
% endif
        </%units:for_steps>

        FOR(r, LANE_ROWS) {
            const index_t row = held_first + HELD_ROW(r);
            if (row >= sizes.${"queries" if holds_queries else "keys"}) continue;
            FOR_OWN(COLUMNS) if (first_column + TILE_COLUMN < ${width}_WIDTH)
                out[row * ${width}_WIDTH + first_column + TILE_COLUMN] = OWN(totals) * divisors[r];
        }
    }
</%common:kernel>
