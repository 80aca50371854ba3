## One group factors a panel `lu` of m rows and `steps` ≤ WIDTH columns, in place. Its top is row `first` of its matrix.
## It also exchanges the rows of the `before` columns to its left, and finds U's rows for all `columns` from its own on.
##
## It follows Crout's order, as `elimination.mako` does, but waits for global memory only twice in a step. U is kept in
## local memory, and a column is divided by its pivot in the next step's pass over the rows.
<%namespace name="factor" file="/factor/common.mako"/>
<%namespace name="elimination" file="/factor/elimination.mako"/>
${factor.prelude()}
${elimination.define()}
#define WIDTH ${width}
#define ROWS_AT_ONCE ${rows_at_once}
#define MOST_COLUMNS ${most_columns}
#define U(i, j) upper[(i) * MOST_COLUMNS + (j)]

<%factor:kernel name="lu_panel">
    ${elimination.declare()}
    ${factor.shared("T", "upper", "WIDTH * MOST_COLUMNS")}
    ${factor.begin()}
    ${factor.declare_sizes()}
    T divisor = of_real(1);
    for (int k = 0; k < steps; k++) {
        Candidate best = {-1, k};
        for (int base = k + lane; base < m; base += TEAM * ROWS_AT_ONCE) {
            T values[ROWS_AT_ONCE], latest[ROWS_AT_ONCE];
            UNROLL for (int at = 0; at < ROWS_AT_ONCE; at++) {
                const int i = base + at * TEAM < m ? base + at * TEAM : base;
                values[at] = AT(lu, i, k), latest[at] = AT(lu, i, max(k - 1, 0));
% if serial:
                for (int p = 0; p < k - 1; p++) values[at] = minus_product(values[at], AT(lu, i, p), U(p, k));
% else:
                T earlier[WIDTH - 2];  // all loaded before any is used
                UNROLL for (int p = 0; p < WIDTH - 2; p++) earlier[p] = p < k - 1 ? AT(lu, i, p) : of_real(0);
                UNROLL for (int p = 0; p < WIDTH - 2; p++)
                    values[at] = minus_product(values[at], earlier[p], p < k - 1 ? U(p, k) : of_real(0));
% endif
            }
            UNROLL for (int at = 0; at < ROWS_AT_ONCE; at++) {
                const int i = base + at * TEAM;
                if (i < m && k > 0) {
                    const T ratio = AT(lu, i, k - 1) = over(latest[at], divisor);
                    values[at] = AT(lu, i, k) = minus_product(values[at], ratio, U(k - 1, k));
                }
                const Candidate own = {i < m ? merit(values[at]) : -1, i};
                best = better(best, own);
            }
        }
        ${factor.over_team("best", "candidates", "better({}, {})")}
        FOR_MINE(j, -before, columns) {
            const T displaced = AT(lu, k, j), raised = AT(lu, best.row, j);
            AT(lu, best.row, j) = displaced;
            if (j <= k) AT(lu, k, j) = raised;
            if (j >= 0) U(k, j) = raised;
        }
        SYNC();
        FOR_MINE(j, k + 1, columns) {
            T value = U(k, j);
            for (int p = 0; p < k; p++) value = minus_product(value, U(k, p), U(p, j));
            AT(lu, k, j) = U(k, j) = value;
        }
        if (lane == 0) ITEM(pivots, k) = first + best.row;
        divisor = is_zero(U(k, k)) ? of_real(1) : U(k, k);
        SYNC();
    }
    FOR_MINE(i, steps, m) AT(lu, i, steps - 1) = over(AT(lu, i, steps - 1), divisor);
</%factor:kernel>
