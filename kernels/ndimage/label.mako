## Numbers the connected regions of a stack of boolean images, in the order of their first pixels.
##
## Each row is packed into words of 32 pixels, and a work-item takes a word (on a CPU, a stretch of them). A *run* is
## a stretch of true pixels in a row, and the runs are numbered in the order of memory. Those that touch are joined in
## a union-find forest. The kernels run in the order below, and the host makes a running sum of each `counts`.
##
## Parameters: `group_size`, and
##   words_each  that a work-item takes
##   painters    the work-items that share a word when the labels are written
##   row_axes    the count of axes before the last, without that of the stack
##   joins_row   whether a pixel joins those beside it in its row. If not, each is a run
##   neighbours  for each earlier row that a pixel may join: the step to it along each of those axes, and then whether
##               it joins the pixel there that is one to the left, in line, and one to the right
<%namespace name="common" file="/codegen/common.mako"/>
${common.prelude([], False)}

typedef struct { index_t length, multiplier, shift; } Extent;
typedef struct {
    index_t words, width;
    index_t slab, reach;  // for a CPU: the words in a slab of whole rows, and the most between two that touch
    Extent row, image;  // in words
    Extent axes[${max(row_axes, 1)}];
} Grid;
${common.struct_holds("Grid", 10 + 3 * max(row_axes, 1))}

#define DIVIDED(n, extent) quotient(n, (extent).multiplier, (extent).shift)
#define FOR_WORDS(item) \
    for (index_t word = (item) * ${words_each}, end = min(word + ${words_each}, grid.words); word < end; word++)
#define FOR_RUNS for (int run = total_before(run_ends, word), last = run_ends[word]; run < last; run++)

// All the runs that begin in the work-item's words.
#define FOR_STRETCH \
    const index_t first_word = get_global_id(0) * ${words_each}; \
    if (first_word >= grid.words) return; \
    const int first_run = total_before(run_ends, first_word); \
    for (int run = first_run, last = run_ends[min(first_word + ${words_each}, grid.words) - 1]; run < last; run++)

static inline int total_before(__global const int *ends, index_t word)
{
    return word > 0 ? ends[word - 1] : 0;
}

// The run of the pixel at the highest bit of `up_to`, which is also set in all lower bits. The run may have begun in
// an earlier word.
static inline int run_at(__global const uint *starts, __global const int *run_ends, index_t word, uint up_to)
{
    return run_ends[word] - 1 - popcount(starts[word] & ~up_to);
}

static inline uint bits_of_16(__global const uchar *pixels)
{
    const uchar16 weights = (uchar16)(1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128);
    const uchar16 own = as_uchar16(vload16(0, pixels) != (uchar16)0) & weights;
    const uchar8 pairs = own.even | own.odd;
    const uchar4 fours = pairs.even | pairs.odd;
    return fours.s0 | fours.s1 | (uint)(fours.s2 | fours.s3) << 8;
}

## Declares the word's `column` in its row, the place of its first `pixel` in the stack, and its count of `live` pixels.
<%def name="locate_word()">
        const index_t row = DIVIDED(word, grid.row), column = word - row * grid.row.length;
        const index_t pixel = row * grid.width + 32 * column, live = min(grid.width - 32 * column, 32);
</%def>

<%common:kernel name="label_pack" group_size="${group_size}">
    ${common.takes_pointer("image", "uchar")}
    ${common.takes_integer("image_offset")}
    ${common.takes_pointer("bits", "uint", writes=True)}
    ${common.takes_pointer("starts", "uint", writes=True)}
    ${common.takes_pointer("counts", "int", writes=True)}
    ${common.takes_struct("grid", "Grid")}

    FOR_WORDS(get_global_id(0)) {
        ${locate_word()}
        __global const uchar *pixels = image + image_offset + pixel;
        uint own = 0;
        if (live == 32) own = bits_of_16(pixels) | bits_of_16(pixels + 16) << 16;
        else for (int bit = 0; bit < live; bit++) own |= (uint)(pixels[bit] != 0) << bit;
% if joins_row:
        const uint first = own & ~(own << 1 | (column > 0 && pixels[-1]));
% else:
        const uint first = own;
% endif
        bits[word] = own;
        starts[word] = first;
        counts[word] = popcount(first);
    }
</%common:kernel>

<%common:kernel name="label_plant" group_size="${group_size}">
    ${common.takes_pointer("run_ends", "int")}
    ${common.takes_pointer("parents", "int", writes=True)}
    ${common.takes_pointer("firsts", "int", writes=True)}
    ${common.takes_struct("grid", "Grid")}

    FOR_STRETCH parents[run] = firsts[run] = run;
</%common:kernel>

