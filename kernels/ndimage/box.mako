## The sum, minimum or maximum of a long run of neighbours along one axis, at a cost that its length does not affect.
##
## This is the method of van Herk, Gil and Werman. The axis is cut into blocks as long as the window, so a window is the
## end of one block and the start of the next. A work-item takes one block, in LANES adjacent lines. It keeps the totals
## of the ends in `ends`, and then goes along the starts. Nothing is subtracted, so no error or NaN outlives a window.
##
## The image is contiguous, with the axes (outer, axis, inner). `results.mako` describes the parameters.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="results" file="/ndimage/results.mako"/>
<%namespace name="neighbours" file="/ndimage/neighbours.mako"/>
<% compensates = combines == "sum" and term.value == "float" %>
${results.define(source, term, out, fused, wide)}
${neighbours.define_extension()}
#define LANES ${lanes}
#define FOR_LANES for (int lane = 0; lane < count; lane++)

typedef struct {
    index_t pieces, length, inner, taps, before, mode;
    Divisor pieces_across, blocks;
} Blocks;

<%common:kernel name="box_${combines}" group_size="${group_size}">
    ${common.takes_array("x", source)}
    ${results.parameters(term, out, fused)}
    ${common.takes_pointer("ends", term.value, writes=True, restrict=True)}
    ${common.takes_struct("box", "Blocks")}

    const index_t piece = get_global_id(0);
    if (piece >= box.pieces) return;
    const index_t block = OVER(piece, box.pieces_across), outer = OVER(block, box.blocks);
    const index_t channel = (piece - block * box.pieces_across.size) * LANES;
    const index_t line = outer * box.length * box.inner + channel;
    const index_t start = (block - outer * box.blocks.size) * box.taps, places = min(box.taps, box.length - start);
    const int count = ${"min(box.inner - channel, (index_t)LANES)" if lanes > 1 else 1};
    x += x_offset + line;
    term_t total[LANES];
% if compensates:
    term_t lost[LANES];  // by rounding
#define TOTAL (total[lane] + (IS_FINITE(lost[lane]) ? lost[lane] : 0))
% else:
#define TOTAL total[lane]
% endif

    ${reset()}
    for (index_t step = box.taps - 1; step >= 0; step--) {
        ${take("start - box.before + step")}
        if (step < places) FOR_LANES ends[line + (start + step) * box.inner + lane] = TOTAL;
    }
    ${reset()}
    for (index_t step = 0; step < places; step++) {
        FOR_LANES {
            const index_t at = line + (start + step) * box.inner + lane;
            const term_t end = ends[at];
% if combines == "sum":
            const term_t found = mean_of(end + TOTAL, divisor);
% else:
            const term_t found = BETTER_${combines}(end, TOTAL);
% endif
            ${results.store(out, fused, "at", "found")}
        }
        ${take("start - box.before + box.taps + step")}
    }
</%common:kernel>

<%def name="reset()">
    FOR_LANES total[lane] = ${0 if combines == "sum" else f"IDENTITY_{combines}"};
% if combines == "sum" and term.value == "float":
    FOR_LANES lost[lane] = 0;
% endif
</%def>

<%def name="take(place)">
        const index_t from = extended(${place}, box.length, box.mode);
        FOR_LANES {
            const term_t read = from < 0 ? cval : (term_t)${source.load("x", "from * box.inner + lane")};
            const term_t value = ${"SHRUNK(read, divisor)" if combines == "sum" else "read"};
% if combines != "sum":
            total[lane] = BETTER_${combines}(total[lane], value);
% else:
    % if term.value == "float":
            lost[lane] += (total[lane] - (total[lane] + value)) + value;
    % endif
            total[lane] += value;
% endif
        }
</%def>
