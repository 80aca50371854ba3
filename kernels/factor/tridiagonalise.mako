## Steps `first` to `end` of the reduction of a Hermitian matrix `a`, of n rows, to a real tridiagonal one.
##
## Step k applies the reflection of step k - 1 from both sides, and in the same pass multiplies the result by the next
## reflection's vector. That product goes to one of the two rows of `products`, and the vector to row k of `v`.
## `parts` groups share the rows, and then take one step in a launch. Each finds the next reflection for itself.
<%namespace name="factor" file="/factor/common.mako"/>
<%namespace name="householder" file="/factor/householder.mako"/>
${factor.prelude()}
${householder.define()}
// The work-items that share a row.
#define ACROSS ${1 if serial else 32}
#define AT_ONCE 4

<%factor:kernel name="tridiagonalise">
    ${factor.shared("T", "totals", "TEAM")}
    ${factor.begin("sizes.parts")}
    ${factor.declare_sizes()}
    for (int k = first; k < end; k++) {
        // The last reflection changes a by -(v w* + w v*). Before the first step, `products` is zero.
        const int now = k & 1;
        const T last_tau = k ? ITEM(tau, k - 1) : of_real(0);
#define V(i) (k ? AT(v, k - 1, i) : of_real(0))
#define W(i, own) plus_product(times(last_tau, AT(products, now, i)), correction, own)
#define UPDATED(value, v_i, w_i, v_j, w_j) minus_product(minus_product(value, v_i, conjugate(w_j)), w_i, conjugate(v_j))
        T dot = of_real(0);
        FOR_MINE(i, k, n) dot = plus_product(dot, conjugate(V(i)), AT(products, now, i));
        ${factor.over_team("dot", "totals")}
        const T correction = of_real(-squared_size(last_tau) * real_of(dot) / 2);
        const T v_k = V(k), w_k = W(k, v_k);
#define COLUMN(i, v_i, w_i) conjugate(UPDATED(AT(a, k, i), v_k, w_k, v_i, w_i))
        T tail = of_real(0);
        FOR_MINE(i, k + 2, n) tail += of_real(squared_size(COLUMN(i, V(i), W(i, V(i)))));
        ${factor.over_team("tail", "totals")}
        const T alpha = k + 1 < n ? COLUMN(k + 1, V(k + 1), W(k + 1, V(k + 1))) : of_real(0);
        const Reflector h = reflector(alpha, real_of(tail));
#define NEW(i, v_i, w_i) ((i) == k + 1 ? of_real(1) : times(COLUMN(i, v_i, w_i), h.scale))
        if (part == 0) {
            FOR_MINE(i, k + 1, n) AT(v, k, i) = NEW(i, V(i), W(i, V(i)));
            if (lane == 0) {
                ITEM(diagonal, k) = real_of(COLUMN(k, v_k, w_k));
                ITEM(beside, k) = h.beta;
                ITEM(tau, k) = h.tau;
            }
        }
        for (int top = k + 1 + part * (TEAM / ACROSS); top < n; top += parts * (TEAM / ACROSS)) {
            const int i = top + lane / ACROSS;
            T sum = of_real(0);
            if (i < n) {
                const T v_i = V(i), w_i = W(i, v_i);
                for (int base = k + 1 + lane % ACROSS; base < n; base += ACROSS * AT_ONCE) {
                    T values[AT_ONCE];
                    UNROLL for (int at = 0; at < AT_ONCE; at++) {
                        const int j = base + at * ACROSS;
                        if (j >= n) continue;
                        const T v_j = V(j), w_j = W(j, v_j);
                        values[at] = UPDATED(AT(a, i, j), v_i, w_i, v_j, w_j);
                        sum = plus_product(sum, values[at], NEW(j, v_j, w_j));
                    }
                    UNROLL for (int at = 0; at < AT_ONCE; at++)
                        if (base + at * ACROSS < n) AT(a, i, base + at * ACROSS) = values[at];
                }
            }
% if not serial:
            totals[lane] = sum;
            SYNC();
            if (lane % ACROSS == 0) UNROLL for (int other = 1; other < ACROSS; other++) sum += totals[lane + other];
            SYNC();
% endif
            if (i < n && lane % ACROSS == 0) AT(products, now ^ 1, i) = sum;
        }
        SYNC();
    }
</%factor:kernel>
