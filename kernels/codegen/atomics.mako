## Atomic updates of a number in global memory. For floats, OpenCL 1.2 offers only swaps of their bits.

<%namespace name="nvidia" file="/nvidia/atomics.mako"/>

## Defines `update_atomically(target, value, identity)`: `*target = combine(*target, value)`.
## `combine` names a C function. `method` is "swap", "nvidia" or the name of a built-in; the last two do their own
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
% else:
${by_built_in(type, method)}
% endif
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
