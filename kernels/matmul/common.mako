## What the forms of out = a @ b share. `a` is m × k and `b` is k × n, for each member of a batch.
## A long k may be cut into parts, which are then members too, whose results are added atomically or by `matmul_dots`.
##
##   product  a `Product`: how `a` and `b` are read, the type of the totals, their arithmetic, and how they are stored
##   tiling   a `Tiling`: a tile of `out` is TILE_M × TILE_N, and is computed in blocks of ITEM_M × ITEM_N. A slab is
##            the part of an operand that a tile needs for TILE_K steps along k
##
## In the walk over the batch, the operand `k` has no memory: `k_at` is where a member's part of k starts.
##
## In a convolution, `a` is read through `a_window`, and `out` may be written through `out_window`.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%namespace name="around" file="/codegen/fused.mako"/>
<%namespace name="atomics" file="/codegen/atomics.mako"/>
<%namespace name="window" file="/matmul/window.mako"/>

<%def name="define_functions(product, wide)">
${common.prelude(product.types, wide)}
${code.define_functions(product.functions)}
% if product.atomic:
${atomics.define(product.total, product.add.c_name, product.atomic)}
% endif
% if product.finishes:
${around.define_finishing(product.fused, product.total)}
% endif
% if product.window_rank:
${window.define(product.window_rank)}
% endif
</%def>

## Declares `out<n>_results`, with room for `count` elements of each result. One array of `Finished` would be simpler,
## but Mesa 22 gives wrong results for an array of structs whose members differ in size.
<%def name="declare_results(product, count)">
% for type in product.fused.outs:
    ${type.value} out${loop.index}_results[${count}];
% endfor
</%def>

## Finishes an element, and keeps it at index `e` of those arrays.
<%def name="keep_finished(product, position, total)">
        const Finished results = ${finished(product, position, total)};
% for which in range(len(product.fused.outs)):
        out${which}_results[e] = results.out${which};
% endfor
</%def>

## Stores `count` kept elements from `first` on, by the arrays `positions` and `exists`: as a vector where that fits.
<%def name="store_finished_run(product, first, count)">
% for which, type in enumerate(product.fused.outs):
<%
    out, elements = f"out{which}", [f"{first} + {element}" for element in range(count)]
    places = [f"place_in_{out}(positions[{element}])" for element in elements]
    results = [f"{out}_results[{element}]" for element in elements]
%>
    % if count > 1 and type.dtype.kind != "c":
            if (${" && ".join(f"exists[{element}]" for element in elements)}
                && ${" && ".join(f"{place} == {places[0]} + {element}" for element, place in enumerate(places))}
                && (${out}_offset + ${places[0]}) % ${count} == 0)
                ${type.store_vector(f"{out} + {places[0]}", results)};
            else
    % endif
            {
    % for element, place in zip(elements, places):
                if (exists[${element}]) ${type.store(out, place, f"{out}_results[{element}]")};
    % endfor
            }
% endfor
</%def>

## Stores the array `values`, at `positions` in the whole of `out`, where they `exists`. Each has `count` elements, and
## runs of `width` are stored as vectors where they lie together. The position of a missing one must still be valid.
## It needs `out_at`, to which `out` has been moved.
<%def name="store_elements(product, count, width)">
% if product.finishes:
        ${declare_results(product, count)}
        UNROLL for (uint e = 0; e < ${count}; e++) {
            ${keep_finished(product, "positions[e]", "values[e]")}
        }
% endif
        UNROLL for (int e = 0; e < ${count}; e += ${width}) {
% if product.finishes:
            ${store_finished_run(product, "e", width)}
% else:
    % if width > 1 and product.out.dtype.kind != "c":
            bool is_vector = (out_offset + positions[e]) % ${width} == 0;
            UNROLL for (int d = 0; d < ${width}; d++)
                is_vector &= exists[e + d] && positions[e + d] == positions[e] + d;
            if (is_vector)
                ${product.store_vector("out + (positions[e] - out_at)", [f"values[e + {d}]" for d in range(width)])};
            else
    % endif
                UNROLL for (int d = 0; d < ${width}; d++)
                    if (exists[e + d]) ${product.store("out", "positions[e + d] - out_at", "values[e + d]")};
% endif
        }
</%def>

<%def name="finished(product, position, total)">\
finished(${position}, ${total}${product.fused.c_arguments})\
</%def>

