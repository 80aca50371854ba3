## One pass of a transform on a CPU, by Stockham's method. A work-item takes LANES lines side by side, as vectors, and
## each stage goes from one private copy of them to another. `teams.mako` explains the parameters.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="io" file="/fft/ends.mako"/>
<%namespace name="butterflies" file="/fft/butterflies.mako"/>
${io.declare()}
#define LANES ${shape.lines}
#define LENGTH ${stages[0].radix * stages[0].butterflies}
typedef ${real.vector(shape.lines)} V;
${butterflies.define([stage.radix for stage in stages], "" if real.is_double else "f")}

typedef union {
    V all;
    R lanes[LANES];
} Part;

## Runs the caller's body for each line and each `index` in it, in the order that follows memory.
<%def name="for_elements(is_along)">
% if is_along:
    for (int lane = 0; lane < live; lane++) for (int index = 0; index < LENGTH; index++) {
% else:
    for (int index = 0; index < LENGTH; index++) for (int lane = 0; lane < live; lane++) {
% endif
% for operand in ["source", "target", "read", "written", "turn"]:
        const index_t ${operand}_at = ${operand}_lanes[lane];
% endfor
        ${caller.body()}
    }
</%def>

<%common:kernel name="${name}" group_size="${1}">
    ${io.parameters()}

    Part copies[2][LENGTH][2];
    index_t source_lanes[LANES], target_lanes[LANES], read_lanes[LANES], written_lanes[LANES], turn_lanes[LANES];
    ${io.prepare()}
    const int live = min((index_t)LANES, lines.pieces - (index_t)get_global_id(0) * LANES);
    for (int lane = 0; lane < live; lane++) {
        ${io.take_line("(index_t)get_global_id(0) * LANES + lane")}
% for operand in ["source", "target", "read", "written", "turn"]:
        ${operand}_lanes[lane] = ${operand}_at;
% endfor
    }
    if (live < LANES)  // stray denormals would slow the other lanes down
        for (int index = 0; index < LENGTH; index++) copies[0][index][0].all = copies[0][index][1].all = 0;
    <%self:for_elements is_along="${shape.reads_along}">
        ${io.read("index")}
        copies[0][index][0].lanes[lane] = value.x, copies[0][index][1].lanes[lane] = value.y;
    </%self:for_elements>
% for place, stage in enumerate(stages):
    for (int j = 0; j < ${stage.butterflies}; j++) {
        V re[${stage.radix}], im[${stage.radix}];
        UNROLL for (int r = 0; r < ${stage.radix}; r++) {
            const int index = j + r * ${stage.butterflies};
            re[r] = copies[${place % 2}][index][0].all, im[r] = copies[${place % 2}][index][1].all;
    % if stage.done > 1:
            if (r) {
                const C twiddle = twiddles[${stage.table} + (r - 1) * ${stage.done} + (uint)j % ${stage.done}];
                ROTATE(re[r], im[r], twiddle.x, twiddle.y)
            }
    % elif place:
            // The middle of Bluestein's method: a product of spectra, whose conjugate is transformed forwards again.
            ROTATE(re[r], im[r], spectrum[index].x, spectrum[index].y)
            im[r] = -im[r];
    % endif
        }
        dft${stage.radix}(re, im);
        UNROLL for (int r = 0; r < ${stage.radix}; r++) {
            const int index = ${stage.first_result("j")} + r * ${stage.done};
            copies[${1 - place % 2}][index][0].all = re[r], copies[${1 - place % 2}][index][1].all = im[r];
        }
    }
% endfor
#define LAST copies[${len(stages) % 2}]
#define RESULT(index) (C)(LAST[index][0].lanes[lane], LAST[index][1].lanes[lane])
    const bool exists = true;
    <%self:for_elements is_along="${shape.writes_along}">
        const index_t e = written_at + index * sizes.written_step;
        C value = ${io.finished("RESULT(index)", "e")};
% if "turns" in tables:
        value = times(value, root(turns, sizes.turns_shift, turn_at * index));
% elif ends.writes == "untangled":
        const int other = index > 0 && index < sizes.length ? sizes.length - index : 0;
        const C mirrored = ${io.finished("RESULT(other)", "other")};
% endif
        ${io.write()}
    </%self:for_elements>
</%common:kernel>
