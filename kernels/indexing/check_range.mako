## Looks for an element of `x` outside [low, high). The first work-item to find one, in this launch or an earlier one,
## leaves the check's `number` in `status[0]` and the element in `status[1]`.
##
## Parameters: `type`, that of the elements, and `rank`, `wide` and `group_size`.
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
${common.prelude([type], wide)}
${walk.declare("Walk", rank, ["x"])}

<%common:kernel name="check_range" group_size="${group_size}">
    ${common.takes_array("x", type)}
    ${common.takes_pointer("status", "long", writes=True)}
    ${common.takes_integer("number")}
    ${common.takes_integer("low")}
    ${common.takes_integer("high")}
    ${common.takes_struct("walk", "Walk")}

    if (get_global_id(0) >= walk.pieces) return;
    ${walk.take_element("walk", "get_global_id(0)", rank, ["x"])}
    const long value = ${type.load("x + x_offset", "x_at")};
    if ((value < low || value >= high) && atomic_cmpxchg((volatile __global int *)status, 0, (int)number) == 0)
        status[1] = value;
</%common:kernel>