<%def name="store_finished(product, position, results)">\
${around.store(product.fused, position, results)}\
</%def>

## Stores one element, `index` places after the one that `<out>_at` points to. `out` must point there too.
<%def name="store(product, index, total)">\
% if product.finishes:
${store_finished(product, f"out_at + {index}", capture(finished, product, f"out_at + {index}", total))}\
% else:
${product.store("out", index, total)}\
% endif
</%def>

## The kernel's parameters for any fused code.
<%def name="fused_parameters(product)">
% if product.fused:
    ${around.parameters(product.fused)}
% endif
</%def>

## Comes before `a` or `b` is moved. A computed factor has no memory, and its pointer only counts from `<name>_origin`.
<%def name="prepare_fused(product)">
% if product.fused:
    ${around.apply_offsets(product.fused)}
    % for name, factor in [("a", product.a), ("b", product.b)]:
        % if factor and factor.computed:
    __global const ${factor.stored.stored} *const ${name}_origin = ${name};
        % endif
    % endfor
% endif
</%def>

## What a tiled form starts with.
<%def name="declare(product, tiling, wide)">
${define_functions(product, wide)}
${walk.declare("Batch", product.batch_rank, ["a", "b", "out", "k"])}
#define TILE_M ${tiling.tile_m}
#define TILE_N ${tiling.tile_n}
#define TILE_K ${tiling.tile_k}
#define ITEM_M ${tiling.item_m}
#define ITEM_N ${tiling.item_n}

typedef struct {
    index_t m, n, k, k_per_part;
    index_t a_stride, a_k_stride;  // along m, and along k
    index_t b_stride, b_k_stride;  // along n, and along k
    index_t out_m_stride, out_n_stride;
    index_t m_tiles, m_multiplier, m_shift;
    index_t n_tiles, n_multiplier, n_shift;
} Sizes;
</%def>

<%def name="parameters(product)">
    ${common.takes_array("a", product.a.stored)}
    ${common.takes_array("b", product.b.stored)}
    ${common.takes_array("out", product.out, writes=True)}
    ${fused_parameters(product)}
% if product.window_rank:
    ${common.takes_struct("a_window", "Window")}
% endif
% if product.has_out_window:
    ${common.takes_struct("out_window", "Window")}
% endif
    ${common.takes_struct("batch", "Batch")}
    ${common.takes_struct("sizes", "Sizes")}
</%def>

## Moves `a`, `b` and `out` to the matrices that tile number `tile` belongs to. Needs the kernel's `parameters`.
## Declares the tile's first row `a_first`, its first column `b_first` and its `depth` along k, and on the way `band`,
## `member`, `a_at`, `b_at`, `out_at` and `k_at`.
<%def name="take_tile(product, tile)">
    ${prepare_fused(product)}
    const index_t band = quotient(${tile}, sizes.n_multiplier, sizes.n_shift);
    const index_t member = quotient(band, sizes.m_multiplier, sizes.m_shift);
    const index_t a_first = (band - member * sizes.m_tiles) * TILE_M;
    const index_t b_first = (${tile} - band * sizes.n_tiles) * TILE_N;
    ${walk.take_element("batch", "member", product.batch_rank, ["a", "b", "out", "k"])}
    const index_t depth = min(sizes.k_per_part, sizes.k - k_at);
    a = MOVED(${product.a.stored.stored}, a, a_offset + a_at);
    b = MOVED(${product.b.stored.stored}, b, b_offset + b_at);
    out = MOVED(${product.out.stored}, out, out_offset + out_at);
</%def>

## Stores `values`, which are neighbours in `row` from `column` on: as one vector where `out` allows that. Those past
## the edge of `out` are dropped. `row` and `column` name variables. Needs `take_tile`.
<%def name="store_run(product, row, column, values)">
<% count = len(values) %>
        if (${row} < sizes.m) {
            const index_t at = ${row} * sizes.out_m_stride + ${column} * sizes.out_n_stride;
% if count > 1 and product.out.dtype.kind != "c" and not product.atomic:
            if (sizes.out_n_stride == 1 && ${column} + ${count} <= sizes.n
                && (out_offset + out_at + at) % ${count} == 0)
                ${product.store_vector("out + at", values)};
            else
% endif
            {
% for value in values:
                if (${column} + ${loop.index} < sizes.n)
                    ${product.store("out", f"at + {loop.index} * sizes.out_n_stride", value)};
% endfor
            }
        }
</%def>
