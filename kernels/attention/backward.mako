## The gradients of attention. It computes each tile of scores again, and adds that tile's share to all three gradients.
##
## The tiles of queries, and those of keys, are dealt out into stripes. A group takes one stripe of keys, and in each
## launch, or *turn*, another stripe of queries. No two groups then add to the same rows at once, so there are no
## atomics and the sums have a fixed order.
##
## `g` is the result's gradient, and `delta` each of its rows' dot product with the result. `dq` is transposed, and
## starts as zeros. The rows of `dq`, `dk` and `dv` are dense, and padded to a multiple of four. In the walk, `stripe`,
## `q_tile` and `k_tile` have no memory: the last two are the numbers of the first tiles of the group's stripes.
##
## With `tiles.shares_buffer`, the tiles of `q` and `g` take turns in local memory, at the price of two more barriers.
##
## Parameters: `wide`, and those of `attention/common.mako` and `attention/tiles.mako`.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="attention" file="/attention/common.mako"/>
<%namespace name="tile" file="/attention/tiles.mako"/>
<%! from math import gcd %>
<%
    operands, total = [*source.inputs, "stats", "delta", "dq", "dk", "dv", "stripe", "q_tile", "k_tile"], product.total
    queries, keys, qk_padded, v_padded = tiles.queries, tiles.keys, source.qk_padded, source.v_padded
    for_keys = [("dk", qk_padded, "(QK_WIDTH + 3) / 4 * 4"), ("dv", v_padded, "(V_WIDTH + 3) / 4 * 4")]
%>
${attention.declare(source, product, wide, tiles.group_size, operands)}
${tile.declare(source, tiles, total, "k_tile[TILE_K]" if tiles.shares_buffer else "q_tile[QK_PADDED]")}

typedef struct {
    index_t stripes, turn, q_step, k_step;  // the steps are from one tile of a stripe to the next
    index_t g_row, g_column, stats_row, stats_column, delta_row;
} Turn;

## Declares this work-item's block of a gradient's tile, `<name>_totals`, and reads it if it is `begun`. Or stores it.
## The tile has `rows` and `columns`, starts at `top` and `left`, and the whole has `height` and `width`.
<%def name="transfer(name, rows, columns, top, left, height, width, begun=None)">
<% type, down, across = product.total, rows // tiles.down, columns // tiles.across; run = gcd(across, 4) %>
% if begun:
        real ${name}_totals[${down}][${across}];
% endif
        EACH for (int i = 0; i < ${down}; i++) EACH for (int j = 0; j < ${across}; j += ${run}) {
            const index_t row = ${top} + ROW(${down}, i), column = ${left} + COLUMN(${across}, j);
            const bool exists = row < ${height} && column < ${width};
            const index_t at = row * (${width}) + column;
% if begun:
            const ${type.vector(run)} old = exists && ${begun} ? ${type.load_vector(f"{name} + at", run)} : 0;
    % for e in range(run):
            ${name}_totals[i][j + ${e}] = ${type.element("old", e, run)};
    % endfor
% else:
            if (exists) ${tile.store_run(type, run, "__global", f"{name} + at", name + "_totals[i][j + {}]")};
% endif
        }
</%def>

