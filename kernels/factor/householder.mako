## Householder's reflections, with LAPACK's conventions: H = I - tau v v*, where v starts with a 1.

<%def name="define()">
// H* takes a vector to (beta, 0, ...), and v is the rest of that vector times `scale`.
typedef struct {
    T tau, scale;
    R beta;
} Reflector;

// For a vector that starts with `alpha`, and whose other elements have the sum of squares `tail`.
static inline Reflector reflector(T alpha, R tail)
{
    Reflector h = {of_real(0), of_real(0), real_of(alpha)};
    if (tail + imaginary_of(alpha) * imaginary_of(alpha) <= NEGLIGIBLE_SQUARE) return h;
    h.beta = -copysign(sqrt(squared_size(alpha) + tail), real_of(alpha));
    h.tau = (of_real(h.beta) - alpha) / h.beta;
    h.scale = over(of_real(1), alpha - of_real(h.beta));
    return h;
}
</%def>

## A team turns `W`, which is m × n, into R and below it the vectors v. Needs `steps`, and the shared array `taus`.
<%def name="triangulate()">
    FOR_ALL(k, 0, steps) {
        R tail = 0;
        FOR_ALL(i, k + 1, m) tail += squared_size(W(i, k));
        const Reflector h = reflector(W(k, k), tail);
        FOR_MINE(j, k + 1, n) {
            T dot = of_real(0);
            FOR_ALL(i, k + 1, m) dot = plus_product(dot, conjugate(W(i, k)), W(i, j));
            const T weight = times(conjugate(h.tau), plus_product(W(k, j), conjugate(h.scale), dot));
            const T scaled = times(weight, h.scale);
            W(k, j) -= weight;
            FOR_ALL(i, k + 1, m) W(i, j) = minus_product(W(i, j), W(i, k), scaled);
        }
        SYNC();
        FOR_MINE(i, k + 1, m) W(i, k) = times(W(i, k), h.scale);
        if (lane == 0) {
            W(k, k) = of_real(h.beta);
            taus[k] = h.tau;
        }
        SYNC();
    }
</%def>

## Then it replaces those by the first `columns` columns of Q.
<%def name="form_q(columns)">
    FOR_MINE(j, steps, ${columns}) FOR_ALL(i, 0, m) W(i, j) = of_real(i == j);
    SYNC();
    FOR_ALL_DOWN(k, 0, steps) {
        FOR_MINE(j, k + 1, ${columns}) {
            T dot = of_real(0);
            FOR_ALL(i, k + 1, m) dot = plus_product(dot, conjugate(W(i, k)), W(i, j));
            const T weight = times(taus[k], dot);
            W(k, j) = -weight;
            FOR_ALL(i, k + 1, m) W(i, j) = minus_product(W(i, j), W(i, k), weight);
        }
        SYNC();
        FOR_MINE(i, k + 1, m) W(i, k) = -times(taus[k], W(i, k));
        if (lane == 0) W(k, k) = of_real(1) - taus[k];
        SYNC();
    }
</%def>
