// The derivatives of log gamma. See gamma.cl for the ranges.

// digamma(x) - log x from 4 on, for inverse = 1 / x.
T digamma_tail(T inverse)
{
    return -inverse * fma(inverse, digamma_far_fit(inverse * inverse), (T)0.5);
}

T real_digamma(T x)
{
    const T size = fabs(x), shift = shift_to_one(size), inverse = 1 / size;
    const T from_root = size - (digamma_root().high - shift) - digamma_root().low;
    const T near = from_root * digamma_near_fit((size - (2 - shift)) * (1 / (size + (2 + shift))));
    const T positive = size < 4 ? (size < 1 ? near - inverse : near) : positive_log(size) + digamma_tail(inverse);
    if (!SOME(x <= 0 || x == INFINITY)) return positive;

    // digamma(1 - x) - pi cot(pi x). Their large parts cancel at the roots, so those are kept in pairs.
    const T t = x - rint(x);
    const Pair leading = pair_where(size < 4, pair_of(near), precise_log(size));
    const Pair large = pair_subtract(leading, pair_divide(pair_of((T)1), pair_of(t)));
    const T small = (size < 4 ? (T)0 : digamma_tail(inverse)) + (size < 1 ? (T)0 : inverse) - t * cotangent_fit(t * t);
    const T negative = x == floor(x) ? (T)NAN : pair_rounded(pair_add(large, pair_of(small)));
    return x < 0 ? negative : x == 0 ? -1 / x : x == INFINITY ? x : positive;
}

T real_trigamma(T x)
{
    const T size = fabs(x), shift = shift_to_one(size), inverse = 1 / size, scale = 1 / (size + (2 + shift));
    const T near = scale * trigamma_near_fit((size - (2 - shift)) * scale);
    const T far = fma(inverse * inverse, fma(inverse, trigamma_far_fit(inverse * inverse), (T)0.5), inverse);
    const T positive = size < 4 ? (size < 1 ? fma(inverse, inverse, near) : near) : far;
    if (!SOME(x < 0)) return positive;

    const T cosecant = 1 / sine_over_pi(pair_of(x)), mirrored = size < 1 ? near : fma(-inverse, inverse, positive);
    return x < 0 ? (x == floor(x) ? (T)INFINITY : fma(cosecant, cosecant, -mirrored)) : positive;
}

// digamma(x) - digamma(x + y). Where y is too short a step for that, it integrates trigamma by Gauss's two points.
T digamma_difference_of(T x, T y)
{
    const T far = digamma_tail(1 / x) - digamma_tail(1 / (x + y)) - log_growth(x, y).high;
    const T direct = x >= 4 && x + y >= 4 && x + y < INFINITY ? far : real_digamma(x) - real_digamma(x + y);
    const T heights = real_trigamma(x + 0.21132486540518712 * y) + real_trigamma(x + 0.78867513459481288 * y);
    const T reach = (x > 0 ? x : fabs(x - rint(x))) * (BITS == 64 ? 0.0015 : 0.08);
    return fabs(y) < reach && heights < INFINITY ? -0.5 * y * heights : direct;
}

// unit^(n + 1) zeta(n + 1, q), for 0 < unit <= q and a whole n >= 1.
Pair scaled_zeta(T n, Pair q, T unit)
{
    Pair sum = pair_of((T)0);
    T last = 0;
    for (int k = 0; k <= zeta_terms(); k++) {
        const Pair ratio = pair_divide(pair_of(unit), pair_add(q, pair_of((T)k)));
        const Pair term = pair_multiply(pair_power(ratio, n), ratio);
        sum = pair_add(sum, term);
        last = term.high + term.low;
    }
    const T w = q.high + (T)zeta_terms();
    return pair_add(sum, pair_of(last == 0 ? (T)0 : last * (w / n - 0.5 + zeta_correction(n + 1, 1 / w))));
}

// (-1)^(n + 1) n! times the sum of 1 / (x + k)^(n + 1) over k >= 0, in units of the distance to the nearest pole.
T higher_polygamma(T n, T x)
{
    const T sign = modulo_two(n) == 0 ? (T)-1 : (T)1, t = x - rint(x);
    // Midway between two poles of an odd order they cancel exactly, and no longer set the scale.
    x = x < 0 && sign < 0 && fabs(t) == 0.5 ? 1 - x : x;
    const T unit = x < 0 ? fabs(t) : x;
    Pair sum = scaled_zeta(n, pair_of(unit), unit);
    if (SOME(x < 0)) {
        // The sum over all integers, less that over the negative ones.
        const Pair all = pair_add(sum, pair_scaled(scaled_zeta(n, exact_sum((T)1, -unit), unit), sign));
        const Pair excess = pair_scaled(scaled_zeta(n, exact_sum((T)1, -x), unit), sign);
        sum = pair_where(x < 0, pair_subtract(pair_scaled(all, t < 0 ? sign : (T)1), excess), sum);
    }
    Factored result = gamma_factored(exact_sum(n, (T)1), precise_log(unit));
    const T total = pair_rounded(sum);
    result.numerator *= total < 0 ? -sign : sign;
    result.exponent = pair_add(result.exponent, precise_log(fabs(total)));
    return is_gamma_pole(x) ? sign * (T)INFINITY : x == INFINITY ? copysign((T)0, sign) : factored_value(result);
}

T real_polygamma(T n, T x)
{
    const I is_order = n >= 0 && n == floor(n) && n < INFINITY;
    T result = higher_polygamma(is_order ? n : (T)1, x);
    if (SOME(n == 0)) result = n == 0 ? real_digamma(x) : result;
    return is_order && x == x ? result : (T)NAN;
}
