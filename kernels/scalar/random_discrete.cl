// Discrete distributions, for valid parameters. What they make of a stream's bits is a stored format.
//
// Counts are 64-bit integers. Floats hold only their distances from the mean, so float32 serves for any size.

// The whole part of x >= 0, up to the largest long. Digits that the type is too short for are filled from `bits`.
long filled_whole(T x, ulong bits)
{
    if (!(x < 9223372036854775808.0)) return LONG_MAX;
    const ulong whole = (ulong)x, unknown = ULONG_MAX >> clz(whole | 1) >> (R_FRACTION_BITS - 8);
    return (whole & ~unknown) | (bits & unknown);
}

// The trials up to the first success, where a failure has the probability exp(-rate).
long geometric_random(ulong2 bits, T rate)
{
    return add_sat(filled_whole(positive_exponential_random(bits.x) / rate, bits.y), 1L);
}

// By Kemp (1981): a geometric value whose probability of success is (1 - p) to a uniform power.
long logseries_random(ulong2 bits, T p)
{
    const T log_success = log1p(-p) * open_unit_random(bits.y), failure = -expm1(log_success);
    return failure > 0 ? geometric_random(bits, -logarithm_near_one(failure, -exp(log_success)).value) : 1;
}

// By Devroye's rejection from a Pareto variable (1986). As in NumPy, that is cut off at the largest long.
long zipf_random(Stream stream, T a)
{
    const T power = a - 1, log_beyond = -43.66827237527655 * power, beyond = exp(log_beyond);  // 63 log 2
    const T within = -expm1(log_beyond), bound = expm1(-0.69314718055994530942 * power);
    long count = 1;
    for (int attempt = 0; attempt < most_attempts(); attempt++) {
        const ulong2 bits = attempt_bits(stream, attempt);
        const T tail = fma(open_unit_random(bits.x), within, beyond), head = open_unit_random(~bits.x) * within;
        const T x = fmax(floor(exp(-logarithm_near_one(tail, -head).value / power)), 1);
        count = filled_whole(x, bits.y);
        if (open_unit_random(bits.y) * x * expm1(-power * log1p(1 / x)) >= bound) break;
    }
    return count;
}

// Probabilities with P(0) = exp(log_first) and P(k + 1) / P(k) = rate (start + k step) / (k + 1).
typedef struct {
    T log_first, rate, start, step;
} Masses;

T next_mass_ratio(Masses masses, T k)
{
    return masses.rate * fma(k, masses.step, masses.start) / (k + 1);
}

// Means below this are drawn by inversion.
T least_rejected_mean(void)
{
    return 16;
}

// The least k for which P(X > k) is no more than a uniform value.
long inverted_count_random(ulong bits, Masses masses)
{
    T k = 0, mass = exp(masses.log_first), beyond = -expm1(masses.log_first);
    const T u = open_unit_random(bits), rare = beyond / 256;
    for (; beyond > fmax(u, rare) && k < 128; k++) {
        mass *= next_mass_ratio(masses, k);
        beyond -= mass;
    }
    if (u >= rare) return (int)k;
    // The subtractions have left too few digits for a rare value, so the tail is summed from its far end.
    for (; mass * next_mass_ratio(masses, k) > u * R_EPSILON && k < 128; k++) mass *= next_mass_ratio(masses, k);
    for (beyond = mass; beyond <= u && k > 0; k--) {
        mass /= next_mass_ratio(masses, k - 1);
        beyond += mass;
    }
    return (int)k;
}

// A mean, as whole + rest. `rounded` is the nearest float.
typedef struct {
    long whole;
    T rest, rounded;
} MeanCount;

MeanCount mean_count(Pair mean)
{
    const T whole = floor(mean.high), rest = mean.high - whole + mean.low, carry = floor(rest);
    const ulong total = (ulong)whole + (long)carry;
    return (MeanCount){min(total, (ulong)LONG_MAX), rest - carry, mean.high + mean.low};
}

