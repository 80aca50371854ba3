## Solves a x = b for a lower triangle `a` of n ≤ `width` rows. A work-item takes a column, and `b` may be `x`.
## `diagonal` is "stored", "unit", or "inverted", for which the operand `inverses` has the reciprocals.
<%namespace name="factor" file="/factor/common.mako"/>
${factor.prelude()}
#define FOR_ROWS(i, end) ${"for (int i = 0; i < min(end, n); i++)" if serial else "UNROLL for (int i = 0; i < end; i++) if (i < n)"}

${factor.kernel("substitution")}
{
    ${factor.begin("sizes.columns")}
    ${factor.declare_sizes()}
    T solved[${width}];
    FOR_ROWS(i, ${width}) solved[i] = AT(${"x" if in_place else "b"}, i, part);
    FOR_ROWS(i, ${width}) {
        T value = solved[i];
        FOR_ROWS(p, i) value = minus_product(value, AT(a, i, p), solved[p]);
% if diagonal == "stored":
        value = over(value, AT(a, i, i));
% elif diagonal == "inverted":
        value = times(value, ITEM(inverses, i));
% endif
        solved[i] = value;
    }
    FOR_ROWS(i, ${width}) AT(x, i, part) = solved[i];
}
