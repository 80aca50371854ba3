## Steps `first` to `end` of the QR factorisation of a panel `a`, which has m rows and n ≤ WIDTH columns.
##
## Step k reflects the columns after k, and sums what step k + 1 will need: the products of its column with the others.
## So each step is one pass, and step -1 only sums. `parts` groups share the rows, and then take one step in a launch.
##
## Groups must not write what others read. So the rows of R go to `r` and the reflections to `v`, and the current column
## and the groups' `sums` each have two copies, which take turns.
<%namespace name="factor" file="/factor/common.mako"/>
<%namespace name="householder" file="/factor/householder.mako"/>
${factor.prelude()}
${householder.define()}
#define WIDTH ${width}
// A GPU's work-item has one column and a slice of the rows. A CPU's has all of them.
#define SLICES ${1 if serial else form.group // width}
#define OWN ${width if serial else 1}
#define FOR_OWN ${"for (int own = 0, j = 0; own < OWN; own++, j++)" * serial}
#define ROWS_AT_ONCE ${1 if serial else 8}
#define ROWS_PER_SUM 256

## Adds up each column's `dots` over the slices.
<%def name="over_slices()">
% if not serial:
        by_slice[lane] = dots[0];
        SYNC();
        dots[0] = of_real(0);
        UNROLL for (int other = 0; other < SLICES; other++) dots[0] += by_slice[other * WIDTH + lane % WIDTH];
        SYNC();
% endif
</%def>

<%factor:kernel name="qr_panel">
    ${factor.shared("T", "by_slice", "TEAM")}
    ${factor.shared("T", "weights", "WIDTH + 1")}
    ${factor.begin("sizes.parts")}
    ${factor.declare_sizes()}
    const int slice = lane / WIDTH, stride = parts * SLICES;
% if not serial:
    const int own = 0, j = lane % WIDTH;
% endif
    for (int k = first; k < end; k++) {
        const int now = k & 1, next = now ^ 1;
        Reflector h = {of_real(0), of_real(0), 0};
        T dots[OWN], weight[OWN];
        FOR_OWN dots[own] = weight[own] = of_real(0);
        T next_weight = of_real(0);
        // All work-items take as many turns here. PoCL 3 miscompiles the kernel if they do not.
        for (int other = 0; other < parts; other += SLICES)
            FOR_OWN if (k >= 0 && other + slice < parts) dots[own] += AT(sums, now * parts + other + slice, j);
        ${over_slices()}
        if (slice == 0) FOR_OWN weights[j] = dots[own];
        SYNC();
        if (k >= 0) {
            h = reflector(AT(current, now, k), real_of(weights[k]));
#define WEIGHT(j, dot) times(conjugate(h.tau), plus_product(AT(a, k, j), conjugate(h.scale), dot))
            FOR_OWN if (j > k && j < n) weight[own] = WEIGHT(j, dots[own]);
            if (k + 1 < n) next_weight = WEIGHT(k + 1, weights[k + 1]);
            if (part == 0 && slice == 0) FOR_OWN {
                if (j > k && j < n) AT(r, k, j) = AT(a, k, j) - weight[own];
                if (j == k) AT(r, k, k) = of_real(h.beta), AT(v, k, k) = of_real(1), ITEM(tau, k) = h.tau;
            }
        }
        FOR_OWN dots[own] = of_real(0);
% if serial:
        T earlier[OWN];  // one running sum over all the rows of a tall matrix would lose several digits
        FOR_OWN earlier[own] = of_real(0);
        int rows_summed = 0;
% endif
        for (int base = k + 1 + part * SLICES + slice; base < m; base += stride * ROWS_AT_ONCE) {
            T reflected[ROWS_AT_ONCE], following[ROWS_AT_ONCE], values[ROWS_AT_ONCE][OWN];
            UNROLL for (int at = 0; at < ROWS_AT_ONCE; at++) {
                const int i = base + at * stride;
                reflected[at] = i < m && k >= 0 ? AT(current, now, i) : of_real(0);
                following[at] = i < m && k + 1 < n ? AT(a, i, k + 1) : of_real(0);
                FOR_OWN values[at][own] = i < m && j > k && j < n ? AT(a, i, j) : of_real(0);
            }
            UNROLL for (int at = 0; at < ROWS_AT_ONCE; at++) {
                const int i = base + at * stride;
                const T element = times(reflected[at], h.scale);
                const T after = minus_product(following[at], element, next_weight);
                FOR_OWN {
                    const T value = minus_product(values[at][own], element, weight[own]);
                    if (i < m && k >= 0 && j > k + 1 && j < n) AT(a, i, j) = value;
                    if (i > k + 1) dots[own] = plus_product(dots[own], conjugate(after), value);
                }
                if (i < m && lane % WIDTH == 0) {
                    AT(current, next, i) = after;
                    if (k >= 0) AT(v, i, k) = element;
                }
            }
% if serial:
            if (++rows_summed % ROWS_PER_SUM == 0) FOR_OWN earlier[own] += dots[own], dots[own] = of_real(0);
% endif
        }
% if serial:
        FOR_OWN dots[own] += earlier[own];
% endif
        ${over_slices()}
        if (slice == 0) FOR_OWN AT(sums, next * parts + part, j) = dots[own];
        SYNC();
    }
</%factor:kernel>
