// Derivatives, in forms that neither cancel nor overflow before their result does.

// 1 / cosh(x)^2. As 1 - tanh(x)^2 it would have no digits left where tanh is near 1.
T real_tanh_slope(T x)
{
    const T decay = exp(-2 * fabs(x));
    return 4 * decay / ((1 + decay) * (1 + decay));
}

T complex_tanh_slope(T z)
{
    if (fabs(z.x) > 20) return 4 * complex_exp(z.x > 0 ? -2 * z : 2 * z);
    const T secant = complex_reciprocal(complex_cosh(z));
    return complex_multiply(secant, secant);
}

// The parts are written out so that a zero keeps its sign, which tells the side of a branch cut.
T complex_arcsin_slope(T z)
{
    return complex_divide(complex_reciprocal(complex_sqrt((T)(1 - z.x, -z.y))), complex_sqrt((T)(1 + z.x, z.y)));
}

T complex_arccosh_slope(T z)
{
    return complex_divide(complex_reciprocal(complex_sqrt((T)(z.x - 1, z.y))), complex_sqrt((T)(z.x + 1, z.y)));
}

T complex_arctanh_slope(T z)
{
    return complex_divide(complex_reciprocal((T)(1 - z.x, -z.y)), (T)(1 + z.x, z.y));
}

// The n-th derivative of sinc. With s(t) = sin(t) / t, Leibniz's rule gives s_n = (sin_n - n s_(n-1)) / t.
// That cancels near zero, where Taylor's series serves instead.
T real_sinc_derivative(T x, int n)
{
    const T t = 3.14159265358979323846 * x;
    T result = 0;
    if (fabs(t) < 1 + 0.5 * n) {
        T term = (n % 2 ? t : 1) * ((n + 1) & 2 ? -1 : 1);
        for (int k = n % 2; k < R_FRACTION_BITS / 2 + 4 * n; k += 2) {
            result += term / (k + n + 1);
            term *= -t * t / ((k + 1) * (k + 2));
        }
    } else {
        // Whole turns are dropped before the product with pi is rounded.
        const T whole = rint(x), angle = 3.14159265358979323846 * (x - whole), side = modulo_two(whole) == 0 ? 1 : -1;
        const T sine = side * sin(angle), cosine = side * cos(angle);
        for (int k = 0; k <= n; k++) result = ((k % 2 ? cosine : sine) * (k & 2 ? -1 : 1) - k * result) / t;
    }
    for (int k = 0; k < n; k++) result *= 3.14159265358979323846;
    return result;
}

T complex_sinc_derivative(T z, int n)
{
    const T t = 3.14159265358979323846 * z;
    T result = 0;
    if (hypot(t.x, t.y) < 1 + 0.5 * n) {
        T term = (n % 2 ? t : (T)(1, 0)) * (R)((n + 1) & 2 ? -1 : 1);
        for (int k = n % 2; k < R_FRACTION_BITS / 2 + 4 * n; k += 2) {
            result += term / (R)(k + n + 1);
            term = -complex_multiply(term, complex_multiply(t, t)) / (R)((k + 1) * (k + 2));
        }
    } else {
        const T sine = complex_over_i(complex_sinh(complex_times_i(t))), cosine = complex_cosh(complex_times_i(t));
        for (int k = 0; k <= n; k++)
            result = complex_divide((k % 2 ? cosine : sine) * (R)(k & 2 ? -1 : 1) - (R)k * result, t);
    }
    for (int k = 0; k < n; k++) result *= 3.14159265358979323846;
    return result;
}
