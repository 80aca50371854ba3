## Exchanges each row k of `x` with row `pivots[k]`, for `steps` values of k that begin at `first` and move by `step`.
## A work-item takes a column. It leaves out `gap` of them from `gap_start` on, and any pivot that is out of range.
<%namespace name="factor" file="/factor/common.mako"/>
${factor.prelude()}

<%factor:kernel name="exchange_rows">
    ${factor.begin("sizes.columns")}
    const index_t j = part < sizes.gap_start ? part : part + sizes.gap;
    for (int k = sizes.first, left = sizes.steps; left > 0; k += sizes.step, left--) {
        const int other = ITEM(pivots, k);
        if (other == k || other < 0 || other >= sizes.rows) continue;
        const T upper = AT(x, k, j), lower = AT(x, other, j);
        AT(x, k, j) = lower;
        AT(x, other, j) = upper;
    }
</%factor:kernel>
