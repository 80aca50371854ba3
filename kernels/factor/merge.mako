## One `stage` of a merge in Cuppen's divide and conquer, which finds the eigenvectors of diag(d) + rho z z^T.
## That matrix has n rows, and comes from two halves of a tridiagonal one whose entries are about 1 at most.
##
##   deflate  sorts d, and sets aside each direction that z hardly has, or that a rotation can take out of z
##   roots    finds the other eigenvalues: the roots of 1 + rho sum(weight² / (pole - x))
##   weights  recomputes z from those roots, which makes the vectors orthogonal (Gu and Eisenstat, 1995)
##   vectors  writes the matrix that takes the two halves' eigenvectors to the whole's
##
## `reals` and `integers` have the rows below, `kept` counts the poles, and `coupling` is the entry between the halves.
<%namespace name="factor" file="/factor/common.mako"/>
${factor.prelude()}
// By sorted position.
#define VALUE(i) AT(reals, 0, i)
#define Z(i) AT(reals, 1, i)
#define COSINE(i) AT(reals, 2, i)  // of a rotation with the next position that is not SMALL
#define SINE(i) AT(reals, 3, i)
#define ORIGIN(i) AT(integers, 0, i)
#define ROLE(i) AT(integers, 1, i)  // the number of its pole, or one of these
#define SMALL -1
#define ROTATED -2
// By pole. A root is kept as its distance from the nearer pole, as its gaps to the poles need all their digits.
#define POLE(k) AT(reals, 4, k)
#define WEIGHT(k) AT(reals, 5, k)
#define NEAREST(k) AT(reals, 6, k)
#define DISTANCE(k) AT(reals, 7, k)
#define POLE_MINUS_ROOT(k, root) ((POLE(k) - NEAREST(root)) - DISTANCE(root))
#define TOLERANCE EPSILON
<% bits = "long" if type.is_double else "int" %>

<%factor:kernel name="merge_${stage}">
% if stage == "roots":
    ${factor.shared("R", "totals", "TEAM")}
% endif
    ${factor.begin("1" if stage == "deflate" else "sizes.n")}
    ${factor.declare_sizes()}
    const R rho = 2 * fabs(*coupling);
% if stage == "deflate":
    FOR_MINE(j, 0, n) {
        const R own = ITEM(d, j);
        int rank = 0;
        for (int other = 0; other < n; other++) rank += ITEM(d, other) < own || (ITEM(d, other) == own && other < j);
        const R z = j < n / 2 ? ITEM(last_row, j) : ITEM(first_row, j - n / 2) * copysign((R)1, *coupling);
        VALUE(rank) = own, Z(rank) = z * sqrt((R)0.5f), ORIGIN(rank) = j;
    }
    SYNC();
    if (lane) return;
    int count = 0, previous = -1;
    R previous_value = 0, previous_z = 0;
    for (int j = 0; j < n; j++) {
        R value = VALUE(j), z = Z(j);
        if (rho * fabs(z) <= TOLERANCE) {
            ROLE(j) = SMALL;
            continue;
        }
        if (previous >= 0) {
            const R squares = z * z + previous_z * previous_z, gap = value - previous_value;
            if (fabs(gap * z * previous_z) <= TOLERANCE * squares) {
                const R length = sqrt(squares), sine = -previous_z / length, shift = gap * sine * sine;
                ROLE(previous) = ROTATED, COSINE(previous) = z / length, SINE(previous) = sine;
                VALUE(previous) = previous_value + shift;
                value -= shift, z = length;
            } else {
                ROLE(previous) = count, POLE(count) = previous_value, WEIGHT(count) = previous_z;
                count++;
            }
        }
        previous = j, previous_value = value, previous_z = z;
    }
    if (previous >= 0) ROLE(previous) = count, POLE(count) = previous_value, WEIGHT(count) = previous_z, count++;
    *kept = count;
% elif stage == "roots":
    // A team shares a root's sums. One without a root must still keep pace with its group.
    const int count = part < *kept ? *kept : 0;
    <%def name="evaluate(distance)">
        R sum = 0;
        FOR_MINE(k, 0, count) sum += WEIGHT(k) * WEIGHT(k) / ((POLE(k) - nearest) - ${distance});
        ${factor.over_team("sum", "totals")}
        const bool is_past_root = 1 + rho * sum > 0;
    </%def>
    const bool is_between = part + 1 < count;
    R nearest = count ? POLE(part) : 0, side = 1;
    const R reach = is_between ? (POLE(part + 1) - nearest) / 2 : 2 * rho;
    ${evaluate("reach")}
    if (is_between && !is_past_root) nearest = POLE(part + 1), side = -1;
    // Bisecting the bits of the distance finds every digit in a fixed number of steps, however small it is.
    ${bits} near = as_${bits}((R)NEGLIGIBLE_SQUARE), far = as_${bits}(reach);
    for (int step = 1; step < ${8 * type.dtype.itemsize}; step++) {
        const ${bits} middle = far - (far - near) / 2;
        ${evaluate(f"side * as_{type.value}(middle)")}
        if (is_past_root == (side > 0)) far = middle;
        else near = middle;
    }
    if (is_live && count && lane == 0) NEAREST(part) = nearest, DISTANCE(part) = side * as_${type.value}(far);
% elif stage == "weights":
    const int count = *kept;
    if (part >= count) return;
    R product = POLE_MINUS_ROOT(part, part) / rho;
    _Pragma("unroll 4") for (int k = 0; k < count; k++)
        product *= k == part ? 1 : POLE_MINUS_ROOT(part, k) / (POLE(part) - POLE(k));
    WEIGHT(part) = copysign(sqrt(fabs(product)), WEIGHT(part));
% else:
    const int count = *kept, root = ROLE(part);
    ITEM(eigenvalues, part) = root < 0 ? VALUE(part) : NEAREST(root) + DISTANCE(root);
    R squares = 0;
    if (root >= 0) _Pragma("unroll 4") for (int k = 0; k < count; k++) {
        const R element = WEIGHT(k) / POLE_MINUS_ROOT(k, root);
        squares = fma(element, element, squares);
    }
    const R inverse_length = 1 / sqrt(squares);
    // The rotations are undone last first. Each passes a value on to the one before it.
    R carried = 0;
    int carried_row = -1;
    _Pragma("unroll 4") for (int i = n - 1; i >= 0; i--) {
        const int role = ROLE(i);
        R element = i == part;
        if (role >= 0 && root >= 0) element = WEIGHT(role) / POLE_MINUS_ROOT(role, root) * inverse_length;
        if (role == SMALL) {
            AT(transform, ORIGIN(i), part) = element;
            continue;
        }
        const R cosine = role == ROTATED ? COSINE(i) : 1, sine = role == ROTATED ? SINE(i) : 0;
        if (carried_row >= 0) AT(transform, carried_row, part) = sine * element + cosine * carried;
        carried = cosine * element - sine * carried, carried_row = ORIGIN(i);
    }
    if (carried_row >= 0) AT(transform, carried_row, part) = carried;
% endif
</%factor:kernel>
