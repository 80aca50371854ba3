## The ascending `eigenvalues` of a small Hermitian matrix, from the lower triangle of `a`, and with `has_vectors` the
## `eigenvectors`. A team keeps the matrix to itself, and rotates it until it is diagonal.
<%namespace name="factor" file="/factor/common.mako"/>
<%namespace name="jacobi" file="/factor/jacobi.mako"/>
${factor.prelude()}
${jacobi.define()}
#define W(i, j) work[(i) * (n | 1) + (j)]
// The team is a grid, with a pair to each of its rows.
#define ACROSS ${min(form.team, form.longest)}
#define FOR_MY_PAIRS ${"\\"}
    ${"UNROLL " * form.is_unrolled}for (int pair = FIRST_PAIR + lane / ACROSS; pair < PAIRS; pair += TEAM / ACROSS)
#define FOR_ACROSS(i, end) ${"UNROLL " * form.is_unrolled}for (int i = lane % ACROSS; i < (end); i += ACROSS)
#define VECTORS(i, j) W(n + (i), j)

<%factor:kernel name="small_eigh">
    ${factor.shared("T", "work", form.capacity)}
    ${factor.shared("Rotation", "turns", f"({form.longest} + 1) / 2")}
    ${jacobi.declare()}
    ${factor.begin()}
    ${factor.declare_sizes()}
    <%factor:for_elements rows="n" columns="n">
        W(i, j) = i > j ? AT(a, i, j) : i < j ? conjugate(AT(a, j, i)) : of_real(real_of(AT(a, i, i)));
% if has_vectors:
        VECTORS(i, j) = of_real(i == j);
% endif
    </%factor:for_elements>
    ${jacobi.scale_down("n")}
    <%jacobi:sweeps>
            FOR_MINE(pair, FIRST_PAIR, PAIRS) {
                const int p = FIRST_OF(pair), q = SECOND_OF(pair);
                const R first = real_of(W(p, p)), second = real_of(W(q, q)), size = squared_size(W(p, q));
                const bool matters = size > EPSILON * EPSILON / 4 * fabs(first * second) && size > NEGLIGIBLE_SQUARE;
                const Rotation none = {of_real(0), 1};
                turns[pair] = matters ? rotation(first, second, W(p, q)) : none;
                has_turned |= matters;
            }
            SYNC();
            FOR_MY_PAIRS {
                const int p = FIRST_OF(pair), q = SECOND_OF(pair);
                const Rotation turn = turns[pair];
                if (!is_zero(turn.sine))
                    FOR_ACROSS(i, ${"2 * n" if has_vectors else "n"}) ROTATE(W(i, p), W(i, q), turn.cosine, turn.sine)
            }
            SYNC();
            FOR_MY_PAIRS {
                const int p = FIRST_OF(pair), q = SECOND_OF(pair);
                const Rotation turn = turns[pair];
                if (!is_zero(turn.sine)) FOR_ACROSS(j, n) {
                    ROTATE(W(p, j), W(q, j), turn.cosine, conjugate(turn.sine))
                    if (j == p) W(q, j) = of_real(0);
                    if (j == q) W(p, j) = of_real(0);
                }
            }
            SYNC();
    </%jacobi:sweeps>
    FOR_MINE(j, 0, n) values[j] = real_of(W(j, j));
    SYNC();
    if (is_live) FOR_MINE(j, 0, n) {
        ${jacobi.rank("<")}
        ITEM(eigenvalues, rank) = values[j] / scale;
% if has_vectors:
        FOR_ALL(i, 0, n) AT(eigenvectors, i, rank) = isnan(scale) ? (T)NAN : VECTORS(i, j);
% endif
    }
</%factor:kernel>
