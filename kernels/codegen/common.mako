## What every program starts with.

<%def name="prelude(types, wide)">
% if any(type.is_double for type in types):
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
% endif
// NumPy rounds after every operation.
#pragma OPENCL FP_CONTRACT OFF

// Counts, strides and offsets within one array.
typedef ${"long" if wide else "int"} index_t;
typedef ${"ulong" if wide else "uint"} uindex_t;
// Where an array starts in its buffer, which may be far however small the array is.
typedef long offset_t;

#define UNROLL _Pragma("unroll")

// pointer + count. Done in bytes, NVIDIA's compiler adds it once rather than again in every later access.
#define MOVED(type, pointer, count) ((__global type *)((__global char *)(pointer) + (long)(count) * (long)sizeof(type)))

// n / d for n >= 0, by the multiplier and shift that the host derived from d.
static inline index_t quotient(index_t n, index_t multiplier, index_t shift)
{
% if serial and not wide:
    return ((uint)((ulong)(uint)n * (uint)multiplier >> 32) + n) >> shift;  // PoCL's mul_hi works in 16-bit pieces
% else:
    return (mul_hi((uindex_t)n, (uindex_t)multiplier) + (uindex_t)n) >> shift;
% endif
}
</%def>

<%def name="kernel(group_size)">\
__kernel __attribute__((reqd_work_group_size(${group_size}, 1, 1))) void\
</%def>

## An array arrives as its storage's buffer and the offset of its first element.
<%def name="array_parameter(name, type, writes=False)">\
__global ${"" if writes else "const "}${type.stored} *${name}, offset_t ${name}_offset\
</%def>
