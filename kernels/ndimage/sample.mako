## Evaluates a spline at the points of a piece, one after the other, or lists the terms of that sum for its transpose.
##
## In the walk, `point` and `index<n>` have no memory: they count the points, and along the axes that the matrix takes.
##
## Parameters: `wide`, `group_size`, `lanes`, and
##   rank         of the walk
##   polynomials  for each axis of the image, those of the taps' weights
##   derivatives  for each axis, how often the spline is differentiated along it
##   fixed        the axes whose coordinate is the same for all of a piece
##   geometry     the types of the offset, and of the matrix and the origin if there are any
##   columns      of the matrix. With an origin it is diagonal, and only that is stored
##   arithmetic   the kind of `coordinates.mako`
##   modes        all of them. A kernel serves any, but only with `has_border` does a tap outside read `cval`
##   image, total, out  the types of the pixels, their sum and the result
##   emulates     the sum is in emulated float64, so `total` is a ulong with its bits
##   reads_bits, writes_bits  the pixels, or the results, are such bits too
##   lists        it is the transpose's kernel, and `image` is the type of the result's gradient
##   fused        any `Fused` that takes the result
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
<%namespace name="around" file="/codegen/fused.mako"/>
<%namespace name="float64" file="/ndimage/float64.mako"/>
<%namespace name="coordinates" file="/ndimage/coordinates.mako"/>
<%namespace name="taps" file="/ndimage/spline_taps.mako"/>
<%!
    from clarrays._codegen.c_types import CType
    from clarrays._core.dtypes import FLOAT64

    MOST_UNROLLED_TAPS, MOST_UNROLLED_EMULATED_TAPS = 64, 6
%>
<%
    axes = range(len(polynomials))
    parameters = dict(zip(["offset", "matrix", "origin"], geometry))
    indices = [f"index{column}" for column in range(columns)]
    operands = ["image", "gradient" if lists else "point", *parameters, *indices]
    doubles = [CType(FLOAT64)] * (arithmetic == "double")
%>
${common.prelude([image, total, out, *doubles, *(fused.types if fused else [])], wide)}
% if fused:
${code.define_functions(fused.functions)}
${around.define_finishing(fused, out)}
% endif
% if arithmetic == "emulated":
${float64.define()}
${float64.define_clipped(out) if emulates else ""}
% endif
${float64.define_real(real())}
${coordinates.define(arithmetic, real())}
${taps.define(modes, len(polynomials[0]) - 1, arithmetic)}
${walk.declare("Points", rank, operands)}
#define LANES ${lanes}
#define FOR_TAPS(tap) UNROLL for (int tap = 0; tap < TAPS; tap++)

typedef struct {
    index_t mode, margin;
    index_t size[${len(axes)}], stride[${len(axes)}];
    index_t ${", ".join(f"{name}_row" for name in parameters)}, matrix_column;  // strides
} Space;
${common.struct_holds("Space", 3 + 2 * len(axes) + len(parameters))}

% if lists:
## Takes `count` points from `first` on. Each tap has a row of `count` in `targets` and `terms`.
<%common:kernel name="list_taps" group_size="${group_size}">
    ${common.takes_array("gradient", image)}
    ${takes_geometry(parameters)}
    ${common.takes_pointer("targets", "index_t", writes=True)}
    ${common.takes_pointer("terms", total.stored, writes=True)}
    ${common.takes_integer("first")}
    ${common.takes_integer("count")}
    ${common.takes_integer("nowhere")}

    if (get_global_id(0) >= count) return;
    const bool exists = first + get_global_id(0) < points.pieces;
    const index_t point = exists ? first + get_global_id(0) : 0;
    ${walk.take_element("points", "point", rank, operands)}
    ${find_places(parameters, axes)}
    ${take_taps(axes)}
    const Real given = ${image.load("gradient", "gradient_offset + gradient_at")};
    long entry = get_global_id(0);
    % for axis in axes:
    ${for_taps(axis)}
    % endfor
    {
        const bool counts = exists && ${has_value()}${f" && {is_inside()}" * has_border};
        targets[entry] = counts ? ${address()} : nowhere;
        terms[entry] = ${weighted("given")};
        entry += count;
    }
</%common:kernel>
% else:
<%common:kernel name="sample_spline" group_size="${group_size}">
    ${common.takes_array("image", image)}
    ${takes_geometry(parameters)}
    % if fused:
    ${around.parameters(fused)}
    % else:
    ${common.takes_array("out", out, writes=True)}
    % endif
    ${common.takes_scalar("cval", total.value)}

    if (get_global_id(0) >= points.pieces) return;
    ${walk.take_piece("points", "get_global_id(0)", rank, operands)}
    if (live <= 0) return;
    image += image_offset;
    % if fused:
    ${around.apply_offsets(fused)}
    % endif
    ${find_places(parameters, fixed)}
    ${take_taps(fixed)}
    for (int lane = 0; lane < live; lane++) {
        ${sample_one(parameters, [axis for axis in axes if axis not in fixed])}
    % for name in operands:
        ${name}_at += ${name}_step;
    % endfor
    }
</%common:kernel>
% endif

