// The Bessel functions for a large order or argument: Debye's expansions, and Airy's form at the turning point.
// Phases and exponents are Pairs, as the result's relative error is their absolute one.

// The modified functions have no turning point. For the others, this estimates the phase or exponent from x = v.
bool has_debye_expansion(Pair v, T x, bool is_modified)
{
    if (is_modified) return v.high * v.high + x * x >= debye_reach() * debye_reach();
    const T gap = v.high - x + v.low, square = 0.25 * gap / (0.25 * v.high + 0.25 * x);
    return fabs(gap) * sqrt(fabs(square)) * (4 + square) >= 3 * debye_reach();
}

// atanh(t) - t if sign = 1, and atan(t) - t if sign = -1, for |t| <= 0.2. Its error counts `weight` times.
Pair arc_series(Pair t, T sign, T weight)
{
    const Pair square = pair_scaled(pair_multiply(t, t), sign);
    Pair power = t, sum = pair_of((T)0);
    for (int k = 3; k < R_FRACTION_BITS && fabs(power.high) * weight > R_EPSILON / 8; k += 2) {
        power = pair_multiply(power, square);
        sum = pair_add(sum, pair_divide(power, pair_of((T)k)));
    }
    return sum;
}

// The same up to t = tan(pi / 8), or for any atanh(t) = log(2^exponent above / x) / 2.
Pair arc_excess(Pair t, T sign, T weight, Pair above, T exponent, T x)
{
    Pair reduced = t, rest = pair_of((T)0);
    const bool is_halved = t.high > 0.2 && sign < 0;
    if (is_halved) {
        const Pair one = pair_of((T)1);
        reduced = pair_divide(t, pair_add(one, pair_sqrt(pair_add(one, pair_multiply(t, t)))));
        rest = pair_subtract(pair_scaled(reduced, 2), t);
    } else if (t.high > 0.2) {
        T of_x, carry;
        const T mantissa = 1 + fraction_of(x, &of_x);
        fraction_of(above.high / mantissa, &carry);
        const Pair below = pair_of(mantissa * power_of_two(carry));
        reduced = pair_divide(pair_normalised(pair_subtract(above, below)), pair_add(above, below));
        const Pair whole = pair_multiply(pair_of(0.5 * (exponent - of_x + carry)), log_of_two());
        rest = pair_subtract(pair_add(whole, reduced), t);
    }
    return pair_normalised(pair_add(rest, pair_scaled(arc_series(reduced, sign, weight), is_halved ? 2 : 1)));
}

// The series are in powers of 1 / root, where root^2 = |v^2 +- x^2|. So they also serve a small v beside a large x.
Bessels debye_bessels(Pair v, T x, bool is_modified)
{
    // In units of 4^halved, no square overflows.
    const T halved = floor(0.5 * (T)ilogb(fmax(v.high, x))), root_of_unit = power_of_two(-halved);
    const T unit = root_of_unit * root_of_unit;
    const Pair a = pair_scaled(v, unit), b = pair_of(x * unit), gap = pair_normalised(pair_subtract(a, b));
    const bool oscillates = !is_modified && gap.high < 0;
    const T sign = oscillates ? -1 : 1;
    const Pair root = pair_sqrt(is_modified ? pair_add(pair_multiply(a, a), pair_multiply(b, b))
                                            : pair_multiply(pair_scaled(gap, sign), pair_add(a, b)));

    // The phase or exponent is counted from x = infinity or from the turning point, so that its terms never cancel.
    // t is the tangent, circular or hyperbolic, of half of Debye's angle.
    const bool is_from_infinity = is_modified || (oscillates && a.high < root.high);
    const Pair opposite = pair_where(is_from_infinity, a, root), adjacent = pair_where(is_from_infinity, root, a);
    const Pair t = pair_divide(opposite, pair_add(b, adjacent));
    const Pair excess = arc_excess(t, sign, v.high, pair_add(a, root), 2 * halved, x);
    const Pair linear = pair_multiply(t, pair_where(is_from_infinity, v, pair_scaled(gap, power_of_two(2 * halved))));
    const Pair exponent = pair_add(linear, pair_multiply(v, pair_scaled(excess, 2)));

    const T inverse = unit / root.high, p = a.high / root.high;
    const Phasor sums = debye_sums(inverse, sign * p * p * inverse, sign);
    const T amplitude = sqrt(2 * inverse_pi().high / pair_rounded(root)) * root_of_unit;
    if (!oscillates) {
        const T second = (is_modified ? 1.57079632679489661923 : -1) * (sums.real - sums.imaginary);
        return (Bessels){0.5 * amplitude * (sums.real + sums.imaginary), amplitude * second, exponent};
    }

    if (fabs(exponent.high) * R_EPSILON > 0.25) return (Bessels){NAN, NAN, pair_of((T)0)};  // the phase is lost
    Pair turns = pair_multiply(exponent, pair_scaled(inverse_pi(), is_from_infinity ? 1 : -1));
    if (is_from_infinity) turns = pair_subtract(turns, exact_sum(modulo_two(0.5 * v.high), 0.5 * v.low));
    Phasor wave = half_turns(pair_add(turns, pair_of((T)-0.25)));
    if (is_from_infinity) wave = phasor_multiply(wave, phasor_at(x));
    wave = phasor_multiply(wave, (Phasor){sums.real, -sums.imaginary});
    return (Bessels){amplitude * wave.real, amplitude * wave.imaginary, pair_of((T)0)};
}

