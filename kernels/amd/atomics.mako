## AMD's float sum in global memory (RDNA3 and later, and CDNA, which alone has it for float64).
## Where the memory is the host's and fine-grained, it does nothing, and tells nobody.

<%def name="define_native_add(type)">
#define native_atomic_add __builtin_amdgcn_global_atomic_fadd_f${8 * type.dtype.itemsize}
</%def>
