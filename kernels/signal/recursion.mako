## A cascade of recursive sections (`sections.mako`), in parallel along time.
##
## Lines are cut into chunks. With no input, a step multiplies the state by a transition matrix A. So
##
##   state after a chunk = A^chunk (state before it) + (state after it, had it started from zero).
##
## `chunk_ends` finds the last term. `join` and `spread` solve that recurrence up and down a tree, leaving the state
## before each chunk, and `filter_chunks` runs the chunks from those. Nothing passes from a later sample to an earlier.
##
## With poles close together, the powers of A have huge elements whose effects cancel. If those reach G, the plain
## recursion loses a factor G of precision, a product with a power G², and squaring a power G³. So these two are done
## in two and in three words, which keeps them as accurate as the recursion for any filter that it can run at all.
##
## Parameters: `wide`, `group_size`, and
##   type, real       of the samples, and of their parts
##   sections, order  the count of sections, and of states in each
##   radix            the children of a node of the tree
##   tile             on a GPU, the samples of each chunk that pass through local memory together
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="shared" file="/signal/sections.mako"/>
${shared.define(type, real, wide)}
#define SECTIONS ${sections}
#define ORDER ${order}
#define STATES (SECTIONS * ORDER)
#define COEFFICIENTS (SECTIONS * 2 * (ORDER + 1))
#define B(section, k) own[(section) * 2 * (ORDER + 1) + (k)]
#define A(section, k) B(section, ORDER + 1 + (k))
#define RADIX ${radix}
#define TILE ${tile}
#define GROUP ${group_size}

// The matrices are real, and act on the parts of complex states.
#define PARTS ${1 if type == real else 2}
#define SIDE (STATES * PARTS)
// No section depends on a later one, so a row is zero from this column on.
#define ROW_END(row) (((row) / (ORDER * PARTS) + 1) * ORDER * PARTS)

// A number as a sum of words, each about the size of the rounding error of the one before.
#define WORDS 3
typedef struct {
    Real word[WORDS];
} Long;

// Adds a term as large as word `first`. Each sum's rounding error goes on to the next of the `words` in use.
static inline void add_term(Long *total, Real term, int first, int words)
{
    UNROLL for (int k = 0; k < WORDS; k++) if (k >= first && k < words) {
        const Real old = total->word[k], sum = old + term, from_term = sum - old;
        total->word[k] = sum;
        term = (old - (sum - from_term)) + (term - from_term);
    }
}

// Adds x * factor, where the factor is as large as word `first`.
static inline void add_product(Long *total, const Long *x, Real factor, int first, int words)
{
    if (factor == 0) return;  // silence stays silent, also where an unstable filter's power has overflowed
    UNROLL for (int k = 0; k < WORDS; k++) if (first + k < words) {
        const Real product = x->word[k] * factor;
        add_term(total, product, first + k, words);
        if (first + k + 1 < words) add_term(total, fma(x->word[k], factor, -product), first + k + 1, words);
    }
}

// After cancellation the first word may no longer be the largest. An infinite sum leaves NaN for its errors.
static inline void normalize(Long *x)
{
    if (!isfinite(x->word[0])) x->word[1] = x->word[2] = 0;
    else UNROLL for (int pass = 0; pass < 2; pass++) {
        Long sum = {{x->word[2], 0, 0}};
        add_term(&sum, x->word[1], 0, WORDS);
        add_term(&sum, x->word[0], 0, WORDS);
        *x = sum;
    }
}

// `multiply_add`, on the parts of long numbers.
static inline void add_multiple(Long *total, const Long *x, T factor)
{
% if type == real:
    add_product(total, x, factor, 0, WORDS);
% else:
    for (int part = 0; part < 2; part++) {
        add_product(total + part, x + part, factor.x, 0, WORDS);
        add_product(total + part, x + 1 - part, part ? factor.y : -factor.y, 0, WORDS);
    }
% endif
}

// An unstable filter's power may overflow where its product with a small state does not. Then its square or fourth root
// serves, which this counts the places back to. If those overflow too, so does every product.
static inline int finite_root(__global const Long *power, int exponent)
{
    for (int back = 0; back <= min(exponent, 2); back++) {
        bool is_finite = true;
        for (int at = 0; at < SIDE * SIDE; at++) is_finite &= isfinite(power[at - back * SIDE * SIDE].word[0]);
        if (is_finite) return back;
    }
    return 0;
}

