## The determinant from the n `diagonal` elements of U and the `pivots`. A work-item takes a matrix.
<%namespace name="factor" file="/factor/common.mako"/>
<%namespace name="elimination" file="/factor/elimination.mako"/>
${factor.prelude()}
${elimination.define_product()}

<%factor:kernel name="determinant_of_factors">
    ${factor.begin()}
    Product product = {of_real(1), 0};
    for (int k = 0; k < sizes.n; k++) product = with_factor(product, ITEM(diagonal, k), ITEM(pivots, k) != k);
    ${elimination.store_product()}
</%factor:kernel>
