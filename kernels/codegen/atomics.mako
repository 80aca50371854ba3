## Atomic updates of a number in global memory. For floats, OpenCL 1.2 offers only swaps of their bits.

<%namespace name="nvidia" file="/nvidia/atomics.mako"/>

## Defines `update_atomically(target, value, identity)`: `*target = combine(*target, value)`.
## `combine` names a C function. `method` is "swap", a vendor or the name of a built-in; the last two do their own
## arithmetic, which must be that of `combine`.
<%def name="define(type, combine, method)">
% if type.dtype.itemsize == 8:
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
% endif
% if method == "swap":
${by_swapping(type, combine)}
% elif method == "nvidia":
${by_swapping(type, combine, "update_by_swapping")}
${nvidia.add(type, "update_by_swapping")}
% elif method in ("amd", "intel"):
${by_swapping(type, combine, "update_by_swapping")}
${local.get_namespace(f"/{method}/atomics.mako").define_native_add(type)}
${by_native_add(type)}
% else:
${by_built_in(type, method)}
% endif
</%def>

## A vendor's `native_atomic_add` may flush denormals to zero, so tiny values are swapped in. A larger one is not
## changed by adding a denormal, and cannot cancel to one.
<%def name="by_native_add(type)">
<% bits, atomic, tiny = ("ulong", "atom", "0x1p-960") if type.is_double else ("uint", "atomic", "0x1p-100f") %>
static inline void update_atomically(__global ${type.stored} *target, ${type.value} value, ${type.value} identity)
{
    const ${bits} own = as_${bits}(value), negative_zero = as_${bits}((${type.value})-0.0f);
    // Zeros are common, and need no loop: they change only a negative zero.
    if (own << 1 == 0) ${atomic}_cmpxchg((volatile __global ${bits} *)target, negative_zero, own);
    else if (fabs(value) < ${tiny}) update_by_swapping(target, value, identity);
    else native_atomic_add(target, value);
}
</%def>

<%def name="by_swapping(type, combine, name='update_atomically')">
<% bits, atomic = ("ulong", "atom") if type.dtype.itemsize == 8 else ("uint", "atomic") %>
static inline void ${name}(__global ${type.stored} *target, ${type.value} value, ${type.value} identity)
{
    volatile __global ${bits} *word = (volatile __global ${bits} *)target;
% if serial:
    ${bits} expected, found = *word;
    do {
        expected = found;
        found = ${atomic}_cmpxchg(word, expected, as_${bits}(${combine}(as_${type.value}(expected), value)));
    } while (found != expected);
% else:
    // In the usual loop, one of N contenders succeeds a round and the rest start again. Here a contender
    // takes the word's contents, leaving the identity, and puts the total back once it finds the word still
    // empty. No work is thrown away, and about half of them finish in each round.
    const ${bits} empty = as_${bits}(identity);
    do
        value = ${combine}(as_${type.value}(${atomic}_xchg(word, empty)), value);
    while (${atomic}_cmpxchg(word, empty, as_${bits}(value)) != empty);
% endif
}
</%def>

<%def name="by_built_in(type, built_in)">
static inline void update_atomically(__global ${type.stored} *target, ${type.value} value, ${type.value} identity)
{
    ${built_in}((volatile __global ${type.stored} *)target, value);
}
</%def>
