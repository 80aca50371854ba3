## The LU factorisation of a small m × n matrix `a`, by a team that keeps it to itself. What it writes depends on `goal`:
##
##   factors      `lu` and `pivots`
##   solution     `x` with a x = b, for `b` of `right` columns, and `failed`, which is `member + 1` if `a` is singular
##   determinant  `determinant`, `sign_of` and `logarithm`
<%namespace name="factor" file="/factor/common.mako"/>
<%namespace name="elimination" file="/factor/elimination.mako"/>
${factor.prelude()}
${elimination.define()}
${elimination.define_product()}
// An odd length keeps the elements of a column in different banks of local memory.
#define W(i, j) work[(i) * ((n + right) | 1) + (j)]

${factor.kernel(f"small_lu_{goal}")}
{
    ${factor.shared("T", "work", form.capacity)}
    ${elimination.declare()}
    ${factor.begin()}
    ${factor.declare_sizes()}
    const int steps = m < n ? m : n;
    <%factor:for_elements rows="m" columns="n">W(i, j) = AT(a, i, j);</%factor:for_elements>
% if goal == "solution":
    <%factor:for_elements rows="m" columns="right">W(i, n + j) = AT(b, i, j);</%factor:for_elements>
% endif
    SYNC();
    bool is_singular = false;
    Product product = {of_real(1), 0};
    <%elimination:eliminate columns="n + right">
% if goal == "factors":
        if (is_live && lane == 0) ITEM(pivots, k) = pivot_row;
% elif goal == "solution":
        is_singular |= is_zero(pivot);
% else:
        product = with_factor(product, pivot, pivot_row != k);
% endif
    </%elimination:eliminate>
% if goal == "factors":
    <%factor:for_elements rows="m" columns="n">if (is_live) AT(lu, i, j) = W(i, j);</%factor:for_elements>
% elif goal == "solution":
    FOR_MINE(j, n, n + right) FOR_ALL_DOWN(i, 0, n) {
        T value = W(i, j);
        FOR_ALL(p, i + 1, n) value = minus_product(value, W(i, p), W(p, j));
        W(i, j) = over(value, W(i, i));
    }
    SYNC();
    <%factor:for_elements rows="n" columns="right">if (is_live) AT(x, i, j) = W(i, n + j);</%factor:for_elements>
    if (is_live && lane == 0) *failed = is_singular ? member + 1 : 0;
% else:
    if (!is_live || lane) return;
    ${elimination.store_product()}
% endif
}
