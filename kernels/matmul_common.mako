## What the forms of out = a @ b share. `a` is m × k and `b` is k × n, for each member of a batch.
<%namespace name="common" file="common.mako"/>
<%namespace name="walk" file="walk.mako"/>
<%namespace name="code" file="expression.mako"/>

<%def name="declare(product, wide)">
${common.prelude(product.types, wide)}
${code.define_functions(product.functions)}
${walk.declare("Batch", product.batch_rank, ["a", "b", "out"])}

typedef struct {
    index_t m, n, k;
    index_t a_stride, a_k_stride;  // along m, and along k
    index_t b_stride, b_k_stride;  // along n, and along k
    index_t out_m_stride, out_n_stride;
    index_t m_tiles, m_multiplier, m_shift;
    index_t n_tiles, n_multiplier, n_shift;
} Sizes;
</%def>

<%def name="parameters(product)">
    ${common.array_parameter("a", product.a.stored)},
    ${common.array_parameter("b", product.b.stored)},
    ${common.array_parameter("out", product.out, writes=True)},
    const Batch batch,
    const Sizes sizes\
</%def>

## Moves the pointers to the matrices of this tile, and declares where in `out` it starts.
<%def name="take_tile(product, tile, tile_m, tile_n)">
    const index_t band = quotient(${tile}, sizes.n_multiplier, sizes.n_shift);
    const index_t member = quotient(band, sizes.m_multiplier, sizes.m_shift);
    const index_t a_first = (band - member * sizes.m_tiles) * ${tile_m};
    const index_t b_first = (${tile} - band * sizes.n_tiles) * ${tile_n};
    ${walk.take_element("batch", "member", product.batch_rank, ["a", "b", "out"])}
    a += a_offset + a_at;
    b += b_offset + b_at;
    out += out_offset + out_at;
</%def>
