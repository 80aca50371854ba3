## The QR factorisation of a small m × n matrix `a`, by a team that keeps it to itself. It writes the first `q_columns`
## columns of `q`, and `r_rows` rows of `r`. With `is_raw`, `r` has the reflections below its diagonal, beside `tau`.
<%namespace name="factor" file="/factor/common.mako"/>
<%namespace name="householder" file="/factor/householder.mako"/>
${factor.prelude()}
${householder.define()}
#define W(i, j) work[(i) * ((n > q_columns ? n : q_columns) | 1) + (j)]

<%factor:kernel name="small_qr">
    ${factor.shared("T", "work", form.capacity)}
    ${factor.shared("T", "taus", form.longest)}
    ${factor.shared("R", "scales", form.longest)}
    ${factor.begin()}
    ${factor.declare_sizes()}
    const int steps = m < n ? m : n;
    <%factor:for_elements rows="m" columns="n">W(i, j) = AT(a, i, j);</%factor:for_elements>
    SYNC();
    FOR_MINE(j, 0, n) {  // scaling a column leaves Q as it is
        R largest = 0;
        FOR_ALL(i, 0, m) largest = fmax(largest, largest_part(W(i, j)));
        const R scale = scales[j] = unit_scale(largest);
        FOR_ALL(i, 0, m) W(i, j) *= scale;
    }
    SYNC();
    ${householder.triangulate()}
    <%factor:for_elements rows="r_rows" columns="n">
        if (is_live) AT(r, i, j) = i <= j ? W(i, j) / scales[j] : ${"W(i, j)" if is_raw else "of_real(0)"};
    </%factor:for_elements>
% if is_raw:
    FOR_MINE(k, 0, steps) if (is_live) ITEM(tau, k) = taus[k];
% elif has_q:
    SYNC();
    ${householder.form_q("q_columns")}
    <%factor:for_elements rows="m" columns="q_columns">if (is_live) AT(q, i, j) = W(i, j);</%factor:for_elements>
% endif
</%factor:kernel>
