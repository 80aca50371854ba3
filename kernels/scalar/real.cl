// Floating-point operations that OpenCL has no built-in for.
// `clarrays/_codegen/library.py` says what T and R stand for, and how literals get its precision.

float round_to_half(R x)
{
    ushort bits;
    vstore_half_rte(x, 0, (half *)&bits);
    return vload_half(0, (const half *)&bits);
}

// These two keep 12 significant bits, and set the last of them if any other was set. A float holds that exactly, and
// it rounds to the same bfloat16 as x does. The nearest float may lie on a tie that x is only close to.
float double_to_odd(R x)
{
    const ulong bits = as_ulong(x), lost = (1UL << 41) - 1;
    return as_double((bits | ((bits & lost) + lost)) & ~lost);
}

float integer_to_odd(T x)
{
    const U size = x < 0 ? -(U)x : (U)x, lost = (U)-1 >> clz(size | 1) >> 12;
    const float kept = (size | ((size & lost) + lost)) & ~lost;
    return x < 0 ? -kept : kept;
}

T real_remainder(T x, T y)
{
    const T rest = fmod(x, y);
    if (rest == 0) return copysign(0.0, y);
    return (rest < 0) != (y < 0) ? rest + y : rest;
}

// Derived from the exact remainder, as floor(x / y) is one too high where the quotient rounds up.
T real_floor_divide(T x, T y)
{
    if (y == 0) return DIVIDE(x, y);
    const T rest = fmod(x, y);
    const T whole = DIVIDE(x - rest, y) - (rest != 0 && (rest < 0) != (y < 0));
    if (whole == 0) return copysign(0.0, x) * copysign(1.0, y);
    const T below = floor(whole);
    return whole - below > 0.5 ? below + 1 : below;
}

// PoCL's float32 tanh stops one step short of 1. From this bound on, 1 is the nearest number.
T real_tanh(T x)
{
#ifdef POCL_DEVICE_ADDRESS_BITS
    return fabs(x) > (R_FRACTION_BITS + 3) * 0.34657359027997264 ? copysign((T)1, x) : tanh(x);
#else
    return tanh(x);
#endif
}

// Equal arguments are set apart for the sake of two infinities.
T real_logaddexp(T x, T y)
{
    return x == y ? x + 0.69314718055994530942 : (x > y ? x : y) + log1p(exp(-fabs(x - y)));
}

T real_logaddexp2(T x, T y)
{
    return x == y ? x + 1.0 : (x > y ? x : y) + 1.44269504088896340736 * log1p(exp2(-fabs(x - y)));
}

T real_frexp_mantissa(T x)
{
    int exponent;
    return isfinite(x) && x != 0 ? frexp(x, &exponent) : x;
}

int real_frexp_exponent(T x)
{
    return isfinite(x) && x != 0 ? ilogb(x) + 1 : 0;
}

T half_nextafter(T x, T y)
{
    if (isnan(x) || isnan(y)) return x + y;
    if (x == y) return x;
    if (x == 0) return copysign(5.9604644775390625e-8, y);
    ushort bits;
    vstore_half_rte(x, 0, (half *)&bits);
    bits += (y > x) == (x > 0) ? 1 : -1;
    return vload_half(0, (const half *)&bits);
}

T bfloat16_nextafter(T x, T y)
{
    if (isnan(x) || isnan(y)) return x + y;
    if (x == y) return y;
    if (x == 0) return copysign(from_bfloat16(1), y);
    return from_bfloat16(to_bfloat16(x) + ((y > x) == (x > 0) ? 1 : -1));
}
