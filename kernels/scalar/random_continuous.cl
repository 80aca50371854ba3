// Continuous distributions, for valid parameters. What they make of a stream's bits is a stored format.

T laplace_random(ulong2 bits)
{
    const T size = positive_exponential_random(bits.x);
    return bits.y >> 63 ? size : -size;
}

T logistic_random(ulong bits)
{
    return positive_log(open_unit_random(bits) / open_unit_random(~bits));
}

// The tangent of an angle whose complement is kept too, so that the tails are as long in float32.
T cauchy_random(ulong bits)
{
    const T angle = 0.5 * open_unit_random(bits << 1), complement = 0.5 * open_unit_random(~(bits << 1));
    const T size = angle * sine_fit(angle * angle) / (complement * sine_fit(complement * complement));
    return bits >> 63 ? size : -size;
}

T triangular_random(ulong bits, T left, T mode, T right)
{
    const T width = right - left, rising = DIVIDE(mode - left, width), falling = DIVIDE(right - mode, width);
    const T below = open_unit_random(bits), above = open_unit_random(~bits);
    const int rises = below <= rising;
    const T distance = width * SQRT(rises ? below * rising : above * falling);
    return clamp(rises ? left + distance : right - distance, left, right);
}

// By Michael, Schucany and Haas (1976). The two roots are mean * ratio and mean / ratio, which cancels nothing.
T wald_random(ulong2 bits, T mean, T scale)
{
    const T z = normal_beside_random(bits), y = 0.5 * z * z * (mean / scale), ratio = 1 + y + sqrt(y) * sqrt(y + 2);
    return open_unit_random(bits.y) * (1 + ratio) < 1 ? mean * ratio : mean / ratio;
}

// By Best and Fisher (1979). Written for the tangent of half the angle, it needs no other form for any kappa.
T vonmises_random(Stream stream, T mu, T given_kappa)
{
    const T kappa = fmin(given_kappa, R_MAX / 8), least = 0.5 + 0.25 / (hypot(0.5, kappa) + kappa);
    const T narrowing = sqrt(least / (least + 2 * kappa)), growth = least * (2 * kappa / (least + 2 * kappa));
    T tangent = 0;
    for (int attempt = 0; attempt < most_attempts(); attempt++) {
        const ulong2 bits = attempt_bits(stream, attempt);
        const T wide = cauchy_random(bits.x);
        tangent = narrowing * wide;
        const T c = least + growth * (wide / (1 / wide + narrowing * tangent));
        if (exponential_random(bits.y) + logarithm_near_one(c, c - 1).excess >= 0) break;
    }
    const T angle = mu + 2 * atan(tangent);
    return fabs(angle) > 3.14159265358979323846 ? remainder(angle, 6.28318530717958647693) : angle;
}

// A standard gamma value, base * exp(-fall). For a small shape that underflows, while ratios of such values need not.
typedef struct {
    T base, fall;
} GammaDraw;

// By Marsaglia and Tsang (2000). Their squeeze is left out, as one work-item in twelve would fail it and hold up its
// neighbours. A shape below 1 needs a further exponential value, and that is the margin by which the test was passed.
GammaDraw gamma_draw(Stream stream, T shape)
{
    const T d = (shape < 1 ? shape + 1 : fmin(shape, R_MAX)) - 0.33333333333333333333;
    const T spread = 0.33333333333333333333 * rsqrt(d);
    T t = 0, margin = 0;
    for (int attempt = 0; attempt < most_attempts(); attempt++) {
        const ulong2 bits = attempt_bits(stream, attempt);
        t = spread * normal_beside_random(bits);
        const T quartic = fma(t * t, 0.5 - 0.33333333333333333333 * t, logarithm_near_one(1 + t, t).excess);
        margin = fma(d, 3 * quartic, exponential_random(bits.y));
        if (t > -1 && margin >= 0) break;
    }
    const T base = t > -0.25 ? fma(d, t * fma(t, t + 3, (T)3), d) : d * (1 + t) * (1 + t) * (1 + t);
    return (GammaDraw){base, shape < 1 ? margin / fmax(shape, 64 * R_MIN) : 0};
}

