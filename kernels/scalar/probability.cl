// The complementary error function, and the logistic function with its inverse.

// erfc(x) exp(x^2), between 0 and 28.
T near_erfcx(T x)
{
    const T inverse = 1 / (x + 3);
    return erfc_fit((x - 3) * inverse) * inverse;
}

// Some drivers round the square before they take its exponential, which costs their erfc 60 ulp.
T real_erfc(T x)
{
    const T size = fabs(x) > 28 ? (T)28 : fabs(x);
    const T tail = times_exp(near_erfcx(size), pair_multiply(pair_of(size), pair_of(-size)));
    return x == 0 ? (T)1 : x < 0 ? 2 - tail : tail;
}

T real_expit(T x)
{
    const T smaller = exp(-fabs(x));
    return DIVIDE(x < 0 ? smaller : (T)1, 1 + smaller);
}

// The odds less one are exact near a half, where their logarithm has its root.
T real_logit(T x)
{
    return x < 0.25 || x >= 1 ? log(x / (1 - x)) : log1p((x + x - 1) / (1 - x));
}