% if serial:
// Rem's algorithm: a parent comes before its children, and each run that is passed moves to the earlier tree.
static inline void join(__global int *parents, int a, int b)
{
    for (int above_a = parents[a], above_b = parents[b]; above_a != above_b;) {
        if (above_a > above_b) {
            parents[a] = above_b;
            if (a == above_a) return;
            above_a = parents[a = above_a];
        } else {
            parents[b] = above_a;
            if (b == above_b) return;
            above_b = parents[b = above_b];
        }
    }
}
% else:
// A fixed shuffle of the runs. A parent outranks its children, so a tree's depth is about the logarithm of its size,
// whatever the region's shape. Ranked by their own numbers, the runs of a spiral would form one long chain.
static inline uint rank_of(int run)
{
    const uint mixed = (uint)run * 2654435769u;
    return (mixed ^ mixed >> 15) * 2246822519u;
}

// Climbs from whichever run ranks lower, until the two meet or that one is a root. So the root of a large region, which
// every work-item would contend for, is not touched.
static inline void join(volatile __global int *parents, int a, int b)
{
    while (a != b) {
        const bool is_lower = rank_of(a) < rank_of(b);
        const int lower = is_lower ? a : b;
        b = is_lower ? b : a;
        a = atomic_cmpxchg(parents + lower, lower, b);
        if (a == lower) return;
    }
}
% endif

% if neighbours:
__constant char NEIGHBOURS[][${row_axes + 3}] = {
% for neighbour in neighbours:
    {${", ".join(map(str, neighbour))}},
% endfor
};

## A CPU needs no atomics: each work-item joins the runs within a slab, and then one work-item those at all the seams.
<%common:kernel name="label_join" group_size="${group_size}">
    ${common.takes_pointer("bits", "uint")}
    ${common.takes_pointer("starts", "uint")}
    ${common.takes_pointer("run_ends", "int")}
    ${common.takes_pointer("parents", "int", writes=True)}
% if serial:
    ${common.takes_integer("at_seams")}
% endif
    ${common.takes_struct("grid", "Grid")}

