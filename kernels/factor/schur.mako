## A team reduces the n × n matrix `h` in place, by Francis's double shifts, until it is triangular but for blocks of
## 2 × 2 on its diagonal. `z` starts as the identity and takes the same changes of basis. The entries must be about 1
## at most. `failed` is `member + 1` if the iteration does not converge.
##
## `stage` is "whole", or for a large matrix one of "isolate", "balance", "reduce" and "iterate", which is spread over
## `launches` launches. Each but the last stops once it has used its `allowance` of turns of the team's loops. The
## counters wait in `progress`, which starts as zeros, and `norm` in `norms`.
<%namespace name="factor" file="/factor/common.mako"/>
<%namespace name="householder" file="/factor/householder.mako"/>
${factor.prelude()}
${householder.define()}
#define H(i, j) AT(h, i, j)
#define Z(i, j) AT(z, i, j)
#define MOST_SWEEPS 20  // of balancing
#define EXCHANGE(x, y) { const T old = x; x = y; y = old; }

## Multiplies columns k to k + 2 of a row by the reflection (1, second, third).
<%def name="reflect_row(matrix)">
                T sum = plus_product(${matrix}(i, k), ${matrix}(i, k + 1), second);
                if (has_third) sum = plus_product(sum, ${matrix}(i, k + 2), third);
                sum = times(sum, step.tau);
                ${matrix}(i, k) -= sum;
                ${matrix}(i, k + 1) -= times(sum, conjugate(second));
                if (has_third) ${matrix}(i, k + 2) -= times(sum, conjugate(third));
</%def>

## Exchanges two rows, and the same two columns.
<%def name="exchange_places(first, second)">
        FOR_MINE(j, 0, n) EXCHANGE(H(${first}, j), H(${second}, j))
        SYNC();
        FOR_MINE(i, 0, n) {
            EXCHANGE(H(i, ${first}), H(i, ${second}))
            EXCHANGE(Z(i, ${first}), Z(i, ${second}))
        }
        SYNC();
</%def>

<%
    counters = ["launch", "isolated", "is_isolated", "sweep", "has_changed", "balanced", "ordered", "reduced"]
    counters += ["last", "tries"]
%>
// A loop that each member runs alone reads the same elements as the others, and takes less time for a turn.
#define ALONE(turns) ((turns) / 8 + 1)
#define HAS_TIME ${"true" if stage == "whole" else "(left > 0)"}

<%factor:kernel name="schur">
    ${factor.begin()}
    ${factor.declare_sizes()}
% if stage == "whole":
    int ${", ".join(f"{counter} = 0" for counter in counters)};
    R norm = 0;
    long left = 0;
% else:
    % for place, counter in enumerate(counters):
    int ${counter} = ITEM(progress, ${place});
    % endfor
    R norm = tries ? *norms : 0;
    SYNC();
    launch = (launch + 1) % launches;
    long left = launch ? allowance : LONG_MAX;
% endif
    const long turns_in_a_row = (n + TEAM - 1) / TEAM;
    int end = n - isolated;

% if stage in ("whole", "isolate"):
    // A row with nothing beside its diagonal shows an eigenvalue exactly, and moves to the bottom.
    for (; end > 1 && !is_isolated && HAS_TIME; end--, isolated++) {
        int lone = -1;
        for (int i = end - 1; i >= 0 && lone < 0; i--) {
            int j = 0;
            while (j < end && (j == i || is_zero(H(i, j)))) j++;
            if (j == end) lone = i;
            left -= ALONE(j);
        }
        left -= 3 * turns_in_a_row;
        is_isolated = lone < 0;
        SYNC();
        if (lone < 0) break;
        ${exchange_places("lone", "end - 1")}
    }
% endif

% if stage in ("whole", "balance"):
    // Balancing: powers of two give each row and its column like sizes, so that small eigenvalues keep their digits.
    while (sweep < MOST_SWEEPS && HAS_TIME) {
        const int k = balanced++;
        R column = 0, row = 0;
        for (int i = 0; i < end; i++) column += rough_size(H(i, k)), row += rough_size(H(k, i));
        R factor = column > SMALLEST && row > SMALLEST ? ldexp((R)1, (ilogb(row) - ilogb(column)) / 2) : 1;
        if (column * factor + row / factor >= (R)0.95f * (column + row)) factor = 1;
        has_changed |= factor != 1;
        SYNC();
        FOR_MINE(i, 0, n) {
            if (i != k) H(i, k) *= factor, H(k, i) /= factor;
            Z(i, k) *= factor;
        }
        SYNC();
        left -= ALONE(end) + turns_in_a_row;
        if (balanced == end) sweep = has_changed ? sweep + 1 : MOST_SWEEPS, has_changed = balanced = 0;
    }

    // Far larger rows go first. The reflections would otherwise mix their rounding errors into the small ones.
    for (int k = ordered; k + 1 < end && HAS_TIME; k = ++ordered) {
        left -= ALONE(end) + 3 * turns_in_a_row;
        int largest = k;
        for (int i = k + 1; i < end; i++) if (rough_size(H(i, i)) > rough_size(H(largest, largest))) largest = i;
        if (rough_size(H(largest, largest)) <= 16 * rough_size(H(k, k))) largest = k;
        SYNC();
        ${exchange_places("k", "largest")}
    }
% endif

