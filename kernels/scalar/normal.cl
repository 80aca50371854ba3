// The normal distribution's tails, with their logarithm, their inverse and their derivatives.

// erfc(x) exp(x^2), for x >= 0.
T positive_erfcx(T x)
{
    const T near = x == 0 ? (T)1 : near_erfcx(x);
    if (!SOME(x > 28)) return near;
    const T inverse = 1 / x;
    return x > 28 ? erfcx_far_fit(inverse * inverse) * inverse : near;
}

T real_erfcx(T x)
{
    const T positive = positive_erfcx(fabs(x));
    if (!SOME(x < 0)) return positive;
    return x < 0 ? times_exp((T)2, pair_multiply(pair_of(x), pair_of(x))) - positive : positive;
}

// ndtr(-|x|) exp(x^2 / 2)
T scaled_normal_tail(T x)
{
    return 0.5 * positive_erfcx(fabs(x) * 0.70710678118654752440);
}

// factor * exp(-x^2 / 2), with no rounding of the square.
T times_bell(T factor, T x)
{
    return times_exp(factor, pair_multiply(pair_of(x), pair_of(-0.5 * x)));
}

T real_ndtr(T x)
{
    const T tail = times_bell(scaled_normal_tail(x), x);
    return x > 0 ? 1 - tail : tail;
}

T real_log_ndtr(T x)
{
    const T scaled = scaled_normal_tail(x), tail = times_bell(scaled, x);
    const T logarithm = positive_log(x > 0 ? 1 - tail : scaled);
    return x > 0 ? (tail < 0.29 ? -fma(-tail * tail, log1p_fit(-tail), tail) : logarithm) : fma(x, -0.5 * x, logarithm);
}

// The density over the distribution function: the derivative of log_ndtr.
T inverse_mills_ratio(T x)
{
    const T scaled = scaled_normal_tail(x), height = 0.39894228040143267794;  // 1 / sqrt(2 pi)
    return x > 0 ? times_bell(height / (1 - times_bell(scaled, x)), x) : height / scaled;
}

// r_n = M_n / M_(n-1) for n >= 1, where M_n is the n-th derivative of ndtr over its density.
// They obey r_(n+1) = x + n / r_n, which cancels far below zero, and is run backwards there.
T mills_derivative_ratio(T x, int n)
{
    T forwards = x + inverse_mills_ratio(x);
    for (int k = 1; k < n; k++) forwards = x + (T)k / forwards;
    const T reach = 2 - R_FRACTION_BITS * 0.35 / x, start = x < -1.5 ? ceil(reach * reach) + (T)n : (T)0;
    T backwards = 2 * (start + 1) / (sqrt(fma(x, x, 4 * start + 2)) - x);
    for (T k = start; SOME(k >= (T)n); k -= 1) backwards = k >= (T)n ? k / (backwards - x) : backwards;
    return x < -1.5 ? backwards : forwards;
}

// erfinv(x), given rest = 1 - |x| too, as either may be the exact one.
T inverse_error(T x, T rest)
{
    const T spread = -positive_log(rest * (2 - rest)), central = x * erfinv_fit(spread - 3);
    const I is_central = spread <= 6 && rest > 0;
    if (!SOME(!is_central)) return central;

    // Newton's method on log erfc(z) = log erfcx(z) - z^2, from the leading terms of the expansion.
    const T depth = -positive_log(rest);
    T z = sqrt(depth - 0.5 * positive_log(3.14159265358979323846 * depth));
    for (int k = 0; k < (BITS == 64 ? 3 : 2); k++) {
        const T scaled = near_erfcx(z);
        z = fma(fma(-z, z, depth) + positive_log(scaled), scaled * 0.88622692545275801365, z);  // sqrt(pi) / 2
    }
    return is_central ? central : rest > 0 ? copysign(z, x) : rest == 0 ? x * INFINITY : (T)NAN;
}
