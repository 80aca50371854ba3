## The CPU's matrix product.
##
## A work-item computes a tile of `out`. It packs a slab of `b`, ITEM_N columns at a time, into vectors. It then sweeps
## those once for every ITEM_M rows of `a`, whose totals stay in registers. Where `a` is read through a window, its slab
## is copied out first.
##
## Parameters: `wide`, and the `product` and `tiling` that `matmul/common.mako` describes.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="matmul" file="/matmul/common.mako"/>
<%
    total, width = product.total, product.multiply_add.width
    vector = total.vector(width)
%>
${matmul.declare(product, tiling, wide)}
#define VECTORS (ITEM_N / ${width})
#define FOR_BLOCK UNROLL for (int i = 0; i < ITEM_M; i++) UNROLL for (int j = 0; j < VECTORS; j++)

typedef union {
    ${vector} vectors[VECTORS];
    ${total.value} elements[ITEM_N];
} Row;

<%common:kernel name="matmul_cpu" group_size="${1}">
    ${matmul.parameters(product)}

    ${matmul.take_tile(product, "(index_t)get_global_id(0)")}
    const int rows = min(sizes.m - a_first, (index_t)TILE_M), columns = min(sizes.n - b_first, (index_t)TILE_N);
    Row results[TILE_N / ITEM_N][TILE_M], slab[TILE_K];
% if product.window_rank:
    ${total.value} unfolded[${"TILE_K][TILE_M" if product.rows_are_taps else "TILE_M][TILE_K"}];
% endif

    for (index_t start = 0; start < depth; start += TILE_K) {
        const int thickness = min(depth - start, (index_t)TILE_K);
% if product.rows_are_taps:
        ${unfold("k_at + start", "thickness", "a_first", "rows")}
% elif product.window_rank:
        ${unfold("a_first", "rows", "k_at + start", "thickness")}
% endif
        for (int left = 0; left < columns; left += ITEM_N) {
            const int live = min(columns - left, ITEM_N);
            const index_t corner = start * sizes.b_k_stride + (b_first + left) * sizes.b_stride;
            if (live == ITEM_N && sizes.b_stride == 1)
                for (int k = 0; k < thickness; k++)
                    UNROLL for (int j = 0; j < ITEM_N; j++)
                        slab[k].elements[j] = ${product.b.load("b + corner + k * sizes.b_k_stride", "j")};
            else
                for (int j = 0; j < ITEM_N; j++)  // columns past the edge repeat the last
                    for (long k = 0; k < thickness; k++)
                        slab[k].elements[j] =
                            ${product.b.load("b + corner + min(j, live - 1) * sizes.b_stride", "k * sizes.b_k_stride")};
            for (int top = 0; top < rows; top += ITEM_M) {
                Row *block = results[left / ITEM_N] + top;
                ${vector} totals[ITEM_M][VECTORS];
% if product.window_rank:
<% element = "unfolded[k][a_rows[i]]" if product.rows_are_taps else "unfolded[a_rows[i]][k]" %>
                int a_rows[ITEM_M];
                UNROLL for (int i = 0; i < ITEM_M; i++) a_rows[i] = min(top + i, rows - 1);
% else:
<% element = product.a.load("a_rows[i]", "k * sizes.a_k_stride") %>
                __global const ${product.a.stored.stored} *a_rows[ITEM_M];  // those past the edge repeat the last
                UNROLL for (int i = 0; i < ITEM_M; i++)
                    a_rows[i] = a + (a_first + min(top + i, rows - 1)) * sizes.a_stride + start * sizes.a_k_stride;
% endif
                FOR_BLOCK totals[i][j] = start > 0 ? block[i].vectors[j] : (${vector})0;
                for (long k = 0; k < thickness; k++) {
                    FOR_BLOCK totals[i][j] = ${product.multiply_add.c_name}(
                        (${vector})(${element}),
                        slab[k].vectors[j],
                        totals[i][j]);
                }
                FOR_BLOCK block[i].vectors[j] = totals[i][j];
            }
        }
    }

% if product.has_out_window:
    for (int row = 0; row < rows; row++) {
        const Spot place = place_in(out_window, a_first + row);
        for (int j = 0; j < columns; j++) {
            const Spot tap = tap_in(out_window, b_first + j);
            const index_t at = place.offset + tap.offset;
            if (is_inside(out_window, place, tap))
                ${matmul.store(product, "at", "results[j / ITEM_N][row].elements[j % ITEM_N]")};
        }
    }
% else:
    for (int row = 0; row < rows; row++)
        for (int left = 0; left < columns; left += ITEM_N) {
            const index_t at = (a_first + row) * sizes.out_m_stride + (b_first + left) * sizes.out_n_stride;
            for (int j = 0; j < min(columns - left, ITEM_N); j++)
                ${matmul.store(product, "at + j * sizes.out_n_stride", "results[left / ITEM_N][row].elements[j]")};
        }
% endif
</%common:kernel>

## Fills `unfolded[place][tap]`. The taps come in runs, each the channels of one point in space.
<%def name="unfold(first_place, places, first_tap, taps)">
        for (int done = 0, run; done < ${taps}; done += run) {
            const index_t number = ${first_tap} + done, channels = a_window.inner[RANK - 1];
            const Spot tap = tap_in(a_window, number);
            run = min(channels - number % channels, (index_t)(${taps} - done));
            for (int p = 0; p < ${places}; p++) {
                const Spot place = place_in(a_window, ${first_place} + p);
                const long at = place.offset + tap.offset;
                ${product.total.value} *target = unfolded[p] + done;
                if (!is_inside(a_window, place, tap))
                    for (int c = 0; c < run; c++) target[c] = ${product.total.zero};
                else if (a_window.channel_stride == 1)
                    for (int c = 0; c < run; c++) target[c] = ${product.a.load("a + at", "c")};
                else
                    for (long c = 0; c < run; c++)
                        target[c] = ${product.a.load("a + at", "c * a_window.channel_stride")};
            }
        }
</%def>
