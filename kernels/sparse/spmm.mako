## out = W @ x for a sparse W of BLOCK_ROWS × BLOCK_COLUMNS blocks (1 × 1 for CSR).
##
## A task is a stretch of one row of blocks: all of it, or a segment of a long row. A segment's results go to
## `partials`, and `spmm_join` sums them. Nothing outside a task's stretch is ever multiplied, not even by zero, so
## the choice of kernel cannot move an infinity or a NaN.
##
## A program holds `spmm_join` and one of these forms:
##   spmm_vector             for an x of one column. A team of work-items shares out one row's entries
##   spmm_rows, spmm_blocks  for CSR and for larger blocks. A team takes ITEM_ROWS rows of a task, and its members
##                           share out the columns of x
##   spmm_padded             likewise, but a whole group has one task, and reads its entries through local memory
##
## Parameters: `wide`, and
##   product     a `Product`, for the types, their arithmetic, and the width of the vectors that x is read in
##   block       the rows and columns of a block
##   form        a `Form`: its name, its group's size, and how much each work-item takes
##   skips_zeros whether a stored zero adds nothing, even beside an infinity or a NaN
##   group_size  of `spmm_join`
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%namespace name="dot" file="/sparse/dot.mako"/>
<%
    total, width = product.total, product.width
    vector, multiply_add = total.vector(width), product.multiply_add.c_name
    unrolled_blocks = max(8 // block[1] // form.vectors, 1)
%>
${common.prelude(product.types, wide)}
${code.define_functions(product.functions)}
#define BLOCK_ROWS ${block[0]}
#define BLOCK_COLUMNS ${block[1]}
#define BLOCK_SIZE (BLOCK_ROWS * BLOCK_COLUMNS)
#define GROUP_SIZE ${form.group_size}
#define ITEM_ROWS ${form.item_rows}  // of a block
#define PARTS (BLOCK_ROWS / ITEM_ROWS)
#define VECTORS ${form.vectors}  // of a row of x, for each work-item
#define WIDTH ${width}

typedef struct {
    index_t tasks, blocks, columns;
    index_t x_row_stride, x_column_stride, out_row_stride, out_column_stride;
    index_t team_shift;  // a team shares a task
    index_t groups, group_multiplier, group_shift;  // for each tile of columns
    index_t long_teams, long_groups;  // of `spmm_vector`: the first tasks are the longest, and get larger teams
    index_t join_shift;
    index_t is_balanced;  // otherwise task i is row i, and `starts` is the row pointer
} Sizes;

<%def name="parameters()">
    ${common.takes_pointer("starts", "index_t")}
    ${common.takes_pointer("ends", "index_t")}
    ## A row of blocks, or the complement of a row of `partials`.
    ${common.takes_pointer("destinations", "index_t")}
    ${common.takes_pointer("indices", "index_t")}
    ${common.takes_array("data", product.total)}
    ${common.takes_array("x", product.total)}
    ${common.takes_pointer("partials", product.total.value, writes=True)}
    ${common.takes_array("out", product.out, writes=True)}
    ${common.takes_struct("sizes", "Sizes")}
</%def>

## Declares the `start` and `end` of the blocks of `task`, which has none unless `exists`, and its `destination`.
## Moves `data`, `x` and `out` to their first elements.
<%def name="take_task(exists)">
    const index_t start = ${exists} ? starts[task] : 0;
    const index_t end = !(${exists}) ? 0 : sizes.is_balanced ? ends[task] : starts[task + 1];
    const index_t destination = sizes.is_balanced && ${exists} ? destinations[task] : task;
    data = MOVED(${product.total.value}, data, data_offset);
    x = MOVED(${product.total.value}, x, x_offset);
    out = MOVED(${product.out.stored}, out, out_offset);
</%def>

## Writes one result of a task to its `destination`. `row` counts within the block.
<%def name="store(row, column, value)">
<% at = f"(destination * BLOCK_ROWS + {row}) * sizes.out_row_stride + ({column}) * sizes.out_column_stride" %>
        if (destination < 0)
            partials[((long)~destination * BLOCK_ROWS + ${row}) * sizes.columns + ${column}] = ${value};
        else
            ${product.store("out", at, value)};
</%def>

## This work-item's vector number `v` of a row of x.
<%def name="x_row(row)">\
% if product.width == 1:
x_columns[v][${row} * sizes.x_row_stride]\
% elif serial:
vload${product.width}(0, x_columns[v] + ${row} * sizes.x_row_stride)\
% else:
*(__global const ${product.total.vector(product.width)} *)(x_columns[v] + ${row} * sizes.x_row_stride)\
% endif
</%def>

## What a stored `weight` is multiplied by, for this `value` of x.
<%def name="factor_for(weight, value)">\
% if skips_zeros:
(${f"all({weight} == 0)" if product.total.dtype.kind == "c" else f"{weight} == 0"} ? 0 : ${value})\
% else:
${value}\
% endif
</%def>

## Adds one block's products to `totals`. `index` is its column, and its values are at `values`, in `space`.
<%def name="add_block(index, values, space)">
<%
    total, vector = product.total, product.total.vector(product.width)
    run = 4 if block[1] % 4 == 0 and total.dtype.kind == "f" and not serial else 1
%>
            const index_t first_row = ${index} * BLOCK_COLUMNS;
            _Pragma("unroll ${max(8 // run // form.vectors, 1)}") for (int c = 0; c < BLOCK_COLUMNS; c += ${run}) {
                ${vector} rows[${run}][VECTORS];
                UNROLL for (int k = 0; k < ${run}; k++) FOR_VECTORS rows[k][v] = ${x_row("(first_row + c + k)")};
                UNROLL for (int r = 0; r < ITEM_ROWS; r++) {
                    const ${total.vector(run)} weights = *(${space} const ${total.vector(run)} *)
                        (${values} + (part * ITEM_ROWS + r) * BLOCK_COLUMNS + c);
% for k in range(run):
<% weight = total.element("weights", k, run) %>\
                    FOR_VECTORS totals[r][v] = ${product.multiply_add.c_name}(
                        (${vector})(${weight}), ${factor_for(weight, f"rows[{k}][v]")}, totals[r][v]);
% endfor
                }
            }
</%def>

% if form.name == "vector":
#define LONG_TEAM_SHIFT 5

// For a single column: a team shares one row's entries.
<%common:kernel name="spmm_vector" group_size="${form.group_size}">
    ${parameters()}

    const bool is_long = get_group_id(0) < sizes.long_groups;
    ${dot.join_team(
        "is_long ? LONG_TEAM_SHIFT : sizes.team_shift",
        "get_global_id(0) - (is_long ? 0 : (long)sizes.long_groups * GROUP_SIZE)",
    )}
    const index_t place = team + (is_long ? 0 : sizes.long_teams), task = place / BLOCK_ROWS, row = place % BLOCK_ROWS;
    ${take_task("task < sizes.tasks")}
<%
    entry = "(start * BLOCK_COLUMNS + at)"
    weight = f"data[{entry} / BLOCK_COLUMNS * BLOCK_SIZE + row * BLOCK_COLUMNS + {entry} % BLOCK_COLUMNS]"
    factor = f"x[(indices[{entry} / BLOCK_COLUMNS] * BLOCK_COLUMNS + {entry} % BLOCK_COLUMNS) * sizes.x_row_stride]"
%>
    ${dot.total(product, form.group_size, "(end - start) * BLOCK_COLUMNS", weight, capture(factor_for, weight, factor))}
    if (member > 0 || task >= sizes.tasks) return;
    ${store("row", "0", "total")}
</%common:kernel>
% else:
#define FOR_VECTORS UNROLL for (int v = 0; v < VECTORS; v++)

// A team lies along the columns. Groups take all tasks for one tile of columns before the next, so that the part of
// x in use stays in the cache.
<%common:kernel name="spmm_${form.name}" group_size="${form.group_size}">
    ${parameters()}

    const int item = get_local_id(0), team_size = 1 << sizes.team_shift;
    const index_t tile = quotient(get_group_id(0), sizes.group_multiplier, sizes.group_shift);
    const index_t team =
        (get_group_id(0) - tile * sizes.groups) * (GROUP_SIZE >> sizes.team_shift) + (item >> sizes.team_shift);
    const index_t task = team / PARTS, part = team % PARTS;
    if (task >= sizes.tasks) return;
    ${take_task("true")}
    const index_t first_column = ((tile << sizes.team_shift) * VECTORS + (item & (team_size - 1))) * WIDTH;
    #define COLUMN(v) (first_column + (v) * team_size * WIDTH)
    // Vectors past the edge fall back on the last columns, so loads need no guard.
    __global const ${total.value} *x_columns[VECTORS];
    FOR_VECTORS x_columns[v] = MOVED(${total.value}, x, min(COLUMN(v), sizes.columns - WIDTH) * sizes.x_column_stride);
    ${vector} totals[ITEM_ROWS][VECTORS];
    UNROLL for (int r = 0; r < ITEM_ROWS; r++) FOR_VECTORS totals[r][v] = (${vector})0;

    % if form.name == "padded":
    // The whole group has one task, and stages its indices and values.
    #define STAGED ${form.staged}
    __local index_t staged_indices[STAGED];
    __local ${total.value} staged_values[STAGED * BLOCK_SIZE] __attribute__((aligned(32)));
    for (index_t first = start; first < end; first += STAGED) {
        const int count = min(end - first, (index_t)STAGED);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = item; i < count; i += GROUP_SIZE) staged_indices[i] = indices[first + i];
        _Pragma("unroll 4") for (int i = item; i < count * BLOCK_SIZE; i += GROUP_SIZE)
            staged_values[i] = data[first * BLOCK_SIZE + i];
        barrier(CLK_LOCAL_MEM_FENCE);
        _Pragma("unroll ${unrolled_blocks}") for (int i = 0; i < count; i++) {
            ${add_block("staged_indices[i]", "staged_values + i * BLOCK_SIZE", "__local")}
        }
    }
    % elif block == (1, 1) and not serial and total.dtype.kind == "f":
    // Entries are read in aligned fours, of which those outside the task are dropped.
    #define FOURS ${max(2 // form.vectors, 1)}
    _Pragma("unroll 1") for (index_t first = start & ~3; first < end; first += 4 * FOURS) {
        ${vector} rows[FOURS * 4][VECTORS];
        ${total.vector(4)} weights[FOURS];
        UNROLL for (int four = 0; four < FOURS; four++) {
            const index_t at = first + 4 * four;
            ${"long4" if wide else "int4"} sources = 0;
            weights[four] = 0;
            if (at < end && at + 4 <= sizes.blocks) {
                sources = *(__global const ${"long4" if wide else "int4"} *)(indices + at);
                weights[four] = *(__global const ${total.vector(4)} *)(data + at);
            } else if (at < end) {
        % for k in range(3):
                if (at + ${k} < end) sources.s${k} = indices[at + ${k}], weights[four].s${k} = data[at + ${k}];
        % endfor
            }
        % for k in range(4):
            FOR_VECTORS rows[4 * four + ${k}][v] = ${x_row(f"sources.s{k}")};
        % endfor
        }
        UNROLL for (int four = 0; four < FOURS; four++) {
        % for k in range(4):
            if ((uindex_t)(first + 4 * four + ${k} - start) < end - start)
                FOR_VECTORS totals[0][v] = ${multiply_add}(
                    (${vector})(weights[four].s${k}),
                    ${factor_for(f"weights[four].s{k}", f"rows[4 * four + {k}][v]")},
                    totals[0][v]);
        % endfor
        }
    }
    % else:
    _Pragma("unroll ${1 if serial else unrolled_blocks}") for (index_t at = start; at < end; at++) {
        ${add_block("indices[at]", "data + at * BLOCK_SIZE", "__global")}
    }
    % endif

    UNROLL for (int r = 0; r < ITEM_ROWS; r++) FOR_VECTORS if (COLUMN(v) < sizes.columns) {
        const index_t row = part * ITEM_ROWS + r, column = min(COLUMN(v), sizes.columns - WIDTH);
    % if width > 1 and product.out == total:
        const index_t at = (destination * BLOCK_ROWS + row) * sizes.out_row_stride + column;
        % if serial:
        if (destination >= 0 && sizes.out_column_stride == 1 && column == COLUMN(v)) {
            vstore${width}(totals[r][v], 0, out + at);
            continue;
        }
        % else:
        if (destination >= 0 && sizes.out_column_stride == 1 && column == COLUMN(v) && (out_offset + at) % WIDTH == 0) {
            *(__global ${vector} *)(out + at) = totals[r][v];
            continue;
        }
        % endif
    % endif
<% first_element = "COLUMN(v) - column" if serial else 0 %>
        const union { ${vector} whole; ${total.value} elements[WIDTH]; } result = {totals[r][v]};
        ${"" if serial else "UNROLL "}for (int element = ${first_element}; element < WIDTH; element++) {
            ${store("row", "column + element", "result.elements[element]")}
        }
    }
</%common:kernel>
% endif

// Here `starts` is a row pointer into `partials`, and `destinations` the long rows, of which there are `count`.
<%common:kernel name="spmm_join" group_size="${group_size}">
    ${common.takes_pointer("starts", "index_t")}
    ${common.takes_pointer("destinations", "index_t")}
    ${common.takes_pointer("partials", total.value)}
    ${common.takes_array("out", product.out, writes=True)}
    ${common.takes_integer("count")}
    ${common.takes_struct("sizes", "Sizes")}

    ${dot.join_team("sizes.join_shift")}
    const index_t row_size = BLOCK_ROWS * sizes.columns, long_row = team / row_size, within = team % row_size;
    const long first = long_row < count ? starts[long_row] : 0;
    ${dot.total(
        product,
        group_size,
        "long_row < count ? starts[long_row + 1] - first : 0",
        "partials[(first + at) * row_size + within]",
    )}
    if (member > 0 || long_row >= count) return;
    const index_t row = destinations[long_row] * BLOCK_ROWS + within / sizes.columns;
<% out_at = "row * sizes.out_row_stride + within % sizes.columns * sizes.out_column_stride" %>
    ${product.store("out + out_offset", out_at, "total")};
</%common:kernel>
