## The descending `singular_values` of a small matrix `a` of m ≥ n rows, and with `has_vectors` its thin `u` and `vh`.
## A team keeps the matrix to itself, and rotates its columns until they are orthogonal.
## `failed` is `member + 1` for a matrix that is not finite.
<%namespace name="factor" file="/factor/common.mako"/>
<%namespace name="jacobi" file="/factor/jacobi.mako"/>
<%namespace name="householder" file="/factor/householder.mako"/>
${factor.prelude()}
${jacobi.define()}
${householder.define()}
#define W(i, j) work[(i) * (n | 1) + (j)]
// The work-items that share a pair of columns. A team of several has enough for all the pairs of a round.
#define SHARE ${max(2 * form.team // form.longest, 1) if form.team > 1 else 1}
#define FOR_MY_ROWS(i, end) ${"UNROLL " * form.is_unrolled}for (int i = lane % SHARE; i < (end); i += SHARE)
#define RIGHT(i, j) W(m + (i), j)

<%factor:kernel name="small_svd">
    ${factor.shared("T", "work", form.capacity)}
    ${factor.shared("T", "taus", form.longest)}
    ${factor.shared("int", "order", form.longest)}
    ${factor.shared("R", "seconds", "TEAM")}
    ${factor.shared("T", "couplings", "TEAM")}
    ${jacobi.declare()}
    ${factor.begin()}
    ${factor.declare_sizes()}
    <%factor:for_elements rows="m" columns="n">W(i, j) = AT(a, i, j);</%factor:for_elements>
% if has_vectors:
    <%factor:for_elements rows="n" columns="n">RIGHT(i, j) = of_real(i == j);</%factor:for_elements>
% endif
    ${jacobi.scale_down("m")}
    <%jacobi:sweeps>
% if form.team == 1:
            FOR_ALL(pair, FIRST_PAIR, PAIRS) {
% else:
            {
                const int pair = FIRST_PAIR + lane / SHARE;
% endif
                const int p = FIRST_OF(pair), q = SECOND_OF(pair), rows = pair < PAIRS ? m : 0;
                R first = 0, second = 0;
                T coupling = of_real(0);
                FOR_MY_ROWS(i, rows) {
                    first += squared_size(W(i, p));
                    second += squared_size(W(i, q));
                    coupling = plus_product(coupling, conjugate(W(i, p)), W(i, q));
                }
% if form.team > 1:
                totals[lane] = first, seconds[lane] = second, couplings[lane] = coupling;
                SYNC();
                first = second = 0, coupling = of_real(0);
                UNROLL for (int other = 0; other < SHARE; other++) {
                    const int at = lane / SHARE * SHARE + other;
                    first += totals[at], second += seconds[at], coupling += couplings[at];
                }
% endif
                // A column that is rounding's noise would shrink for ever, without becoming orthogonal.
                const bool is_noise = fmin(first, second) < EPSILON * EPSILON * EPSILON * EPSILON;
                if (!is_noise && size_of(coupling) > EPSILON * sqrt(m * first) * sqrt(second) / 2) {
                    const Rotation turn = rotation(first, second, coupling);
                    FOR_MY_ROWS(i, ${"m + n" if has_vectors else "m"}) ROTATE(W(i, p), W(i, q), turn.cosine, turn.sine)
                    has_turned = 1;
                }
            }
            SYNC();
    </%jacobi:sweeps>
    FOR_MINE(j, 0, n) {
        R largest = 0, squares = 0;
        FOR_ALL(i, 0, m) largest = fmax(largest, largest_part(W(i, j)));
        const R own_scale = unit_scale(largest);
        FOR_ALL(i, 0, m) squares += squared_size(W(i, j) *= own_scale);
        values[j] = sqrt(squares) / own_scale;
    }
    SYNC();
    FOR_MINE(j, 0, n) {
        ${jacobi.rank(">")}
        order[rank] = j;
        if (is_live) ITEM(singular_values, rank) = values[j] / scale;
    }
    if (is_live && lane == 0) *failed = isnan(scale) ? member + 1 : 0;
% if has_vectors:
    SYNC();
    // The sorted columns' own Q has their directions, and is orthogonal even where they are zero.
#undef W
#define W(i, j) work[(i) * (n | 1) + order[j]]
    const int steps = n;
    ${householder.triangulate()}
    <%factor:for_elements rows="n" columns="n">
        if (is_live) AT(vh, i, j) = conjugate(RIGHT(j, i)) * (R)(real_of(W(i, i)) < 0 ? -1 : 1);
    </%factor:for_elements>
    ${householder.form_q("n")}
    <%factor:for_elements rows="m" columns="n">if (is_live) AT(u, i, j) = W(i, j);</%factor:for_elements>
% endif
</%factor:kernel>
