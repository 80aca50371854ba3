## A dot product that a team of neighbouring work-items shares. On a CPU a team is one work-item.

## Puts the work-items into teams of 2^`shift`, in the order of `position`. Declares `team` (which one this is in),
## `member` (its place there), `item` (its place in the group), `team_size` and `team_shift`.
<%def name="join_team(shift, position='get_global_id(0)')">
    const int team_shift = ${0 if serial else shift}, team_size = 1 << team_shift;
    const int item = get_local_id(0), member = item & (team_size - 1);
    const index_t team = (${position}) >> team_shift;
</%def>

## Leaves in the first member's `total` the sum of `first * second`, two expressions in `at`, for `at` below `length`.
## Without `second` it sums `first`. Needs `join_team`, and every work-item of the group must get here.
## Declares `total`, `length` and `shares`.
<%def name="total(product, group_size, length, first, second=None)">
<%
    type = product.total
    def plus_term(first, factor):
        if second:
            return f"{product.multiply_add.c_name}({first}, {factor}, total)"
        return f"{product.add.c_name}({first}, total)"
%>
    const index_t length = ${length};
    ${type.value} total = ${type.zero};
% if serial:
    for (index_t at = 0; at < length; at++) total = ${plus_term(first, second)};
% else:
    _Pragma("unroll 1") for (index_t round = member; round < length; round += 4 * team_size) {
        ${type.value} firsts[4], seconds[4];
        UNROLL for (int lane = 0; lane < 4; lane++) {
            const index_t at = min(round + lane * team_size, length - 1);  // unguarded loads start together
            firsts[lane] = ${first};
    % if second:
            seconds[lane] = ${second};
    % endif
        }
        UNROLL for (int lane = 0; lane < 4; lane++)
            if (round + lane * team_size < length) total = ${plus_term("firsts[lane]", "seconds[lane]")};
    }
    __local ${type.value} shares[${group_size}];
    for (int distance = team_size / 2; distance > 0; distance /= 2) {
        if (member >= distance && member < 2 * distance) shares[item] = total;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (member < distance) total = ${product.add.c_name}(total, shares[item + distance]);
    }
% endif
</%def>
