## What a team of 32 neighbouring work-items can do as a warp (compute capability 7.0).

<%def name="barrier()">asm volatile("bar.warp.sync 0xffffffff;" : : : "memory");</%def>

## Declares `peers`, with a bit for each member whose `value` equals this one's. `match.any` measured slower.
<%def name="peers(value, bits)">
            uint peers = ~0u;
            UNROLL for (int bit = 0; bit < ${bits}; bit++) {
                uint agreeing;
                asm volatile(
                    "{ .reg .pred set; setp.ne.u32 set, %1, 0; "
                    "vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
                    : "=r"(agreeing) : "r"(${value} & 1 << bit));
                peers &= agreeing;
            }
</%def>