// log(sqrt(2 pi mean) P(count)) for a Poisson variable, given surplus = count - mean. The usual formula's terms grow
// with the mean and cancel. In this one, from Stirling's series for count + 1, all are of the size of the result.
T poisson_log_weight(long count, T mean, T surplus)
{
    const T next = (T)count + 1, inverse = 1 / next;
    const Logarithm ratio = logarithm_near_one(mean * inverse, -(surplus + 1) * inverse);
    const T first_tails = next == 1 ? 0.08106146679532726 : next == 2 ? 0.0413406959554093 : 0.02767792568499834;
    return fma(next, ratio.excess, -0.5 * ratio.value) - (next < 4 ? first_tails : stirling_tail(inverse));
}

// An offset from a mean, moved by up to 2^-11 of `width` in float32. That evens out the gaps between floats, which
// would favour some counts, and changes the variance by less than a millionth. It uses the low 24 bits.
long blurred_offset(long offset, T width, ulong bits)
{
    const ulong reach = (uint)(width * (R_FRACTION_BITS == 23 ? 0.00048828125 : 7.450580596923828e-9));
    return offset + (long)((bits & 0xffffff) * (2 * reach + 1) >> 24) - (long)reach;
}

// A proposal of Hormann's transformed rejection (1993), with the shape a and the width b.
typedef struct {
    T offset, density;  // the second is a uniform value times the proposal's density
} HatPoint;

HatPoint hat_point_random(ulong2 bits, T a, T b)
{
    const T edge = 0.5 * open_unit_random(bits.x << 1), inverse = 1 / edge;
    // Nothing is accepted as far out as this bound, which keeps the conversion to an integer in range.
    const T distance = fmin(fma(2 * a, inverse, b) * (0.5 - edge), 64 * b);
    const T density = open_unit_random(bits.y) / fmin(fma(a * inverse, inverse, b), 1.0e18);
    return (HatPoint){bits.x >> 63 ? distance : -distance, density};
}

// The constants are those of Hormann's PTRS. Its squeeze is left out, as some neighbour would nearly always fail it.
long poisson_random(Stream stream, Pair lam)
{
    if (lam.high < least_rejected_mean())
        return inverted_count_random(attempt_bits(stream, 0).x, (Masses){-lam.high, lam.high, 1, 0});
    const MeanCount mean = mean_count(lam);
    const T deviation = sqrt(mean.rounded), b = 0.931 + 2.53 * deviation, a = 0.02483 * b - 0.059;
    const T height = (1.1239 + 1.1328 / (b - 3.4)) * 2.50662827463100050242 * deviation;  // sqrt(2 pi)
    for (int attempt = 0; attempt < most_attempts(); attempt++) {
        const ulong2 bits = attempt_bits(stream, attempt);
        const HatPoint point = hat_point_random(bits, a, b);
        const T offset = floor(point.offset + (mean.rest + 0.43));
        const long count = add_sat(mean.whole, (long)offset);
        if (count >= 0 && log(point.density * height) <= poisson_log_weight(count, mean.rounded, offset - mean.rest))
            return add_sat(mean.whole, blurred_offset(offset, b, bits.y));
    }
    return mean.whole;
}

// log P(whole + offset) but for a constant. Successes and failures are two Poisson variables with a given sum.
T binomial_log_weight(long n, MeanCount mean, T failures, T offset)
{
    const long count = mean.whole + (long)offset;
    const T surplus = offset - mean.rest;
    return poisson_log_weight(count, mean.rounded, surplus) + poisson_log_weight(n - count, failures, -surplus);
}

