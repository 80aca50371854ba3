## Gaussian elimination with partial pivoting, in Crout's order: each element is written once, from a dot product.

<%namespace name="factor" file="/factor/common.mako"/>

<%def name="define()">
typedef struct {
    R size;
    int row;
} Candidate;

// NaN is the best of all. Passed over for a zero, it would make the matrix seem singular.
static inline R merit(T x) { return fmin(rough_size(x), (R)INFINITY); }

static inline Candidate better(Candidate x, Candidate y)
{
    return y.size > x.size || (y.size == x.size && y.row < x.row) ? y : x;
}
</%def>

<%def name="declare()">
% if form.team > 1:
    ${factor.shared("Candidate", "candidates", "TEAM")}
% endif
</%def>

## A team turns the first `steps` columns of `W`, which is m × `columns`, into L and U. Any further columns are treated
## as part of U. The caller's body is run at each step `k`, with `pivot_row` and `pivot`.
<%def name="eliminate(columns)">
    FOR_ALL(k, 0, steps) {
        Candidate best = {-1, k};
        FOR_MINE(i, k, m) {
            T value = W(i, k);
            FOR_ALL(p, 0, k) value = minus_product(value, W(i, p), W(p, k));
            W(i, k) = value;
            const Candidate own = {merit(value), i};
            best = better(best, own);
        }
        ${factor.over_team("best", "candidates", "better({}, {})")}
        const int pivot_row = best.row;
        FOR_MINE(j, 0, ${columns}) {
% if form.is_unrolled:
            // Registers cannot be indexed, so every row is offered the exchange.
            FOR_ALL(i, k + 1, m) {
                const T upper = W(k, j), lower = W(i, j);
                W(k, j) = i == pivot_row ? lower : upper;
                W(i, j) = i == pivot_row ? upper : lower;
            }
% else:
            const T upper = W(k, j);
            W(k, j) = W(pivot_row, j);
            W(pivot_row, j) = upper;
% endif
        }
        SYNC();
        const T pivot = W(k, k);
        FOR_MINE(j, k + 1, ${columns}) {
            T value = W(k, j);
            FOR_ALL(p, 0, k) value = minus_product(value, W(k, p), W(p, j));
            W(k, j) = value;
        }
        if (!is_zero(pivot)) FOR_MINE(i, k + 1, m) W(i, k) = over(W(i, k), pivot);
        ${caller.body()}
        SYNC();
    }
</%def>

## A determinant, as a product that cannot overflow on the way.
<%def name="define_product()">
typedef struct {
    T fraction;
    int exponent;
} Product;

static inline Product normalised(T x, int exponent)
{
    const R largest = largest_part(x);
    const int shift = largest > 0 && !isinf(largest) ? ilogb(largest) : 0;
    const Product product = {ldexp(x, -shift), exponent + shift};
    return product;
}

static inline Product with_factor(Product product, T pivot, bool was_exchanged)
{
    const Product own = normalised(was_exchanged ? -pivot : pivot, product.exponent);
    return normalised(times(product.fraction, own.fraction), own.exponent);
}
</%def>

## Stores `product` to the operands `determinant`, `sign_of` and `logarithm`.
<%def name="store_product()">
    const R size = size_of(product.fraction);
    *determinant = size == 0 ? of_real(0) : ldexp(product.fraction, product.exponent);
% if is_complex:
    *sign_of = size == 0 ? of_real(0) : product.fraction / size;
% else:
    *sign_of = isnan(size) ? NAN : size == 0 ? 0 : sign(product.fraction);
% endif
    *logarithm = log(size) + product.exponent * M_LN2${"" if type.is_double else "_F"};
</%def>
