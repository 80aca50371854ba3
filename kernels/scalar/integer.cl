// Integer operations with NumPy's results where C leaves them undefined or traps.
// `clarrays/_codegen/library.py` says what T, U and BITS stand for.

T signed_floor_divide(T x, T y)
{
    if (y == 0) return 0;
    if (y == -1) return -(U)x;  // the lowest value divided by -1 traps on x86
    const T rounded_to_zero = x / y;
    return rounded_to_zero - (rounded_to_zero * y != x && (x < 0) != (y < 0));
}

T signed_fmod(T x, T y)
{
    return y == 0 || y == -1 ? 0 : x % y;
}

T signed_remainder(T x, T y)
{
    const T rest = signed_fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

T integer_power(T x, T y)
{
    U result = 1, square = x;
    for (; y > 0; y >>= 1) {
        if (y & 1) result *= square;
        square *= square;
    }
    return result;
}

U integer_gcd(T x, T y)
{
    U a = x < 0 ? -(U)x : (U)x, b = y < 0 ? -(U)y : (U)y;
    while (b != 0) {
        const U rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

T integer_lcm(T x, T y)
{
    const U divisor = integer_gcd(x, y), a = x < 0 ? -(U)x : (U)x, b = y < 0 ? -(U)y : (U)y;
    return divisor == 0 ? 0 : a / divisor * b;
}
