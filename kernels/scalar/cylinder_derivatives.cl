// The derivatives in x of the Bessel functions of any order, for a finite v and a finite x >= 0.

// The n-th one, as a binomial sum over the orders from v - n to v + n. It is multiplied by factor exp(lift).
T sum_over_orders(T v, T x, int n, BesselKind kind, T factor, Pair lift)
{
    const int last = kind.is_scaled ? 2 * n : n;
    T weight = (kind.is_modified && kind.is_second && n % 2 ? -factor : factor) * power_of_two((T)-n);
    T sum = 0, pole = 0, pole_order = -INFINITY;
    for (int k = 0; k <= last; k++) {
        const Pair order = exact_sum(v, (T)((kind.is_scaled ? k : 2 * k) - n));
        const T term = weighted_bessel(order, x, kind, weight, lift);
        sum += term;
        // Among infinite terms, the one whose order is furthest from zero outgrows the others.
        const T beyond = fabs(order.high) - fabs(v) + (order.high < 0 ? -order.low : order.low);
        if (isinf(term) && beyond > pole_order) {
            pole = term;
            pole_order = beyond;
        }
        weight = DIVIDE(weight * (T)(kind.is_modified && !kind.is_scaled ? last - k : k - last), (T)(k + 1));
    }
    return pole != 0 ? pole : sum;
}

// x^n g^(n) / g, for g = I exp(-x) or K exp(x), a large x > 2 |v|, and n <= 15.
// Riccati's equation for x g' / g gives its terms in powers of 1 / x, and Leibniz's rule gives the rest.
T scaled_bessel_growth(T v, T x, int n, bool is_second)
{
    const int count = R_FRACTION_BITS + 4 + 2 * n;
    const T step = (is_second ? -0.5 : 0.5) / x;
    T slope[R_FRACTION_BITS + 34], terms[R_FRACTION_BITS + 34];
    terms[0] = slope[0] = -0.5;
    terms[1] = slope[1] = (v - 0.5) * step * (v + 0.5);
    for (int k = 2; k < count; k++) {
        T sum = (T)(k - 1) * slope[k - 1];
        for (int i = 0; i < k; i++) sum -= slope[i] * slope[k - 1 - i];
        terms[k] = slope[k] = step * sum;
    }
    for (int order = 1; order < n; order++) {
        for (int k = count - 1; k >= 0; k--) {
            T sum = (T)-(order + k) * terms[k];
            for (int i = 0; i <= k; i++) sum += slope[i] * terms[k - i];
            terms[k] = sum;
        }
    }
    T total = 0;
    for (int k = count - 1; k >= 0; k--) total += terms[k];
    return total;
}

// The n-th derivative of J or Y from the first two, by differentiating Bessel's equation.
T by_bessels_equation(T v, T x, int n, T value, T slope)
{
    if (isinf(value) || isinf(slope)) return (n % 2 ? slope : value) * INFINITY;
    const T inverse = 1 / x, bend = (x - v) * inverse * (1 + v * inverse);
    T earlier = 0, earliest = 0;
    for (T k = 0; k < n - 1; k += 1) {
        const T small = (2 * k + 1) * slope + 2 * k * earlier + k * inverse * (k * value + (k - 1) * earliest);
        earliest = earlier;
        earlier = value;
        value = slope;
        slope = -fma(bend, earlier, inverse * small);
    }
    return slope;
}

// Where a function changes slowly, the sum over orders cancels more with each derivative, so the other two ways serve.
T bessel_derivative(T v, T x, int n, BesselKind kind)
{
    const T size = fabs(v);
    const bool is_flat = kind.is_scaled && x > fmax(2 * size, debye_reach() + (T)(2 * n));
    const bool is_turning = !kind.is_modified && size > (T)(8 * n) && fabs(x - size) < 0.125 * size;
    // The first derivative there is about v^(-1/3) of the terms that it is the difference of.
    if (is_turning && x == size && size * R_EPSILON * R_EPSILON * R_EPSILON > 1.0e-9) return NAN;

    T factor = 1;
    Pair lift = pair_of((T)0);
    if (is_flat) {
        if (n > 15) return NAN;
        // Far out of range, only the sign matters, and the series could overflow.
        const bool is_in_range = size / x * size < (T)((4 + 2 * n) * R_LOG_MAX);
        factor = is_in_range ? scaled_bessel_growth(v, x, n, kind.is_second) : kind.is_second && n % 2 ? -1 : 1;
        lift = pair_multiply(pair_of((T)-n), precise_log(x));
    }
    const bool uses_equation = is_turning && n > 1;
    const int lowest = is_flat || uses_equation ? 0 : n;
    T before = 0, found = 0;
    for (int order = lowest; order <= lowest + uses_equation; order++) {
        before = found;
        found = sum_over_orders(v, x, order, kind, factor, lift);
    }
    return uses_equation ? by_bessels_equation(size, x, n, before, found) : found;
}
