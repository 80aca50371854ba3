## How work-items cover an N-d space of strided operands; `clarrays/_primitives/walk.py` is the host's half.
##
## The space is cut into pieces of LANES elements along one axis, the lane axis, so that the index
## arithmetic is paid once a piece and a work-item has several loads in flight. The lanes of a piece lie
## 2^run_shift elements apart and its neighbours fill the gaps, so a GPU's accesses coalesce.

<%def name="lanes(count)">
#define LANES ${count}
#define FOR_LANES UNROLL for (int lane = 0; lane < LANES; lane++)
</%def>

<%def name="declare(type_name, rank, operands)">
typedef struct {
    index_t pieces;
    index_t lane_axis, lane_axis_size, run_shift;
    index_t size[${rank}], multiplier[${rank}], shift[${rank}];  // of each axis, counted in pieces
    index_t stride[${len(operands)}][${rank}];
    index_t lane_step[${len(operands)}];
} ${type_name};
</%def>

## Moves each operand's `<name>_at` on to the first lane of `piece`, and sets `live`, the number of its
## lanes that exist, if this walk has the lane axis. Without `lanes`, a piece is a single element.
<%def name="locate(walk, piece, rank, operands, lanes=True)">
    {
        index_t rest = ${piece}, coordinate;
% for axis in reversed(range(rank)):
        coordinate = rest;
    % if axis:
        rest = quotient(rest, ${walk}.multiplier[${axis}], ${walk}.shift[${axis}]);
        coordinate -= rest * ${walk}.size[${axis}];
    % endif
    % if lanes:
        if (${walk}.lane_axis == ${axis}) {
            coordinate += (coordinate >> ${walk}.run_shift << ${walk}.run_shift) * (LANES - 1);
            live = min(((${walk}.lane_axis_size - 1 - coordinate) >> ${walk}.run_shift) + 1, (index_t)LANES);
        }
    % endif
    % for name in operands:
        ${name}_at += coordinate * ${walk}.stride[${loop.index}][${axis}];
    % endfor
% endfor
    }
</%def>

## Declares `live`, and each operand's `<name>_at` and `<name>_step`, for one piece of `walk`.
<%def name="take_piece(rank, operands, piece='get_global_id(0)')">
    int live = 0;
% for name in operands:
    index_t ${name}_at = 0;
    const index_t ${name}_step = walk.lane_step[${loop.index}];
% endfor
    ${locate("walk", piece, rank, operands)}
</%def>

## Declares each operand's `<name>_at` for one element of a walk without lanes.
<%def name="take_element(walk, element, rank, operands)">
% for name in operands:
    index_t ${name}_at = 0;
% endfor
    ${locate(walk, element, rank, operands, lanes=False)}
</%def>

## Declares `<name>_lanes` and reads the live lanes into it.
<%def name="load(name, type)">
    ${type.value} ${name}_lanes[LANES];
% if serial:
    if (live == LANES && ${name}_step == 1)  // a CPU makes one vector load of this
        FOR_LANES ${name}_lanes[lane] = ${type.load(f"{name} + {name}_at", "lane")};
    else if (live > 0 && ${name}_step == 0)
        FOR_LANES ${name}_lanes[lane] = ${type.load(name, f"{name}_at")};
    else
% endif
    FOR_LANES ${name}_lanes[lane] = lane < live ? ${type.load(name, f"{name}_at + lane * {name}_step")} : ${type.zero};
</%def>

<%def name="store(name, type, value)">
% if serial:
    if (live == LANES && ${name}_step == 1)
        FOR_LANES ${type.store(f"{name} + {name}_at", "lane", value)};
    else
% endif
    FOR_LANES if (lane < live) ${type.store(name, f"{name}_at + lane * {name}_step", value)};
</%def>