% if stage in ("whole", "reduce"):
    // To Hessenberg's form.
    for (int k = reduced; k + 2 < end && HAS_TIME; k = ++reduced) {
        left -= (end - k) * (6 * turns_in_a_row + 1);
        R largest = 0, tail = 0;
        for (int i = k + 1; i < end; i++) largest = fmax(largest, largest_part(H(i, k)));
        const R scale = unit_scale(largest);
        for (int i = k + 2; i < end; i++) tail += squared_size(H(i, k) * scale);
        const Reflector step = reflector(H(k + 1, k) * scale, tail);
#define V(i) ((i) == k + 1 ? of_real(1) : times(H(i, k) * scale, step.scale))
        FOR_MINE(j, k + 1, n) {
            T sum = of_real(0);
            for (int i = k + 1; i < end; i++) sum = plus_product(sum, conjugate(V(i)), H(i, j));
            sum = times(sum, conjugate(step.tau));
            for (int i = k + 1; i < end; i++) H(i, j) -= times(V(i), sum);
        }
        SYNC();
        // Were this the same in every step, PoCL 3.0 would test it once, and for the whole team.
        ${"volatile " * (stage == "reduce")}const int rows = n;
% for matrix in "HZ":
        FOR_MINE(i, 0, rows) {
            T sum = of_real(0);
            for (int j = k + 1; j < end; j++) sum = plus_product(sum, ${matrix}(i, j), V(j));
            sum = times(sum, step.tau);
            for (int j = k + 1; j < end; j++) ${matrix}(i, j) -= times(sum, conjugate(V(j)));
        }
% endfor
        SYNC();
        FOR_MINE(i, k + 1, end) H(i, k) = of_real(i == k + 1 ? step.beta / scale : 0);
        SYNC();
    }
% endif

% if stage in ("whole", "iterate"):
    if (!tries) {
        for (int i = 0; i < end; i++) norm = fmax(norm, rough_size(H(i, i)) + (i ? rough_size(H(i, i - 1)) : 0));
        last = end - 1, tries = 1;
    }
    for (; last > 0 && tries <= 300 && HAS_TIME; tries++) {
        // The rows from `top` to `last` are still coupled. A block that stalls is judged beside the whole matrix.
        int top = last;
        for (; top > 0; top--) {
            const R beside = tries > 30 ? norm : rough_size(H(top - 1, top - 1)) + rough_size(H(top, top));
            if (rough_size(H(top, top - 1)) <= fmax(EPSILON / 2 * beside, NEGLIGIBLE_SQUARE)) break;
        }
        T bulge[3] = {of_real(0), of_real(0), of_real(0)};
        if (top + 2 <= last) {
            T a = H(last - 1, last - 1), b = H(last - 1, last), c = H(last, last - 1), d = H(last, last);
            if (tries % 10 == 0) {  // other shifts break a cycle
                const R size = rough_size(c) + rough_size(H(last - 1, last - 2));
                a = d = d + of_real(size * (R)0.75f), b = of_real(size * (R)-0.4375f), c = of_real(size);
            }
            const T corner = H(top, top), below = H(top + 1, top);
            const R size = rough_size(corner - d) + rough_size(c) + rough_size(below);
            bulge[0] = times(corner - a, (corner - d) / size) - times(b, c / size)
                + times(H(top, top + 1), below / size);
            bulge[1] = times(below / size, (corner - a) + (H(top + 1, top + 1) - d));
            bulge[2] = times(below / size, H(top + 2, top + 1));
        }
        SYNC();
        if (top > 0 && lane == 0) H(top, top - 1) = of_real(0);
        const int stop = top + 2 <= last ? last : top;
        left -= (stop - top + 1) * (3 * turns_in_a_row + 1);
        for (int k = top; k < stop; k++) {
            const bool has_third = k + 2 <= last;
            if (k > top) {
                bulge[0] = H(k, k - 1), bulge[1] = H(k + 1, k - 1);
                bulge[2] = has_third ? H(k + 2, k - 1) : of_real(0);
            }
            const R scale = unit_scale(rough_size(bulge[0]) + rough_size(bulge[1]) + rough_size(bulge[2]));
            const R tail = squared_size(bulge[1] * scale) + squared_size(bulge[2] * scale);
            const Reflector step = reflector(bulge[0] * scale, tail);
            const T second = times(bulge[1] * scale, step.scale), third = times(bulge[2] * scale, step.scale);
            FOR_MINE(j, k, n) {
                T sum = plus_product(H(k, j), conjugate(second), H(k + 1, j));
                if (has_third) sum = plus_product(sum, conjugate(third), H(k + 2, j));
                sum = times(sum, conjugate(step.tau));
                H(k, j) -= sum;
                H(k + 1, j) -= times(second, sum);
                if (has_third) H(k + 2, j) -= times(third, sum);
            }
            SYNC();
            if (k > top) FOR_MINE(i, k, k + 2 + has_third) H(i, k - 1) = of_real(i == k ? step.beta / scale : 0);
            FOR_MINE(i, 0, min(k + 3, last) + 1) {
                ${reflect_row("H")}
            }
            FOR_MINE(i, 0, n) {
                ${reflect_row("Z")}
            }
            SYNC();
        }
        if (stop == top) last = top - 1, tries = 0;
        SYNC();
    }
    if (lane == 0) *failed = last > 0 ? member + 1 : 0;
% endif
% if stage != "whole":
    if (lane == 0) {
    % for place, counter in enumerate(counters):
        ITEM(progress, ${place}) = ${counter};
    % endfor
        *norms = norm;
    }
% endif
</%factor:kernel>
