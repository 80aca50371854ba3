## What the kernels of the factorisations share. Each template holds one kernel, and gets these parameters:
##
##   form     a `Form`: how many work-items share a matrix, and where they keep it
##   type     that of the elements, `T`. `R` is the type of its real part
##   arrays   the name, type and whether it is written, for each operand. All are stacks of matrices, with any strides
##   sizes    the names of the integers in the argument `sizes`, beside `count`, the number of matrices
<%namespace name="common" file="/codegen/common.mako"/>

<%def name="prelude()">
<% real, limits = ("double", "DBL") if type.is_double else ("float", "FLT") %>
${common.prelude([type], wide)}
typedef ${type.value} T;
typedef ${real} R;
#define EPSILON ${limits}_EPSILON
#define SMALLEST ${limits}_MIN
// In a matrix that is scaled to entries of about 1, a smaller sum of squares has lost digits, and does not matter.
#define NEGLIGIBLE_SQUARE (SMALLEST / EPSILON)

% if is_complex:
static inline T of_real(R x) { return (T)(x, 0); }
static inline R real_of(T x) { return x.x; }
static inline R imaginary_of(T x) { return x.y; }
static inline T conjugate(T x) { return (T)(x.x, -x.y); }
static inline R size_of(T x) { return hypot(x.x, x.y); }
static inline R rough_size(T x) { return fabs(x.x) + fabs(x.y); }
static inline R largest_part(T x) { return any(isnan(x)) ? INFINITY : fmax(fabs(x.x), fabs(x.y)); }
static inline R squared_size(T x) { return fma(x.x, x.x, x.y * x.y); }
static inline T times(T x, T y) { return fma((T)x.x, y, (T)(-x.y * y.y, x.y * y.x)); }
static inline T plus_product(T sum, T x, T y) { return fma((T)x.x, y, fma((T)(-x.y, x.y), y.yx, sum)); }
static inline T over_real(T x, R y) { return (T)(DIVIDE(x.x, y), DIVIDE(x.y, y)); }

// By Smith's method, which never squares the divisor.
static inline T over(T x, T y)
{
    if (all(x == y) && any(y != 0) && all(isfinite(y))) return of_real(1);  // so that equal rows cancel exactly
    const bool is_flat = fabs(y.x) >= fabs(y.y);
    const R larger = is_flat ? y.x : y.y, ratio = (is_flat ? y.y : y.x) / larger;
    return times(x / larger, (is_flat ? (T)(1, -ratio) : (T)(ratio, -1)) / fma(ratio, ratio, 1));
}
% else:
static inline T of_real(R x) { return x; }
static inline R real_of(T x) { return x; }
static inline R imaginary_of(T x) { return 0; }
static inline T conjugate(T x) { return x; }
static inline R size_of(T x) { return fabs(x); }
static inline R rough_size(T x) { return fabs(x); }
static inline R largest_part(T x) { return isnan(x) ? INFINITY : fabs(x); }
static inline R squared_size(T x) { return x * x; }
static inline T times(T x, T y) { return x * y; }
static inline T plus_product(T sum, T x, T y) { return fma(x, y, sum); }
static inline T over(T x, T y) { return DIVIDE(x, y); }
static inline T over_real(T x, R y) { return DIVIDE(x, y); }
% endif
static inline T minus_product(T sum, T x, T y) { return plus_product(sum, -x, y); }
static inline bool is_zero(T x) { return real_of(x) == 0 && imaginary_of(x) == 0; }

// The power of two that brings `largest` near 1, which rounds nothing. It is NaN if `largest` is infinite.
static inline R unit_scale(R largest)
{
    const int limit = ${limits}_MAX_EXP - 2;
    return isinf(largest) ? NAN : largest > 0 ? ldexp((R)1, clamp(-ilogb(largest) - 1, -limit, limit)) : 1;
}

typedef struct {
    index_t member, row, column;
} Strides;

typedef struct {
    index_t ${", ".join(["count", *sizes])};
    Strides ${", ".join(name for name, _, _ in arrays)};
} Sizes;
${common.struct_holds("Sizes", 1 + len(sizes) + 3 * len(arrays))}

// An element of an operand, in the matrix number `member`. A stack of vectors has one row, and one of numbers is 1 × 1.
#define AT(name, i, j) name[(i) * sizes.name.row + (j) * sizes.name.column]
#define ITEM(name, j) name[(j) * sizes.name.column]

