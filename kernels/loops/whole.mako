## A whole loop, or a run of small operations. `clarrays/_loop_kernels/` writes its body.
##
## Parameters: `name`, `wide`, `group_size`, and
##   arrays     each an `ir.Array`, and whether the kernel writes to it
##   scalars    `ir.Variable`s
##   functions  those that the body calls
##   outlined   those of them that are not to be inlined
##   types      all that it uses
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="code" file="/codegen/expression.mako"/>
${common.prelude(types, wide)}
${code.define_functions(functions, outlined)}

<%common:kernel name="${name}" group_size="${group_size}">
% for array, writes in arrays:
    ${common.takes_array(array.name, array.type, writes)}
    ${array.name} += ${array.name}_offset;
% endfor
% for scalar in scalars:
    ${common.takes_scalar(scalar.name, scalar.type.value)}
% endfor
${body}
</%common:kernel>
