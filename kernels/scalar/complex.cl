// Complex arithmetic on two-element vectors: `.x` is the real part and `.y` the imaginary one.
// `clarrays/_codegen/library.py` says what T, R and the R_ constants stand for.
// Branch cuts follow the sign of zero, by the formulas of Kahan's "Branch cuts for complex elementary
// functions" (1987).

bool complex_isnan(T z)
{
    return isnan(z.x) || isnan(z.y);
}

// NumPy orders complex numbers by their real parts, then by their imaginary ones.
bool complex_less(T a, T b)
{
    return (a.x < b.x && !isnan(a.y) && !isnan(b.y)) || (a.x == b.x && a.y < b.y);
}

bool complex_equal(T a, T b)
{
    return a.x == b.x && a.y == b.y;
}

bool complex_less_equal(T a, T b)
{
    return complex_less(a, b) || complex_equal(a, b);
}

T complex_times_i(T z)
{
    return (T)(-z.y, z.x);
}

T complex_over_i(T z)
{
    return (T)(z.y, -z.x);
}

T complex_multiply(T a, T b)
{
    return (T)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

T complex_over_real(T z, R divisor)
{
    return (T)(DIVIDE(z.x, divisor), DIVIDE(z.y, divisor));
}

// Smith's method, which never squares the divisor.
T complex_divide(T a, T b)
{
    if (b.x == 0 && b.y == 0) return a * INFINITY;
    if (fabs(b.x) >= fabs(b.y)) {
        const R ratio = DIVIDE(b.y, b.x);
        return (T)(a.x + a.y * ratio, a.y - a.x * ratio) * DIVIDE(1, b.x + b.y * ratio);
    }
    const R ratio = DIVIDE(b.x, b.y);
    return (T)(a.x * ratio + a.y, a.y * ratio - a.x) * DIVIDE(1, b.y + b.x * ratio);
}

T complex_reciprocal(T z)
{
    if (fabs(z.x) >= fabs(z.y)) {
        const R ratio = DIVIDE(z.y, z.x);
        return complex_over_real((T)(1, -ratio), z.x + z.y * ratio);
    }
    const R ratio = DIVIDE(z.x, z.y);
    return complex_over_real((T)(ratio, -1), z.x * ratio + z.y);
}

T complex_sign(T z)
{
    if (isinf(z.x) && isinf(z.y)) return (T)(NAN, NAN);
    if (isinf(z.x)) return (T)(copysign(1.0, z.x), 0);
    if (isinf(z.y)) return (T)(0, copysign(1.0, z.y));
    const R length = hypot(z.x, z.y);
    return length == 0 ? (T)(0, 0) : complex_over_real(z, length);
}

T complex_sqrt(T z)
{
    if (isinf(z.y)) return (T)(INFINITY, z.y);
    if (z.x == 0 && z.y == 0) return (T)(0, z.y);
    if (isinf(z.x) && isnan(z.y)) return z.x > 0 ? z : (T)(NAN, INFINITY);
    const R largest = fmax(fabs(z.x), fabs(z.y));
    const R scale = largest > R_MAX / 4 ? 0.5 : largest < R_MIN * 4 ? 1 / R_EPSILON : 1;
    const T scaled = z * scale * scale;
    const R root = SQRT((fabs(scaled.x) + hypot(scaled.x, scaled.y)) / 2), other = DIVIDE(scaled.y, 2 * root);
    return (z.x >= 0 ? (T)(root, other) : (T)(fabs(other), copysign(root, z.y))) / scale;
}

// exp(exponent) * factor, also where only the first overflows.
T complex_grown(R exponent, T factor)
{
    if (exponent < R_LOG_MAX) return exp(exponent) * factor;
    const R root = exp(exponent / 2);
    return root * factor * root;
}

T complex_exp(T z)
{
    if (z.y == 0) return (T)(exp(z.x), z.y);
    if (isinf(z.x) && !isfinite(z.y)) return z.x < 0 ? (T)(0, 0) : (T)(z.x, NAN);
    return complex_grown(z.x, (T)(cos(z.y), sin(z.y)));
}

T complex_expm1(T z)
{
    const R half_sine = sin(z.y / 2);
    return (T)(expm1(z.x) * cos(z.y) - 2 * half_sine * half_sine, exp(z.x) * sin(z.y));
}

T complex_log(T z)
{
    const R large = fmax(fabs(z.x), fabs(z.y)), small = fmin(fabs(z.x), fabs(z.y)), angle = atan2(z.y, z.x);
    if (large > R_MAX / 2) return (T)(log(hypot(z.x / 2, z.y / 2)) + 0.69314718055994530942, angle);
    const R length = hypot(z.x, z.y);
    if (length > 0.7 && length < 1.7) return (T)(log1p((large - 1) * (large + 1) + small * small) / 2, angle);
    return (T)(log(length), angle);
}

T complex_log1p(T z)
{
    if (fabs(z.x) < 0.5 && fabs(z.y) < 0.5)
        return (T)(log1p(z.x * (2 + z.x) + z.y * z.y) / 2, atan2(z.y, 1 + z.x));
    return complex_log((T)(1 + z.x, z.y));
}

T complex_power(T base, T exponent)
{
    if (exponent.x == 0 && exponent.y == 0) return (T)(1, 0);
    if (base.x == 0 && base.y == 0) return exponent.x > 0 ? (T)(0, 0) : (T)(NAN, NAN);
    if (exponent.y != 0 || !(fabs(exponent.x) < 100) || exponent.x != floor(exponent.x))
        return complex_exp(complex_multiply(exponent, complex_log(base)));
    // Small whole powers are exact by repeated squaring.
    int bits = (int)fabs(exponent.x);
    for (; !(bits & 1); bits >>= 1) base = complex_multiply(base, base);
    T result = base;
    while (bits >>= 1) {
        base = complex_multiply(base, base);
        if (bits & 1) result = complex_multiply(result, base);
    }
    return exponent.x < 0 ? complex_divide((T)(1, 0), result) : result;
}

T complex_sinh(T z)
{
    if (z.y == 0) return (T)(sinh(z.x), z.y);
    if (!isfinite(z.y) && (z.x == 0 || isinf(z.x))) return (T)(z.x, NAN);
    if (fabs(z.x) > 40) return complex_grown(fabs(z.x), (T)(copysign(0.5, z.x) * cos(z.y), sin(z.y) / 2));
    return (T)(sinh(z.x) * cos(z.y), cosh(z.x) * sin(z.y));
}

T complex_cosh(T z)
{
    if (z.y == 0) return (T)(cosh(z.x), copysign(1.0, z.x) * z.y);
    if (!isfinite(z.y) && (z.x == 0 || isinf(z.x))) return z.x == 0 ? (T)(NAN, 0) : (T)(INFINITY, NAN);
    if (fabs(z.x) > 40) return complex_grown(fabs(z.x), (T)(cos(z.y) / 2, copysign(0.5, z.x) * sin(z.y)));
    return (T)(cosh(z.x) * cos(z.y), sinh(z.x) * sin(z.y));
}

T complex_tanh(T z)
{
    if (z.y == 0) return (T)(real_tanh(z).x, z.y);  // it takes z as a vector of two reals
    if (!isfinite(z.y) && (z.x == 0 || isinf(z.x))) return z.x == 0 ? (T)(z.x, NAN) : (T)(sign(z.x), 0);
    if (fabs(z.x) > 20 && isfinite(z.y)) return (T)(sign(z.x), 4 * sin(z.y) * cos(z.y) * exp(-2 * fabs(z.x)));
    const R tangent = tan(z.y), secant_squared = 1 + tangent * tangent, sine = sinh(z.x);
    return (T)(secant_squared * sqrt(1 + sine * sine) * sine, tangent) / (1 + secant_squared * sine * sine);
}

// Beyond this, 1 is lost beside z squared, and the inverse functions are logarithms.
bool complex_is_huge(T z)
{
    return fmax(fabs(z.x), fabs(z.y)) > 1 / R_EPSILON;
}

R complex_log_of_twice(T z)
{
    return complex_log(z).x + 0.69314718055994530942;
}

T complex_arcsin(T z)
{
    if (complex_is_huge(z)) return (T)(atan2(z.x, fabs(z.y)), copysign(complex_log_of_twice(z), z.y));
    if (z.x == 0) return (T)(z.x, asinh(z.y));
    const T below = complex_sqrt((T)(1 - z.x, -z.y)), above = complex_sqrt((T)(1 + z.x, z.y));
    return (T)(atan2(z.x, below.x * above.x - below.y * above.y), asinh(below.x * above.y - below.y * above.x));
}

T complex_arccos(T z)
{
    if (complex_is_huge(z)) return (T)(atan2(fabs(z.y), z.x), copysign(complex_log_of_twice(z), -z.y));
    if (z.x == 0) return (T)(1.57079632679489661923, -asinh(z.y));
    const T below = complex_sqrt((T)(1 - z.x, -z.y)), above = complex_sqrt((T)(1 + z.x, z.y));
    return (T)(2 * atan2(below.x, above.x), asinh(above.x * below.y - above.y * below.x));
}

T complex_arccosh(T z)
{
    const T angle = complex_arccos(z);
    return (T)(fabs(angle.y), copysign(angle.x, z.y));
}

T complex_arctanh(T z)
{
    if (complex_is_huge(z)) {
        const R real = isinf(z.x) || isinf(z.y) ? copysign(0.0, z.x) : complex_reciprocal(z).x;
        return (T)(real, isnan(real) || isnan(z.y) ? NAN : copysign(1.57079632679489661923, z.y));
    }
    if (z.x == 0) return (T)(z.x, atan(z.y));
    const R x = fabs(z.x), distance = hypot(1 - x, z.y);  // from the pole at 1
    const R real = distance < R_EPSILON ? log(2 / distance) / 2 : log1p(4 * x / (distance * distance)) / 4;
    const R angle = x == 1 ? atan2(z.y == 0 ? z.y : copysign(2.0, z.y), z.y == 0 ? 1 : -fabs(z.y))
                           : atan2(2 * z.y, (1 - x) * (1 + x) - z.y * z.y);
    return (T)(copysign(real, z.x), angle / 2);
}

// For sums of reals in about twice the precision: `.x` is a total and `.y` its rounding error, if it is finite.
T complex_add_as_pairs(T a, T b)
{
    const R high = a.x + b.x, from_b = high - a.x;
    const R low = (a.x - (high - from_b)) + (b.x - from_b) + (a.y + b.y), rounded = high + low;
    return isfinite(rounded) ? (T)(rounded, low - (rounded - high)) : (T)(high, 0);
}
