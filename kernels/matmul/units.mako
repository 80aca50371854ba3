## The product of 16-bit floats on any vendor's matrix units, summed in float32.
##
## A group computes a tile of `out`, and each wave a block of ITEM_M × ITEM_N. The next slabs of `a` and `b` are fetched
## into registers while those in local memory are multiplied.
##
## Parameters: `wide`, the `product` that `matmul/common.mako` describes, and a `UnitTiling` as `tiling`.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="matmul" file="/matmul/common.mako"/>
<%namespace name="slabs" file="/matmul/slabs.mako"/>
<% operands = [("a", "TILE_M", "TILE_K", product.a), ("b", "TILE_N", "TILE_K", product.b)] %>
${matmul.declare(product, tiling, wide)}
#define GROUP_SIZE ${tiling.group_size}
${slabs.declare(tiling.units, product.a.stored)}

## Fetches the slabs that start `ahead` steps along k. Rows past the edge repeat the last, as their results are never
## stored.
<%def name="fetch(operands, ahead)">
% for (name, rows, depth, factor), extent in zip(operands, ["sizes.m", "sizes.n"]):
        <%slabs:fetch name="${name}" array="${name}" rows="${rows}" depth="${depth}" factor="${factor}">
                const index_t last_row = ${extent} - ${1 if factor.runs_along_k else factor.width};
                const index_t own_row = min(${name}_first + row, last_row);
                const index_t own_k = ${ahead} + along;
    % if name == "a" and product.window_rank:
                const Spot place = place_in(a_window, ${"k_at + own_k" if product.rows_are_taps else "own_row"});
                const Spot tap = tap_in(a_window, ${"own_row" if product.rows_are_taps else "k_at + own_k"});
                const bool exists = (own_k < depth) & is_inside(a_window, place, tap);
                const index_t at = place.offset + tap.offset;
    % else:
                const bool exists = own_k < depth;
                const index_t at = own_row * sizes.${name}_stride + own_k * sizes.${name}_k_stride;
    % endif
        </%slabs:fetch>
% endfor
</%def>

<%common:kernel name="matmul_units" group_size="${tiling.group_size}">
    ${matmul.parameters(product)}

    SLAB(a_slab, TILE_M, TILE_K);
    SLAB(b_slab, TILE_N, TILE_K);
    ${matmul.take_tile(product, "(index_t)get_group_id(0)")}
    ${slabs.take_place()}
    const uint wave_row = wave / (TILE_N / ITEM_N) * ITEM_M, wave_column = wave % (TILE_N / ITEM_N) * ITEM_N;
    ${slabs.declare_totals("totals", "ITEM_M", "ITEM_N")}
% for operand in operands:
    ${slabs.declare_fetched(*operand)}
% endfor
    ${fetch(operands, 0)}

    _Pragma("unroll 1") for (index_t done = 0; done < depth; done += TILE_K) {
% for operand in operands:
        ${slabs.stage(*operand)}
% endfor
        barrier(CLK_LOCAL_MEM_FENCE);
        ${fetch(operands, "done + TILE_K")}
        ${slabs.multiply("totals", ("a_slab", "TILE_M", "wave_row", "ITEM_M"),
                         ("b_slab", "TILE_N", "wave_column", "ITEM_N"), "TILE_K")}
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    FOR(i, ITEM_M / UNIT_M) FOR(r, LANE_ROWS) {
        const index_t row = a_first + wave_row + i * UNIT_M + ROW(r);
        if (row >= sizes.m) return;
% if product.has_out_window:
        const Spot place = place_in(out_window, row);
% endif
        FOR(j, ITEM_N / UNIT_N) {
            float values[LANE_COLUMNS];
            index_t positions[LANE_COLUMNS];
            bool exists[LANE_COLUMNS];
            FOR(c, LANE_COLUMNS) {
                const index_t column = b_first + wave_column + j * UNIT_N + COLUMN(c);
% if product.has_out_window:
                const Spot tap = tap_in(out_window, column);
                exists[c] = column < sizes.n && is_inside(out_window, place, tap);
                positions[c] = out_at + (exists[c] ? place.offset + tap.offset : 0);
% else:
                exists[c] = column < sizes.n;
                positions[c] = out_at + (exists[c] ? row * sizes.out_m_stride + column * sizes.out_n_stride : 0);
% endif
                values[c] = totals[i][j].each[r * LANE_COLUMNS + c];
            }
            ${matmul.store_elements(product, "LANE_COLUMNS", tiling.units.run)}
        }
    }
</%common:kernel>
