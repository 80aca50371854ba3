## DIVIDE(x, y) and SQRT(x): the correctly rounded quotient and root of floats or doubles, on every device.
##
## OpenCL lets `x / y` and `sqrt(x)` of floats be 2.5 and 3 ulp off, unless the device offers better. Those will do
## inside an approximation. These are for a result that users see, or that must be exact if it can be, as in x / x.
## A CPU also has DIVIDE16 and SQRT16, for its vectors of floats.
<%! from clarrays._runtime.capabilities import CPU_VECTOR_WIDTH as WIDTH %>

<%def name="define()">
#ifndef ROUGH_DIVIDE  // tests put a worse one here
#define ROUGH_DIVIDE(x, y) ((x) / (y))
#endif
% if can_round_division:
    % for width in ["", WIDTH] if serial else [""]:
#define DIVIDE${width} ROUGH_DIVIDE
#define SQRT${width} sqrt
    % endfor
% else:
${corrections()}
#define DIVIDE(x, y) (sizeof((x) / (y)) == sizeof(float) ? rounded_quotient(x, y) : (x) / (y))
#define SQRT(x) (sizeof(x) == sizeof(float) ? rounded_root(x) : sqrt(x))
    % if serial:
${on_vectors("rounded_quotient", "xy")}
${on_vectors("rounded_root", "x")}
#define DIVIDE${WIDTH}(x, y) rounded_quotients((float${WIDTH})(x), (float${WIDTH})(y))
#define SQRT${WIDTH} rounded_roots
    % endif
% endif
</%def>

<%def name="corrections()">
// The float that is `steps` further from zero.
static inline float float_beyond(float x, int steps)
{
    return as_float(as_int(x) + steps);
}

// For x near 1. Only the second product rounds. Mesa's ldexp would flush a denormal that its products keep.
static inline float times_two_to(float x, int exponent)
{
    const int whole = clamp(exponent, -200, 200), part = whole / 2;
    return x * as_float((part + 127) << 23) * as_float((whole - part + 127) << 23);
}

// Newton's step gives one of the two floats around x / y. For both of them, fma gives the remainder exactly.
static inline float moderate_quotient(float x, float y)
{
    const float inverse = ROUGH_DIVIDE(1.0f, y), rough = x * inverse;
    const float near = fma(fma(-rough, y, x), inverse, rough), rest = fma(-near, y, x);
    const float other = float_beyond(near, (rest < 0) == (x < 0) ? 1 : -1);
    return fabs(fma(-other, y, x)) < fabs(rest) ? other : near;
}

static inline float rounded_quotient(float x, float y)
{
    const float above = fabs(x), below = fabs(y);
    // Within these bounds nothing overflows, and no remainder is a denormal.
    if (above > 0x1p-60f && above < 0x1p60f && below > 0x1p-60f && below < 0x1p60f) return moderate_quotient(x, y);
    const float sign_of_y = copysign(1.0f, y);
    if (y == 0 || !isfinite(y)) return x * (y == 0 ? sign_of_y * INFINITY : isinf(y) ? copysign(0.0f, y) : y);
    if (x == 0 || !isfinite(x)) return x * sign_of_y;

    int x_exponent, y_exponent;
    const float top = frexp(above, &x_exponent), bottom = frexp(below, &y_exponent);
    const int exponent = x_exponent - y_exponent;
    float fraction = moderate_quotient(top, bottom);
    // A denormal is rounded a second time. If the first rounding has put it on a tie, it goes back to its own side.
    const float in_least_denormals = times_two_to(fraction, exponent + 149), rest = fma(-fraction, bottom, top);
    if (in_least_denormals - floor(in_least_denormals) == 0.5f)
        fraction = float_beyond(fraction, (rest > 0) - (rest < 0));
    return copysign(times_two_to(fraction, exponent), x) * sign_of_y;
}

// Newton's step, and then Tuckerman's test: the nearest float's products with its two neighbours enclose x.
static inline float rounded_root(float x)
{
    const bool is_tiny = x < 0x1p-60f;
    const float square = is_tiny ? x * 0x1p96f : x, rough = sqrt(square);
    const float near = fma(fma(-rough, rough, square), ROUGH_DIVIDE(0.5f, rough), rough);
    const float next = float_beyond(near, 1), previous = float_beyond(near, -1);
    const float root = fma(-near, next, square) > 0 ? next : fma(-near, previous, square) <= 0 ? previous : near;
    return x > 0 && x < INFINITY ? root * (is_tiny ? 0x1p-48f : 1) : rough;
}
</%def>

<%def name="on_vectors(function, parameters)">
static inline float${WIDTH} ${function}s(${", ".join(f"float{WIDTH} {name}" for name in parameters)})
{
% for lane in range(WIDTH):
    x.s${f"{lane:x}"} = ${function}(${", ".join(f"{name}.s{lane:x}" for name in parameters)});
% endfor
    return x;
}
</%def>
