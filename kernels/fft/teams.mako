## One pass of a transform on a GPU, by Stockham's method. A team takes a line, and holds it in registers. Each stage
## does small transforms of one radix, and then the team exchanges its elements through local memory.
##
## Parameters: `rank` and `wide` for the walk over the lines, and
##   real, source_type, target_type   the types of a real part, and of the elements in memory
##   ends, tables, fused              see `ends.mako`: how it reads and writes, the tables that takes, any fused code
##   stages                           a `Stage` for each radix
##   shape                            a `Teams`: the work-items of a line, the lines of a group, and how they interleave
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="io" file="/fft/ends.mako"/>
<%namespace name="butterflies" file="/fft/butterflies.mako"/>
${io.declare()}
typedef R V;
${butterflies.define([stage.radix for stage in stages], "" if real.is_double else "f")}
#define TEAM ${shape.team}
#define LINES ${shape.lines}
#define PITCH ${shape.pitch}
<% registers = max(stage.turns(shape.team) * stage.radix for stage in stages) %>

## Declares which of the group's lines the work-item has, `own`, and its place in that line's team, `lane`. Neighbours
## take neighbouring elements of a line, or where lines lie side by side in memory, neighbouring lines.
<%def name="take_place(is_along)">
    const int own = get_local_id(0) ${"/ TEAM" if is_along else "% LINES"};
    const int lane = get_local_id(0) ${"% TEAM" if is_along else "/ LINES"};
</%def>

## Runs the caller's body for each butterfly `j` of the work-item. Its elements are in the registers from `first` on.
<%def name="for_butterflies(stage)">
    UNROLL for (int turn = 0; turn < ${stage.turns(shape.team)}; turn++) {
        const int j = lane + turn * TEAM, first = turn * ${stage.radix};
        if (${f"j < {stage.butterflies}" if stage.butterflies % shape.team else "true"}) {
            ${caller.body()}
        }
    }
</%def>

## Passes the elements from the butterflies of `stage` to those of `following`, in the arrays `into`. `stored` and
## `loaded` are C for the place of element `r` of butterfly `j`. If the two parts do not both fit, they go in turn.
<%def name="exchange(stage, stored, following, loaded, was_along, is_along, into='')">
% for parts in [("re", "im")] if shape.planes == 2 else [("re",), ("im",)]:
    {
        ${take_place(was_along)}
        <%self:for_butterflies stage="${stage}">
            UNROLL for (int r = 0; r < ${stage.radix}; r++) {
    % for plane, part in enumerate(parts):
                planes[${plane}][own * PITCH + ${stored}] = ${part}[first + r];
    % endfor
            }
        </%self:for_butterflies>
    }
    ## A pass that ends with `turns` may write over what it has read.
    barrier(CLK_LOCAL_MEM_FENCE${" | CLK_GLOBAL_MEM_FENCE" * ("turns" in tables)});
    {
        ${take_place(is_along)}
        <%self:for_butterflies stage="${following}">
            UNROLL for (int r = 0; r < ${following.radix}; r++) {
    % for plane, part in enumerate(parts):
                ${into}${part}[first + r] = planes[${plane}][own * PITCH + ${loaded}];
    % endfor
            }
        </%self:for_butterflies>
    }
    barrier(CLK_LOCAL_MEM_FENCE);
% endfor
</%def>

<%common:kernel name="${name}" group_size="${shape.team * shape.lines}">
    ${io.parameters()}

    __local R planes[${shape.planes}][LINES * PITCH];
    R re[${registers}], im[${registers}];
    ${io.prepare()}
    {
        ${take_place(shape.reads_along)}
        ${io.take_line("(index_t)get_group_id(0) * LINES + own")}
        <%self:for_butterflies stage="${stages[0]}">
            UNROLL for (int r = 0; r < ${stages[0].radix}; r++) {
                ${io.read(f"j + r * {stages[0].butterflies}")}
                re[first + r] = value.x, im[first + r] = value.y;
            }
        </%self:for_butterflies>
    }
<% is_along = shape.reads_along %>
% for place, stage in enumerate(stages):
    % if stage.done > 1:
<%
    before, was_along, is_along = stages[place - 1], is_along, shape.writes_along
    stored = f"{stage.padded(before.first_result('j'))} + r * {stage.padded_step(before.done)}"
    loaded = f"{stage.padded('j')} + r * {stage.padded_step(stage.butterflies)}"
%>
    ${exchange(before, stored, stage, loaded, was_along, is_along)}
    % endif
    {
        ${take_place(is_along)}
        <%self:for_butterflies stage="${stage}">
    % if stage.done > 1:
            UNROLL for (int r = 1; r < ${stage.radix}; r++) {
                const C twiddle = twiddles[${stage.table} + (r - 1) * ${stage.done} + (uint)j % ${stage.done}];
                ROTATE(re[first + r], im[first + r], twiddle.x, twiddle.y)
            }
    % elif place:
            // The middle of Bluestein's method: a product of spectra, whose conjugate is transformed forwards again.
            UNROLL for (int r = 0; r < ${stage.radix}; r++) {
                const C factor = spectrum[j + r * ${stage.butterflies}];
                ROTATE(re[first + r], im[first + r], factor.x, factor.y)
                im[first + r] = -im[first + r];
            }
    % endif
            dft${stage.radix}(re + first, im + first);
        </%self:for_butterflies>
    }
% endfor
<% last = stages[-1]; index = f"(j + r * {last.butterflies})" %>
% if ends.writes == "untangled":
<% mirror = f"({index} > 0 && {index} < sizes.length ? sizes.length - {index} : 0)" %>
    R mirrored_re[${registers}], mirrored_im[${registers}];
    ${exchange(last, index, last, mirror, is_along, is_along, "mirrored_")}
% endif
    ${take_place(is_along)}
    ${io.take_line("(index_t)get_group_id(0) * LINES + own")}
    <%self:for_butterflies stage="${last}">
% if "turns" in tables:
            // Each element's root is a product of two, as a scattered read for each would take longer than the pass.
            C fine[4], coarse;
            UNROLL for (int r = 1; r < ${min(4, last.radix)}; r++)
                fine[r] = root(turns, sizes.turns_shift, turn_at * r * ${last.butterflies});
% endif
            UNROLL for (int r = 0; r < ${last.radix}; r++) {
                const index_t e = written_at + ${index} * sizes.written_step;
                C value = ${io.finished("(C)(re[first + r], im[first + r])", "e")};
% if "turns" in tables:
                if (r % 4 == 0) coarse = root(turns, sizes.turns_shift, turn_at * ${index});
                value = times(value, r % 4 ? times(coarse, fine[r % 4]) : coarse);
% elif ends.writes == "untangled":
                const C mirrored = ${io.finished("(C)(mirrored_re[first + r], mirrored_im[first + r])", mirror)};
% endif
                ${io.write()}
            }
    </%self:for_butterflies>
</%common:kernel>
