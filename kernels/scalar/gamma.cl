// The gamma function, its logarithm, and the beta function.
//
// Below 4 a polynomial serves, from 4 on Stirling's series, and negative arguments are reflected. Lanes take
// both of the first two and select; only rare cases are behind a branch.

// numerator / denominator * exp(exponent): a product of gamma functions, whose parts never overflow.
typedef struct {
    T numerator, denominator;
    Pair exponent;
} Factored;

T factored_value(Factored x)
{
    const T ratio = DIVIDE(x.numerator, x.denominator);
    return fabs(ratio) < INFINITY && ratio != 0 ? times_exp(ratio, x.exponent) : ratio;
}

T factored_log(Factored x)
{
    const Pair ratio = pair_subtract(precise_log(fabs(x.numerator)), precise_log(fabs(x.denominator)));
    const T regular = pair_rounded(pair_add(ratio, x.exponent));
    return x.denominator == 0 ? (T)INFINITY : x.numerator == 0 ? -(T)INFINITY : regular;
}

I is_gamma_pole(T x)
{
    return x <= 0 && x == floor(x);
}

// Exact, and between -1 and 1.
T modulo_two(T x)
{
    return x - 2 * rint(x * 0.5);
}

// sin(pi x) / pi, accurate beside every root.
T sine_over_pi(Pair x)
{
    const T whole = rint(x.high), t = x.high - whole + x.low;
    return (modulo_two(whole) == 0 ? t : -t) * sine_fit(t * t);
}

// What Stirling's formula leaves out of log gamma(x), for inverse = 1 / x.
T stirling_tail(T inverse)
{
    return inverse * gammaln_far_fit(inverse * inverse);
}

// gamma(x) / exp(x rate). The rate lets beta cancel the growth of its factors before that can overflow.
Factored gamma_factored(Pair x, Pair rate)
{
    const I reflects = x.high < -0.5;
    const T side = reflects ? (T)-1 : (T)1;
    const Pair size = pair_scaled(x, side);
    const T whole = rint(size.high), t = size.high - whole + size.low;
    // Products give the factorials that the type holds exactly.
    const I is_near = size.high < 4 || (t == 0 && whole < 24);
    const T steps = is_near ? whole : (T)0;
    T numerator = 1;
    for (T k = 1; SOME(k < steps); k += 1) numerator *= k < steps ? t + k : (T)1;
    const T denominator = is_near ? fma(t, rgamma_fit(t), (T)1) * (whole == 0 ? size.high : (T)1) : (T)1;

    const Pair logarithm = pair_log(size);
    const Pair slope = pair_subtract(pair_where(is_near, pair_of((T)0), pair_add(logarithm, pair_of((T)-1))), rate);
    Pair rest = pair_add(log_of_root_tau(), pair_scaled(logarithm, (T)-0.5));
    rest = pair_where(is_near, pair_of((T)0), pair_add(rest, pair_of(stirling_tail(1 / size.high))));
    const Pair exponent = pair_scaled(pair_add(pair_multiply(size, exact_sum(slope.high, slope.low)), rest), side);
    if (!SOME(reflects)) return (Factored){numerator, denominator, exponent};
    const T sine = sine_over_pi(x);
    const T reflected = sine == 0 ? (T)0 : numerator * size.high * sine;
    return (Factored){reflects ? denominator : numerator, reflects ? reflected : denominator, exponent};
}

T real_gamma(T x)
{
    const T value = factored_value(gamma_factored(pair_of(x), pair_of((T)0)));
    return x < 0 && x == floor(x) ? (T)NAN : x > 200 ? (T)INFINITY : value;
}

T real_rgamma(T x)
{
    const Factored gamma = gamma_factored(pair_of(x), pair_of((T)0));
    const T value = factored_value((Factored){gamma.denominator, gamma.numerator, pair_scaled(gamma.exponent, (T)-1)});
    return (x < 0 && x == floor(x)) || x > 200 ? (T)0 : value;
}

T real_gammasgn(T x)
{
    const T negative = x == floor(x) ? (T)NAN : modulo_two(floor(x)) == 0 ? (T)1 : (T)-1;
    return x < 0 ? negative : x == x ? copysign((T)1, x) : x;
}

// For the fits on [1, 4]: z is x, or x + 1 below 1. Offsets from z are taken from x, so they are exact.
T shift_to_one(T x)
{
    return x < 1 ? (T)1 : (T)0;
}

