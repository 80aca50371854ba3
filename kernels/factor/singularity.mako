## Tells whether a pivot that is nearly zero would be zero but for rounding.
##
## No threshold can, as a regular matrix may have as small a pivot. But floats are fractions, so the question can be put
## to their residues modulo a prime, where nothing rounds. One regular matrix in 2³² that is asked about looks singular.

<%def name="define()">
<%
    prime, root_of_minus_one = 4294967197, 983270775
    bits, fraction_bits, exponents = ("ulong", 52, 2048) if type.is_double else ("uint", 23, 256)
%>
#define PRIME ${prime}UL
#define MOST_ELIMINATED 16  // rows. One work-item does it all, so a larger matrix is only searched for multiples
#define SELDOM __attribute__((noinline))  // keeps rare work from costing its caller registers

__constant uint powers_of_two[] = {${", ".join(f"{pow(2, e, prime)}U" for e in range(0, exponents, 32))}};

// That of x over the smallest denormal, which is a whole number.
static inline ulong real_residue(R x)
{
    const ulong bits = as_${bits}(fabs(x)), unit = 1UL << ${fraction_bits};
    const int exponent = max((int)(bits / unit), 1) - 1;
    const ulong whole = (bits - exponent * unit) % PRIME;
    const ulong size = (whole << exponent % 32) % PRIME * powers_of_two[exponent / 32] % PRIME;
    return x < 0 ? PRIME - size : size;
}

SELDOM uint residue(T x)
{
% if is_complex:
    return (real_residue(x.x) + real_residue(x.y) * ${root_of_minus_one}UL) % PRIME;  // a square root of -1
% else:
    return real_residue(x) % PRIME;
% endif
}

// a d - b c.
static inline uint cross_residue(ulong a, ulong b, ulong c, ulong d)
{
    return (a * d + (PRIME - b) * c % PRIME) % PRIME;
}

static inline R larger(R x, R y) { return x > y ? x : y; }  // which a CPU does sooner than `max`

// How many times smaller a pivot is than the largest element `above` it in U, or 0 if rounding cannot explain it.
static inline R doubt_in(T pivot, R above, int n)
{
    const R size = rough_size(pivot);
    return size < above * (EPSILON * min(64 * n, 8192)) ? above / size : 0;
}

SELDOM bool has_zero_determinant(__global const T *a, index_t down, index_t across, int n)
{
    uint rows[MOST_ELIMINATED][MOST_ELIMINATED];
    for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) rows[i][j] = residue(a[i * down + j * across]);
    for (int k = 0; k < n; k++) {
        int chosen = k;
        while (chosen < n && !rows[chosen][k]) chosen++;
        if (chosen == n) return true;
        for (int j = k; j < n; j++) {
            const uint raised = rows[chosen][j];
            rows[chosen][j] = rows[k][j];
            rows[k][j] = raised;
        }
        for (int i = k + 1; i < n; i++) for (int j = k + 1; j < n; j++)
            rows[i][j] = cross_residue(rows[k][k], rows[k][j], rows[i][k], rows[i][j]);
    }
    return false;
}

// Whether row `own` is a multiple of another. With the strides exchanged, it is about columns.
SELDOM bool is_multiple(__global const T *a, index_t down, index_t across, int n, int own)
{
    __global const T *const x = a + own * down;
    int first = 0, budget = 32 * n;  // which bounds the time where all rows are nearly alike
    while (first < n - 1 && is_zero(x[first * across])) first++;
    for (int other = 0; other < n; other++) {
        __global const T *const y = a + other * down;
        const T x_first = x[first * across], y_first = y[first * across];
        bool agrees = other != own && !is_zero(y_first);
        for (int step = 1; agrees && step < n; step++) {
            const index_t at = (first + step) % n * across;
            const T left = times(x_first, y[at]), right = times(x[at], y_first);
            agrees = budget-- > 0 && !(rough_size(left - right) > 8 * EPSILON * rough_size(left) + 8 * SMALLEST)
                && !cross_residue(residue(x_first), residue(x[at]), residue(y_first), residue(y[at]));
        }
        if (agrees) return true;
    }
    return false;
}
</%def>

## Sets `result` to whether the row or the column of `a` that gave the pivot of step `k` is a multiple of another.
## `exchanged` is C for the row that `step` exchanged its own with.
<%def name="find_multiple(result, k, exchanged)">
    int row = ${k};
    for (int step = ${k}; step >= 0; step--) row = row == step ? ${exchanged} : row == ${exchanged} ? step : row;
    ${result} = is_multiple(a, sizes.a.row, sizes.a.column, n, row)
        || is_multiple(a, sizes.a.column, sizes.a.row, n, ${k});
</%def>
