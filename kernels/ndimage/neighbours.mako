## The walk over each element's neighbours, on which all filters stand.
##
## The image `x` is contiguous, with the axes (outer, *window's axes, inner). A tap is one neighbour, and `shifts` has a
## row for each, with its distance along the window's axes. A work-item takes LANES elements, all from one set: a part
## of the image that has the same weights. On a CPU they are adjacent, and lie in one row: the last two axes.
##
## The template that uses this defines `value_t`, and `value_of`, which makes one from a loaded element.
<%namespace name="common" file="/codegen/common.mako"/>

<%def name="define_extension()">
enum { CONSTANT, NEAREST, WRAP, REFLECT, MIRROR };  // as in `boundaries.py`

typedef struct {
    index_t size, multiplier, shift;
} Divisor;
#define OVER(n, divisor) quotient(n, (divisor).multiplier, (divisor).shift)

// The place in an axis that supplies the value at `place`, or -1 for the constant.
static inline index_t extended(index_t place, index_t size, index_t mode)
{
    if (place >= 0 && place < size) return place;
    if (mode == CONSTANT) return -1;
    if (mode == NEAREST || size == 1) return place < 0 ? 0 : size - 1;
    const index_t period = mode == WRAP ? size : mode == REFLECT ? 2 * size : 2 * size - 2;
    place += place < 0 ? period : 0;
    if (place < 0 || place >= period) place = (place % period + period) % period;
    return place < size ? place : period - place - (mode == REFLECT);
}
</%def>

<%def name="define(rank, lanes)">
#define RANK ${rank}
#define LANES ${lanes}
${define_extension()}
typedef struct {
    index_t pieces, set_size, taps, mode;
    index_t singles, skips_zeros, wanted;  // for the filter's own use
    Divisor pieces_together;  // in a row on a CPU, and in a set on a GPU
    Divisor inner, axes[RANK];
    index_t stride[RANK], before[RANK], after[RANK];
} Walk;
${common.struct_holds("Walk", 13 + 6 * rank)}
#define FOR_AXES UNROLL for (int axis = RANK - 1; axis >= 0; axis--)

% if serial:
#define HALO 512
// Whole vectors leave no scalar loop at the end. The lanes beyond `count` are not stored.
#define BLOCK ((int)(128 / sizeof(value_t)))
#define FOR_LANES for (int lane = 0; lane < busy_lanes; lane++)
#define FOR_RESULTS for (int lane = 0; lane < count; lane++)
#define POSITION (first + lane)
% else:
#define FOR_LANES UNROLL for (int lane = 0; lane < LANES; lane++)
#define FOR_RESULTS FOR_LANES if (first + lane * GROUP_SIZE < end)
#define POSITION (first + lane * GROUP_SIZE)
% endif
</%def>

## For a CPU. Comes after `value_of`.
<%def name="define_read_line(type)">
// Reads `length` values from `start` on, of a row that is extended at both ends.
static __attribute__((noinline)) void read_line(
    value_t *restrict line, __global const ${type.stored} *restrict row, index_t start, int length,
    index_t columns, index_t inner, index_t mode, value_t constant_value)
{
    for (int done = 0; done < length;) {
        index_t from = start + done, stretch = columns * inner - from;
        if (from < 0 || stretch <= 0) {
            const index_t column = inner == 1 ? from : (from - (from < 0 ? inner - 1 : 0)) / inner;
            const index_t channel = from - column * inner, source = extended(column, columns, mode);
            from = source < 0 ? -1 : source * inner + channel;
            stretch = inner - channel;
        }
        const int count = min(stretch, (index_t)(length - done));
        value_t *to = line + done;
        if (from < 0)
            for (int i = 0; i < count; i++) to[i] = constant_value;
        else
            for (int i = 0; i < count; i++) to[i] = value_of(${type.load("row + from", "i")});
        done += count;
    }
}
</%def>

