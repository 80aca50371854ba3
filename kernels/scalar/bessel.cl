// The Bessel functions of orders 0 and 1, ordinary and modified, and their derivatives.
// Each is a polynomial near zero, and its asymptotic form times a polynomial in 1 / x further out.

// `near` is the function's value up to 8, and `far` its scaled value beyond.
T unscaled_bessel(T size, T near, T far)
{
    if (!SOME(size > 8)) return near;
    return size == INFINITY ? (T)NAN : size > 8 ? times_exp(far, pair_of(size)) : near;  // NumPy and SciPy give NaN
}

T far_i0e(T size)
{
    const T root = rsqrt(size);
    return root * i0_far_fit(fma(16 * root, root, (T)-1));
}

T far_i1e(T size)
{
    const T root = rsqrt(size);
    return root * i1_far_fit(fma(16 * root, root, (T)-1));
}

T real_i0(T x)
{
    return unscaled_bessel(fabs(x), i0_near_fit(x * x), far_i0e(fabs(x)));
}

T real_i1(T x)
{
    return copysign(unscaled_bessel(fabs(x), x * i1_near_fit(x * x), far_i1e(fabs(x))), x);
}

T real_i0e(T x)
{
    const T near = i0_near_fit(x * x) * exp(-fabs(x)), far = far_i0e(fabs(x));
    return fabs(x) > 8 ? far : near;
}

T real_i1e(T x)
{
    const T near = x * i1_near_fit(x * x) * exp(-fabs(x)), far = far_i1e(fabs(x));
    return fabs(x) > 8 ? copysign(far, x) : near;
}

// size^2 - root^2, accurate beside the root.
T from_bessel_root(T size, Pair root)
{
    return (size - root.high - root.low) * (size + root.high);
}

T wave_at(T angle, T of_cosine, T of_sine)
{
    T cosine;
    const T sine = sincos(angle, &cosine);
    return fma(of_cosine, cosine, of_sine * sine);
}

// The angle is x itself, as a shift by pi / 4 would be rounded. In PoCL's vectors, a huge angle spoils the others.
T bessel_wave(T size, T of_cosine, T of_sine)
{
    const I is_small = size < 8388608.0;
    T wave = wave_at(is_small ? size : (T)0, of_cosine, of_sine);
    if (SOME(!is_small)) wave = is_small ? wave : wave_at(size, of_cosine, of_sine);
    return wave * rsqrt(size);
}

T real_j0(T x)
{
    const T size = fabs(x), fitted = from_bessel_root(size, j0_root()) * j0_near_fit(fma(x, x, (T)-8));
    const T near = x * x < R_EPSILON ? (T)1 : fitted;
    if (!SOME(size > 4)) return near;
    const T inverse = 1 / size, w = fma(32 * inverse, inverse, (T)-1);
    const T p = j0_cosine_fit(w), q = inverse * j0_sine_fit(w);
    return size > 4 ? bessel_wave(size, p + q, p - q) : near;
}

T real_j1(T x)
{
    const T size = fabs(x), near = x * (from_bessel_root(size, j1_root()) * j1_near_fit(fma(x, x, (T)-8)));
    if (!SOME(size > 4)) return near;
    const T inverse = 1 / size, w = fma(32 * inverse, inverse, (T)-1);
    const T p = j1_cosine_fit(w), q = inverse * j1_sine_fit(w);
    return size > 4 ? bessel_wave(size, q - p, p + q) * sign(x) : near;
}

// The n-th derivative, for n >= 1, of the y with x y'' + y' = sign x y, by differentiating that equation.
T bessel_recurrence(T x, int n, T sign, T value, T slope)
{
    T before = 0;
    for (int k = 1; k < n; k++) {
        const T next = sign * value + (sign * (T)(k - 1) * before - (T)k * slope) / x;
        before = value;
        value = slope;
        slope = next;
    }
    return slope;
}

// The same for y(0) = 1 by Taylor's series, since the recurrence cancels near zero.
T bessel_taylor(T x, int n, T sign)
{
    T sum = 0, term = n % 2 ? x : (T)1;
    for (int k = 1; k <= n; k += 2) term *= sign * (T)k / (T)(k + 1);
    for (int k = n % 2; k < R_FRACTION_BITS / 2 + 4 * n; k += 2) {
        sum += term;
        term *= sign * x * x * ((T)(n + k + 1) / (T)((n + k + 2) * (k + 1) * (k + 2)));
    }
    return sum;
}

T i0_derivative(T x, int n)
{
    if (n == 1) return real_i1(x);
    const T far = times_exp(bessel_recurrence(x, n, (T)1, real_i0e(x), real_i1e(x)), pair_of(fabs(x)));
    return fabs(x) < (T)(1 + n) / 2 ? bessel_taylor(x, n, (T)1) : fabs(x) < INFINITY ? far : (T)NAN;
}

T j0_derivative(T x, int n)
{
    const T far = bessel_recurrence(x, n, (T)-1, real_j0(x), -real_j1(x));
    return fabs(x) < (T)(1 + n) / 2 ? bessel_taylor(x, n, (T)-1) : far;
}

// The n-th derivative of i0e for x >= 0. As differences of i0e and i1e, these would lose a factor x in each order.
// It is a multiple of Kummer's M(1/2, n + 1, 2x) exp(-2x), whose series and expansion have only positive terms.
T positive_i0e_derivative(T x, int n)
{
    const I is_far = x > R_FRACTION_BITS * 0.35 + (T)(2 + 2 * n);
    const T factor = is_far ? 0.5 / x : 2 * x;
    T sum = 1, term = 1;
    for (int k = 0; k < 3 * R_FRACTION_BITS + 8 * n && SOME(term > 0); k++) {
        const T rising = ((T)k + 0.5) / (T)(k + 1);
        term *= factor * (is_far ? rising * ((T)(n + k) + 0.5) : rising / (T)(n + k + 1));
        sum += term;
        term = term > R_EPSILON / 8 * sum ? term : (T)0;
    }
    sum *= is_far ? 0.39894228040143267794 * rsqrt(x) : exp(-2 * x);  // 1 / sqrt(2 pi)
    for (int k = 1; k <= n; k++) sum *= (T)(1 - 2 * k) * (is_far ? factor : 1 / (T)k);
    return sum;
}

// At the corner that |x| makes, the derivatives that jump are zero, like that of abs.
T i0e_derivative(T x, int n)
{
    return positive_i0e_derivative(fabs(x), n) * (n % 2 ? sign(x) : (T)1);
}

T i1e_derivative(T x, int n)
{
    return (positive_i0e_derivative(fabs(x), n) + positive_i0e_derivative(fabs(x), n + 1)) * (n % 2 ? (T)1 : sign(x));
}
