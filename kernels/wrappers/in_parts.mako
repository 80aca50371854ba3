## For a launch that is cut into ranges of its groups. The kernel sees the ids that it would have in the whole.
##
## A part has its first group as its offset along a second axis. An offset along the first would not do: get_group_id
## ignores it, and drivers may keep it in 32 bits.
##
## Parameters: `inner` and `before` (see `unless.mako`).
<%namespace name="common" file="/codegen/common.mako"/>
static inline ulong group_in_all_parts(void)
{
    return (ulong)get_global_id(1) + get_group_id(0);
}

#undef get_group_id
#undef get_global_id
#define get_group_id(axis) group_in_all_parts()
#define get_global_id(axis) (group_in_all_parts() * get_local_size(0) + get_local_id(0))

${before}

<%common:kernel name="${inner.name}" group_size="${inner.group_size}">
% for parameter in inner.parameters:
    ${common.takes_like(parameter.name, parameter)}
% endfor

${inner.body}
</%common:kernel>
