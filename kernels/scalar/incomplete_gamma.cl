// The regularised incomplete gamma functions P(a, x) and Q(a, x) = 1 - P, and their derivative in a.
//
// Each is a multiple of gamma_weight = x^a e^-x / gamma(a + 1). For a large a, and x within a factor e of it, the
// multiple comes from Temme's uniform expansion. Elsewhere it is a continued fraction of a bounded length.

// x - a - a log(x / a), for positive arguments. Its exponential is wanted, so the error is below one rounding of 1.
Pair poisson_deviance(T a, Pair x)
{
    // x / a = 2^whole above / below, and log(above / below) = 2 atanh(s).
    T of_x, of_a, carry;
    const T above = 1 + fraction_of(x.high, &of_x), mantissa = 1 + fraction_of(a, &of_a);
    fraction_of(above / mantissa, &carry);
    const T below = mantissa * power_of_two(carry), whole = of_x - of_a + carry;
    const Pair excess = pair_of(x.low / x.high * above);
    const Pair s = pair_divide(exact_sum(above - below, excess.high), pair_add(exact_sum(above, below), excess));
    const Pair square = pair_multiply(s, s), two_thirds = pair_divide(pair_of((T)2), pair_of((T)3));
    const Pair series = pair_add(two_thirds, pair_of(square.high * atanh_rest_fit(square.high)));
    const Pair beyond_linear = pair_multiply(pair_multiply(s, square), series);

    // Near x = a the linear terms cancel, and leave (x - a) s.
    const Pair gap = pair_add(exact_sum(x.high, -a), pair_of(x.low));
    const Pair linear = pair_add(pair_multiply(pair_of(whole), log_of_two()), pair_scaled(s, (T)2));
    const Pair logarithm = pair_where(whole == 0, beyond_linear, pair_add(linear, beyond_linear));
    return pair_subtract(pair_where(whole == 0, pair_multiply(gap, s), gap), pair_multiply(pair_of(a), logarithm));
}

// exp(exponent) / gamma(a + 1), for 0 <= a < 4.
T over_small_factorial(T a, Pair exponent)
{
    const T whole = rint(a), t = a - whole;
    T product = 1;
    for (int k = 1; k <= 4; k++) product *= (T)k <= whole ? t + (T)k : (T)1;
    return times_exp(fma(t, rgamma_fit(t), (T)1) / product, exponent);
}

// gamma_weight at x = a, where it is largest.
T gamma_peak(T a)
{
    const T tail = stirling_tail(1 / a), scale = 0.39894228040143267794 / sqrt(a);  // 1 / sqrt(2 pi a)
    const T far = fma(-tail * exp_fit(-tail), scale, scale);
    if (!SOME(a < 4)) return far;
    const Pair exponent = pair_multiply(pair_of(a), pair_add(precise_log(a), pair_of((T)-1)));
    return a < 4 ? over_small_factorial(a, exponent) : far;
}

I is_regular_gamma(T a, T x)
{
    return a > 0 && x > 0 && a < INFINITY && x < INFINITY;
}

// The result for other arguments. There is no limit where both are zero, or both infinite.
T gamma_limit(T a, T x, T limit)
{
    return a >= 0 && x >= 0 && a != x ? limit : (T)NAN;
}

I has_gamma_expansion(T a, T x)
{
    return a >= large_gamma_shape() && x > a * 0.36787944117144233 && x * 0.36787944117144233 < a;
}

// Whether P is computed, and not Q.
I is_lower_gamma(T a, T x)
{
    return x < a || x < 1;
}

// The f of P = gamma_weight (1 + x / f), or of Q = gamma_weight a / f, and its derivative in a:
//     for P, f = a + 1 - x + x / (a + 2 - x + 2x / (a + 3 - x + ...
//     for Q, f = x + 1 - a + (a - 1) / (x + 3 - a + 2(a - 2) / (x + 5 - a + ...
// One loop serves both, so that a GPU's lanes stay together. Their lengths are bounds on the measured need.
T gamma_fraction(T a, T x, I is_wanted, T *slope)
{
    const I is_lower = is_lower_gamma(a, x);
    const T step = is_lower ? (T)1 : (T)2, first = (is_lower ? a - x : x - a) + 1, first_slope = 3 - 2 * step;
    const T root = sqrt(fmin(fmin(a + 1, x), large_gamma_shape()));
    const T length = is_lower ? R_FRACTION_BITS * 0.2 * (1 + root)
                              : 7 + R_FRACTION_BITS / 16.0 * root + R_FRACTION_BITS * R_FRACTION_BITS / 26.0 / x;
    T tail = 0, tail_slope = 0;
    for (T k = is_wanted ? ceil(length) : (T)0; SOME(k > 0); k -= 1) {
        const T inverse = 1 / (fma(k, step, first) + tail), next = k * ((is_lower ? x : a - k) * inverse);
        tail_slope = k > 0 ? fma(-next, first_slope + tail_slope, is_lower ? (T)0 : k) * inverse : tail_slope;
        tail = k > 0 ? next : tail;
    }
    *slope = first_slope + tail_slope;
    return first + tail;
}

