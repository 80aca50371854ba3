// The regularised incomplete beta function I(a, b, x), by the methods of incomplete_gamma.cl.
//
// With n = a + b, y = 1 - x and nu = ab / n, it is a multiple of x^a y^b / beta(a, b) = nu peak exp(-deviance).
// The tail that lies below about the mean is computed, and I(a, b, x) = 1 - I(b, a, y) gives the other.

// a - n x, from exact products. For large parameters it is the small difference that everything depends on.
Pair beta_shortfall(T a, T b, T x)
{
    const Pair first = pair_multiply(pair_of(a), pair_of(-x)), second = pair_multiply(pair_of(b), pair_of(-x));
    const Pair rest = exact_sum(a, first.high), large = exact_sum(rest.high, second.high);
    const Pair sum = pair_add(large, pair_add(exact_sum(rest.low, first.low), pair_of(second.low)));
    return exact_sum(sum.high, sum.low);
}

// Below n = 1, x n could underflow, so this and the peak take 1 in its place. Their product stays the same.
Pair beta_deviance(T a, T b, T x, Pair shortfall)
{
    const Pair n = pair_where(a + b < 1, pair_of((T)1), exact_sum(a, b));
    // Near the mean, the products with n would round away the last digits of their distance from a and b.
    const I is_near = a + b >= 1 && fabs(shortfall.high) < 16 * R_EPSILON * fmin(a, b);
    const Pair first = pair_where(is_near, pair_subtract(pair_of(a), shortfall), pair_multiply(pair_of(x), n));
    const Pair second = pair_where(is_near, pair_add(pair_of(b), shortfall), pair_multiply(exact_sum((T)1, -x), n));
    return pair_add(poisson_deviance(a, first), poisson_deviance(b, second));
}

T beta_peak(T a, T b)
{
    T of_sum = gamma_peak(a + b);
    if (SOME(a + b < 1)) of_sum = a + b < 1 ? over_small_factorial(a + b, pair_of((T)-1)) : of_sum;
    return gamma_peak(a) / of_sum * gamma_peak(b);
}

T beta_nu(T a, T b)
{
    return fmin(a, b) * (fmax(a, b) / (a + b));
}

// What keeps a + b finite. Parameters so large make I a step, whose place this does not move.
T beta_scale(T a, T b)
{
    return a + b < INFINITY ? (T)1 : (T)0.5;
}

I is_regular_beta(T a, T b, T x)
{
    return a > 0 && b > 0 && x > 0 && a < INFINITY && b < INFINITY && x < 1;
}

// The f of I = (a + 1) / a * x^a y^b / beta(a, b) / f, summed by Steed's method. It is the even part of the usual
// continued fraction, whose terms cancel only within shortfall = a - n x.
T beta_fraction(T a, T b, T x, T y, T shortfall, I is_wanted)
{
    T sum = shortfall + 1, lost = 0, change = -1, previous = 1, inverse = 1 / (a + 1);
    for (int count = 1; count < 4 * R_FRACTION_BITS && SOME(is_wanted); count++) {
        const T k = count, growth = k * ((b - k) * x * inverse);
        const T numerator = count == 1 ? growth : (a + (k - 1)) * inverse * growth;
        inverse = 1 / (a + (2 * k + 1));
        const T denominator = k + growth + (a + k) * inverse * (shortfall + fma(k, y, k + 1));
        const T product = numerator * ((a + b + (k - 1)) * x * previous);
        previous = 1 / (count == 1 ? denominator : denominator + product);
        change *= -product * previous;
        const Pair total = exact_sum(sum, is_wanted ? change : (T)0);
        sum = total.high;
        lost += total.low;
        is_wanted = is_wanted && fabs(change) > R_EPSILON / 16 * sum;
    }
    return sum + lost;
}

// log(gamma(b + a) / gamma(b) / (b + 4)^a), for a <= 1, with an error in proportion to a.
T log_rising_rest(T b, T a)
{
    const T r = 1 / (b + 4), s = 1 / (b + 4 + a), f = a * r;
    T excess = 0;
    for (int k = 3; k >= 0; k--) excess = fma(a / (b + (T)k), 1 + excess, excess);
    return fma(a - 0.5, short_log1p(f), f * fma(a, log1p_fit(f), -s * stirling_tail_slope(r, s))) - log1p(excess);
}

