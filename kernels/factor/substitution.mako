## Solves a x = b for a lower triangle `a` of n ≤ WIDTH rows, or with `in_place` for b = x. A team keeps the triangle,
## and each of its work-items takes a column. `parts` teams share the `columns`.
## `diagonal` is "stored", "unit", or "inverted", for which the operand `inverses` has the reciprocals.
<%namespace name="factor" file="/factor/common.mako"/>
${factor.prelude()}
#define WIDTH ${width}
<%
    divisor = {"stored": "AT(a, i, i)", "inverted": "ITEM(inverses, i)", "unit": "of_real(1)"}[diagonal]
    scaled = {"stored": "over({}, {})", "inverted": "times({}, {})", "unit": "{}"}[diagonal].format
    right = "x" if in_place else "b"
%>

<%factor:kernel name="substitution">
% if serial:
    #define COLUMNS 16  // side by side, as a vector
    #define FOR_ROWS(i, end) for (int i = 0; i < min(end, n); i++)
    #define FOR_COLUMNS for (int own = 0, j = first; own < COLUMNS; own++, j++)
    ${factor.begin("sizes.parts")}
    ${factor.declare_sizes()}
    const int first = part * COLUMNS;
    T solved[WIDTH][COLUMNS];
    FOR_ROWS(i, WIDTH) FOR_COLUMNS solved[i][own] = j < columns ? AT(${right}, i, j) : of_real(0);
    FOR_ROWS(i, WIDTH) {
        FOR_ROWS(p, i) FOR_COLUMNS solved[i][own] = minus_product(solved[i][own], AT(a, i, p), solved[p][own]);
        const T scale = ${divisor};
        FOR_COLUMNS solved[i][own] = ${scaled("solved[i][own]", "scale")};
    }
    FOR_ROWS(i, WIDTH) FOR_COLUMNS if (j < columns) AT(x, i, j) = solved[i][own];
% else:
    // Each column of the triangle from its diagonal down. Beyond n it is an identity, so loops have the full width.
    __local T triangle_of_teams[GROUP / TEAM][WIDTH][WIDTH] __attribute__((aligned(16)));
    __local T (*const triangle)[WIDTH] = triangle_of_teams[get_local_id(0) / TEAM];
    ${factor.begin("sizes.parts")}
    ${factor.declare_sizes()}
    const int j = part * TEAM + lane;
    const bool exists = is_live && j < columns;
    T rest[WIDTH];
    UNROLL for (int i = 0; i < WIDTH; i++) rest[i] = exists && i < n ? AT(${right}, i, j) : of_real(0);
    UNROLL for (int i = 0; i < WIDTH; i++)
        triangle[lane][(i - lane) & (WIDTH - 1)] = i < n && lane < i ? AT(a, i, lane) : of_real(0);
    {
        const int i = lane;
        triangle[i][0] = i < n ? ${divisor} : of_real(1);
    }
    SYNC();
    <%factor:for_shrinking_row width="${width}" steps="${8 if width > 16 else 1}" args="moved">
        const T solved = ${scaled("rest[0]", "triangle[k][0]")};
        if (exists && k < n) AT(x, k, j) = solved;
        UNROLL for (int i = 0; i < ${moved}; i++) rest[i] = minus_product(rest[i + 1], triangle[k][i + 1], solved);
    </%factor:for_shrinking_row>
% endif
</%factor:kernel>
