## The running total across a team of neighbouring work-items.

## Totals each member's `own` value by `combine`. Every work-item of the group must get here, as it has barriers.
##
##   type, combine, identity  the values' C type, the function that joins two, and the total of none
##   own                      this work-item's value
##   scratch                  local memory for [2][group size] values
##   team                     the work-item's place in its group, its place in its team, and the team's size
##   before, total            names to declare, for the total of the earlier members and that of the whole team
##
## It also declares `current` and `running` for its own use, so a scope has room for only one call.
<%def name="exclusive(type, combine, identity, own, scratch, team, before, total)">
<% item, member, team_size = team %>
    int current = 0;
    ${type} running = ${own};
    ${scratch}[current][${item}] = running;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int distance = 1; distance < ${team_size}; distance *= 2) {
        if (${member} >= distance) running = ${combine}(${scratch}[current][${item} - distance], running);
        current ^= 1;
        ${scratch}[current][${item}] = running;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    const ${type} ${before} = ${member} > 0 ? ${scratch}[current][${item} - 1] : ${identity};
    const ${type} ${total} = ${scratch}[current][${item} - ${member} + ${team_size} - 1];
</%def>
