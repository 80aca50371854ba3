// Written by tools/derive_coefficients.py.

// log 2
Pair log_of_two(void)
{
    return (Pair){(T)6.931472e-01, (T)-1.9046542e-09};
}

// log sqrt(2 pi)
Pair log_of_root_tau(void)
{
    return (Pair){(T)9.189385e-01, (T)1.5634177e-08};
}

// Where digamma crosses zero
Pair digamma_root(void)
{
    return (Pair){(T)1.4616321e+00, (T)1.243815e-08};
}

// (2 atanh(s) - 2s) / s^3, for x = s^2
T atanh_fit(T x)
{
    T sum = (T)2.333083e-01;
    sum = fma(sum, x, (T)2.8550807e-01);
    sum = fma(sum, x, (T)4.0000123e-01);
    sum = fma(sum, x, (T)6.666667e-01);
    return sum;
}

// (log(1 + x) - x) / x^2
T log1p_fit(T x)
{
    T sum = (T)6.7670204e-02;
    sum = fma(sum, x, (T)-1.1556578e-01);
    sum = fma(sum, x, (T)1.18125685e-01);
    sum = fma(sum, x, (T)-1.242095e-01);
    sum = fma(sum, x, (T)1.4232285e-01);
    sum = fma(sum, x, (T)-1.6667528e-01);
    sum = fma(sum, x, (T)2.0001447e-01);
    sum = fma(sum, x, (T)-2.5000012e-01);
    sum = fma(sum, x, (T)3.3333322e-01);
    sum = fma(sum, x, (T)-5.0e-01);
    return sum;
}

// (exp(x) - 1) / x, for |x| < 0.36
T exp_fit(T x)
{
    T sum = (T)1.3937182e-03;
    sum = fma(sum, x, (T)8.371983e-03);
    sum = fma(sum, x, (T)4.1666433e-02);
    sum = fma(sum, x, (T)1.666648e-01);
    sum = fma(sum, x, (T)5.0e-01);
    sum = fma(sum, x, (T)1.0e+00);
    return sum;
}

// erfc(z) exp(z^2) (z + 3), for x = (z - 3) / (z + 3) and z in [0, 28]
T erfc_fit(T x)
{
    T sum = (T)3.2246808e-05;
    sum = fma(sum, x, (T)8.0196805e-05);
    sum = fma(sum, x, (T)-2.8890747e-04);
    sum = fma(sum, x, (T)-5.303791e-04);
    sum = fma(sum, x, (T)3.0440548e-03);
    sum = fma(sum, x, (T)-1.2179661e-03);
    sum = fma(sum, x, (T)-2.6830455e-02);
    sum = fma(sum, x, (T)1.1952855e-01);
    sum = fma(sum, x, (T)-3.1046686e-01);
    sum = fma(sum, x, (T)5.902283e-01);
    sum = fma(sum, x, (T)-8.833945e-01);
    sum = fma(sum, x, (T)1.0740069e+00);
    return sum;
}

// sin(pi t) / (pi t), for x = t^2 <= 1/4
T sine_fit(T x)
{
    T sum = (T)2.4718644e-02;
    sum = fma(sum, x, (T)-1.9044176e-01);
    sum = fma(sum, x, (T)8.117148e-01);
    sum = fma(sum, x, (T)-1.6449332e+00);
    sum = fma(sum, x, (T)1.0e+00);
    return sum;
}

// (pi cot(pi t) - 1/t) / t, for x = t^2 <= 1/4
T cotangent_fit(T x)
{
    T sum = (T)-5.279792e+00;
    sum = fma(sum, x, (T)-6.60436e-01);
    sum = fma(sum, x, (T)-2.2499623e+00);
    sum = fma(sum, x, (T)-1.9854411e+00);
    sum = fma(sum, x, (T)-2.0356576e+00);
    sum = fma(sum, x, (T)-2.1646311e+00);
    sum = fma(sum, x, (T)-3.289868e+00);
    return sum;
}

// (1 / gamma(1 + x) - 1) / x, for |x| <= 1/2
T rgamma_fit(T x)
{
    T sum = (T)-1.1013678e-03;
    sum = fma(sum, x, (T)7.1079195e-03);
    sum = fma(sum, x, (T)-9.631929e-03);
    sum = fma(sum, x, (T)-4.2180225e-02);
    sum = fma(sum, x, (T)1.665391e-01);
    sum = fma(sum, x, (T)-4.2003512e-02);
    sum = fma(sum, x, (T)-6.5587807e-01);
    sum = fma(sum, x, (T)5.772157e-01);
    return sum;
}