T real_gammaln(T x)
{
    const T shift = shift_to_one(x), from_one = x - (1 - shift), from_two = x - (2 - shift);
    const T logarithm = positive_log(x), inverse = 1 / (x < 4 ? x + (2 + shift) : x);
    const T near = fma(from_one * from_two, gammaln_near_fit(from_two * inverse), x < 1 ? -logarithm : (T)0);
    const T far = fma(x - 0.5, logarithm - 1, stirling_tail(inverse) + 0.41893853320467274178);  // log sqrt(2 pi / e)
    const T positive = x == 1 ? (T)0 : x < 4 ? near : far;  // some drivers' fma would make that -0
    if (!SOME(x <= 0)) return positive;
    const T negative = factored_log(gamma_factored(pair_of(x), pair_of((T)0)));
    return is_gamma_pole(x) ? (T)INFINITY : x < 0 ? negative : positive;
}

// log((x + y) / x), also where y is far smaller than x.
Pair log_growth(T x, T y)
{
    return pair_log(pair_divide(exact_sum(0.5 * x, 0.5 * y), pair_of(0.5 * x)));
}

// For finite arguments that are no poles.
Factored regular_beta(T x, T y)
{
    const T a = fabs(x) < fabs(y) ? x : y, b = fabs(x) < fabs(y) ? y : x;
    const T side = copysign((T)1, b), size = fabs(b), step = side * a;
    const I is_far = size >= 4 && size + step >= 4;

    // gamma(b) / gamma(a + b) is about exp(-a rate). Stirling's formula gives the rest, with nothing left to cancel.
    const Pair growth = log_growth(size, step), zero = pair_of((T)0);
    const Pair rate = pair_where(is_far, pair_add(pair_add(precise_log(size), growth), pair_of((T)-1)), zero);
    const T tails = stirling_tail(1 / size) - stirling_tail(1 / (size + step));
    Pair exponent = pair_scaled(pair_subtract(pair_of(tails), pair_multiply(exact_sum(size, (T)-0.5), growth)), side);
    T ratio = 1;
    if (SOME(b < 0)) {
        const T sines = sine_over_pi(exact_sum(modulo_two(a), modulo_two(b))) / sine_over_pi(pair_of(b));
        ratio = b < 0 ? (sines == 0 ? copysign((T)0, real_gammasgn(b)) : (a + b) / b * sines) : ratio;
    }
    if (SOME(!is_far)) {
        const Factored above = gamma_factored(pair_of(b), zero), below = gamma_factored(exact_sum(a, b), zero);
        ratio = is_far ? ratio
                       : DIVIDE(above.numerator, below.numerator) * DIVIDE(below.denominator, above.denominator);
        exponent = pair_where(is_far, exponent, pair_subtract(above.exponent, below.exponent));
    }
    const Factored first = gamma_factored(pair_of(a), rate);
    return (Factored){first.numerator * ratio, first.denominator, pair_add(first.exponent, exponent)};
}

// As in SciPy, whole arguments whose poles cancel give the limit: beta(-n, m) = (-1)^m beta(n - m + 1, m).
Factored beta_factored(T x, T y)
{
    const T pole = is_gamma_pole(x) ? x : y, other = is_gamma_pole(x) ? y : x;
    const I mirrors = is_gamma_pole(pole) && other == floor(other) && pole + other <= 0 && pole + other > -INFINITY;
    const T sign = mirrors && modulo_two(other) != 0 ? (T)-1 : (T)1;
    x = mirrors ? 1 - (pole + other) : x;
    y = mirrors ? other : y;
    const Factored regular = regular_beta(x, y);

    const I is_pole = is_gamma_pole(x) || is_gamma_pole(y), has_infinity = x == INFINITY || y == INFINITY;
    const I is_undefined = !is_pole && (x != x || y != y || (x == INFINITY && y == INFINITY));
    const T finite = fmin(x, y), limit = finite > 0 ? (T)0 : real_gammasgn(finite);
    const T numerator = is_pole ? (T)1 : has_infinity ? limit : regular.numerator;
    const T denominator = is_pole ? (T)0 : has_infinity ? 1 - fabs(limit) : regular.denominator;
    const Pair exponent = pair_where(is_undefined, pair_of((T)NAN), regular.exponent);
    return (Factored){is_undefined ? (T)1 : sign * numerator, is_undefined ? (T)1 : denominator, exponent};
}
