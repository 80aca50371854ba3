## The GPU's matrix product. A group computes a tile of `out`, and each work-item a block of it in registers.
##
## Slabs of `a` and `b`, TILE_K deep, pass through two local buffers: the next is fetched while one is used.
## With `tiling.reads_ahead`, a work-item likewise reads its next row and column of a slab while it multiplies the last.
## For a small tile the group is several slices, which share out each slab's depth and add their totals at the end.
##
## Parameters: `wide`, and the `product` and `tiling` that `matmul/common.mako` describes.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="matmul" file="/matmul/common.mako"/>
<%
    total, width = product.total, tiling.width(product.total.dtype)
    operands = [("a", product.a, tiling.tile_m, "sizes.m"), ("b", product.b, tiling.tile_n, "sizes.n")]
%>
${matmul.declare(product, tiling, wide)}
#define GROUP_SIZE ${tiling.group_size}
#define SLICES ${tiling.slices}
#define SLICE_SIZE (GROUP_SIZE / SLICES)
#define SLICE_K (TILE_K / SLICES)
#define WIDTH ${width}  // of the vectors that local memory is read in
// A work-item's rows come in runs of WIDTH, spread over the tile so that reads share few banks. So do its columns.
#define ROW_SPACING (TILE_M / ITEM_M)
#define COLUMN_SPACING (TILE_N / ITEM_N)

