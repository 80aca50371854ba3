## Several independent launches of one kernel, as one launch. Each has a range of the groups, and its own arguments.
##
## Parameters: `inner` and `before` (see `unless.mako`), and
##   count   how many launches there are
##   shared  for each of the kernel's parameters, whether all of them pass the same
<%namespace name="common" file="/codegen/common.mako"/>
<%
    def chosen(name):
        return " : ".join([*(f"launch == {part} ? {name}_{part}" for part in range(1, count)), f"{name}_0"])
%>
${before}

<%common:kernel name="${inner.name}" group_size="${inner.group_size}">
% for part in range(1, count):
    ${common.takes_integer(f"first_group_{part}")}
% endfor
% for parameter, is_shared in zip(inner.parameters, shared):
    % for suffix in [""] if is_shared else [f"_of_{part}" for part in range(count)]:
    ${common.takes_like(parameter.name + suffix, parameter)}
    % endfor
% endfor

    const long first_group_0 = 0;
    const int launch = ${" + ".join(f"(get_group_id(0) >= first_group_{part})" for part in range(1, count))};
    const size_t own_group = get_group_id(0) - (${chosen("first_group")});
#undef get_group_id
#undef get_global_id
#define get_group_id(axis) own_group
#define get_global_id(axis) (own_group * get_local_size(0) + get_local_id(0))
% for parameter, is_shared in zip(inner.parameters, shared):
    % if not is_shared:
    ${parameter} = ${chosen(f"{parameter.name}_of")};
    % endif
% endfor
${inner.body}
</%common:kernel>
