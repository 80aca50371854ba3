// The logistic function and its inverse.

T real_expit(T x)
{
    const T smaller = exp(-fabs(x));
    return (x < 0 ? smaller : (T)1) / (1 + smaller);
}

// The odds less one are exact near a half, where their logarithm has its root.
T real_logit(T x)
{
    return x < 0.25 || x >= 1 ? log(x / (1 - x)) : log1p((x + x - 1) / (1 - x));
}
