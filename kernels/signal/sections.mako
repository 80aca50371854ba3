## What the kernels of a recursive filter share. A section is in the transposed direct form II, as SciPy's are:
##
##   y = b[0] x + state[0]
##   state[k] = state[k + 1] + b[k + 1] x - a[k + 1] y
##
## Its coefficients are all of b and then all of a, where a[0] is taken to be one.
<%namespace name="common" file="/codegen/common.mako"/>

<%def name="define(type, real, wide)">
${common.prelude([type], wide)}
typedef ${type.value} T;
typedef ${real.value} Real;

static inline T multiply_add(T x, T y, T z)
{
% if type == real:
    return fma(x, y, z);
% else:
    return (T)(fma(x.x, y.x, fma(-x.y, y.y, z.x)), fma(x.x, y.y, fma(x.y, y.x, z.y)));
% endif
}
</%def>