// J and Y near the turning point are `amplitude` times sums of the functions of order 1/3 at `argument`.
typedef struct {
    Pair argument;
    T amplitude;
    bool is_modified;
} AiryForm;

// A change of variable, from y = 1 - x / v to eta, turns Bessel's equation into Airy's.
AiryForm airy_form(Pair v, T x)
{
    const Pair gap = pair_normalised(pair_subtract(v, pair_of(x)));
    const T y = gap.high / v.high, inverse = 1 / v.high, square = inverse * inverse;
    const T shift = inverse * fma(square, fma(square, eta_3_fit(y), eta_2_fit(y)), eta_1_fit(y));
    const T slope_shift = fma(square, fma(square, eta_slope_3_fit(y), eta_slope_2_fit(y)), eta_slope_1_fit(y));
    const T slope = 1 + fma(y, eta_slope_0_fit(y), square * slope_shift);
    const Pair curved = pair_multiply(pair_multiply(gap, pair_divide(gap, v)), pair_of(eta_0_fit(y)));
    const Pair distance = pair_normalised(pair_add(pair_add(gap, curved), pair_of(shift)));  // v eta

    // Closer to zero, Airy's functions no longer change, and the argument could underflow.
    const T least = R_EPSILON / 8 * power_of_two(floor((T)ilogb(v.high) / 3));
    const Pair unsigned_distance = pair_scaled(distance, sign(distance.high));
    const Pair size = pair_where(unsigned_distance.high < least, pair_of(least), unsigned_distance);
    const Pair root = pair_sqrt(pair_divide(pair_scaled(size, 2), v));
    const Pair argument = pair_normalised(pair_divide(pair_multiply(size, root), pair_of((T)1.5)));
    return (AiryForm){argument, pair_rounded(root) / sqrt(3 * slope * (1 - y)), distance.high > 0};
}

// `third` is for the argument's high part. The low part only moves the phase or the exponent.
Bessels from_airy_form(AiryForm form, Bessels third)
{
    if (form.is_modified) {
        const Pair growth = pair_subtract(form.argument, third.growth);
        const T first = inverse_pi().high * third.second;
        const T second = 2 * third.first + times_exp(1.73205080756887729353 * first, pair_scaled(growth, -2));
        return (Bessels){form.amplitude * first, -form.amplitude * second, growth};
    }
    const Phasor turn = phasor_multiply((Phasor){0.86602540378443864676, 0.5}, (Phasor){1, form.argument.low});
    const Phasor wave = phasor_multiply(turn, (Phasor){third.first, third.second});
    return (Bessels){form.amplitude * wave.real, form.amplitude * wave.imaginary, pair_of((T)0)};
}
