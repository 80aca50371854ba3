## Cholesky's factor `l` of the lower triangle of `a`, which has m rows and n ≤ WIDTH columns. If m > n it is a panel,
## and `parts` groups share it. Each factors the top square for itself, and the first stores it.
##
## `failed` is set to `member + 1` if a pivot is not positive. A panel leaves it alone otherwise, and needs `l` to
## start as zeros. `looks_left` chooses between a GPU's two orders of the same arithmetic.
<%namespace name="factor" file="/factor/common.mako"/>
${factor.prelude()}
#define WIDTH ${width}
// Outside the matrix there is an identity, so that every loop can have the full width.
#define SOURCE(i, j) ((i) < m && (j) < n && (j) <= (i) ? AT(a, i, j) : of_real((i) == (j)))

<%factor:kernel name="${'cholesky_panel' if is_panel else 'small_cholesky'}">
% if serial:
    ${factor.begin("sizes.parts")}
    ${factor.declare_sizes()}
    // By columns, so that the innermost loops are vectors of rows.
    T top[WIDTH][WIDTH], rest[WIDTH][WIDTH];
    bool has_failed = false;
    <%def name="take_column(block)">
            T column[WIDTH];
            for (int i = 0; i < WIDTH; i++) column[i] = ${block}[k][i];
            for (int p = 0; p < k; p++)
                for (int i = 0; i < WIDTH; i++)
                    column[i] = minus_product(column[i], ${block}[p][i], conjugate(top[p][k]));
    </%def>
    for (int j = 0; j < n; j++) for (int i = 0; i < WIDTH; i++) top[j][i] = of_real(0);
    for (int i = 0; i < n; i++) for (int j = 0; j <= i; j++) top[j][i] = AT(a, i, j);
    for (int k = 0; k < n; k++) {
        ${take_column("top")}
        const R pivot = real_of(column[k]), root = SQRT(pivot);
        has_failed |= !(pivot > 0);
        for (int i = 0; i < WIDTH; i++) top[k][i] = i > k ? over_real(column[i], root) : of_real(0);
        top[k][k] = of_real(root);
    }
    if (part == 0) for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) AT(l, i, j) = top[j][i];
    for (int first = n + part * WIDTH; first < m; first += parts * WIDTH) {
        for (int k = 0; k < n; k++) {
            for (int i = 0; i < WIDTH; i++) rest[k][i] = AT(a, min(first + i, m - 1), k);
            ${take_column("rest")}
            for (int i = 0; i < WIDTH; i++) rest[k][i] = over_real(column[i], real_of(top[k][k]));
            for (int i = 0; i < min(WIDTH, m - first); i++) AT(l, first + i, k) = rest[k][i];
        }
    }
% else:
    // A work-item keeps a row in registers. Each step passes one column round, and with it the next diagonal element.
    % if not looks_left:
    __local T columns_of_teams[GROUP / TEAM][2][WIDTH] __attribute__((aligned(16)));
    % elif is_panel:
    ${factor.shared("T", "tile", "WIDTH * (WIDTH - 1) / 2")}
    % endif
    __local R roots_of_teams[GROUP / TEAM][WIDTH];
    % if not is_panel:
    ${factor.shared("T", "tile", "WIDTH * (WIDTH + 1)")}
    % endif
    ${factor.begin("sizes.parts")}
    ${factor.declare_sizes()}
    T row[WIDTH];
    % if is_panel:
    const int own = lane < WIDTH ? lane : lane + part * (TEAM - WIDTH);
    UNROLL for (int j = 0; j < WIDTH; j++) row[j] = SOURCE(own, j);
    % else:
    // Through local memory, so that neighbours read neighbouring elements.
    UNROLL for (int i = 0; i < WIDTH; i++) tile[i * (WIDTH + 1) + lane] = SOURCE(i, lane);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int j = 0; j < WIDTH; j++) row[j] = tile[lane * (WIDTH + 1) + j];
    % endif
    % if looks_left:
    R diagonal = real_of(${"SOURCE(own, own)" if is_panel else "tile[lane * (WIDTH + 2)]"});
    % else:
    __local T (*const columns)[WIDTH] = columns_of_teams[get_local_id(0) / TEAM];
    % endif
    __local R *const roots = roots_of_teams[get_local_id(0) / TEAM];
    if (lane == 0) roots[0] = SQRT(real_of(row[0]));
    barrier(CLK_LOCAL_MEM_FENCE);
    bool has_failed = false;
    % if looks_left:
    ${factor_looking_left()}
    % else:
    ${factor_looking_right()}
    % endif
    % if not is_panel:
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_live && lane < n)
        for (int i = 0; i < n; i++) AT(l, i, lane) = i < lane ? of_real(0) : tile[i * (WIDTH + 1) + lane];
    % endif
% endif
    if (is_live && part == 0 && lane == 0${" && has_failed" * is_panel}) *failed = has_failed ? member + 1 : 0;
</%factor:kernel>

## Subtracts each column from all those after it. The columns pass through two buffers by turns.
## `row[0]` and a buffer's first element are those of the next column.
<%def name="factor_looking_right()">
    <%factor:for_shrinking_row width="${width}" steps="${8 if is_panel or width > 32 else 1}" args="moved">
        has_failed |= !(roots[k] > 0);
        const T entry = lane == k ? of_real(roots[k]) : over_real(row[0], roots[k]);
        if (lane < WIDTH) columns[k % 2][(lane - k - 1) & (WIDTH - 1)] = conjugate(entry);
        if (lane == k + 1 && lane < WIDTH) roots[k + 1] = SQRT(real_of(minus_product(row[1], entry, conjugate(entry))));
    % if is_panel:
        if (own < m && (lane >= WIDTH || part == 0) && k < n && k <= own) AT(l, own, k) = entry;
    % else:
        tile[lane * (WIDTH + 1) + k] = entry;
    % endif
    % if moved:
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int j = 0; j < ${moved}; j++) row[j] = minus_product(row[j + 1], entry, columns[k % 2][j]);
    % endif
    </%factor:for_shrinking_row>
</%def>

<%def name="factor_looking_left()">
% for k in range(width):
    row[${k}] = lane == ${k} ? of_real(roots[${k}]) : over_real(row[${k}], roots[${k}]);
    % if k + 1 < width:
    ${update_next_column(k)}
    % endif
% endfor
    for (int k = 0; k < WIDTH; k++) has_failed |= !(roots[k] > 0);
% if is_panel:
    if (own < m && (lane >= WIDTH || part == 0))
        UNROLL for (int j = 0; j < WIDTH; j++) if (j < n && j <= own) AT(l, own, j) = row[j];
% else:
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int j = 0; j < WIDTH; j++) tile[lane * (WIDTH + 1) + j] = row[j];
% endif
</%def>

## Subtracts all columns so far from the one after `k`. `tile` keeps the rows of the top square, up to the diagonal.
## AMD's and Intel's compilers put off the other order's arithmetic until now, and spill all that they read for it.
<%def name="update_next_column(k)">
    if (lane > ${k} && lane < WIDTH) tile[lane * (lane - 1) / 2 + ${k}] = conjugate(row[${k}]);
    diagonal = real_of(minus_product(of_real(diagonal), row[${k}], conjugate(row[${k}])));
    if (lane == ${k + 1}) roots[${k + 1}] = SQRT(diagonal);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int j = 0; j <= ${k}; j++)
        row[${k + 1}] = minus_product(row[${k + 1}], row[j], tile[${k * (k + 1) // 2} + j]);
</%def>
