## Attention on matrix units. It holds queries, and is otherwise as `attention/forward.mako`, whose arguments it takes.
##
## Parameters: `wide`, those of `attention/common.mako` and `attention/on_units.mako`, and `keeps_stats`.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="matmul" file="/matmul/common.mako"/>
<%namespace name="attention" file="/attention/common.mako"/>
<%namespace name="units" file="/attention/on_units.mako"/>
<% operands = [*source.inputs, "out", "stats", "query", "key"] %>
${attention.declare(source, product, wide, tiles.group_size, operands)}
${units.declare(source, tiles)}
// Weights are at most 1. In float16 they are scaled up, so that the small ones keep their digits.
#define BOOST ${"0x1p15f" if source.q.stored.suffix == "f16" else "1.0f"}

typedef struct {
    index_t keys_per_part, last_query, out_row, stats_row;
} Outputs;

<%common:kernel name="attention_units" group_size="${tiles.group_size}">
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

    ${units.prepare(tiles)}
    ${matmul.prepare_fused(product)}
    ${walk.take_element("pieces", "(index_t)get_group_id(0)", product.batch_rank, operands)}
    ${attention.take_member(source)}
    const index_t held_first = outputs.last_query - query_at;
    index_t end = min(key_at + outputs.keys_per_part, sizes.keys);
% if source.is_causal:
    end = min(end, held_first + HELD);
% endif
    out = MOVED(${product.out.stored}, out, out_offset + out_at);
    ${units.hold(tiles, "q", "held_first")}

    FOR_COLUMNS(V_WIDTH) {
        real largest[LANE_ROWS], sums[LANE_ROWS];
        FOR(r, LANE_ROWS) largest[r] = -INFINITY, sums[r] = 0;

        <%units:for_steps tiles="${tiles}" start="key_at" end="end">
            ${units.compute_scores(source, "q")}
            real now[LANE_ROWS];
            FOR(r, LANE_ROWS) {
                now[r] = largest[r];
                FOR_OWN(STEP) now[r] = fmax(now[r], OWN(scores));
            }
            ${units.across_rows("now", "fmax({}, {})")}
            FOR(r, LANE_ROWS) {
                const real shift = shift_for(now[r]), shrink = EXP(largest[r] - shift);
                largest[r] = now[r];
                sums[r] *= shrink;
                FOR_OWN(COLUMNS) OWN(totals) *= shrink;
                FOR_OWN(STEP) {
                    OWN(scores) = OWN(scores) == -INFINITY ? HIDDEN : EXP(OWN(scores) - shift);
                    sums[r] += OWN(scores);
                }
                ${units.write_weights("BOOST")}
            }
        </%units:for_steps>

        ${units.across_rows("sums", "{} + {}")}
        FOR(r, LANE_ROWS) {
            const index_t query = held_first + HELD_ROW(r);
            if (query >= sizes.queries) continue;
% if keeps_stats:
            if (SHARER == 0) {
                stats[stats_offset + stats_at + query * outputs.stats_row] = largest[r];
                stats[stats_offset + stats_at + query * outputs.stats_row + 1] = sums[r];
            }
% endif
            const real inverse = 1 / (sums[r] * BOOST);
            FOR(j, COLUMNS / UNIT_N) {
                real values[LANE_COLUMNS];
                index_t positions[LANE_COLUMNS];
                bool exists[LANE_COLUMNS];
                FOR(c, LANE_COLUMNS) {
                    const int column = first_column + TILE_COLUMN;
                    exists[c] = column < V_WIDTH;
                    positions[c] = out_at + query * outputs.out_row + min(column, V_WIDTH - 1);
                    values[c] = sums[r] == 0 ? 0 : OWN(totals) * inverse;
                }
                ${matmul.store_elements(product, "LANE_COLUMNS", tiles.units.run)}
            }
        }
    }
</%common:kernel>
