## One group factors a panel `lu` of m rows and up to `width` columns, in place. It starts at row `first` of its matrix.
<%namespace name="factor" file="/factor/common.mako"/>
<%namespace name="elimination" file="/factor/elimination.mako"/>
${factor.prelude()}
${elimination.define()}
#define W(i, j) AT(lu, i, j)

${factor.kernel("lu_panel")}
{
    ${elimination.declare()}
    ${factor.begin()}
    ${factor.declare_sizes()}
    <%elimination:eliminate columns="steps" most_steps="${None if serial else width}">
        if (lane == 0) ITEM(pivots, k) = first + pivot_row;
    </%elimination:eliminate>
}
