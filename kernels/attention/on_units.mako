## What attention's kernels for matrix units share. `matmul/slabs.mako` explains slabs, waves and lanes.
##
##   tiles  a `UnitTiles`
##
## A group *holds* HELD rows of one side, the queries or the keys, as fragments in registers: UNIT_M in each wave. It
## goes through the other side STEP rows at a time. Each step gives a tile of scores, and from those a slab of 16-bit
## `weights`, with which the step's rows of one array are added to the wave's `totals`. Where the registers
## cannot hold whole rows of those, all this is repeated for each COLUMNS of them.
##
## A hidden key's weight is zero, but zero times a NaN or an infinity is NaN. So such numbers are left out of that last
## product, and are added afterwards unless their weight is HIDDEN, a negative zero.
<%namespace name="attention" file="/attention/common.mako"/>
<%namespace name="slabs" file="/matmul/slabs.mako"/>
<%!
    def width_of(name):
        return "QK" if name in ("q", "k") else "V"

    def length_of(name):
        return "sizes.keys" if name in ("k", "v") else "sizes.queries"

    def index_of(name, row, column):
        strides = "gradient" if name == "g" else "sizes"
        return f"({row}) * {strides}.{name}_row + ({column}) * {strides}.{name}_column"

    def streams_of(tiles):
        """Each array that a step reads, with its slab's name, rows, depth and factor."""
        _, compared, summed = tiles.roles
        streams = [(name, (name, "STEP", f"{width_of(name)}_PADDED", tiles.factor(name))) for name in compared]
        return [*streams, (summed, ("summed", "COLUMNS", "STEP", tiles.factor(summed)._replace(runs_along_k=False)))]
%>

<%def name="declare(source, tiles)">
<% type = source.q.stored; is_half = type.suffix == "f16" %>
${slabs.declare(tiles.units, type)}
#define HELD ${tiles.held}
#define STEP ${tiles.step}
#define COLUMNS ${tiles.columns}
#define QK_PADDED ${source.qk_padded}
#define V_PADDED ${source.v_padded}
#define HIDDEN as_float(1u << 31)
#define EXPONENTS ${"0x7c007c00u" if is_half else "0x7f807f80u"}  // of two elements

// A lane's share of a tile with this many columns. `OWN` is one of its elements, at HELD_ROW(r) and TILE_COLUMN.
#define FOR_OWN(columns) FOR(j, (columns) / UNIT_N) FOR(c, LANE_COLUMNS)
#define OWN(tile) tile[0][j].each[r * LANE_COLUMNS + c]
#define HELD_ROW(r) (wave * UNIT_M + ROW(r))
#define TILE_COLUMN (j * UNIT_N + COLUMN(c))
#define FOR_COLUMNS(width) _Pragma("unroll 1") for (int first_column = 0; first_column < width; first_column += COLUMNS)

static inline void store_pair(__local ushort *target, float first, float second)
{
% if is_half:
    vstorea_half2_rte((float2)(first, second), 0, (__local half *)target);
% else:
    AS(uint, target) = to_bfloat16(first) | (uint)to_bfloat16(second) << 16;
% endif
}
</%def>

## Declares the group's local memory, and what `slabs.take_place` does.
<%def name="prepare(tiles)">
% for _, (name, rows, depth, _) in streams_of(tiles):
    SLAB(${name}_slab, ${rows}, ${depth});
% endfor
    SLAB(weights_slab, HELD, STEP);
    __local float shares[HELD][SHARERS];
    __local index_t spoilt_step;  // the start of the last step that had a number which is not finite
    ${slabs.take_place()}
    if (item == 0) spoilt_step = -1;
</%def>

