## How work-items cover an N-d space of strided operands; `clarrays/_codegen/walk.py` is the host's half.
##
## The space is cut into pieces of LANES elements along one axis, the lane axis, so that the index
## arithmetic is paid once a piece and a work-item has several loads in flight. The lanes of a piece lie
## 2^run_shift elements apart and its neighbours fill the gaps, so a GPU's accesses coalesce.
##
## Templates take the number of lanes as the render parameter `lanes`, and the number of axes as `rank`. `operands` is a
## list of names, in the order of the host's strides. These C names are shared by the defs here and all that use them:
##
##   LANES         the lanes of a whole piece
##   live          how many lanes of this piece exist. They are the first ones, and it is zero or less if none do
##   lane          the counter of the FOR_ loops
##   <name>        an operand's pointer, to its first element
##   <name>_at     how far the piece's first lane lies from there, in elements
##   <name>_step   how far each lane lies from the one before
##   <name>_lanes  a private array, with a value for each lane
<%namespace name="common" file="/codegen/common.mako"/>

## Defines LANES and the loops over `lane`. FOR_LIVE needs `live`. On a GPU it runs over the other lanes too, so its
## body must be harmless for them.
<%def name="lanes(count)">
#define LANES ${count}
% if serial:
// Left as loops, these become vector instructions. Unrolled, they stay scalar.
#define FOR_FIRST(count) _Pragma("clang loop unroll(disable) vectorize(enable) interleave_count(1)") \
    for (int lane = 0; lane < (count); lane++)
#define FOR_LIVE FOR_FIRST(live)
#define FOR_VECTORS(width) for (int part = 0; part * (width) < live; part++)
% else:
#define FOR_FIRST(count) UNROLL for (int lane = 0; lane < (count); lane++)
#define FOR_LIVE FOR_FIRST(LANES)  // a few wasted lanes cost less than branches
% endif
#define FOR_LANES FOR_FIRST(LANES)
</%def>

## Defines the struct of a walk, which the host fills and a kernel takes by value.
<%def name="declare(type_name, rank, operands)">
typedef struct {
    index_t pieces;
    index_t lane_axis, lane_axis_size, run_shift;
    index_t size[${rank}], multiplier[${rank}], shift[${rank}];  // of each axis, counted in pieces
    index_t stride[${len(operands)} * ${rank}];  // flat, as Mesa miscounts the size of nested arrays
    index_t lane_step[${len(operands)}];
} ${type_name};
${common.struct_holds(type_name, 4 + 3 * rank + len(operands) * (rank + 1))}
</%def>

## Moves each operand's `<name>_at` on to the first lane of `piece`, and sets `live`. The caller declares both, and
## `walk` names the struct. Without `lanes`, a piece is a single element and `live` is left alone.
<%def name="locate(walk, piece, rank, operands, lanes=True)">
    {
        index_t rest = ${piece}, coordinate${", on_lane_axis = 0" if lanes else ""};
% for axis in reversed(range(rank)):
        coordinate = rest;
    % if axis:
        rest = quotient(rest, ${walk}.multiplier[${axis}], ${walk}.shift[${axis}]);
        coordinate -= rest * ${walk}.size[${axis}];
    % endif
    % if lanes:
        on_lane_axis = ${f"{walk}.lane_axis == {axis} ? coordinate : on_lane_axis" if rank > 1 else "coordinate"};
    % endif
    % for name in operands:
        ${name}_at += coordinate * ${walk}.stride[${loop.index * rank + axis}];
    % endfor
% endfor
% if lanes:
        // Each earlier run along the lane axis stands for LANES runs of elements.
        const index_t skipped = (on_lane_axis >> ${walk}.run_shift) * (LANES - 1);
        live = min(((${walk}.lane_axis_size - 1 - on_lane_axis) >> ${walk}.run_shift) + 1 - skipped, (index_t)LANES);
    % for name in operands:
        ${name}_at += skipped * ${walk}.lane_step[${loop.index}];
    % endfor
% endif
    }
</%def>

## Declares `live`, and each operand's `<name>_at` and `<name>_step`, for one piece of the struct `walk`.
<%def name="take_piece(walk, piece, rank, operands)">
    int live = 0;
% for name in operands:
    index_t ${name}_at = 0;
    const index_t ${name}_step = ${walk}.lane_step[${loop.index}];
% endfor
    ${locate(walk, piece, rank, operands)}
</%def>

## Declares each operand's `<name>_at` for one element of a walk without lanes.
<%def name="take_element(walk, element, rank, operands)">
% for name in operands:
    index_t ${name}_at = 0;
% endfor
    ${locate(walk, element, rank, operands, lanes=False)}
</%def>

## Declares `<name>_lanes` and reads a piece's live lanes into it.
## Needs `live`, `<name>`, `<name>_at` and `<name>_step`.
<%def name="load(name, type)">
    ${type.value} ${name}_lanes[LANES];
    if (live > 0) {
        __global const ${type.stored} *next = MOVED(${type.stored}, ${name}, ${name}_at);
% if serial:
        if (${name}_step == 1)
            FOR_LIVE ${name}_lanes[lane] = ${type.load("next", "lane")};
        else if (${name}_step == 0)
            FOR_LIVE ${name}_lanes[lane] = ${type.load("next", "0")};
        else
            for (long lane = 0; lane < live; lane++) ${name}_lanes[lane] = ${type.load("next", f"lane * {name}_step")};
    }
% else:
        FOR_LANES {  // the other lanes repeat the last, which is cheaper than a guard on each load
            ${name}_lanes[lane] = ${type.load("next", "0")};
            next = MOVED(${type.stored}, next, lane + 1 < live ? ${name}_step : 0);
        }
    } else
        FOR_LANES ${name}_lanes[lane] = ${type.zero};
% endif
</%def>

## Writes `value`, an expression in `lane`, to a piece's live lanes. Needs what `load` does.
<%def name="store(name, type, value)">
    {
        __global ${type.stored} *first = MOVED(${type.stored}, ${name}, ${name}_at);
% if serial:
        if (${name}_step == 1)
            FOR_LIVE ${type.store("first", "lane", value)};
        else
            for (long lane = 0; lane < live; lane++) ${type.store("first", f"lane * {name}_step", value)};
% else:
        if (live == LANES)
            FOR_LANES ${type.store("first", f"lane * {name}_step", value)};
        else
            FOR_LANES if (lane < live) ${type.store("first", f"lane * {name}_step", value)};
% endif
    }
</%def>
