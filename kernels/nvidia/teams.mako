## What a team of 32 work-items can do as a warp.

## Declares `peers`, with a bit for each member whose `value`, of `bits` bits, equals this one's.
<%def name="peers(value, bits, variant)">
% if variant == "match":
        uint peers;
        asm volatile("match.any.sync.b32 %0, %1, 0xffffffff;" : "=r"(peers) : "r"(${value}));
% else:
        uint peers = ~0u;
        UNROLL for (int bit = 0; bit < ${bits}; bit++) {
            uint agreeing;
            asm volatile("{ .reg .pred set; setp.ne.u32 set, %1, 0; vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
                : "=r"(agreeing) : "r"(${value} & 1 << bit));
            peers &= agreeing;
        }
% endif
</%def>