## Finds the work-item's elements, and their `set`. It needs `walk`.
<%def name="take_piece()">
% if serial:
    const index_t piece = get_global_id(0);
    if (piece >= walk.pieces) return;
    const index_t row = OVER(piece, walk.pieces_together), row_size = walk.axes[RANK - 1].size * walk.inner.size;
    const index_t start = (piece - row * walk.pieces_together.size) * LANES, first = row * row_size + start;
    const index_t set = first / walk.set_size;
    const int count = min(row_size - start, (index_t)LANES), busy_lanes = (count + BLOCK - 1) / BLOCK * BLOCK;
    index_t place[RANK], rest = row;
    for (int axis = RANK - 2; axis >= 0; axis--) {
        const index_t above = OVER(rest, walk.axes[axis]);
        place[axis] = rest - above * walk.axes[axis].size;
        rest = above;
    }
    // If the window's width fits into the line, all the taps in one of its rows share that.
    const index_t lead = walk.before[RANK - 1] * walk.inner.size;
    const index_t halo = lead + walk.after[RANK - 1] * walk.inner.size;
    const bool shares_lines = halo <= HALO;
    value_t line[LANES + HALO];
    index_t row_in_line = -2;
    for (int i = count; i < busy_lanes; i++) line[i + (shares_lines ? halo : 0)] = 0;
% else:
    const index_t piece = get_group_id(0);
    if (piece >= walk.pieces) return;
    const index_t set = OVER(piece, walk.pieces_together), end = (set + 1) * walk.set_size;
    const index_t first =
        set * walk.set_size + (piece - set * walk.pieces_together.size) * (LANES * GROUP_SIZE) + get_local_id(0);
    index_t centre[LANES], place[LANES][RANK];
    bool is_interior = true;  // no window crosses an edge
    FOR_LANES {
        centre[lane] = min(POSITION, end - 1);
        index_t rest = OVER(centre[lane], walk.inner);
        FOR_AXES {
            const index_t above = OVER(rest, walk.axes[axis]), own = rest - above * walk.axes[axis].size;
            is_interior &= own >= walk.before[axis] && own + walk.after[axis] < walk.axes[axis].size;
            place[lane][axis] = own;
            rest = above;
        }
    }
% endif
</%def>

## Runs the caller's body for each `lane`, with its neighbour `tap` as `value`. It needs `x`, `shifts` and `outside`.
<%def name="each_value(type, tap)">
    {
        __global const int *shift = shifts + (${tap}) * RANK;
% if serial:
        index_t source_row = first - start;
        for (int axis = 0; axis < RANK - 1 && source_row >= 0; axis++) {
            const index_t source = extended(place[axis] + shift[axis], walk.axes[axis].size, walk.mode);
            source_row = source < 0 ? -1 : source_row + (source - place[axis]) * walk.stride[axis];
        }
        const index_t along = shift[RANK - 1] * walk.inner.size;
        if (!shares_lines || source_row != row_in_line) {
            const int length = count + (shares_lines ? halo : 0);
            if (source_row < 0)
                for (int i = 0; i < length; i++) line[i] = outside;
            else
                read_line(line, x + source_row, start + (shares_lines ? -lead : along), length,
                          walk.axes[RANK - 1].size, walk.inner.size, walk.mode, outside);
            row_in_line = source_row;
        }
        const value_t *values = line + (shares_lines ? lead + along : 0);
        FOR_LANES {
            const value_t value = values[lane];
            ${caller.body()}
        }
% else:
        value_t values[LANES];
        if (is_interior) {
            index_t distance = 0;
            FOR_AXES distance += shift[axis] * walk.stride[axis];
            FOR_LANES values[lane] = value_of(${type.load("x", "centre[lane] + distance")});
        } else {
            FOR_LANES {
                const index_t at = neighbour(&walk, centre[lane], place[lane], shift);
                values[lane] = at < 0 ? outside : value_of(${type.load("x", "at")});
            }
        }
        FOR_LANES {
            const value_t value = values[lane];
            ${caller.body()}
        }
% endif
    }
</%def>

## For a GPU.
<%def name="define_neighbour()">
// Where a tap's value lies in the image, or -1 for the constant.
static inline index_t neighbour(const Walk *walk, index_t at, const index_t *place, __global const int *shift)
{
    bool is_outside = false;
    FOR_AXES {
        const index_t source = extended(place[axis] + shift[axis], walk->axes[axis].size, walk->mode);
        is_outside |= source < 0;
        at += (source - place[axis]) * walk->stride[axis];
    }
    return is_outside ? -1 : at;
}
</%def>