<%def name="for_parts(operand, tile)">\
UNROLL for (int part = 0; part < ${tile * tiling.tile_k // (operand.width * tiling.group_size)}; part++)\
</%def>

## Fetches an operand's first slab into `<name>_fetched`, and points `<name>_next` at the second. Neighbouring
## work-items follow its fastest axis. Rows past its edge repeat the last, as their results are never stored. Where
## TILE_K does not divide the depth, the first slab is the short one, so no later load needs a guard.
<%def name="prepare(name, operand, tile, extent)">
<%
    big, vector = name.upper(), product.total.vector(operand.width)
    parts = tile * tiling.tile_k // (operand.width * tiling.group_size)
    across = (tiling.tile_k if operand.runs_along_k else tile) // operand.width
    fast = f"(item + (part) * GROUP_SIZE) % {across} * {operand.width}"
    slow = f"(item + (part) * GROUP_SIZE) / {across}"
    last_row = f"{extent} - {1 if operand.runs_along_k else operand.width}"
%>
    #define ${big}_K(part) (${fast if operand.runs_along_k else slow})
    #define ${big}_ROW(part) (${slow if operand.runs_along_k else fast})
    ${vector} ${name}_fetched[${parts}];
% if name == "a" and product.window_rank:
    Spot a_rows[${parts}];
    ${for_parts(operand, tile)} {
        const index_t row = min(a_first + (index_t)A_ROW(part), ${last_row});
        a_rows[part] = ${"tap_in" if product.rows_are_taps else "place_in"}(a_window, row);
    }
    index_t next_k = k_at;
    ${fetch_through_window("A_K(part) < first_depth && ", "first_depth")}
% else:
    __global const ${operand.stored.stored} *${name}_next[${parts}];
    ${for_parts(operand, tile)} {
        const index_t row = min(${name}_first + (index_t)${big}_ROW(part), ${last_row});
        ${name}_next[part] = ${name} + (row * sizes.${name}_stride + (index_t)${big}_K(part) * sizes.${name}_k_stride);
        ${name}_fetched[part] =
            ${big}_K(part) < first_depth ? ${operand.load(f"{name}_next[part]", "0")} : (${vector})0;
        ${name}_next[part] += first_depth * sizes.${name}_k_stride;
    }
% endif
</%def>

## Reads this work-item's share of the next slab from global memory into `<name>_fetched`.
<%def name="fetch(name, operand, tile)">
% if name == "a" and product.window_rank:
            ${fetch_through_window("", "TILE_K")}
% else:
            ${for_parts(operand, tile)} {
                ${name}_fetched[part] = ${operand.load(f"{name}_next[part]", "0")};
                ${name}_next[part] += TILE_K * sizes.${name}_k_stride;
            }
% endif
</%def>

## As `fetch`, for a slab that starts at `next_k`. The padding reads as zeros, as does a part that fails the `guard`.
<%def name="fetch_through_window(guard, thickness)">
            ${for_parts(product.a, tiling.tile_m)} {
                const index_t k = next_k + (index_t)A_K(part);
                const Spot along_k = ${"place_in" if product.rows_are_taps else "tap_in"}(a_window, k);
                a_fetched[part] = ${guard}is_inside(a_window, a_rows[part], along_k)
                    ? ${product.a.load("a", "(a_rows[part].offset + along_k.offset)")}
                    : (${product.total.vector(product.a.width)})0;
            }
            next_k += ${thickness};
</%def>

## Writes `<name>_fetched` to the local buffer number `buffer`.
<%def name="stage(name, operand, tile)">
<% total, big = product.total, name.upper() %>
            ${for_parts(operand, tile)} {
% if operand.width > 1 and not operand.runs_along_k:
                ${name}_slabs[buffer][${big}_K(part)][${big}_ROW(part) / WIDTH] = ${name}_fetched[part];
% else:
    % for element in range(operand.width):
                ((__local ${total.value} *)${name}_slabs[buffer][${big}_K(part) + ${element}])[${big}_ROW(part)] =
                    ${total.element(f"{name}_fetched[part]", element, operand.width)};
    % endfor
% endif
            }
</%def>

## Reads what this work-item's block needs for one `k` of the slab into `rows[into]` and `columns[into]`.
<%def name="read_factors(k, into)">
            UNROLL for (int i = 0; i < ITEM_M / WIDTH; i++)
                rows[${into}][i] = a_slabs[buffer][slice * SLICE_K + ${k}][item_row + i * ROW_SPACING];
            UNROLL for (int j = 0; j < ITEM_N / WIDTH; j++)
                columns[${into}][j] = b_slabs[buffer][slice * SLICE_K + ${k}][item_column + j * COLUMN_SPACING];
</%def>

<%common:kernel name="matmul_tiled" group_size="${tiling.group_size}">
    ${matmul.parameters(product)}

    // Padded against bank conflicts.
    __local ${total.vector(width)} a_slabs[2][TILE_K][TILE_M / WIDTH + 1], b_slabs[2][TILE_K][TILE_N / WIDTH + 1];
    ${matmul.take_tile(product, "(index_t)get_group_id(0)")}
    const uint item = get_local_id(0) % GROUP_SIZE, slice = item / SLICE_SIZE, in_slice = item % SLICE_SIZE;
    // Neighbouring work-items form patches 8 wide and zigzag down them in pairs. Both their rows and their columns
    // then repeat within any four of them, which local memory serves in the fewest cycles.
    const uint patch_width = COLUMN_SPACING < 8 ? COLUMN_SPACING : 8, zigzag = ROW_SPACING > 1 ? 2 : 1;
    const uint line = in_slice / (zigzag * patch_width) * zigzag + in_slice % zigzag;
    const uint item_row = line % ROW_SPACING,
               item_column = line / ROW_SPACING * patch_width + in_slice / zigzag % patch_width;

    const index_t first_depth = (depth - 1) % TILE_K + 1;
    int buffer = 0;
% for name, operand, tile, extent in operands:
    ${prepare(name, operand, tile, extent)}
% endfor
% for name, operand, tile, extent in operands:
    ${stage(name, operand, tile)}
% endfor
    barrier(CLK_LOCAL_MEM_FENCE);
    ${total.vector(width)} rows[2][ITEM_M / WIDTH], columns[2][ITEM_N / WIDTH];
% if tiling.reads_ahead:
    ${read_factors(0, 0)}
% endif
    ${total.value} totals[ITEM_M][ITEM_N];
    UNROLL for (int i = 0; i < ITEM_M; i++) UNROLL for (int j = 0; j < ITEM_N; j++) totals[i][j] = ${total.zero};

    _Pragma("unroll 1") for (index_t unfetched = depth - first_depth; unfetched >= 0; unfetched -= TILE_K) {
        if (unfetched > 0) {
% for name, operand, tile, extent in operands:
            ${fetch(name, operand, tile)}
% endfor
        }
% if tiling.reads_ahead:
        UNROLL for (int k = 0; k < SLICE_K - 1; k++) {
            ${read_factors("k + 1", "(k + 1) % 2")}
            ${multiply("k % 2")}
        }
% else:
        UNROLL for (int k = 0; k < SLICE_K; k++) {
            ${read_factors("k", 0)}
            ${multiply(0)}
        }
        if (unfetched == 0) break;
% endif
        buffer ^= 1;
% for name, operand, tile, extent in operands:
        ${stage(name, operand, tile)}
% endfor
        barrier(CLK_LOCAL_MEM_FENCE);
% if tiling.reads_ahead:
        ${read_factors(0, 0)}
        ${multiply(1)}
% endif
    }

% if tiling.slices > 2 and tiling.item_m * tiling.item_n >= tiling.slices and not product.has_out_window:
    ${share_out_block()}
% else:
    ${store_block()}
% endif
</%common:kernel>

## Each slice adds up and stores its own share of the block, so that none of them idles.
<%def name="share_out_block()">
<% total = product.total %>
    #define SHARE (ITEM_M * ITEM_N / SLICES)
    __local ${total.value} shares[ITEM_N][GROUP_SIZE];
    ${total.value} own[SHARE];
    UNROLL for (int i = 0; i < ITEM_M; i++) {
        if (i > 0) barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int j = 0; j < ITEM_N; j++) shares[j][item] = totals[i][j];
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int j = 0; j < ITEM_N; j++) if ((i * ITEM_N + j) % SLICES == slice) {
            ${total.value} sum = shares[j][in_slice];
            UNROLL for (int other = 1; other < SLICES; other++)
                sum = ${product.add.c_name}(sum, shares[j][in_slice + other * SLICE_SIZE]);
            own[(i * ITEM_N + j) / SLICES] = sum;
        }
    }
    index_t at[SHARE];
    bool exists[SHARE];
    UNROLL for (uint e = 0; e < SHARE; e++) {
        const uint i = (e * SLICES + slice) / ITEM_N, j = (e * SLICES + slice) % ITEM_N;
        const index_t row = a_first + (item_row + i / WIDTH * ROW_SPACING) * WIDTH + i % WIDTH;
        const index_t column = b_first + (item_column + j / WIDTH * COLUMN_SPACING) * WIDTH + j % WIDTH;
        exists[e] = row < sizes.m && column < sizes.n;
        if (!exists[0]) return;  // nor does any later one, as they lie below it or to its right
        at[e] = exists[e] ? row * sizes.out_m_stride + column * sizes.out_n_stride : at[0];
    }