#define GROUP ${form.group}
#define TEAM ${form.team}
#define FOR_MINE(i, first, end) ${"UNROLL " * form.is_unrolled}for (int i = (first) + lane; i < (end); i += TEAM)
#define FOR_ALL(i, first, end) ${"UNROLL " * form.is_unrolled}for (int i = (first); i < (end); i++)
#define FOR_ALL_DOWN(i, first, end) ${"UNROLL " * form.is_unrolled}for (int i = (end) - 1; i >= (first); i--)
% if form.team == 1:
#define SYNC()
% else:
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE${" | CLK_GLOBAL_MEM_FENCE" * (not form.capacity)})
% endif
</%def>

## Declares a kernel with the caller's body, which starts with `begin`.
<%def name="kernel(name)">
<%common:kernel name="${name}" group_size="${form.group}">
% for array, element, is_written in arrays:
    ${common.takes_pointer(array, element.stored, writes=is_written, restrict=not is_written)}
    ${common.takes_integer(f"{array}_offset")}
% endfor
    ${common.takes_struct("sizes", "Sizes")}

${caller.body()}
</%common:kernel>
</%def>

## Declares `lane`, the work-item's place in its team, and moves the operands to the team's matrix, `member`. Where
## `teams` share a matrix, `part` says which this is. A spare team repeats the last one's work, but is not `is_live`.
## One that is a single work-item ends here, unless the group still needs it. Without that exit, PoCL 7.1 runs a
## group of one twice.
<%def name="begin(teams='1', keeps_spares=False)">
    const int lane = get_local_id(0) % TEAM;
    const index_t team_number = get_global_id(0) / TEAM, team_count = sizes.count * (${teams});
    const bool is_live = team_number < team_count;
% if form.team == 1 and not keeps_spares:
    if (!is_live) return;
% endif
    const index_t member = min(team_number, team_count - 1) / (${teams}), part = team_number % (${teams});
% for array, _, _ in arrays:
    ${array} += ${array}_offset + member * sizes.${array}.member;
% endfor
</%def>

## Declares each size as an int. Those that the form has fixed are constants, so that its loops unroll into registers.
<%def name="declare_sizes()">
    const int ${", ".join(f"{name} = {dict(form.fixed).get(name, f'sizes.{name}')}" for name in sizes)};
</%def>

## Declares an array that a team shares.
<%def name="shared(c_type, name, length)">
% if form.team == 1:
    ${c_type} ${name}[${length}];
% else:
    __local ${c_type} ${name}_of_teams[GROUP / TEAM][${length}];
    __local ${c_type} *const ${name} = ${name}_of_teams[get_local_id(0) / TEAM];
% endif
</%def>

## Runs the caller's body for each `i` below `rows` and `j` below `columns`. Neighbours take neighbouring elements.
<%def name="for_elements(rows, columns)">
% if form.team == 1:
    FOR_ALL(i, 0, ${rows}) FOR_ALL(j, 0, ${columns}) {
% else:
    FOR_MINE(element, 0, (${rows}) * (${columns})) {
        const int i = element / (${columns}), j = element - i * (${columns});
% endif
        ${caller.body()}
    }
</%def>

## Runs the caller's body for each `k` below `width`, on a row of registers that it moves down by one place each time.
## The caller gets how many places to move: those still in use, and a few more so that `steps` steps share one loop.
## Written out in full, a row of 64 takes a compiler seconds.
<%def name="for_shrinking_row(width, steps)">
% for first in range(0, width, steps):
    ${'_Pragma("unroll 1")' if steps > 1 else "UNROLL"} for (int k = ${first}; k < ${first + steps}; k++) {
        ${caller.body(width - first - 1)}
    }
% endfor
</%def>

## Replaces `value` by its `combine` over the team. Needs the shared array `totals`, of TEAM elements.
<%def name="over_team(value, totals, combine='{} + {}')">
% if form.team > 1:
<%
    parts = min(form.team, 16)

    def in_pairs(places):
        """A balanced tree, whose steps overlap where those of a chain would wait for each other."""
        half = len(places) // 2
        if not half:
            return f"{totals}[{places[0]}]"
        return f"({combine.format(in_pairs(places[:half]), in_pairs(places[half:]))})"
%>
    ${totals}[lane] = ${value};
    SYNC();
    % if form.team > parts:
    if (lane < ${parts}) ${totals}[lane] = ${in_pairs([f"lane + {other}" for other in range(0, form.team, parts)])};
    SYNC();
    % endif
    ${value} = ${in_pairs(range(parts))};
    SYNC();
% endif
</%def>
