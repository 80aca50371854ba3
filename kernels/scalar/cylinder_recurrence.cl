// The Bessel functions for a moderate order and argument.
//
// Y or K is found at an order mu within 1/2 of zero and at mu + 1, and then recurs upwards, which is stable.
// So does J while it oscillates. Otherwise J or I follows from the Wronskian and a continued fraction.

// J + iY, or iK, at the orders mu and mu + 1.
typedef struct {
    Phasor lower, upper;
} Neighbours;

// Temme's series, for x < 2, given log(2 / x). It has no J, and `upper` is times x / 2.
Neighbours temme_series(T mu, T x, Pair logarithm, bool is_modified)
{
    const Pair exponent = pair_multiply(pair_of(mu), logarithm);
    const T rising = times_exp((T)0.5, exponent), falling = 0.25 / rising, power = pair_rounded(exponent);
    // sinh(power) / mu, without the cancellation.
    const T near = 0.5 * (exp_fit(0.5 * power) + exp_fit(-0.5 * power));
    const T of_sinh = fabs(power) < 0.7 ? pair_rounded(logarithm) * near * sqrt(0.5 * (rising + falling) + 0.5)
                                        : (rising - falling) / mu;
    // 1 / gamma(1 + mu) = 1 + mu above, and 1 / gamma(1 - mu) = 1 - mu below.
    const T above = rgamma_fit(mu), below = rgamma_fit(-mu), half_sine = sine_fit(0.25 * mu * mu);
    T f = fma(of_sinh, fma(0.5 * mu, above - below, (T)1), -0.5 * (above + below) * (rising + falling));
    f /= sine_fit(mu * mu);
    T p = rising / fma(mu, above, (T)1), q = falling / fma(-mu, below, (T)1);
    const T of_q = is_modified ? 0 : 4.93480220054467930942 * mu * half_sine * half_sine;  // 2 sin(pi mu / 2)^2 / mu

    const T first = fma(of_q, q, f), first_upper = p, step = (is_modified ? 0.25 : -0.25) * x * x;
    T lower = 0, upper = 0, factor = 1;
    for (T k = 1; k < R_FRACTION_BITS / 6 + 6 && fabs(factor) > R_EPSILON * R_EPSILON; k += 1) {
        f = fma(k, f, p + q) / ((k - mu) * (k + mu));
        p /= k - mu;
        q /= k + mu;
        factor *= step / k;
        const T term = fma(of_q, q, f);
        lower = fma(factor, term, lower);
        upper = fma(factor, fma(-k, term, p), upper);
    }
    const T scale = is_modified ? 1 : -2 * inverse_pi().high;
    return (Neighbours){{0, scale * (first + lower)}, {0, scale * (first_upper + upper)}};
}

// For x >= 1, from Kummer's U(mu + 1/2 + k, 2 mu + 1, 2z) at z = x or -ix, with K times exp(x).
// The ratios of those are a continued fraction, and a weighted sum of them is known. Both are taken from the far end.
Neighbours kummer_fraction(T mu, T x, bool is_modified)
{
    const Phasor z = {is_modified ? x : 0, is_modified ? 0 : -x};
    const T count = R_FRACTION_BITS * (R_FRACTION_BITS * (is_modified ? 0.0625 : 0.125) / x + 0.25);
    Phasor ratio = {0, 0}, sum = {1, 0};
    for (T k = ceil(count); k > 0; k -= 1) {
        const Phasor below = {2 * (k + z.real) - ratio.real, 2 * z.imaginary - ratio.imaginary};
        ratio = phasor_over((k - 0.5 - mu) * (k - 0.5 + mu), below);
        const Phasor product = phasor_multiply(ratio, sum);
        sum = (Phasor){1 + product.real / k, product.imaginary / k};
    }
    Phasor wave = {0, 1};
    if (!is_modified) wave = phasor_multiply(phasor_at(x), half_turns(exact_sum(-0.5 * mu, (T)-0.25)));
    const T amplitude = sqrt((is_modified ? 1.57079632679489661923 : 2 * inverse_pi().high) / x);
    const Phasor lower = phasor_multiply(wave, phasor_over(amplitude, sum));
    const Phasor step = {(mu + 0.5 - ratio.real + z.real) / x, (z.imaginary - ratio.imaginary) / x};
    return (Neighbours){lower, phasor_multiply(lower, step)};
}

Pair recurrence_step(Pair of_latest, Pair latest, Pair of_earlier, Pair earlier)
{
    return pair_normalised(pair_add(pair_multiply(of_latest, latest), pair_multiply(of_earlier, earlier)));
}

// It recurs in Pairs, since near the turning point each rounding would be magnified.
Bessels recurred_bessels(Pair v, T x, bool is_modified)
{
    const T whole = rint(v.high), mu = v.high - whole + v.low, sign = is_modified ? 1 : -1;
    const bool is_near = x < (is_modified ? 1 : 2), oscillates = !is_modified && !is_near && x > v.high;

    // The next order's value is (order * of_latest) times the latest, plus of_earlier times the one before.
    // Near zero, each step also takes out a factor 2 / x, so that nothing overflows.
    Pair of_latest = pair_of((T)1), of_earlier = pair_of(sign), growth = pair_of((T)0);
    Neighbours start;
    if (is_near) {
        const Pair logarithm = pair_normalised(pair_subtract(log_of_two(), precise_log(x)));
        start = temme_series(mu, x, logarithm, is_modified);
        of_earlier = pair_multiply(pair_of(0.25 * sign * x), pair_of(x));
        growth = pair_add(pair_multiply(pair_of(whole), logarithm), pair_of(is_modified ? x : 0));
    } else {
        start = kummer_fraction(mu, x, is_modified);
        of_latest = pair_divide(pair_of((T)2), pair_of(x));
    }

    Pair first = pair_of(start.lower.real), next_first = pair_of(start.upper.real);
    Pair second = pair_of(start.lower.imaginary), next_second = pair_of(start.upper.imaginary);
    for (T k = 1; k <= whole; k += 1) {
        const Pair factor = pair_multiply(exact_sum(k, mu), of_latest);
        const Pair new_first = recurrence_step(factor, next_first, of_earlier, first);
        const Pair new_second = recurrence_step(factor, next_second, of_earlier, second);
        first = next_first;
        second = next_second;
        next_first = new_first;
        next_second = new_second;
    }
    if (oscillates) return (Bessels){first.high, second.high, growth};

    // of_earlier times the first kind's ratio from the order v to v + 1.
    Pair ratio = pair_of((T)0);
    for (T k = is_near ? R_FRACTION_BITS / 4 + 2 : R_FRACTION_BITS + 4; k > 0; k -= 1) {
        const Pair factor = pair_multiply(exact_sum(whole + k, mu), of_latest);
        ratio = pair_divide(of_earlier, pair_normalised(pair_add(factor, ratio)));
    }
    const Pair wronskian = pair_multiply(of_latest, pair_where(is_modified, pair_of((T)0.5), inverse_pi()));
    const Pair multiple = pair_normalised(pair_add(next_second, pair_multiply(ratio, second)));
    return (Bessels){sign * pair_rounded(pair_divide(wronskian, multiple)), second.high, growth};
}