<%def name="sample_one(parameters, moving)">
<% axes, order = range(len(polynomials)), len(polynomials[0]) - 1 %>
    ${find_places(parameters, moving)}
    ${"Real" if emulates else total.value} total = ${"0" if any(derivatives) else constant_value()};
    if (${has_value()}) {
        ${take_taps(moving)}
    % if order == 0:
        const int ${", ".join(f"tap{axis} = 0" for axis in axes)};
        total = ${pixel()};
    % elif order == 1 and out.dtype.kind in "biu":
        // Ties are common here, and only SciPy's order of operations rounds them as SciPy does.
        total = REAL(0);
        % for axis in axes:
        ${for_taps(axis)}
        % endfor
            total = ADD(total, ${weighted(capture(pixel))});
    % else:
        ${sum_along(0)}
        total = sum0;
    % endif
    }
    % if writes_bits:
    const ulong result = bits_of(total);
    % elif emulates and out.dtype.kind == "b":
    const uchar result = clipped(negated_if(total.digits < 0, total)) != 0;
    % elif emulates:
    const ${out.value} result = clipped(plus(total, rounded(total.digits > 0 ? 1 : -1, -1)));
    % elif out.dtype.kind == "b" and out != total:
    const uchar result = total >= 1 || total <= -1;
    % elif out.dtype.kind in "iu" and out != total:
    const ${out.value} result = convert_${out.value}_sat(total + (total > 0 ? 0.5f : -0.5f));
    % else:
    const ${out.value} result = total;
    % endif
    % if fused:
    ${around.store(fused, "point_at", f"finished(point_at, result{fused.c_arguments})")};
    % else:
    ${out.store("out", "out_offset + point_at", "result")};
    % endif
</%def>

<%def name="takes_geometry(parameters)">
% for name, type in parameters.items():
    ${common.takes_array(name, type)}
% endfor
    ${common.takes_struct("points", "Points")}
    ${common.takes_struct("space", "Space")}
</%def>

## Declares `place<axis>` for these axes.
<%def name="find_places(parameters, axes)">
<%
    def entry(name, row, column=0):
        index = f"{name}_offset + {name}_at + {row} * space.{name}_row + {column} * space.matrix_column"
        return capture(coordinates.load, arithmetic, parameters[name], name, index)
%>
% for axis in axes:
<% c = f"coordinate{axis}" %>\
    Coordinate ${c} = ${entry("offset", axis)};
    % if "origin" in parameters:
    ${c} = plus(${c}, times(plus(of_integer(index${axis}_at), ${entry("origin", axis)}), ${entry("matrix", axis)}));
    % else:
        % for column in range(columns):
    ${c} = plus(${c}, times(of_integer(index${column}_at), ${entry("matrix", axis, column)}));
        % endfor
    % endif
    const Place place${axis} = place_of(${c}, space.size[${axis}], space.margin, space.mode);
% endfor
</%def>

<%def name="has_value()" filter="trim">
${" && ".join(f"place{axis}.direction != 0" for axis in range(len(polynomials)))}
</%def>

<%def name="take_taps(axes)">
% for axis in axes:
    ${taps.take(axis, polynomials[axis], derivatives[axis], real())}
% endfor
</%def>

<%def name="for_taps(axis)" filter="trim">
<%
    count = len(polynomials[0]) ** (len(polynomials) - axis)
    is_unrolled = count <= (MOST_UNROLLED_EMULATED_TAPS if emulates else MOST_UNROLLED_TAPS)
%>
${"UNROLL " * is_unrolled}for (int tap${axis} = 0; tap${axis} < TAPS; tap${axis}++)
</%def>

## Declares `sum<axis>`, the sum over the taps of this axis and those after it.
<%def name="sum_along(axis)">
        Real sum${axis} = REAL(0);
        ${for_taps(axis)} {
% if axis + 1 < len(polynomials):
            ${sum_along(axis + 1)}
            sum${axis} = MULTIPLY_ADD(sum${axis + 1}, weight${axis}[tap${axis}], sum${axis});
% else:
            sum${axis} = MULTIPLY_ADD(${pixel()}, weight${axis}[tap${axis}], sum${axis});
% endif
        }
</%def>

## These give the C for the taps `tap0`, `tap1` and so on.
<%def name="address()" buffered="True" filter="trim">
image_at${"".join(f" + at{axis}[tap{axis}]" for axis in range(len(polynomials)))}
</%def>

<%def name="weighted(value)" buffered="True" filter="trim">
${"MULTIPLY(" * len(polynomials)}${value}${"".join(f", weight{axis}[tap{axis}])" for axis in range(len(polynomials)))}
</%def>

<%def name="is_inside()" buffered="True" filter="trim">
${" && ".join(f"inside{axis}[tap{axis}]" for axis in range(len(polynomials)))}
</%def>

<%def name="pixel()" filter="trim">
<%
    loaded = image.load("image", address())
    value = capture(float64.of, image, loaded, reads_bits) if emulates else f"({total.value}){loaded}"
%>
${f"({is_inside()} ? {value} : {constant_value()})" if has_border else value}
</%def>

<%def name="constant_value()" buffered="True" filter="trim">
${"of_bits(cval)" if emulates else "cval"}
</%def>

<%def name="real()" buffered="True" filter="trim">
${"Double" if emulates else "double" if total.is_double else "float"}
</%def>
