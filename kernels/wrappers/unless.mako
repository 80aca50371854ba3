## A kernel that does nothing if an earlier one has set a flag.
##
## Every wrapper gets `inner`, the `KernelSource` that it wraps, and `before`, the definitions which that one may use.
<%namespace name="common" file="/codegen/common.mako"/>
${before}

<%common:kernel name="${inner.name}" group_size="${inner.group_size}">
    ${common.takes_pointer("has_failed", "int")}
% for parameter in inner.parameters:
    ${common.takes_like(parameter.name, parameter)}
% endfor

    if (*has_failed) return;
${inner.body}
</%common:kernel>
