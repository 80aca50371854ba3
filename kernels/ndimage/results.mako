## What the kernels of the filters share: their types, their parameters, and how they store a result.
##
## Parameters of those kernels: `wide`, `group_size`, `lanes`, and
##   combines           "sum", "min", "max", or "rank" for the value with `walk.wanted` others below it
##   source, term, out  the types of the image, of the arithmetic and of the result
##   fused              the maps that follow, or None
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%namespace name="around" file="/codegen/fused.mako"/>

<%def name="define(source, term, out, fused, wide)">
${common.prelude([source, term, out, *(fused.types if fused else ())], wide)}
% if fused and fused.outs:
${code.define_functions(fused.functions)}
${around.define_finishing(fused, out)}
% endif
typedef ${term.value} term_t;

static inline ${out.value} result_of(term_t x)
{
% if out.dtype.kind == "b":
    return (uchar)(int)x != 0;
% elif out.dtype.kind not in "iu" or term.dtype.kind != "f":
    return x;
% elif out.value == "ulong":
    return x < 0 ? (ulong)(long)x : (ulong)x;
% else:
    return (${"int" if out.dtype.itemsize < 4 or out.value == "int" else "long"})x;  // truncates, and then wraps
% endif
}

#define IS_FINITE(x) ((x) - (x) == 0)  // PoCL would not vectorise a loop that calls isfinite

% if term.value == "float":
// Terms are scaled down by a power of two, so that their sum overflows only if the result does. The largest float is a
// common mark for missing data.
#define SHRUNK(x, divisor) ((x) * as_float(0x7e000000 - (as_int(divisor) & 0x7f800000)))
static inline float mean_of(float shrunk, float divisor)
{
    const float halved = divisor == 1 ? 2 * shrunk : DIVIDE(shrunk, 2 * SHRUNK(divisor, divisor));
    const float size = halved < 0 ? -halved : halved;
    const bool is_rounded_up = (size > FLT_MAX / 2) & (size < FLT_MAX / 2 * (1 + 1e-6f));
    return is_rounded_up ? (halved < 0 ? -FLT_MAX : FLT_MAX) : 2 * halved;
}
% else:
#define SHRUNK(x, divisor) (x)
#define mean_of(total, divisor) ((divisor) == 1 ? (total) : (total) / (divisor))
% endif

// For a minimum or a maximum, in which a NaN wins.
<% kind, name = term.dtype.kind, term.value.upper().replace("SHORT", "SHRT") %>\
#define IDENTITY_min ${"INFINITY" if kind == "f" else f"{name}_MAX"}
#define IDENTITY_max ${"-INFINITY" if kind == "f" else f"{name}_MIN" if kind == "i" else "0"}
#define BETTER_min(best, x) (((x) < (best)) | ((x) != (x)) ? (x) : (best))
#define BETTER_max(best, x) (((x) > (best)) | ((x) != (x)) ? (x) : (best))
</%def>

## The parameters from the result on. Afterwards `out` and the fused arrays point to their first elements.
<%def name="parameters(term, out, fused)">
    ${common.takes_array("out", out, writes=True)}
% if fused and fused.outs:
    ${around.parameters(fused)}
    ${around.apply_offsets(fused)}
% else:
    out += out_offset;
% endif
    ${common.takes_scalar("cval", term.value)}
    ${common.takes_scalar("divisor", term.value)}
</%def>

<%def name="store(out, fused, position, value)">
% if fused and fused.outs:
        const Finished results = finished(${position}, result_of(${value})${fused.c_arguments});
        ${around.store(fused, position, "results")};
% else:
        ${out.store("out", position, f"result_of({value})")};
% endif
</%def>