% if product.finishes:
    ${matmul.declare_results(product, "SHARE")}
    index_t positions[SHARE];
    UNROLL for (int e = 0; e < SHARE; e++) {
        positions[e] = out_at + at[e];
        ${matmul.keep_finished(product, "positions[e]", "own[e]")}
    }
    UNROLL for (int e = 0; e < SHARE; e++) {
        ${matmul.store_finished_run(product, "e", 1)}
    }
% else:
    UNROLL for (int e = 0; e < SHARE; e++) if (exists[e]) ${product.store("out", "at[e]", "own[e]")};
% endif
</%def>

<%def name="store_block()">
<% total, width = product.total, tiling.width(product.total.dtype) %>
% if tiling.slices > 1:
    __local ${total.value} shares[ITEM_N][GROUP_SIZE];
    UNROLL for (int i = 0; i < ITEM_M; i++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int j = 0; j < ITEM_N; j++) shares[j][item] = totals[i][j];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice == 0)
            UNROLL for (int j = 0; j < ITEM_N; j++) UNROLL for (int other = 1; other < SLICES; other++)
                totals[i][j] = ${product.add.c_name}(totals[i][j], shares[j][item + other * SLICE_SIZE]);
    }
    if (slice > 0) return;
% endif
% if product.has_out_window:
    ${store_through_window()}