// gammaln(z) / ((z - 1)(z - 2)), for x = (z - 2) / (z + 2) and z in [1, 4]
T gammaln_near_fit(T x)
{
    T sum = (T)-6.461851e-02;
    sum = fma(sum, x, (T)6.355702e-02);
    sum = fma(sum, x, (T)-6.2698595e-02);
    sum = fma(sum, x, (T)6.09308e-02);
    sum = fma(sum, x, (T)-8.7213546e-02);
    sum = fma(sum, x, (T)8.2994565e-02);
    sum = fma(sum, x, (T)-1.3897668e-01);
    sum = fma(sum, x, (T)1.2617001e-01);
    sum = fma(sum, x, (T)-4.012692e-01);
    sum = fma(sum, x, (T)4.2278433e-01);
    return sum;
}

// digamma(z) / (z - root), likewise
T digamma_near_fit(T x)
{
    T sum = (T)-9.7157013e-01;
    sum = fma(sum, x, (T)9.661249e-01);
    sum = fma(sum, x, (T)-6.488577e-01);
    sum = fma(sum, x, (T)6.426521e-01);
    sum = fma(sum, x, (T)-6.912884e-01);
    sum = fma(sum, x, (T)6.810088e-01);
    sum = fma(sum, x, (T)-6.9500756e-01);
    sum = fma(sum, x, (T)6.7769325e-01);
    sum = fma(sum, x, (T)-7.2622514e-01);
    sum = fma(sum, x, (T)7.010434e-01);
    sum = fma(sum, x, (T)-1.0429559e+00);
    sum = fma(sum, x, (T)7.853075e-01);
    return sum;
}

// trigamma(z) (z + 2), likewise
T trigamma_near_fit(T x)
{
    T sum = (T)3.87532e+01;
    sum = fma(sum, x, (T)-3.5837e+01);
    sum = fma(sum, x, (T)1.892672e+01);
    sum = fma(sum, x, (T)-1.7064072e+01);
    sum = fma(sum, x, (T)1.7145935e+01);
    sum = fma(sum, x, (T)-1.5140152e+01);
    sum = fma(sum, x, (T)1.3010486e+01);
    sum = fma(sum, x, (T)-1.1033982e+01);
    sum = fma(sum, x, (T)9.093277e+00);
    sum = fma(sum, x, (T)-7.2136273e+00);
    sum = fma(sum, x, (T)5.454155e+00);
    sum = fma(sum, x, (T)-3.8860843e+00);
    sum = fma(sum, x, (T)2.5797362e+00);
    return sum;
}

// z (gammaln(z) - (z - 1/2) log z + z - log sqrt(2 pi)), for x = 1 / z^2 and z >= 4
T gammaln_far_fit(T x)
{
    T sum = (T)7.4272143e-04;
    sum = fma(sum, x, (T)-2.7766149e-03);
    sum = fma(sum, x, (T)8.333333e-02);
    return sum;
}

// z^2 (log z - 1 / 2z - digamma(z)), likewise
T digamma_far_fit(T x)
{
    T sum = (T)3.620357e-03;
    sum = fma(sum, x, (T)-8.325446e-03);
    sum = fma(sum, x, (T)8.3333306e-02);
    return sum;
}

// z^3 (trigamma(z) - 1/z - 1 / 2z^2), likewise
T trigamma_far_fit(T x)
{
    T sum = (T)2.1099946e-02;
    sum = fma(sum, x, (T)-3.327239e-02);
    sum = fma(sum, x, (T)1.6666646e-01);
    return sum;
}

// w^s zeta(s, w) - w / (s - 1) - 1/2 by Euler and Maclaurin, for inverse = 1 / w
T zeta_correction(T s, T inverse)
{
    T sum = (T)2.0876756e-08;
    sum = fma(sum, (s + 7) * inverse * ((s + 8) * inverse), (T)-8.267196e-07);
    sum = fma(sum, (s + 5) * inverse * ((s + 6) * inverse), (T)3.3068784e-05);
    sum = fma(sum, (s + 3) * inverse * ((s + 4) * inverse), (T)-1.3888889e-03);
    sum = fma(sum, (s + 1) * inverse * ((s + 2) * inverse), (T)8.3333336e-02);
    return sum * s * inverse;
}

// How many terms must come before it
int zeta_terms(void)
{
    return 5;
}
