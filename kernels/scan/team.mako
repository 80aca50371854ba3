## The running total across a team of neighbouring work-items.

## Declares `before`, the total of the earlier members' `own`, and `team_total`. Every work-item of the group
## must get here. `totals` is local memory for [2][GROUP_SIZE] values; `item`, `member` and `team_size` exist.
<%def name="exclusive(type, combine, identity)">
    int current = 0;
    ${type} running = own;
    totals[current][item] = running;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int distance = 1; distance < team_size; distance *= 2) {
        if (member >= distance) running = ${combine}(totals[current][item - distance], running);
        current ^= 1;
        totals[current][item] = running;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    const ${type} before = member > 0 ? totals[current][item - 1] : ${identity};
    const ${type} team_total = totals[current][item - member + team_size - 1];
</%def>