// state = power^times * state + added
static inline void advance(Real *state, __global const Long *power, int times, __global const Real *added)
{
    for (; times > 0; times--) {
        Real next[SIDE];
        for (int row = 0; row < SIDE; row++) {
            Long total = {{times == 1 ? added[row] : 0, 0, 0}};
            for (int column = 0; column < ROW_END(row); column++) {
                const Long element = power[row * SIDE + column];
                add_product(&total, &element, state[column], 0, 2);
            }
            next[row] = isfinite(total.word[0]) ? total.word[0] + total.word[1] : total.word[0];
        }
        for (int row = 0; row < SIDE; row++) state[row] = next[row];
    }
}

static inline T filter_sample(T x, T *state, const T *own)
{
    UNROLL for (int section = 0; section < SECTIONS; section++) {
        T *z = state + section * ORDER;
        const T y = multiply_add(B(section, 0), x, z[0]);
        UNROLL for (int k = 1; k <= ORDER; k++)
            z[k - 1] = multiply_add(-A(section, k), y, multiply_add(B(section, k), x, k < ORDER ? z[k] : (T)0));
        x = y;
    }
    return x;
}

## A group for each filter writes A, A², A⁴ and so on, `count` matrices in all.
<%common:kernel name="transition_powers" group_size="${group_size}">
    ${common.takes_array("coefficients", type)}
    ${common.takes_pointer("words", real.stored, writes=True)}
    ${common.takes_integer("count")}

    __global const T *own = coefficients + coefficients_offset + get_group_id(0) * COEFFICIENTS;
    __global Long *power = (__global Long *)words + get_group_id(0) * count * SIDE * SIDE;
    // A column of A is one step from a state that has a single one.
    for (int column = get_local_id(0); column < (count ? SIDE : 0); column += GROUP) {
        Long x[PARTS], y[PARTS], z[PARTS];
        for (int part = 0; part < PARTS; part++) x[part] = (Long){{0, 0, 0}};
        for (int section = 0; section < SECTIONS; section++) {
            const int first = section * ORDER * PARTS;
            for (int part = 0; part < PARTS; part++) y[part] = (Long){{first + part == column, 0, 0}};
            add_multiple(y, x, B(section, 0));
            for (int k = 1; k <= ORDER; k++) {
                for (int part = 0; part < PARTS; part++)
                    z[part] = (Long){{k < ORDER && first + k * PARTS + part == column, 0, 0}};
                add_multiple(z, x, B(section, k));
                add_multiple(z, y, -A(section, k));
                for (int part = 0; part < PARTS; part++) {
                    normalize(z + part);
                    power[(first + (k - 1) * PARTS + part) * SIDE + column] = z[part];
                }
            }
            for (int part = 0; part < PARTS; part++) x[part] = y[part];
        }
    }
    for (int done = 1; done < count; done++) {
        barrier(CLK_GLOBAL_MEM_FENCE);
        __global Long *last = power + (done - 1) * SIDE * SIDE;
        for (int at = get_local_id(0); at < SIDE * SIDE; at += GROUP) {
            const int row = at / SIDE, column = at % SIDE;
            Long total = {{0, 0, 0}};
            for (int inner = 0; inner < ROW_END(row); inner++) {
                const Long left = last[row * SIDE + inner], right = last[inner * SIDE + column];
                if (left.word[0] == 0) continue;
                add_product(&total, &left, right.word[0], 0, WORDS);
                add_product(&total, &left, right.word[1], 1, WORDS);
                add_product(&total, &left, right.word[2], 2, WORDS);
            }
            normalize(&total);
            last[SIDE * SIDE + at] = total;
        }
    }
</%common:kernel>

