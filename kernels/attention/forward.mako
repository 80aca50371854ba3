## Attention by tiles. A group keeps a tile of queries, and goes through the keys a tile at a time. It never has more
## than one tile of scores: whenever a row's largest score grows, the sums so far are scaled down to match.
##
## In the walk, `query` and `key` have no memory. They are where the group's queries and its part of the keys start.
##
## Parameters: `wide`, those of `attention/common.mako` and `attention/tiles.mako`, and `keeps_stats`.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="matmul" file="/matmul/common.mako"/>
<%namespace name="attention" file="/attention/common.mako"/>
<%namespace name="tile" file="/attention/tiles.mako"/>
<%! from math import gcd %>
<%
    operands, total = [*source.inputs, "out", "stats", "query", "key"], product.total
    columns, run = source.v_padded // tiles.across, gcd(tiles.keys // tiles.across, 4)
%>
${attention.declare(source, product, wide, tiles.group_size, operands)}
${tile.declare(source, tiles, total)}
#define COLUMNS ${columns}  // of a work-item's block of the result
#define FOR_QUERIES EACH for (int i = 0; i < QUERIES; i++)

typedef struct {
    index_t keys_per_part, last_query, out_row, stats_row;
} Outputs;

<%common:kernel name="attention_tiled" group_size="${tiles.group_size}">
    ${attention.parameters(source)}
    ${common.takes_array("out", product.out, writes=True)}
% if keeps_stats:
    ${common.takes_array("stats", total, writes=True)}
% endif
    ${matmul.fused_parameters(product)}
    ${common.takes_struct("scale", "real")}
    ${common.takes_struct("pieces", "Pieces")}
    ${common.takes_struct("sizes", "Inputs")}
    ${common.takes_struct("outputs", "Outputs")}

    SHARED real q_tile[TILE_Q * (QK_PADDED + 4)] ALIGNED, weights[TILE_Q * (TILE_K + 4)] ALIGNED;
    // Keys, which are transposed, and values take turns in one buffer.
    SHARED real k_tile[${max(source.qk_padded * (tiles.keys + 4), tiles.keys * (source.v_padded + 4))}] ALIGNED;
    SHARED real *const v_tile = k_tile;
    SHARED real shares[TILE_Q][ACROSS] ALIGNED;  // of a row's maximum, and at the end of its sum
    ${matmul.prepare_fused(product)}
    ${walk.take_element("pieces", "(index_t)get_group_id(0)", product.batch_rank, operands)}
    ${attention.take_member(source)}
    ${tile.take_place()}
    const index_t q_first = outputs.last_query - query_at;  // the last queries see the most keys, so they start first
    index_t end = min(key_at + outputs.keys_per_part, sizes.keys);
% if source.is_causal:
    end = min(end, q_first + TILE_Q);
% endif
    {
        ${tile.fetch("q", source.q, "QK", "TILE_Q", "q_first", "sizes.queries")}
        ${tile.stage("q", "QK", "TILE_Q")}
    }
% if source.hides_keys:
    if (item == 0) MET_NOT_FINITE = 0;
% endif

    real largest[QUERIES], sums[QUERIES], totals[QUERIES][COLUMNS];
    FOR_QUERIES largest[i] = -INFINITY, sums[i] = 0;
    FOR_BLOCK(QUERIES, COLUMNS) totals[i][j] = 0;

    _Pragma("unroll 1") for (index_t k_first = key_at; k_first < end; k_first += TILE_K) {
        ${tile.fetch("k", source.k, "QK", "TILE_K", "k_first", "sizes.keys", transposed=True)}
        SYNC;
        ${tile.stage("k", "QK", "TILE_K", transposed=True)}
        SYNC;
        ${tile.compute_scores(source, tiles, total)}
        FOR_QUERIES {
            real own = largest[i];
            EACH for (int j = 0; j < KEYS; j++) own = ${larger("own", "scores[i][j]")};
            shares[ROW(QUERIES, i)][item_column] = own;
        }
        ${tile.fetch("v", source.v, "V", "TILE_K", "k_first", "sizes.keys")}
        SYNC;

        real shifts[QUERIES];
        FOR_QUERIES {
            real now = largest[i];
            EACH for (int other = 0; other < ACROSS; other++) now = ${larger("now", "shares[ROW(QUERIES, i)][other]")};
            shifts[i] = shift_for(now);
            const real shrink = EXP(largest[i] - shifts[i]);
            largest[i] = now;
            sums[i] *= shrink;
            EACH for (int j = 0; j < COLUMNS; j++) totals[i][j] *= shrink;
        }
        ${tile.exponentiate(source, total)}
        FOR_QUERIES EACH for (int j = 0; j < KEYS; j += ${run}) {
            sums[i] += ${" + ".join(f"scores[i][j + {e}]" for e in range(run))};
            SHARED real *target = weights + ROW(QUERIES, i) * (TILE_K + 4) + COLUMN(KEYS, j);
            ${tile.store_run(total, run, "SHARED", "target", "scores[i][j + {}]")};
        }
        ${tile.stage("v", "V", "TILE_K")}
% if source.hides_keys:
        if (${"true" if source.mask else "k_first + TILE_K > q_first + 1"}) {
            int is_found = 0;
            ${tile.for_fours("TILE_K", "V_PADDED", False)}
                const real4 values = v_fetched[part];
                is_found |= ${" | ".join(f"IS_NOT_FINITE(values.{each})" for each in "xyzw")};
            }
            if (is_found) MET_NOT_FINITE = 1;
        }
% endif
        SYNC;
        ${tile.multiply_seen(
            source, tiles, total, "totals", "weights", "v_tile", tiles.queries, tiles.keys, source.v_padded)}
    }

    FOR_QUERIES shares[ROW(QUERIES, i)][item_column] = sums[i];
    SYNC;
    out = MOVED(${product.out.stored}, out, out_offset + out_at);
    FOR_QUERIES {
        const index_t query = q_first + ROW(QUERIES, i);
        if (query >= sizes.queries) return;
        real sum = 0;
        EACH for (int other = 0; other < ACROSS; other++) sum += shares[ROW(QUERIES, i)][other];
% if keeps_stats:
        if (item_column == 0) {
            stats[stats_offset + stats_at + query * outputs.stats_row] = largest[i];
            stats[stats_offset + stats_at + query * outputs.stats_row + 1] = sum;
        }
% endif
        const real inverse = 1 / sum;
<% together = 1 if serial else gcd(columns, 4) %>
        EACH for (int j = 0; j < COLUMNS; j += ${together}) {
            real values[${together}];
            index_t positions[${together}];
            bool exists[${together}];
            UNROLL for (int e = 0; e < ${together}; e++) {
                const int column = COLUMN(COLUMNS, j + e);
                exists[e] = column < V_WIDTH;
                positions[e] = out_at + query * outputs.out_row + min(column, V_WIDTH - 1);
                values[e] = sum == 0 ? 0 : totals[i][j + e] * inverse;
            }
            ${matmul.store_elements(product, together, together)}
        }
    }
</%common:kernel>

## Either passes over a NaN, which reaches the result through its exponential. PoCL's `fmax` is slow.
<%def name="larger(so_far, other)">\
${f"{other} > {so_far} ? {other} : {so_far}" if serial else f"fmax({so_far}, {other})"}\
</%def>
