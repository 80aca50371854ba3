## `update_atomically` of `codegen/atomics.mako` for float sums, by NVIDIA's own instruction (compute capability 6.0).
## For float32 it flushes denormals to zero.

<%def name="add(type)">
<% suffix, constraint = ("f64", "d") if type.is_double else ("f32", "f") %>
static inline void update_atomically(__global ${type.stored} *target, ${type.value} value, ${type.value} identity)
{
    asm volatile("red.global.add.${suffix} [%0], %1;" : : "l"(target), "${constraint}"(value) : "memory");
}
</%def>