// For p <= 1/2, with the constants of Hormann's BTRS.
long rarer_outcomes_random(Stream stream, long n, Pair p)
{
    const T trials = (T)n, q = 1 - p.high;
    if (trials * p.high < least_rejected_mean()) {
        const Masses masses = {trials * logarithm_near_one(q, -p.high).value, p.high / q, trials, -1};
        return inverted_count_random(attempt_bits(stream, 0).x, masses);
    }
    const MeanCount mean = mean_count(pair_multiply((Pair){trials, (T)(long)((ulong)n - (ulong)trials)}, p));
    const T deviation = sqrt(mean.rounded * q), b = 1.15 + 2.53 * deviation, a = 0.0248 * b + 0.01 * p.high - 0.0873;
    const T height = (2.83 + 5.1 / b) * deviation, failures = trials * q;
    const T at_mode = binomial_log_weight(n, mean, failures, floor(mean.rest + p.high));
    for (int attempt = 0; attempt < most_attempts(); attempt++) {
        const ulong2 bits = attempt_bits(stream, attempt);
        const HatPoint point = hat_point_random(bits, a, b);
        const T offset = floor(point.offset + (mean.rest + 0.5));
        const int is_possible = (ulong)(mean.whole + (long)offset) <= (ulong)n;
        if (is_possible && log(point.density * height) + at_mode <= binomial_log_weight(n, mean, failures, offset))
            return mean.whole + blurred_offset(offset, b, bits.y);
    }
    return mean.whole;
}

// `rarer` is the lesser of the probabilities of success and of failure.
long binomial_random(Stream stream, long n, Pair rarer, int is_failure_rarer)
{
    const long count = rarer_outcomes_random(stream, n, rarer);
    return is_failure_rarer ? n - count : count;
}

// log P(whole + offset) but for a constant. The items, good or bad and taken or left, are four Poisson variables.
T hypergeometric_log_weight(long good, long bad, long taken, MeanCount mean, T offset)
{
    const long count = mean.whole + (long)offset;
    const T surplus = offset - mean.rest, total = (T)(good + bad), left = (T)(good + bad - taken) / total;
    return poisson_log_weight(count, mean.rounded, surplus) + poisson_log_weight(good - count, good * left, -surplus)
           + poisson_log_weight(taken - count, bad * (taken / total), -surplus)
           + poisson_log_weight(bad - taken + count, bad * left, surplus);
}

// By Stadlober's ratio of uniforms (1990), for 0 < good <= bad < 2^31 and 0 < taken <= (good + bad) / 2.
long rarer_items_random(Stream stream, long good, long bad, long taken)
{
    const long total = good + bad, whole = good * taken / total;
    const MeanCount mean = {whole, (T)(good * taken - whole * total) / total, (T)(good * taken) / total};
    const T variance = mean.rounded * ((T)bad / total) * ((T)(total - taken) / (total - 1));
    const T width = 1.7155277699214135 * sqrt(variance + 0.5) + 0.8989161620588988;  // 2 sqrt(2/e), 3 - 2 sqrt(3/e)
    const T at_mode = hypergeometric_log_weight(good, bad, taken, mean, (good + 1) * (taken + 1) / (total + 2) - whole);
    for (int attempt = 0; attempt < most_attempts(); attempt++) {
        const ulong2 bits = attempt_bits(stream, attempt);
        const T u = open_unit_random(bits.x), ratio = clamp((open_unit_random(bits.y) - 0.5) / u, -64.0, 64.0);
        const T offset = floor(fma(width, ratio, mean.rest + 0.5));
        const int is_possible = (ulong)(whole + (long)offset) <= (ulong)min(good, taken);
        if (is_possible && 2 * log(u) + at_mode <= hypergeometric_log_weight(good, bad, taken, mean, offset))
            return whole + blurred_offset(offset, width, bits.y);
    }
    return whole;
}

long hypergeometric_random(Stream stream, long good, long bad, long taken)
{
    const long rarer = min(good, bad), fewer = min(taken, good + bad - taken);
    const long rarer_among_fewer = rarer && fewer ? rarer_items_random(stream, rarer, max(good, bad), fewer) : 0;
    const long good_among_fewer = good > bad ? fewer - rarer_among_fewer : rarer_among_fewer;
    return fewer < taken ? good - good_among_fewer : good_among_fewer;
}