// log gamma(1 + a), for 0 <= a <= 1, with no rounding of the sum.
T log_small_factorial(T a)
{
    return a * (a - 1) * gammaln_near_fit((a - 1) / (a + 3));
}

// 1 - exp(exponent) (1 + excess), where both may be tiny.
T complement_of_series(T exponent, T excess)
{
    const T growth = fabs(exponent) < 0.36 ? exponent * exp_fit(exponent) : times_exp((T)1, pair_of(exponent)) - 1;
    return -fma(excess, growth + 1, growth);
}

// Q for a and x below 1, where P may be too close to 1 to subtract.
T small_upper_gamma(T a, T x)
{
    T sum = 0;
#pragma unroll
    for (int k = BITS == 64 ? 18 : 10; k > 0; k--) sum = (1 / (a + (T)k) + sum) * (x * (-1 / (T)k));
    return complement_of_series(fma(a, positive_log(x), -log_small_factorial(a)), a * sum);
}

// Q if `upper`, and otherwise P.
T incomplete_gamma(T a, T x, int upper)
{
    const I is_regular = is_regular_gamma(a, x), is_lower = is_lower_gamma(a, x);
    const I expands = has_gamma_expansion(a, x);
    const Pair deviance = poisson_deviance(a, pair_of(x));
    T unused;
    const T peak = gamma_peak(a), fraction = gamma_fraction(a, x, is_regular && !expands, &unused);
    T multiple = peak * (is_lower ? 1 + x / fraction : a / fraction);
    if (SOME(expands)) {
        const T correction = peak * gamma_tail_expansion(positive_log(x / a), 1 / a);
        const T normal = near_erfcx(sqrt(clamp(pair_rounded(deviance), (T)0, (T)784)));
        multiple = expands ? fma((T)0.5, normal, is_lower ? -correction : correction) : multiple;
    }
    const T tail = fmin(times_exp(multiple, pair_scaled(deviance, (T)-1)), (T)1);
    T result = (upper ? !is_lower : is_lower) ? tail : 1 - tail;
    if (upper && SOME(a < 1 && x < 1)) result = a < 1 && x < 1 ? small_upper_gamma(a, x) : result;

    return is_regular ? result : gamma_limit(a, x, (upper ? x < a : x > a) ? (T)1 : (T)0);
}

// dP/dx
T gamma_density(T a, T x)
{
    const Pair exponent = pair_subtract(precise_log(a), pair_add(precise_log(x), poisson_deviance(a, pair_of(x))));
    const T limit = x > 0 || a > 1 || a == 0 ? (T)0 : a == 1 ? (T)1 : (T)INFINITY;
    return is_regular_gamma(a, x) ? times_exp(gamma_peak(a), exponent) : a >= 0 && x >= 0 ? limit : (T)NAN;
}

// log x - digamma(a)
T log_less_digamma(T x, T a)
{
    const T f = (x - a) / a, apart = pair_rounded(pair_subtract(precise_log(x), precise_log(a)));
    const T difference = (fabs(f) < 0.29 ? short_log1p(f) : apart) - digamma_tail(1 / a);
    if (!SOME(a < 4)) return difference;
    return a < 4 ? positive_log(x) - real_digamma(a) : difference;
}

// (dQ/da) / gamma_weight, for a >= 0 and x > 0.
T gamma_shape_ratio(T a, T x)
{
    const I expands = has_gamma_expansion(a, x);
    T ratio = 0, slope;
    if (SOME(!expands)) {
        const T inverse = 1 / gamma_fraction(a, x, !expands && a >= 0 && x > 0, &slope);
        const T drift = log_less_digamma(x, a + 1), spread = fma(-slope, inverse, drift);
        ratio = is_lower_gamma(a, x) ? -fma(x * inverse, spread, drift) : fma(a * inverse, spread, inverse);
    }
    if (SOME(expands)) ratio = expands ? gamma_shape_expansion(positive_log(x / a), 1 / a) : ratio;
    return ratio;
}

// dP/da
T gamma_shape_slope(T a, T x)
{
    const Pair exponent = pair_scaled(poisson_deviance(a, pair_of(x)), (T)-1);
    const T slope = -times_exp(gamma_shape_ratio(a, x) * gamma_peak(a), exponent);
    return is_regular_gamma(a == 0 ? (T)1 : a, x) ? slope : gamma_limit(a, x, (T)0);
}

// -(dP/da) / (dP/dx): how a standard gamma draw x moves with its shape a, at a fixed quantile.
T gamma_draw_slope(T a, T x)
{
    const T ratio = gamma_shape_ratio(a, x);
    return x == 0 ? (T)0 : a >= 0 && x > 0 ? (a < 1 ? x * ratio / a : x / a * ratio) : (T)NAN;
}
