## What the kernels of `conv/` share. They read `a` through `a_window`, which `matmul/window.mako` describes.
##
##   product  see `matmul/common.mako`
##   width    the neighbouring channels that a work-item takes together
##   steps    for `a` and `b`, how far apart those channels lie: 1, or 0 where they share an element
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="matmul" file="/matmul/common.mako"/>

<%def name="declare(product, wide, lanes, width, operands)">
${matmul.define_functions(product, wide)}
${walk.declare("Pieces", product.batch_rank, operands)}
#define LANES ${lanes}
#define WIDTH ${width}
#define FOR_LANES UNROLL for (int lane = 0; lane < LANES; lane++)
#define FOR_CHANNELS UNROLL for (int channel = 0; channel < WIDTH; channel++)
</%def>

## Declares the array `into`, of type `type`, with a work-item's channels of `factor` from `pointer[at]` on.
<%def name="read(into, type, factor, step, pointer, at)">
                ${type.value} ${into}[WIDTH];
% if factor.width > 1:
                const ${type.vector(factor.width)} ${into}_vector = ${factor.load(pointer, f"({at})")};
    % for channel in range(factor.width):
                ${into}[${channel}] = ${into}_vector.s${channel};
    % endfor
% else:
                FOR_CHANNELS ${into}[channel] = ${factor.load(f"{pointer} + ({at})", "channel" if step else "0")};
% endif
</%def>
