## Solves a x = b for a lower triangle `a` of n ≤ WIDTH rows, or with `in_place` for b = x. A team keeps the triangle,
## and each of its work-items takes a column. `parts` teams share the `columns`.
## `diagonal` is "stored", "unit", or "inverted", for which the operand `inverses` has the reciprocals.
<%namespace name="factor" file="/factor/common.mako"/>
${factor.prelude()}
#define WIDTH ${width}
% if serial:
#define FOR_ROWS(i, end) for (int i = 0; i < min(end, n); i++)
#define TRIANGLE(i, j) AT(a, i, j)
#define COLUMNS 16  // side by side, as a vector
% else:
#define FOR_ROWS(i, end) UNROLL for (int i = 0; i < end; i++)
#define TRIANGLE(i, j) triangle[(i) * WIDTH + (j)]
#define COLUMNS 1
% endif
#define FOR_COLUMNS for (int own = 0, j = first; own < COLUMNS; own++, j++)
<% divisor = {"stored": "AT(a, i, i)", "inverted": "ITEM(inverses, i)", "unit": "of_real(1)"}[diagonal] %>

<%factor:kernel name="substitution">
% if not serial:
    ${factor.shared("T", "triangle", "WIDTH * WIDTH")}
% endif
    ${factor.begin("sizes.parts")}
    ${factor.declare_sizes()}
    const int first = (part * TEAM + lane) * COLUMNS;
    T solved[WIDTH][COLUMNS];
    FOR_ROWS(i, WIDTH) FOR_COLUMNS
        solved[i][own] = is_live && i < n && j < columns ? AT(${"x" if in_place else "b"}, i, j) : of_real(0);
% if not serial:
    // Beyond n it is an identity, so that every loop can have the full width.
    FOR_ROWS(i, WIDTH) TRIANGLE(i, lane) = i < n && lane < i ? AT(a, i, lane) : of_real(0);
    {
        const int i = lane;
        triangle[i * (WIDTH + 1)] = i < n ? ${divisor} : of_real(1);
    }
    SYNC();
% endif
    FOR_ROWS(i, WIDTH) {
        FOR_ROWS(p, i) FOR_COLUMNS solved[i][own] = minus_product(solved[i][own], TRIANGLE(i, p), solved[p][own]);
% if diagonal != "unit":
        const T scale = ${divisor if serial else "TRIANGLE(i, i)"};
        FOR_COLUMNS solved[i][own] = ${"over" if diagonal == "stored" else "times"}(solved[i][own], scale);
% endif
    }
    FOR_ROWS(i, WIDTH) FOR_COLUMNS if (is_live && i < n && j < columns) AT(x, i, j) = solved[i][own];
</%factor:kernel>
