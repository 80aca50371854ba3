## The elements of a @ b that lie in a sparse pattern's blocks, in the order of the pattern's stored values.
##
## Each is a dot product, which a team of work-items shares (`sparse/dot.mako`). `rows` and `indices` hold each block's
## row and column, counted in blocks.
##
## Parameters: `wide`, `group_size`, and
##   product  a `Product`, for the type and its arithmetic
##   block    the rows and columns of a block
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%namespace name="dot" file="/sparse/dot.mako"/>
${common.prelude(product.types, wide)}
${code.define_functions(product.functions)}
#define BLOCK_ROWS ${block[0]}
#define BLOCK_COLUMNS ${block[1]}
#define GROUP_SIZE ${group_size}

typedef struct {
    index_t elements, k, team_shift;
    index_t a_stride, a_k_stride, b_k_stride, b_stride;
} Sizes;

<%common:kernel name="sddmm" group_size="${group_size}">
    ${common.takes_pointer("rows", "index_t")}
    ${common.takes_pointer("indices", "index_t")}
    ${common.takes_array("a", product.total)}
    ${common.takes_array("b", product.total)}
    ${common.takes_pointer("out", product.total.value, writes=True)}
    ${common.takes_struct("sizes", "Sizes")}

    ${dot.join_team("sizes.team_shift")}
    const index_t element = min(team, sizes.elements - 1), block = element / (BLOCK_ROWS * BLOCK_COLUMNS);
    a += a_offset + (rows[block] * BLOCK_ROWS + element / BLOCK_COLUMNS % BLOCK_ROWS) * sizes.a_stride;
    b += b_offset + (indices[block] * BLOCK_COLUMNS + element % BLOCK_COLUMNS) * sizes.b_stride;
    ${dot.total(
        product,
        group_size,
        "team < sizes.elements ? sizes.k : 0",
        "a[at * sizes.a_k_stride]",
        "b[at * sizes.b_k_stride]",
    )}
    if (member == 0 && team < sizes.elements) out[team] = total;
</%common:kernel>
