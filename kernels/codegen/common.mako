## What every program starts with.
##
## Three render parameters mean the same in all templates, whose own comments only name them:
##
##   serial      the device is a CPU, where a work-item does best alone on a long stretch. Every template is given
##               it and `can_round_division`, the only ones that a shared def reads without taking them as arguments
##   wide        indices take 64 bits, not 32
##   group_size  the work-items in a group
##
## A type is a `CType`: `.stored` is its C name in memory and `.value` in arithmetic, and `.load` and `.store` write the
## C that goes between the two. A def's other arguments are mostly C, as text. What a def declares is in
## its caller's scope.
<%namespace name="division" file="/codegen/division.mako"/>

## Comes first, as all other shared code uses its names. `types` are those of the program, which may need float64.
<%def name="prelude(types, wide)">
<% recorder.index_bytes = 8 if wide else 4 %>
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

${division.define()}

// pointer + count. Done in bytes, NVIDIA's compiler adds it once rather than again in every later access.
#define MOVED(type, pointer, count) ((__global type *)((__global char *)(pointer) + (long)(count) * (long)sizeof(type)))

// bfloat16 is the upper half of a float, rounded to the nearest and on a tie to the even.
static inline ushort to_bfloat16(float x)
{
    const uint bits = as_uint(x);
    return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#define from_bfloat16(bits) as_float((uint)(bits) << 16)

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

## Declares a kernel with the caller's body. The `takes_` defs in that body declare its parameters, in order, and write
## nothing themselves. The host learns of a kernel in no other way.
<%def name="kernel(name, group_size)">
<% recorder.add_kernel(name, group_size, capture(caller.body)) %>
</%def>

## An array arrives as its storage's buffer, `<name>`, and the offset of its first element, `<name>_offset`.
<%def name="takes_array(name, type, writes=False)">
${takes_pointer(name, type.stored, writes)}
${takes_integer(f"{name}_offset")}
</%def>

<%def name="takes_pointer(name, c_type, writes=False, restrict=False)">
<%
    pointer = f"__global {'const ' * (not writes)}{c_type} *{'restrict' * restrict}"
    recorder.add_parameter(name, pointer, "output" if writes else "input")
%>
</%def>

## The host passes a Python int.
<%def name="takes_integer(name)">
<% recorder.add_parameter(name, "offset_t", "integer") %>
</%def>

## The host passes bytes, which may change from run to run. A double2 may need 8 more to be aligned.
<%def name="takes_scalar(name, c_type, nbytes=8)">
<% recorder.add_parameter(name, c_type, "bytes", 24 if c_type == "double2" else nbytes) %>
</%def>

## The host passes bytes, which are the same in every run.
<%def name="takes_struct(name, c_type)">
<% recorder.add_struct(name, c_type) %>
</%def>

## A struct that may hold more than 16 `index_t` must say how many, for `clarrays/_runtime/argument_limit.py`.
<%def name="struct_holds(c_type, indices)">
<% recorder.size_struct(c_type, indices) %>
</%def>

## One that is like another kernel's `Parameter`.
<%def name="takes_like(name, parameter)">
<% recorder.add_parameter(name, parameter.type, parameter.kind, parameter.nbytes) %>
</%def>
