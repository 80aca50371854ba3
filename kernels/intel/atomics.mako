## The float sum of `cl_ext_float_atomics`. OpenCL C 1.2 has no name for it, but Intel's compilers know SPIR-V's.

<%def name="define_native_add(type)">
__attribute__((overloadable)) ${type.value} __spirv_AtomicFAddEXT(__global ${type.value} *, int, int, ${type.value});
#define native_atomic_add(target, value) __spirv_AtomicFAddEXT(target, 1 /* the whole device */, 0 /* relaxed */, value)
</%def>
