// Numbers held as the sum of two, for about twice the precision, with their logarithm and exponential.
// These use only operations that OpenCL rounds correctly, and division, so accuracy is the same on every device.
// No function assigns to a struct that it was passed: Mesa would change the caller's.

typedef struct {
    T high, low;
} Pair;

Pair pair_of(T x)
{
    return (Pair){x, (T)0};
}

// An infinite sum leaves a NaN for its rounding error.
T pair_rounded(Pair x)
{
    return fabs(x.high) < INFINITY ? x.high + x.low : x.high;
}

Pair pair_where(I mask, Pair x, Pair y)
{
    return (Pair){mask ? x.high : y.high, mask ? x.low : y.low};
}

// The factor is a power of two, of either sign.
Pair pair_scaled(Pair x, T factor)
{
    return (Pair){x.high * factor, x.low * factor};
}

Pair exact_sum(T x, T y)
{
    const T high = x + y, from_y = high - x;
    return (Pair){high, (x - (high - from_y)) + (y - from_y)};
}

// After a sum has cancelled, this makes the low part small again.
Pair pair_normalised(Pair x)
{
    return exact_sum(x.high, x.low);
}

Pair pair_add(Pair x, Pair y)
{
    const Pair sum = exact_sum(x.high, y.high);
    return (Pair){sum.high, sum.low + (x.low + y.low)};
}

Pair pair_subtract(Pair x, Pair y)
{
    return pair_add(x, (Pair){-y.high, -y.low});
}

Pair pair_multiply(Pair x, Pair y)
{
    const T high = x.high * y.high;
    return (Pair){high, fma(x.high, y.low, fma(x.low, y.high + y.low, fma(x.high, y.high, -high)))};
}

Pair pair_divide(Pair x, Pair y)
{
    const T high = x.high / y.high;
    return (Pair){high, fma(-high, y.low, fma(-high, y.high, x.high) + x.low) / y.high};
}

// For a positive x.
Pair pair_sqrt(Pair x)
{
    const T high = sqrt(x.high + x.low);
    return (Pair){high, (fma(-high, high, x.high) + x.low) / (high + high)};
}

// For a whole n >= 0, by squaring.
Pair pair_power(Pair x, T n)
{
    Pair result = pair_of((T)1);
    for (Pair power = x; SOME(n > 0); power = pair_multiply(power, power)) {
        const T halved = floor(n * 0.5);
        result = pair_where(n > halved + halved, pair_multiply(result, power), result);
        n = halved;
    }
    return result;
}

// The f of a positive, finite x = 2^exponent (1 + f), with 1 + f between the roots of 1/2 and 2.
T fraction_of(T x, T *exponent)
{
    const I is_denormal = x < R_MIN, smallest = as_I((T)0.7071067811865476);
    const I bits = as_I(is_denormal ? x * 18014398509481984.0 : x) - smallest;
    const I whole = bits >> R_FRACTION_BITS;
    *exponent = convert_T(whole) - (is_denormal ? (T)54 : (T)0);
    return as_T(bits - (whole << R_FRACTION_BITS) + smallest) - 1;
}

// log(1 + f), for such an f.
T short_log1p(T f)
{
    return fma(f * f, log1p_fit(f), f);
}

// Within about 1 ulp, where OpenCL's may be 3 off.
T positive_log(T x)
{
    T exponent;
    const T f = fraction_of(x, &exponent);
    return fma(exponent, log_of_two().high, short_log1p(f));
}

// By log(1 + f) = 2 atanh(f / (2 + f)), whose second term is already small.
Pair precise_log(T x)
{
    T exponent;
    const T f = fraction_of(x, &exponent);
    const T inverse = 1 / (2 + f), s = f * inverse, square = s * s;
    const T twice_error = fma(-s, f, fma(s, (T)-2, f)) * (inverse + inverse);
    const T small = fma(square, fma(s, atanh_fit(square), twice_error), fma(exponent, log_of_two().low, twice_error));
    const T high = fma(exponent, log_of_two().high, s + s);
    const T low = fma(exponent, log_of_two().high, -high) + (s + s) + small, total = high + low;
    return (Pair){total, low - (total - high)};
}

Pair pair_log(Pair x)
{
    const T change = x.low / x.high;
    const Pair sum = pair_add(precise_log(x.high), (Pair){change, -0.5 * change * change});
    return exact_sum(sum.high, sum.low);
}

// For a whole exponent within the normal range.
T power_of_two(T exponent)
{
    return as_T((as_I(exponent + (T)(1.5 / R_EPSILON)) << R_FRACTION_BITS) + as_I((T)1));
}

// factor * exp(x), which overflows or vanishes only if the product does.
T times_exp(T factor, Pair given)
{
    const T limit = 2 * R_LOG_MAX - 4, estimate = pair_rounded(given);
    const Pair clipped = pair_of(copysign(limit, estimate));
    const Pair x = pair_where(fabs(estimate) > limit, clipped, exact_sum(given.high, given.low));
    const T whole = rint(x.high * 1.4426950408889634), halved = floor(whole * 0.5);
    const T rest = fma(-whole, log_of_two().high, x.high) + fma(-whole, log_of_two().low, x.low);
    // Mesa's fma(-1, 0, 0) is -0, which would give a vanished tail the wrong sign.
    const T product = copysign(fma(rest * exp_fit(rest), factor, factor), factor);
    return product * power_of_two(halved) * power_of_two(whole - halved);
}
