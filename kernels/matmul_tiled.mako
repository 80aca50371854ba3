## The GPU's matrix product. A group computes a tile of `out`, and each work-item a block of it in registers.
## Slabs of `a` and `b`, TILE_K deep, pass through two local buffers: the next is fetched while one is used.
<%namespace name="common" file="common.mako"/>
<%namespace name="matmul" file="matmul_common.mako"/>
<%
    total, width = product.total, tiling.width(product)
    vector = total.vector(width)
%>
${matmul.declare(product, wide)}
#define GROUP_SIZE ${tiling.group_size}
#define TILE_M ${tiling.tile_m}
#define TILE_N ${tiling.tile_n}
#define TILE_K ${tiling.tile_k}
#define ITEM_M ${tiling.item_m}
#define ITEM_N ${tiling.item_n}
#define WIDTH ${width}  // of the vectors that local memory is read in
// A work-item's rows come in runs of WIDTH, spread over the tile so that reads share few banks. So do its columns.
#define ROW_SPACING (TILE_M / ITEM_M)
#define COLUMN_SPACING (TILE_N / ITEM_N)

## Sets up the reading of one operand. Neighbouring work-items follow its fastest axis. Rows past its edge
## repeat the last, as their results are never stored, so only the first slab needs a guard.
<%def name="prepare(name, operand, extent, tile)">
<%
    span = operand.width
    count = tile * tiling.tile_k // (span * tiling.group_size)
    across = (tiling.tile_k if operand.runs_along_k else tile) // span
%>
    __local ${product.total.vector(tiling.width(product))} ${name}_slabs[2][TILE_K][${tile} / WIDTH + 1];  // padded against bank conflicts
    ${product.total.vector(span)} ${name}_fetched[${count}];
    index_t ${name}_from[${count}];
    #define ${name.upper()}_FAST(part) ((item + (part) * GROUP_SIZE) % ${across} * ${span})
    #define ${name.upper()}_SLOW(part) ((item + (part) * GROUP_SIZE) / ${across})
    #define ${name.upper()}_K ${name.upper()}_${"FAST" if operand.runs_along_k else "SLOW"}
    #define ${name.upper()}_ROW ${name.upper()}_${"SLOW" if operand.runs_along_k else "FAST"}
    UNROLL for (int part = 0; part < ${count}; part++) {
        const index_t row = min(${name}_first + ${name.upper()}_ROW(part), ${extent} - ${1 if operand.runs_along_k else span});
        ${name}_from[part] = row * sizes.${name}_stride + ${name.upper()}_K(part) * sizes.${name}_k_stride;
        ${name}_fetched[part] = ${name.upper()}_K(part) < first_depth ? ${operand.load(name, f"{name}_from[part]")} : (${product.total.vector(span)})0;
    }
    ${name} += first_depth * sizes.${name}_k_stride;
</%def>

<%def name="fetch(name, operand, tile)">
        UNROLL for (int part = 0; part < ${tile * tiling.tile_k // (operand.width * tiling.group_size)}; part++)
            ${name}_fetched[part] = ${operand.load(name, f"{name}_from[part]")};
        ${name} += TILE_K * sizes.${name}_k_stride;
</%def>

<%def name="stage(name, operand, tile, buffer)">
<% total, big = product.total, name.upper() %>
        UNROLL for (int part = 0; part < ${tile * tiling.tile_k // (operand.width * tiling.group_size)}; part++) {
% if operand.width > 1 and not operand.runs_along_k:
            ${name}_slabs[${buffer}][${big}_K(part)][${big}_ROW(part) / WIDTH] = ${name}_fetched[part];
% else:
    % for element in range(operand.width):
            ((__local ${total.value} *)${name}_slabs[${buffer}][${big}_K(part) + ${element}])[${big}_ROW(part)] = ${total.element(f"{name}_fetched[part]", element, operand.width)};
    % endfor
% endif
        }
</%def>

${common.kernel(tiling.group_size)} matmul_tiled(${matmul.parameters(product)})
{
    ${matmul.take_tile(product, "get_group_id(0)", "TILE_M", "TILE_N")}
    const int item = get_local_id(0);
    // 32 neighbouring work-items form a patch of 4 × 8, which reads the fewest distinct vectors.
    const int patch_width = min(8, COLUMN_SPACING), patch = item / 32, patches_across = COLUMN_SPACING / patch_width;
    const int item_row = patch / patches_across * (32 / patch_width) + item % 32 / patch_width;
    const int item_column = patch % patches_across * patch_width + item % patch_width;

    const index_t slabs = (sizes.k + TILE_K - 1) / TILE_K, first_depth = sizes.k - (slabs - 1) * TILE_K;
    ${prepare("a", product.a, "sizes.m", tiling.tile_m)}
    ${prepare("b", product.b, "sizes.n", tiling.tile_n)}
    ${total.value} totals[ITEM_M][ITEM_N];
    UNROLL for (int i = 0; i < ITEM_M; i++) UNROLL for (int j = 0; j < ITEM_N; j++) totals[i][j] = ${total.zero};

    for (index_t slab = 0; slab < slabs; slab++) {
        const int buffer = slab & 1;
        ${stage("a", product.a, tiling.tile_m, "buffer")}
        ${stage("b", product.b, tiling.tile_n, "buffer")}
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slab + 1 < slabs) {
            ${fetch("a", product.a, tiling.tile_m)}
            ${fetch("b", product.b, tiling.tile_n)}
        }
        UNROLL for (int k = 0; k < TILE_K; k++) {
            ${vector} rows[ITEM_M / WIDTH], columns[ITEM_N / WIDTH];
            UNROLL for (int i = 0; i < ITEM_M / WIDTH; i++) rows[i] = a_slabs[buffer][k][item_row + i * ROW_SPACING];
            UNROLL for (int j = 0; j < ITEM_N / WIDTH; j++) columns[j] = b_slabs[buffer][k][item_column + j * COLUMN_SPACING];
            UNROLL for (int i = 0; i < ITEM_M / WIDTH; i++) UNROLL for (int j = 0; j < ITEM_N / WIDTH; j++) {
% for row in range(width):
    % for column in range(width):
<% result = f"totals[i * WIDTH + {row}][j * WIDTH + {column}]" %>
                ${result} = ${product.multiply_add.c_name}(${total.element("rows[i]", row, width)}, ${total.element("columns[j]", column, width)}, ${result});
    % endfor
% endfor
            }
        }
    }

    UNROLL for (int i = 0; i < ITEM_M; i++) UNROLL for (int j = 0; j < ITEM_N; j++) {
        const index_t row = a_first + (item_row + i / WIDTH * ROW_SPACING) * WIDTH + i % WIDTH;
        const index_t column = b_first + (item_column + j / WIDTH * COLUMN_SPACING) * WIDTH + j % WIDTH;
        if (row < sizes.m && column < sizes.n)
            ${product.store("out", "row * sizes.out_m_stride + column * sizes.out_n_stride", "totals[i][j]")};
    }
}