T gamma_draw_value(GammaDraw x)
{
    return x.fall > 0 ? x.base * exp(-x.fall) : x.base;
}

T gamma_random(Stream stream, T shape)
{
    return shape == 0 || shape == INFINITY ? shape : gamma_draw_value(gamma_draw(stream, shape));
}

// log(x / max(shape, 1)). The logarithm of x alone would round away much of a large shape's spread.
T relative_log_gamma_random(Stream stream, T shape)
{
    const GammaDraw x = gamma_draw(stream, shape);
    return shape == 0 ? -INFINITY : log(x.base / fmax(shape, 1)) - x.fall;
}

// The derivative of log x for the shape, at a fixed quantile. Near 0 that quantile is x^shape / gamma(shape + 1).
// The result is finite, so that a value which has underflowed gets a gradient of zero.
T log_gamma_slope_random(Stream stream, T shape)
{
    const GammaDraw draw = gamma_draw(stream, shape);
    const T x = gamma_draw_value(draw);
    if (x > R_EPSILON) return gamma_draw_slope(shape, x) / x;
    return fmin((real_digamma(shape + 1) - positive_log(draw.base) + draw.fall) / shape, R_MAX);
}

T beta_random(Stream stream, T a, T b)
{
    const GammaDraw x = gamma_draw(stream, a), y = gamma_draw(stream_part(stream, 1), b);
    const T lead = y.fall - x.fall, share = lead == 0 ? 0.5 : 0.5 * exp(-fabs(lead));
    const T first = x.base * (lead < 0 ? share : 0.5), second = y.base * (lead < 0 ? 0.5 : share);
    // The smaller of the two fractions has all its digits, so the larger is rounded only once.
    const T smaller = fmin(first, second) / (first + second);
    return first < second ? smaller : 1 - smaller;
}

// A chi-square value over its degrees of freedom, from the gamma value that is half of it.
GammaDraw mean_square_of(GammaDraw x, T freedom)
{
    return (GammaDraw){x.base / clamp(0.5 * freedom, 64 * R_MIN, R_MAX), x.fall};
}

T standard_t_random(Stream stream, T df)
{
    const GammaDraw square = mean_square_of(gamma_draw(stream, 0.5 * df), df);
    const T z = normal_random(attempt_bits(stream_part(stream, 1), 0)) * rsqrt(square.base);
    return square.fall > 0 && z != 0 ? z * exp(0.5 * square.fall) : z;
}

// Half of a noncentral chi-square value: a central one and the square of a shifted normal value, or with too few
// degrees of freedom for that, a Poisson mixture of central ones. Beside a vast `nonc` those few are lost in rounding.
GammaDraw noncentral_draw(Stream stream, T df, T nonc)
{
    const int is_mixture = df <= 1 && nonc < 1.0e18;
    const T count = is_mixture ? (T)poisson_random(stream_part(stream, 2), pair_of(0.5 * nonc)) : -0.5;
    const GammaDraw central = gamma_draw(stream, fmax(0.5 * df + count, 0));
    if (is_mixture) return central;
    const T shifted = normal_random(attempt_bits(stream_part(stream, 2), 0)) + sqrt(nonc);
    return (GammaDraw){gamma_draw_value(central) + 0.5 * shifted * shifted, 0};
}

T f_random(Stream stream, GammaDraw numerator, T dfnum, T dfden)
{
    const GammaDraw above = mean_square_of(numerator, dfnum);
    const GammaDraw below = mean_square_of(gamma_draw(stream_part(stream, 1), 0.5 * dfden), dfden);
    const T ratio = above.base / below.base, lead = below.fall - above.fall;
    return lead == 0 ? ratio : exp(log(ratio) + lead);
}
