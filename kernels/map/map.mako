## results = expression(inputs), element by element.
##
## In the kernel `<name>`, a work-item takes one piece of the walk (`codegen/walk.mako`). `<name>_tiled` is for a GPU
## when some inputs are transposed: a group takes a tile of two axes, and turns those inputs round in local memory.
##
## Parameters: `rank`, `lanes`, `wide`, `group_size`, and
##   name        of the kernel
##   expression  an `Expression`, with one result or more
##   tile        None, or a `Tile`: its rows and columns, and which operands pass through local memory
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%
    results = range(len(expression.results))
    operands = [input.name for input in expression.strided] + [f"out{which}" for which in results]
%>
${common.prelude(expression.types, wide)}
${code.define_functions(expression.functions)}
${walk.lanes(lanes)}
${walk.declare("Walk", rank, operands)}

<%common:kernel name="${name}" group_size="${group_size}">
    ${code.parameters(expression)}
    ${code.result_parameters(expression)}
    ${common.takes_struct("walk", "Walk")}

    if (get_global_id(0) >= walk.pieces) return;
    ${walk.take_piece("walk", "get_global_id(0)", rank, operands)}
    if (live <= 0) return;
    ${code.apply_offsets(expression)}
    ${code.load(expression.inputs, expression.reads_tables)}
    ${code.evaluate(expression)}
% for which in results:
    ${code.store_result(expression, which)}
% endfor
</%common:kernel>

% if tile:
<%
    staged = [expression.strided[position] for position in tile.staged]
    direct = [input for input in expression.inputs if input not in staged]
%>
// For inputs whose fastest axis is the result's rows. A group reads a tile of them along that axis into
// local memory, then works along the result's own fastest axis.
#define TILE_ROWS ${tile.rows}
#define TILE_COLUMNS ${tile.columns}
#define ROWS_AT_ONCE (${group_size} / TILE_COLUMNS)
#define COLUMNS_AT_ONCE (${group_size} / TILE_ROWS)
#undef LANES
#define LANES (TILE_ROWS / ROWS_AT_ONCE)

${walk.declare("TileWalk", rank, operands)}
typedef struct {
    index_t rows, columns;
    index_t row_tiles, row_multiplier, row_shift;
    index_t column_tiles, column_multiplier, column_shift;
    index_t row_stride[${len(operands)}], column_stride[${len(operands)}];
} Plane;
${common.struct_holds("Plane", 8 + 2 * len(operands))}

<%common:kernel name="${name}_tiled" group_size="${group_size}">
    ${code.parameters(expression)}
    ${code.result_parameters(expression)}
    ${common.takes_struct("planes", "TileWalk")}
    ${common.takes_struct("plane", "Plane")}

    ${code.apply_offsets(expression)}
    const int item = get_local_id(0);
    const index_t tile = get_group_id(0);
    const index_t band = quotient(tile, plane.column_multiplier, plane.column_shift);
    const index_t which_plane = quotient(band, plane.row_multiplier, plane.row_shift);
    const index_t top = (band - which_plane * plane.row_tiles) * TILE_ROWS;
    const index_t left = (tile - band * plane.column_tiles) * TILE_COLUMNS;
    ${walk.take_element("planes", "which_plane", rank, operands)}

    index_t row = top + item % TILE_ROWS, column = left + item / TILE_ROWS;
    int live =
        row < plane.rows ? min((plane.columns - column + COLUMNS_AT_ONCE - 1) / COLUMNS_AT_ONCE, (index_t)LANES) : 0;
    % for input in staged:
<% position = operands.index(input.name) %>
    ${input.name}_at += row * plane.row_stride[${position}] + column * plane.column_stride[${position}];
    const index_t ${input.name}_step = COLUMNS_AT_ONCE * plane.column_stride[${position}];
    ${walk.load(input.name, input.type)}
    % endfor

    row = top + item / TILE_COLUMNS;
    column = left + item % TILE_COLUMNS;
    live = column < plane.columns ? min((plane.rows - row + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE, (index_t)LANES) : 0;
    % for position, operand in enumerate(operands):
        % if position not in tile.staged:
    ${operand}_at += row * plane.row_stride[${position}] + column * plane.column_stride[${position}];
    const index_t ${operand}_step = ROWS_AT_ONCE * plane.row_stride[${position}];
        % endif
    % endfor
    ${code.load(direct, expression.reads_tables)}

    % for input in staged:
    __local ${input.type.value} ${input.name}_tile[TILE_COLUMNS][TILE_ROWS + 1];  // padded against bank conflicts
    FOR_LANES ${input.name}_tile[item / TILE_ROWS + lane * COLUMNS_AT_ONCE][item % TILE_ROWS] = ${input.at_lane};
    % endfor
    barrier(CLK_LOCAL_MEM_FENCE);
    % for input in staged:
    FOR_LANES ${input.at_lane} = ${input.name}_tile[item % TILE_COLUMNS][item / TILE_COLUMNS + lane * ROWS_AT_ONCE];
    % endfor
    ${code.evaluate(expression)}
% for which in results:
    ${code.store_result(expression, which)}
% endfor
</%common:kernel>
% endif