## Declares `<name>_held`, the wave's fragments of the rows from `first` on. They pass through the weights' slab.
<%def name="hold(tiles, name, first)">
<% factor, width = tiles.factor(name), width_of(name) %>
    a_fragment ${name}_held[${width}_PADDED / 16];
    FOR(piece, (${width}_PADDED + STEP - 1) / STEP) {
        ${slabs.declare_fetched("weights", "HELD", "STEP", factor)}
        <%slabs:fetch name="weights" array="${name}" rows="HELD" depth="STEP" factor="${factor}">
                ${locate(name, f"{first} + row", "(index_t)piece * STEP + along")}
        </%slabs:fetch>
        ${slabs.stage("weights", "HELD", "STEP", factor)}
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR(i, STEP / 16) if (piece * STEP + i * 16 < ${width}_PADDED)
            ${name}_held[piece * STEP / 16 + i] = read_a(weights_slab + PLACE(HELD, wave * UNIT_M, i * 16), HELD, lane);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
</%def>

<%def name="locate(name, row, column)">
                const bool exists = (${row} < ${length_of(name)}) & (${column} < ${width_of(name)}_WIDTH);
                const index_t at = ${index_of(name, row, column)};
</%def>

## Goes through the steps, each of which starts at `first`, from `start` up to `end`. The caller's body finds the rows
## of the compared arrays in `<name>_slab`. It writes the weights, with which those of the summed one are then added.
## The C of `also_stage` may write more to local memory, for the body to read.
<%def name="for_steps(tiles, start, end, also_stage='')">
<% streams = streams_of(tiles) %>
% for _, slab in streams:
    ${slabs.declare_fetched(*slab)}
% endfor
    ${slabs.declare_totals("totals", "UNIT_M", "COLUMNS")}
    ${fetch_step(streams, start)}
    _Pragma("unroll 1") for (index_t first = ${start}; first < ${end}; first += STEP) {
        ${leave_out_spoilt()}
% for _, slab in streams:
        ${slabs.stage(*slab)}
% endfor
        ${also_stage}
        barrier(CLK_LOCAL_MEM_FENCE);
        ${fetch_step(streams, "first + STEP")}
        ${caller.body()}
        barrier(CLK_LOCAL_MEM_FENCE);
        ${slabs.multiply("totals", ("weights_slab", "HELD", "wave * UNIT_M", "UNIT_M"),
                         ("summed_slab", "COLUMNS", 0, "COLUMNS"), "STEP")}
        if (spoilt_step == first) {
            ${add_spoilt(tiles, tiles.roles.summed)}
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
</%def>

<%def name="fetch_step(streams, first)">
% for array, (name, rows, depth, factor) in streams:
        <%slabs:fetch name="${name}" array="${array}" rows="${rows}" depth="${depth}" factor="${factor}">
<% row, column = ("row", "along") if factor.runs_along_k else ("along", "first_column + row") %>
                ${locate(array, f"{first} + {row}", column)}
        </%slabs:fetch>
% endfor
</%def>

<%def name="leave_out_spoilt()">
        <%slabs:for_chunks rows="COLUMNS" depth="STEP" runs_along_k="${False}">
                // Adding one to a full exponent carries into the sign's place.
                const uint4 signs = ((summed_fetched[part] & EXPONENTS) + (0x80008000u - EXPONENTS)) & 0x80008000u;
                if (signs.x | signs.y | signs.z | signs.w) {
                    summed_fetched[part] &= ~((signs >> 15) * 0xffffu);
                    spoilt_step = first;
                }
        </%slabs:for_chunks>
</%def>

## It takes one column at a time, or the addresses of all would fill the registers.
<%def name="add_spoilt(tiles, name)">
            _Pragma("unroll 1") for (int own = 0; own < COLUMNS / SHARERS; own++) FOR(r, LANE_ROWS) {
                const int column = first_column + own / LANE_COLUMNS * UNIT_N + COLUMN(own % LANE_COLUMNS);
                const int count = column < ${width_of(name)}_WIDTH ? min((index_t)STEP, ${length_of(name)} - first) : 0;
                float sum = 0;
                _Pragma("unroll 1") for (int i = 0; i < count; i++) {
                    const float x = ${tiles.type.load(name, index_of(name, "first + i", "column"))};
                    const bool is_hidden = weights_slab[PLACE(HELD, HELD_ROW(r), i)] == as_uint(HIDDEN) >> 16;
                    sum += is_hidden || fabs(x) < INFINITY ? 0 : x;
                }
                FOR_OWN(COLUMNS) OWN(totals) += j * LANE_COLUMNS + c == own ? sum : 0;
            }
</%def>

## Declares `tile`, the products of the wave's rows of `held` with the step's rows of `other`.
<%def name="compare(tile, held, other)">
        ${slabs.declare_totals(tile, "UNIT_M", "STEP")}
        FOR(i, ${width_of(held)}_PADDED / 16) FOR(j, STEP / UNIT_N) {
            const b_fragment right = read_b(${other}_slab + PLACE(STEP, j * UNIT_N, i * 16), STEP, lane);
            MULTIPLY(${tile}[0][j], ${held}_held[i], right);
        }
</%def>

## Declares `scores`. The group has the rows of `held`, "q" or "k", from `held_first` on, and the steps stop at `end`.
<%def name="compute_scores(source, held)">
<% query, key = ("own", "other") if held == "q" else ("other", "own") %>
        ${compare("scores", held, "k" if held == "q" else "q")}
        FOR(r, LANE_ROWS) FOR_OWN(STEP) {
            OWN(scores) *= scale;
% if source.mask:
            const index_t own = min(held_first + (index_t)HELD_ROW(r), ${length_of(held)} - 1);
            const index_t other = min(first + (index_t)TILE_COLUMN, end - 1);
            const real bias = ${attention.bias(source, query, key)};
            OWN(scores) = bias == -INFINITY ? bias : OWN(scores) + bias;
% endif
        }
        if (first + STEP > end${" || (first + STEP > held_first && first < held_first + HELD)" * source.is_causal})
            FOR(r, LANE_ROWS) FOR_OWN(STEP) {
                const index_t own = held_first + HELD_ROW(r), other = first + TILE_COLUMN;
                if (other >= end${f" || {key} > {query}" * source.is_causal}) OWN(scores) = -INFINITY;
            }
</%def>

## Combines the array `values`, which has one for each of a lane's rows, with those of the lanes that share the row.
<%def name="across_rows(values, combine)">
#if SHARERS > 1
        FOR(r, LANE_ROWS) shares[HELD_ROW(r)][SHARER] = ${values}[r];
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR(r, LANE_ROWS) {
            ${values}[r] = shares[HELD_ROW(r)][0];
            FOR(i, SHARERS - 1) ${values}[r] = ${combine.format(f"{values}[r]", "shares[HELD_ROW(r)][i + 1]")};
        }
#endif
</%def>

## Writes row `r` of the lane's `scores`, times `factor`, to the weights' slab.
<%def name="write_weights(factor)">
            FOR_OWN(STEP) if (c % 2 == 0)
                store_pair(weights_slab + PLACE(HELD, HELD_ROW(r), TILE_COLUMN),
                           OWN(scores) * ${factor}, scores[0][j].each[r * LANE_COLUMNS + (c | 1)] * ${factor});
</%def>