## A work-item takes one node of the tree. `join` finds its end state from its children's. `spread` is given its start
## state, and replaces each child's end state by that child's start state. A child spans 2^`exponent` samples.
% for name in ("join", "spread"):
<%common:kernel name="${name}" group_size="${group_size}">
    ${common.takes_array("nodes", type, writes=name == "join")}
    ${common.takes_pointer("children", real.stored, writes=name == "spread")}
    ${common.takes_pointer("words", real.stored)}
    % for integer in ("count", "exponent", "lines", "lines_per_filter", "children_per_line"):
    ${common.takes_integer(integer)}
    % endfor

    const index_t per_line = (children_per_line + RADIX - 1) / RADIX, node = get_global_id(0);
    if (node >= lines * per_line) return;
    const index_t line = node / per_line, first = node % per_line * RADIX;
    __global const Long *power =
        (__global const Long *)words + (line / lines_per_filter * count + exponent) * SIDE * SIDE;
    __global Real *own = (__global Real *)(nodes + nodes_offset + (offset_t)node * STATES);
    children += (line * children_per_line + first) * SIDE;
    const int back = finite_root(power, exponent);
    Real state[SIDE];
    for (int row = 0; row < SIDE; row++) state[row] = ${"0" if name == "join" else "own[row]"};
    for (int left = min((offset_t)RADIX, children_per_line - first); left > 0; left--, children += SIDE) {
    % if name == "join":
        advance(state, power - back * SIDE * SIDE, 1 << back, children);
    }
    for (int row = 0; row < SIDE; row++) own[row] = state[row];
    % else:
        Real before[SIDE];
        for (int row = 0; row < SIDE; row++) before[row] = state[row];
        advance(state, power - back * SIDE * SIDE, 1 << back, children);
        for (int row = 0; row < SIDE; row++) children[row] = before[row];
    }
    % endif
</%common:kernel>
% endfor

## A work-item takes one chunk. `ends` gets the state after each chunk, or in `filter_chunks` after each line.
% for name, writes in (("chunk_ends", False), ("filter_chunks", True)):
<%common:kernel name="${name}" group_size="${group_size}">
    ${common.takes_array("x", type)}
    ${common.takes_array("coefficients", type)}
    % if writes:
    ${common.takes_array("starts", type)}
    ${common.takes_array("y", type, writes=True)}
    % endif
    ${common.takes_array("ends", type, writes=True)}
    % for integer in ("lines", "lines_per_filter", "length", "chunk", "chunks", "line_stride", "step"):
    ${common.takes_integer(integer)}
    % endfor

    // Spare work-items set up as the last one does. With a branch around this, Intel's compiler for CPUs errs.
    const bool is_live = get_global_id(0) < lines * chunks;
    const index_t item = min((offset_t)get_global_id(0), lines * chunks - 1);
    const index_t line = item / (index_t)chunks, first = (item - line * chunks) * chunk;
    const index_t live = is_live ? min(chunk, length - first) : 0;
    const offset_t x_at = x_offset + line * line_stride + first * step;
    T own[COEFFICIENTS], state[STATES];
    coefficients += coefficients_offset + line / lines_per_filter * COEFFICIENTS;
    UNROLL for (int k = 0; k < COEFFICIENTS; k++) own[k] = coefficients[k];
    UNROLL for (int k = 0; k < STATES; k++)
        state[k] = ${"starts[starts_offset + (offset_t)item * STATES + k]" if writes else "0"};
    % if serial:
    for (index_t k = 0; k < live; k++)
        ${"y[y_offset + line * length + first + k] = " * writes}filter_sample(x[x_at + k * step], state, own);
    % else:
    // Neighbours move adjacent samples of one chunk, and each then filters its own row.
    // The odd pitch spreads the banks.
    __local T tile[GROUP][TILE + 1];
    __local offset_t x_ats[GROUP];
    __local index_t lives[GROUP];
    const int member = get_local_id(0), column = member % TILE;
    x_ats[member] = x_at;
    lives[member] = live;
    % if writes:
    __local index_t y_ats[GROUP];
    y_ats[member] = line * length + first;
    % endif
    barrier(CLK_LOCAL_MEM_FENCE);
    for (index_t done = 0; done < min(chunk, length); done += TILE) {
        UNROLL for (int k = 0; k < TILE; k++) {
            const int row = member / TILE + k * (GROUP / TILE);
            if (done + column < lives[row]) tile[row][column] = x[x_ats[row] + (done + column) * (index_t)step];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < min((index_t)TILE, live - done); k++)
            ${"tile[member][k] = " * writes}filter_sample(tile[member][k], state, own);
        barrier(CLK_LOCAL_MEM_FENCE);
        % if writes:
        // A work-item stores the very places that it loads next, so no barrier need follow.
        UNROLL for (int k = 0; k < TILE; k++) {
            const int row = member / TILE + k * (GROUP / TILE);
            if (done + column < lives[row]) y[y_offset + y_ats[row] + done + column] = tile[row][column];
        }
        % endif
    }
    % endif
    if (is_live${" && first + live == length" * writes})
        UNROLL for (int k = 0; k < STATES; k++)
            ends[ends_offset + (offset_t)${"line" if writes else "item"} * STATES + k] = state[k];
</%common:kernel>
% endfor