% if serial:
    const long first_slab = (get_global_id(0) + at_seams) * grid.slab, span = at_seams ? grid.reach : grid.slab;
    for (long slab = first_slab; slab < grid.words && (at_seams || slab == first_slab); slab += grid.slab)
    for (index_t word = slab, end = min(slab + span, (long)grid.words); word < end; word++) {
% else:
    FOR_WORDS(get_global_id(0)) {
% endif
        const uint own = bits[word];
        if (!own) continue;
        index_t rest = DIVIDED(word, grid.row), place[${row_axes}];
        const index_t column = word - rest * grid.row.length;
        UNROLL for (int axis = ${row_axes - 1}; axis >= 0; axis--) {
            const index_t outer = DIVIDED(rest, grid.axes[axis]);
            place[axis] = rest - outer * grid.axes[axis].length;
            rest = outer;
        }
        ${"UNROLL" * (len(neighbours) <= 4)} for (int neighbour = 0; neighbour < ${len(neighbours)}; neighbour++) {
            __constant char *steps = NEIGHBOURS[neighbour], *joins = steps + ${row_axes + 1};
            long rows_apart = 0;
            bool is_inside = true;
            UNROLL for (int axis = 0; axis < ${row_axes}; axis++) {
                is_inside &= (uindex_t)(place[axis] + steps[axis]) < (uindex_t)grid.axes[axis].length;
                rows_apart = rows_apart * grid.axes[axis].length + steps[axis];
            }
            if (!is_inside) continue;
            const index_t other = word + (index_t)rows_apart * grid.row.length;
% if serial:
            if ((other < slab) != at_seams) continue;
% endif
            const uint in_line = bits[other], before = column > 0 ? bits[other - 1] >> 31 : 0;
            UNROLL for (int side = -1; side <= 1; side++) {
                if (!joins[side]) continue;
                uint touching = own & (
                    side < 0 ? in_line << 1 | before :
                    side > 0 ? in_line >> 1 | (column + 1 < grid.row.length ? bits[other + 1] << 31 : 0) : in_line);
% if joins_row:
                // Two runs need joining only where they first touch.
                touching &= ~(touching << 1);
                if (side == 0) touching &= starts[word] | starts[other];
                else if (joins[0]) touching &= side < 0 ? starts[word] & ~in_line : ~in_line;
% endif
                for (; touching; touching &= touching - 1) {
                    const uint up_to = touching ^ (touching - 1);
                    const int theirs = side > 0 && up_to == UINT_MAX
                        ? run_at(starts, run_ends, other + 1, 1)
                        : run_at(starts, run_ends, other, side < 0 ? up_to >> 1 : side > 0 ? up_to << 1 | 1 : up_to);
                    join(parents, run_at(starts, run_ends, word, up_to), theirs);
                }
            }
        }
    }
</%common:kernel>
% endif

<%common:kernel name="label_find_roots" group_size="${group_size}">
    ${common.takes_pointer("run_ends", "int")}
    ${common.takes_pointer("parents", "int")}
    ${common.takes_pointer("roots", "int", writes=True)}
    ${common.takes_struct("grid", "Grid")}

    FOR_STRETCH {
        int root = parents[run];
% if serial:
        roots[run] = run;
        if (root >= first_run) root = roots[root];  // which this work-item has found
        else
% endif
        while (parents[root] != root) root = parents[root];
        roots[run] = root;
    }
</%common:kernel>

## Gives each root the first run of its region. On a CPU it is that run.
% if not serial:
<%common:kernel name="label_find_firsts" group_size="${group_size}">
    ${common.takes_pointer("run_ends", "int")}
    ${common.takes_pointer("roots", "int")}
    ${common.takes_pointer("firsts", "int", writes=True)}
    ${common.takes_struct("grid", "Grid")}

    FOR_STRETCH {
        const int root = roots[run];
        // A look at the few runs before spares a large region nearly all its atomics.
        bool may_be_first = run < root;
        for (int earlier = run - 1; may_be_first && earlier >= max(run - 16, 0); earlier--)
            may_be_first = roots[earlier] != root;
        if (may_be_first) atomic_min(firsts + root, run);
    }
</%common:kernel>
% endif

<%common:kernel name="label_count" group_size="${group_size}">
    ${common.takes_pointer("run_ends", "int")}
    ${common.takes_pointer("roots", "int")}
    ${common.takes_pointer("firsts", "int")}
    ${common.takes_pointer("counts", "int", writes=True)}
    ${common.takes_struct("grid", "Grid")}

    FOR_WORDS(get_global_id(0)) {
        int count = 0;
        FOR_RUNS count += firsts[roots[run]] == run;
        counts[word] = count;
    }
</%common:kernel>

## Gives each root its region's number, and each image its count of regions.
<%common:kernel name="label_number" group_size="${group_size}">
    ${common.takes_pointer("run_ends", "int")}
    ${common.takes_pointer("roots", "int")}
    ${common.takes_pointer("firsts", "int")}
    ${common.takes_pointer("region_ends", "int")}
    ${common.takes_pointer("numbers", "int", writes=True)}
    ${common.takes_pointer("totals", "long", writes=True)}
    ${common.takes_integer("totals_offset")}
    ${common.takes_struct("grid", "Grid")}

    FOR_WORDS(get_global_id(0)) {
        const index_t image = DIVIDED(word, grid.image), first_word = image * grid.image.length;
        const int earlier = total_before(region_ends, word);
        int number = earlier - total_before(region_ends, first_word);
        if (region_ends[word] > earlier) FOR_RUNS if (firsts[roots[run]] == run) numbers[roots[run]] = ++number;
        if (word == first_word + grid.image.length - 1) totals[totals_offset + image] = number;
    }
</%common:kernel>

<%common:kernel name="label_paint" group_size="${group_size}">
    ${common.takes_pointer("bits", "uint")}
    ${common.takes_pointer("starts", "uint")}
    ${common.takes_pointer("run_ends", "int")}
    ${common.takes_pointer("roots", "int")}
    ${common.takes_pointer("numbers", "int")}
    ${common.takes_pointer("labels", "int", writes=True)}
    ${common.takes_integer("labels_offset")}
    ${common.takes_struct("grid", "Grid")}

    FOR_WORDS(get_global_id(0) / ${painters}) {
        ${locate_word()}
        __global int *out = labels + labels_offset + pixel;
        const uint own = bits[word];
% if serial:
        const uint first = starts[word];
        if (live == 32 && !(first & (first - 1)) && !(own & (first - 1) && first)) {  // at most one run
            const int number = own ? numbers[roots[run_ends[word] - 1]] : 0;
            for (int bit = 0; bit < 32; bit++) out[bit] = own & 1u << bit ? number : 0;
            continue;
        }
        // The first is for a run that began in an earlier word.
        int in_order[33], count = 0;
        in_order[0] = own & ~first & 1 ? numbers[roots[run_ends[word - 1] - 1]] : 0;
        FOR_RUNS in_order[++count] = numbers[roots[run]];
        for (uint bit = 0, begun = 0, starting = first, set = own; bit < live; bit++, starting >>= 1, set >>= 1) {
            begun += starting & 1;
            out[bit] = in_order[begun] & -(int)(set & 1);
        }
% else:
        for (int bit = get_global_id(0) % ${painters}; bit < live; bit += ${painters})
            out[bit] = own >> bit & 1 ? numbers[roots[run_at(starts, run_ends, word, (2u << bit) - 1)]] : 0;
% endif
    }
</%common:kernel>
