## `update_atomically` of `codegen/atomics.mako` for float sums, by NVIDIA's own instruction (compute capability 6.0).
## For float32 that flushes denormals to zero, so tiny values go to the portable function that `for_tiny` names.

<%def name="add(type, for_tiny)">
<% suffix, constraint = ("f64", "d") if type.is_double else ("f32", "f") %>
static inline void update_atomically(__global ${type.stored} *target, ${type.value} value, ${type.value} identity)
{
% if not type.is_double:
    // A larger value is not changed by adding a denormal, and cannot cancel to one.
    if (fabs(value) < 0x1p-100f) {
        // Zeros are common, and need no loop: they change only a negative zero.
        if (value == 0) atomic_cmpxchg((volatile __global uint *)target, as_uint(-0.0f), as_uint(value));
        else ${for_tiny}(target, value, identity);
        return;
    }
% endif
    asm volatile("red.global.add.${suffix} [%0], %1;" : : "l"(target), "${constraint}"(value) : "memory");
}
</%def>
