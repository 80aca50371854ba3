## Zeroes the pivots in `lu` that only rounding kept from zero, as the square `a` has proportional rows or columns.
## It sets `failed` to `member + 1` if a pivot is zero, and else leaves it. A work-item takes a column.
<%namespace name="factor" file="/factor/common.mako"/>
<%namespace name="singularity" file="/factor/singularity.mako"/>
${factor.prelude()}
${singularity.define()}

<%factor:kernel name="zero_pivots">
    ${factor.begin("sizes.n")}
    const int n = sizes.n, k = part;
    R above = 0;
    _Pragma("unroll 8") for (int p = 0; p < k; p++) above = larger(above, rough_size(AT(lu, p, k)));
    bool is_singular = is_zero(AT(lu, k, k));
    if (!is_singular && doubt_in(AT(lu, k, k), above, n) > 0) {
        ${singularity.find_multiple("is_singular", "k", "ITEM(pivots, step)")}
        if (is_singular) AT(lu, k, k) = of_real(0);
    }
    if (is_singular) *failed = member + 1;
</%factor:kernel>