% elif product.finishes:
    ${finish_block()}
% else:
    UNROLL for (int i = 0; i < ITEM_M; i++) UNROLL for (int j = 0; j < ITEM_N; j += WIDTH) {
        const index_t row = a_first + (item_row + i / WIDTH * ROW_SPACING) * WIDTH + i % WIDTH;
        const index_t column = b_first + item_column * WIDTH + j * COLUMN_SPACING;
        ${matmul.store_run(product, "row", "column", [f"totals[i][j + {element}]" for element in range(width)])}
    }
% endif
</%def>

<%def name="store_through_window()">
    UNROLL for (int i = 0; i < ITEM_M; i++) {
        const index_t row = a_first + (item_row + i / WIDTH * ROW_SPACING) * WIDTH + i % WIDTH;
        if (row >= sizes.m) return;
        const Spot place = place_in(out_window, row);
        ${product.total.value} values[ITEM_N];
        index_t positions[ITEM_N];
        bool exists[ITEM_N];
        UNROLL for (int j = 0; j < ITEM_N; j++) {
            const index_t column = b_first + (item_column + j / WIDTH * COLUMN_SPACING) * WIDTH + j % WIDTH;
            const Spot tap = tap_in(out_window, column);
            exists[j] = column < sizes.n && is_inside(out_window, place, tap);
            positions[j] = out_at + (exists[j] ? place.offset + tap.offset : 0);
            values[j] = totals[i][j];
        }
        ${matmul.store_elements(product, tiling.item_n, tiling.width(product.total.dtype))}
    }
</%def>

## Passes `totals` through the fused code, a few at a time, so that their loads overlap and yet fit in registers.
<%def name="finish_block()">
<% together = min(16, tiling.item_m * tiling.item_n) %>
    const index_t top = a_first + item_row * WIDTH, left = b_first + item_column * WIDTH;
    if (top >= sizes.m || left >= sizes.n) return;
    const index_t corner = out_at + top * sizes.out_m_stride + left * sizes.out_n_stride;
    UNROLL for (uint first = 0; first < ITEM_M * ITEM_N; first += ${together}) {
        ${matmul.declare_results(product, together)}
        index_t positions[${together}];
        bool exists[${together}];
        UNROLL for (uint e = 0; e < ${together}; e++) {
            const uint i = (first + e) / ITEM_N, j = (first + e) % ITEM_N;
            const index_t down = i / WIDTH * ROW_SPACING * WIDTH + i % WIDTH;
            const index_t across = j / WIDTH * COLUMN_SPACING * WIDTH + j % WIDTH;
            exists[e] = top + down < sizes.m && left + across < sizes.n;
            positions[e] = corner + (exists[e] ? down * sizes.out_m_stride + across * sizes.out_n_stride : 0);
            ${matmul.keep_finished(product, "positions[e]", "totals[i][j]")}
        }
        UNROLL for (uint e = 0; e < ${together}; e += WIDTH) {
            ${matmul.store_finished_run(product, "e", tiling.width(product.total.dtype))}
        }
    }
</%def>

## Adds the products of `rows[which]` and `columns[which]` to `totals`. Rows are swept back and forth, so that each step
## reuses a register of the one before.
<%def name="multiply(which)">
<%
    total, width = product.total, tiling.width(product.total.dtype)
    def factor(vectors, at):
        return total.element(f"{vectors}[{which}][{at // width}]", at % width, width)
%>
% for i in range(tiling.item_m):
    % for j in range(tiling.item_n)[::-1 if i % 2 else 1]:
            totals[${i}][${j}] =
                ${product.multiply_add.c_name}(${factor("rows", i)}, ${factor("columns", j)}, totals[${i}][${j}]);
    % endfor
% endfor
</%def>
