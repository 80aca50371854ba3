## What a team of 32 neighbouring work-items can do as a warp (compute capability 7.0).

<%def name="barrier()">asm volatile("bar.warp.sync 0xffffffff;" : : : "memory");</%def>

## Declares `name`, with a bit for each member whose `value` equals this one's in its lowest `bits` bits. The whole
## warp must get here. `match.any` measured slower.
<%def name="peers(name, value, bits)">
            uint ${name} = ~0u;
            UNROLL for (int bit = 0; bit < ${bits}; bit++) {
                uint agreeing;
                asm volatile(
                    "{ .reg .pred set; setp.ne.u32 set, %1, 0; "
                    "vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
                    : "=r"(agreeing) : "r"(${value} & 1 << bit));
                ${name} &= agreeing;
            }
</%def>
