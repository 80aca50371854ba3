## How a pass of a transform reads and writes its elements. `Ends`, in `clarrays/_primitives/fft/passes.py`, lists the
## ways. An element is known by its line's offset, `at`, and by its number `e` along the whole transform.
##
## Every pass transforms forwards. An inverse conjugates what it reads and what it writes, by `signs`.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%namespace name="around" file="/codegen/fused.mako"/>

<%def name="declare()">
${common.prelude([real, *(fused.types if fused else ())], wide)}
% if fused:
${code.define_functions(fused.functions)}
    % if fused.outs:
${around.define_finishing(fused, target_type)}
    % endif
% endif
## The last three operands have no memory. They give a line's first `e` in the source and the target, and its `turn`.
${walk.declare("Lines", rank, ["source", "target", "read", "written", "turn"])}
typedef ${real.value} R;
typedef ${real.value}2 C;

typedef struct {
    index_t source_stride, target_stride;
    index_t read_step, written_step;  // of `e`, from one element of a line to the next
    index_t available, kept;          // the source is zero from this `e` on, and the target ends at that one
    index_t length;                   // of the complex transform, before any padding for Bluestein's method
    index_t turns_shift, halves_shift;
} Sizes;

typedef struct {
    R read, written, scale;
} Signs;

static inline C times(C x, C y) { return (C)(fma(x.x, y.x, -x.y * y.y), fma(x.x, y.y, x.y * y.x)); }
static inline C conjugate(C x) { return (C)(x.x, -x.y); }

// A root of unity, from a table with those for the low bits of its exponent, less one, and then those for the high.
static inline C root(__global const C *table, index_t shift, index_t exponent)
{
    const C high = table[((index_t)1 << shift) + (exponent >> shift)];
    return high + times(high, table[exponent & (((index_t)1 << shift) - 1)]);
}

// Twice an element of a real transform, from elements e and -e of the complex one of half its length. Or the reverse.
static inline C untangled(C own, C mirrored, C turn)
{
    const C odd = times(own - conjugate(mirrored), turn);
    return own + conjugate(mirrored) + (C)(odd.y, -odd.x);
}
</%def>

<%def name="parameters()">
    ${common.takes_array("source", source_type)}
    ${common.takes_array("target", target_type, writes=True)}
% if fused:
    ${around.parameters(fused)}
% endif
% for table in tables:
    ${common.takes_pointer(table, "C", restrict=True)}
% endfor
    ${common.takes_struct("lines", "Lines")}
    ${common.takes_struct("sizes", "Sizes")}
    ${common.takes_struct("signs", "Signs")}
</%def>

<%def name="prepare()">
% if fused:
    ${around.apply_offsets(fused)}
% endif
% if not (fused and fused.prologues[0]):
    source += source_offset;
% endif
% if not (fused and fused.outs):
    target += target_offset;
% endif
</%def>

## Declares the offsets of line `number`, `source_at` and the like, and whether it `exists`.
<%def name="take_line(number)">
    const bool exists = ${number} < lines.pieces;
    const index_t line = exists ? ${number} : lines.pieces - 1;
    ${walk.take_element("lines", "line", rank, ["source", "target", "read", "written", "turn"])}
</%def>

## The source's element, or zero beyond its end.
<%def name="fetch(e)"><%
    place = f"source_at + ({e}) * sizes.source_stride"
    computed = fused and fused.prologues[0]
    value = f"{computed.c_name}(source_offset + {place}{fused.c_arguments})" if computed else f"source[{place}]"
%>(${e} < sizes.available ? ${value} : ${source_type.zero})</%def>

## Declares `value`, which is element `index` of the line. Needs `take_line`.
<%def name="read(index)">
        const index_t e = read_at + (${index}) * sizes.read_step;
        C value = 0;
        if (${"e < sizes.length" if ends.chirps_first else "true"}) {
% if ends.reads == "real":
            value.x = ${fetch("e")};
% elif ends.reads == "pairs":
            value = (C)(${fetch("2 * e")}, ${fetch("2 * e + 1")});
% elif ends.reads == "complex":
            value = ${fetch("e")} * (C)(1, signs.read);
% elif ends.reads == "hermitian":
            const index_t nearer = min(e, sizes.length - e);
            value = ${fetch("nearer")};
            value.y = e == 0 ? 0 : value.y * (e == nearer ? signs.read : -signs.read);
% else:
    % if ends.reads == "half":
            C own = ${fetch("e")} * (C)(1, signs.read), mirrored = ${fetch("sizes.length - e")} * (C)(1, signs.read);
            if (e == 0) own.y = mirrored.y = 0;
    % else:
            const index_t place = e < sizes.length ? e : 0, other = place ? sizes.length - place : 0;
            const C own = ${fetch("place")}, mirrored = ${fetch("other")};
    % endif
            value = untangled(own, mirrored, root(halves, sizes.halves_shift, e));
% endif
% if ends.chirps_first:
            value = times(value, chirp[e]);
% endif
        }
</%def>

<%def name="put(e, value)">
% if fused and fused.outs:
<% place = f"target_at + ({e}) * sizes.target_stride" %>\
        ${around.store(fused, place, f"finished({place}, {value}{fused.c_arguments})")};
% else:
        target[target_at + (${e}) * sizes.target_stride] = ${value};
% endif
</%def>

## What the transform's element `e` is, given `value`, the last stage's. Bluestein's method multiplies by a table.
<%def name="finished(value, e)">\
% if ends.multiplies == "spectrum":
conjugate(times(${value}, spectrum[${e}]))\
% elif ends.multiplies == "chirp":
times(conjugate(${value}), chirp[min((index_t)(${e}), sizes.length - 1)])\
% else:
${value}\
% endif
</%def>

## Stores `value` as element `e`. For a real transform, `mirrored` is element -e. Needs `take_line`.
<%def name="write()">
% if ends.writes == "untangled":
        if (exists && e < sizes.length) {
            const C scales = (C)(1, signs.written) * signs.scale;
            ${put("e", "untangled(value, mirrored, root(halves, sizes.halves_shift, e)) * scales")}
            if (e == 0) ${put("sizes.length", "(C)(2 * (value.x - value.y), 0) * scales")}
        }
% else:
        if (exists && e < sizes.kept) {
            const C scaled = value * (C)(1, signs.written) * signs.scale;
    % if ends.writes == "pairs":
            ${put("2 * e", "scaled.x")}
            ${put("2 * e + 1", "scaled.y")}
    % else:
            ${put("e", "scaled.x" if ends.writes == "real" else "scaled")}
    % endif
        }
% endif
</%def>
