## Several independent launches of one kernel, as one launch. Each has a range of the groups, and its own arguments.
##
## Parameters: `text`, the kernel's `KernelText`, and
##   count   how many launches there are
##   shared  for each of the kernel's parameters, whether all of them pass the same
<%
    parameters = [f"offset_t first_group_{part}" for part in range(1, count)]
    for (type, name), is_shared in zip(text.parameters, shared):
        parameters += [f"{type} {name}"] if is_shared else [f"{type} {name}_of_{part}" for part in range(count)]

    def chosen(name):
        return " : ".join([*(f"launch == {part} ? {name}_{part}" for part in range(1, count)), f"{name}_0"])
%>
${text.before}(${", ".join(parameters)})
{
    const long first_group_0 = 0;
    const int launch = ${" + ".join(f"(get_group_id(0) >= first_group_{part})" for part in range(1, count))};
    const size_t own_group = get_group_id(0) - (${chosen("first_group")});
#undef get_group_id
#undef get_global_id
#define get_group_id(axis) own_group
#define get_global_id(axis) (own_group * get_local_size(0) + get_local_id(0))
% for (type, name), is_shared in zip(text.parameters, shared):
    % if not is_shared:
    ${type} ${name} = ${chosen(f"{name}_of")};
    % endif
% endfor
${text.body}
}