## Writes this work-item's block of `values`, which are queries × keys, to `transposed`.
<%def name="transpose(values)">
<% run = gcd(tiles.queries // tiles.down, 4) %>
            EACH for (int j = 0; j < KEYS; j++) EACH for (int i = 0; i < QUERIES; i += ${run}) {
                SHARED real *target = transposed + COLUMN(KEYS, j) * (TILE_Q + 4) + ROW(QUERIES, i);
                ${tile.store_run(product.total, run, "SHARED", "target", values + "[i + {}][j]")};
            }
</%def>

## The start of an expression that is HIDDEN where the weight is, or where the `other` condition holds.
<%def name="unless_hidden(other='')">\
${f"IS_HIDDEN(scores[i][j]) {other}? HIDDEN : " if source.hides_keys else ""}\
</%def>

<%common:kernel name="attention_backward" group_size="${tiles.group_size}">
    ${attention.parameters(source)}
    ${common.takes_array("stats", total)}
    ${common.takes_array("delta", total)}
% for name in ["dq", "dk", "dv"]:
    ${common.takes_array(name, total, writes=True)}
% endfor
    ${common.takes_struct("scale", "real")}
    ${common.takes_struct("pieces", "Pieces")}
    ${common.takes_struct("sizes", "Inputs")}
    ${common.takes_struct("turn", "Turn")}

    SHARED real k_tile[QK_PADDED * (TILE_K + 4)] ALIGNED, v_tile[V_PADDED * (TILE_K + 4)] ALIGNED;  // both transposed
% if tiles.shares_buffer:
    SHARED real q_tile[TILE_Q * ${max(qk_padded, v_padded) + 4}] ALIGNED;
    SHARED real *const g_tile = q_tile;
% else:
    SHARED real q_tile[TILE_Q * (QK_PADDED + 4)] ALIGNED, g_tile[TILE_Q * (V_PADDED + 4)] ALIGNED;
% endif
    SHARED real transposed[TILE_K * (TILE_Q + 4)] ALIGNED;  // the weights, and then the scores' gradients
    SHARED real row_shifts[TILE_Q] ALIGNED, row_inverses[TILE_Q] ALIGNED, row_deltas[TILE_Q] ALIGNED;
    ${walk.take_element("pieces", "(index_t)get_group_id(0)", product.batch_rank, operands)}
    ${attention.take_member(source)}
% for name in ["stats", "delta", "dq", "dk", "dv"]:
    ${name} += ${name}_offset + ${name}_at;
% endfor
    ${tile.take_place()}
    q_tile_at += stripe_at + turn.turn - (stripe_at + turn.turn < turn.stripes ? 0 : turn.stripes);
    const index_t dq_width = (sizes.queries + 3) / 4 * 4;
% if source.hides_keys:
    if (item == 0) MET_NOT_FINITE = 0;
% endif

    _Pragma("unroll 1") for (index_t k_first = k_tile_at * TILE_K; k_first < sizes.keys; k_first += turn.k_step) {
        ${tile.fetch("k", source.k, "QK", "TILE_K", "k_first", "sizes.keys", transposed=True)}
        ${tile.fetch("v", source.v, "V", "TILE_K", "k_first", "sizes.keys", transposed=True)}
        SYNC;
        ${tile.stage("k", "QK", "TILE_K", transposed=True)}
        ${tile.stage("v", "V", "TILE_K", transposed=True)}
% for name, columns, width in for_keys:
        ${transfer(name, keys, columns, "k_first", 0, "sizes.keys", width, begun="turn.turn > 0")}
% endfor

        index_t q_first = q_tile_at * TILE_Q;
% if source.is_causal:
        while (q_first + TILE_Q <= k_first) q_first += turn.q_step;
% endif
        _Pragma("unroll 1") for (; q_first < sizes.queries; q_first += turn.q_step) {
            ${tile.fetch("q", source.q, "QK", "TILE_Q", "q_first", "sizes.queries")}
            ${tile.fetch("g", source.g, "V", "TILE_Q", "q_first", "sizes.queries", strides="turn")}
            for (int row = item; row < TILE_Q; row += GROUP_SIZE) {
                const index_t query = min(q_first + row, sizes.queries - 1);
                const real largest = stats[query * turn.stats_row];
                const real sum = stats[query * turn.stats_row + turn.stats_column];
                const bool is_empty = q_first + row > query || sum == 0;
                row_shifts[row] = is_empty ? INFINITY : largest;
                row_inverses[row] = is_empty ? 0 : 1 / sum;
                row_deltas[row] = is_empty ? 0 : delta[query * turn.delta_row];
            }
            SYNC;
            ${tile.stage("q", "QK", "TILE_Q")}
            ${"" if tiles.shares_buffer else tile.stage("g", "V", "TILE_Q")}
            SYNC;

            ${tile.compute_scores(source, tiles, total, inspects=source.hides_keys)}
            real shifts[QUERIES], slopes[QUERIES][KEYS];
            EACH for (int i = 0; i < QUERIES; i++) shifts[i] = row_shifts[ROW(QUERIES, i)];
            ${tile.exponentiate(source, total)}
            FOR_SCORES {
                const real inverse = row_inverses[ROW(QUERIES, i)];
                scores[i][j] = ${unless_hidden("|| inverse == 0 ")}scores[i][j] * inverse;
                slopes[i][j] = 0;
            }
            ${transpose("scores")}
% if tiles.shares_buffer:
            SYNC;
            ${tile.stage("g", "V", "TILE_Q")}
            SYNC;
% endif
            ${tile.multiply(tiles, total, "slopes", "g_tile", "v_tile", queries, v_padded, keys)}
            ${tile.inspect("slopes") if source.hides_keys else ""}
            FOR_SCORES
                slopes[i][j] = ${unless_hidden()}(slopes[i][j] - row_deltas[ROW(QUERIES, i)]) * scores[i][j] * scale;
            SYNC;
            ${tile.multiply_seen(source, tiles, total, "dv_totals", "transposed", "g_tile", keys, queries, v_padded)}
            SYNC;
            ${transpose("slopes")}
            ${tile.stage("q", "QK", "TILE_Q") if tiles.shares_buffer else ""}
            ${transfer("dq", qk_padded, queries, 0, "q_first", "QK_WIDTH", "dq_width", begun="true")}
            SYNC;
            ${tile.multiply_seen(source, tiles, total, "dk_totals", "transposed", "q_tile", keys, queries, qk_padded)}
            ${tile.multiply_seen(
                source, tiles, total, "dq_totals", "k_tile", "transposed", qk_padded, keys, queries, of_scores="b")}
            ${transfer("dq", qk_padded, queries, 0, "q_first", "QK_WIDTH", "dq_width")}
        }
% for name, columns, width in for_keys:
        ${transfer(name, keys, columns, "k_first", 0, "sizes.keys", width)}
% endfor
    }
</%common:kernel>
