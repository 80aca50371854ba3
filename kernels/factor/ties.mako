## What the derivatives of `eigh`, `svd` and `qr` need at degenerate matrices. See `_linalg/algorithms/ties.py`.
##
##   stage        which of the kernels this is
##   is_singular  whether the values are singular ones, for which zero is special too
<%namespace name="factor" file="/factor/common.mako"/>
${factor.prelude()}

% if stage == "settle":
// Up to this size the decomposition is by rotations, whose errors are in proportion to the columns that a vector mixes.
#define LARGEST_GRADED 48

<%factor:kernel name="ties_settle">
    ${factor.begin()}
    const int n = sizes.n;
    const R largest = fmax(fabs(ITEM(given, 0)), fabs(ITEM(given, n - 1)));
    // The errors of a value: `absolute` times a scale of at most `largest`, and `relative` times the value itself.
    const R absolute = EPSILON * (4 + sqrt((R)n) / 2 + sqrt((R)(sizes.m - n)) / 8);
#define RELATIVE(count) (EPSILON * (8 * sqrt((R)(count)) + min(n, 32)))
    const R widest = (absolute + RELATIVE(n)) * largest;

    for (int i = 0; i < n; i++) {
        const R value = ITEM(given, i);
        R scale = 1;
        if (n <= LARGEST_GRADED && largest > 0 && fabs(value) < largest / 8) {
            const bool is_crowded = (i > 0 && fabs(value - ITEM(given, i - 1)) <= widest)
                || (i < n - 1 && fabs(value - ITEM(given, i + 1)) <= widest)
                || (${int(is_singular)} && value <= widest);
            if (is_crowded) {
                scale = 0;
                for (int k = 0; k < n; k++) {
                    R column = 0;
                    for (int j = 0; j < n; j++) column = hypot(column, size_of(AT(vectors, k, j)) * ITEM(given, j));
                    scale += size_of(AT(vectors, k, i)) * (column / largest);
                }
            }
        }
        const R error = absolute * fmin(scale, (R)1) * largest;
        ITEM(errors, i) = error;
        ITEM(values, i) = ${int(is_singular)} && value <= error ? 0 : value;
    }
    // A run's whole width is bounded, and not just each gap, so that no value moves further than its error.
    for (int first = 0, last = 0; first < n; first = ++last) {
        const R start = ITEM(values, first);
        R sum = 0, mean = start;
        for (int i = first + 1; i < n && fabs(ITEM(values, i) - start) <= widest; i++) {
            if (${int(is_singular)} && ITEM(values, i) == 0) break;
            const R width = ITEM(values, i) - start, error = fmax(ITEM(errors, first), ITEM(errors, i));
            sum += width;
            if (fabs(width) > error + RELATIVE(i - first + 1) * fabs(start)) continue;
            last = i;
            mean = start + sum / (i - first + 1);
        }
        for (int i = first; i <= last; i++) ITEM(values, i) = mean;
    }
</%factor:kernel>
% elif stage == "mix":
// Numbers with no pattern that a program could share.
static inline T arbitrary(int k)
{
    const R size = 3 + 2 * cos(1 + (R)2.4f * k);
    return ${"size * (T)(cos((R)k), sin((R)k))" if is_complex else "size"};
}

// Reflects the vectors of each run of equal values. A work-item takes a row.
<%factor:kernel name="ties_mix">
    ${factor.begin("sizes.m")}
    for (int first = 0, end = 1; first < sizes.n; first = end++) {
        while (end < sizes.n && ITEM(values, end) == ITEM(values, first)) end++;
        // Nothing pairs the left and right vectors of a zero, so each side gets a reflection and a phase of its own.
        const int shift = (sizes.is_left && ITEM(values, first) == 0) - first;
        const T phase = shift == -first ? of_real(1) : arbitrary(1) / size_of(arbitrary(1));
        if (end - first == 1 && shift == -first) continue;
        T along = 0;
        R length = 0;
        for (int k = first; k < end; k++) {
            along = plus_product(along, AT(vectors, part, k), arbitrary(k + shift));
            length += squared_size(arbitrary(k + shift));
        }
        along *= end - first == 1 ? 0 : 2 / length;
        for (int k = first; k < end; k++) {
            const T reflected = minus_product(AT(vectors, part, k), along, conjugate(arbitrary(k + shift)));
            AT(vectors, part, k) = times(phase, reflected);
        }
    }
</%factor:kernel>
% elif stage == "columns":
// If a column of R depends on the others, its size times its row of the inverse is huge. That row becomes NaN.
<%factor:kernel name="ties_columns">
    ${factor.begin("sizes.n")}
    R column = 0, row = 0;
    for (int k = 0; k <= part; k++) column = fmax(column, largest_part(AT(r, k, part)));
    for (int k = part; k < sizes.n; k++) row = fmax(row, largest_part(AT(inverse, part, k)));
    if (column * row * EPSILON * (8 + sqrt((R)sizes.m) / 8) < 1) return;
    for (int k = 0; k < sizes.n; k++) AT(inverse, part, k) = NAN;
</%factor:kernel>
% else:
// 1 for each value, or NaN if the function that is differentiated tells it or its vectors from an equal one's.
<%factor:kernel name="ties_judge">
    ${factor.begin("sizes.n")}
<% given = [name for name, _, _ in arrays] %>
    const int n = sizes.n, j = part;
    const R value = ITEM(values, j), noise = 16 * EPSILON * sqrt((R)sizes.m);
    const bool is_corner = ${int(is_singular)} && value == 0;
    int first = j;
    while (first > 0 && ITEM(values, first - 1) == value) first--;
    bool has_none = false;
    if (first < j || is_corner) {
    % if "for_values" in given:
        R largest = 0;
        for (int i = 0; i < n; i++) largest = fmax(largest, fabs(ITEM(for_values, i)));
        has_none = fabs(ITEM(for_values, j) - (is_corner ? 0 : ITEM(for_values, first))) > noise * largest;
    % endif
    % if "turns" in given:
        R left = 0, right = 0;
        for (int i = 0; i < sizes.m; i++) left = hypot(left, size_of(AT(for_left, i, j)));
        % if is_singular:
        for (int i = 0; i < n; i++) right = hypot(right, size_of(AT(for_right, j, i)));
        has_none |= is_corner && left > 0 && (sizes.m > n || right > 0);
        % endif
        for (int i = first; i < j; i++) {
            const R turn = size_of(AT(turns, i, j) - conjugate(AT(turns, j, i)));
            has_none |= turn > noise * (left + right + size_of(AT(turns, i, i)));
        }
    % endif
    }
    ITEM(verdicts, j) = has_none ? NAN : 1;
</%factor:kernel>
% endif