// 1 - I for a < 1 and x <= 1/2, where I may be too close to 1 to subtract.
T small_upper_beta(T a, T b, T x, I is_wanted)
{
    T sum = 0, power = 1;
    for (int k = 1; k <= R_FRACTION_BITS && SOME(is_wanted); k++) {
        power *= ((T)k - b) * x / (T)k;
        sum += is_wanted ? power / (a + (T)k) : (T)0;
        is_wanted = is_wanted && fabs(power) > R_EPSILON / 8;
    }
    const T exponent = fma(a, positive_log(x * (b + 4)), log_rising_rest(b, a) - log_small_factorial(a));
    return complement_of_series(exponent, a * sum);
}

// For finite, positive a and b, and x strictly between 0 and 1.
T regular_incomplete_beta(T given_a, T given_b, T given_x, I is_wanted)
{
    const Pair distance = beta_shortfall(given_a, given_b, given_x), given_y = exact_sum((T)1, -given_x);
    const Pair deviance = beta_deviance(given_a, given_b, given_x, distance);
    const T shortfall = distance.high;
    // The tails meet at the mean, with parameters below 1 counted as 1.
    const I is_lower = shortfall + given_y.high * fmax(1 - given_a, (T)0) > given_x * fmax(1 - given_b, (T)0);
    const T a = is_lower ? given_a : given_b, x = is_lower ? given_x : given_y.high;
    const T b = is_lower ? given_b : given_a, y = is_lower ? given_y.high : given_x;

    const T nu = beta_nu(a, b), peak = beta_peak(a, b), square = fmax(pair_rounded(deviance), (T)0);
    const I expands = nu >= large_gamma_shape() && square < nu / 8;
    const T fraction = beta_fraction(a, b, x, y, is_lower ? shortfall : -shortfall, is_wanted && !expands);
    T multiple = peak * ((nu + b / (a + b)) / fraction);
    if (SOME(expands)) {
        const T correction = peak * beta_tail_expansion(sqrt(2 * square / nu), (a - b) / (a + b), 1 / nu);
        multiple = expands ? fma((T)0.5, near_erfcx(sqrt(fmin(square, (T)784))), correction) : multiple;
    }
    const T tail = fmin(times_exp(multiple, pair_scaled(deviance, (T)-1)), (T)1);
    const T result = is_lower ? tail : 1 - tail;
    const I cancels = is_wanted && !is_lower && a < 1;
    if (!SOME(cancels)) return result;
    return cancels ? small_upper_beta(a, b, x, cancels) : result;
}

I is_beta_defined(T a, T b, T x)
{
    return a >= 0 && b >= 0 && x >= 0 && x <= 1;
}

T incomplete_beta(T a, T b, T x)
{
    const I is_regular = is_regular_beta(a, b, x);
    const T scale = beta_scale(a, b), result = regular_incomplete_beta(a * scale, b * scale, x, is_regular);
    const T limit = x == 0 ? (T)0 : x == 1 || a < b ? (T)1 : (T)0;
    const I has_limit = is_beta_defined(a, b, x) && (a != b || (a > 0 && a < INFINITY));
    return is_regular ? result : has_limit ? limit : (T)NAN;
}

// dI/dx
T beta_density(T a, T b, T x)
{
    const T scale = beta_scale(a, b), first = a * scale, second = b * scale;
    const Pair ratio = pair_subtract(precise_log(beta_nu(first, second)), precise_log(x * (1 - x)));
    const Pair deviance = beta_deviance(first, second, x, beta_shortfall(first, second, x));
    const T density = times_exp(beta_peak(first, second), pair_subtract(ratio, deviance));
    const T near = x == 0 ? a : b, far = x == 0 ? b : a;
    const T limit = (x > 0 && x < 1) || near > 1 || a == 0 || b == 0 ? (T)0 : near == 1 ? far : (T)INFINITY;
    return is_regular_beta(a, b, x) ? density : is_beta_defined(a, b, x) ? limit : (T)NAN;
}
