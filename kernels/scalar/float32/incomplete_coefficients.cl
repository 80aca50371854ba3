// Written by tools/derive_coefficients.py.

// (2 atanh(s) - 2s - 2s^3 / 3) / s^5, for x = s^2
T atanh_rest_fit(T x)
{
    T sum = (T)1.9120665e-01;
    sum = fma(sum, x, (T)2.2204754e-01);
    sum = fma(sum, x, (T)2.857153e-01);
    sum = fma(sum, x, (T)4.0e-01);
    return sum;
}

// The smallest a, or nu, that the expansions below serve
T large_gamma_shape(void)
{
    return 16;
}

// (Q(a, x) - erfc(eta sqrt(a / 2)) / 2) / gamma_weight, for t = log(x / a) in [-1, 1] and inverse = 1 / a
T gamma_tail_expansion(T t, T inverse)
{
    T sum = 0, row;
    row = (T)-7.119599e-04;
    sum = fma(sum, inverse, row);
    row = (T)-3.8244188e-04;
    row = fma(row, t, (T)-1.3492198e-04);
    row = fma(row, t, (T)1.8812463e-03);
    sum = fma(sum, inverse, row);
    row = (T)-5.414795e-05;
    row = fma(row, t, (T)1.5617005e-04);
    row = fma(row, t, (T)4.9259077e-04);
    row = fma(row, t, (T)-2.6797312e-03);
    row = fma(row, t, (T)2.8218694e-03);
    sum = fma(sum, inverse, row);
    row = (T)1.6283362e-05;
    row = fma(row, t, (T)-7.713922e-05);
    row = fma(row, t, (T)-3.266129e-04);
    row = fma(row, t, (T)1.9880964e-03);
    row = fma(row, t, (T)3.4722001e-03);
    row = fma(row, t, (T)-2.9629543e-02);
    sum = fma(sum, inverse, row);
    row = (T)2.75335e-08;
    row = fma(row, t, (T)3.3103035e-05);
    row = fma(row, t, (T)5.5129944e-06);
    row = fma(row, t, (T)-1.4653383e-03);
    row = fma(row, t, (T)-9.2592614e-04);
    row = fma(row, t, (T)8.333325e-02);
    row = fma(row, t, (T)-3.3333334e-01);
    sum = fma(sum, inverse, row);
    return sum;
}

// (dQ/da) / gamma_weight, likewise
T gamma_shape_expansion(T t, T inverse)
{
    T sum = 0, row;
    row = (T)-3.3864687e-04;
    row = fma(row, t, (T)-2.6844447e-03);
    sum = fma(sum, inverse, row);
    row = (T)-5.8733154e-04;
    row = fma(row, t, (T)-1.5037213e-03);
    row = fma(row, t, (T)8.332317e-03);
    row = fma(row, t, (T)-9.558702e-03);
    sum = fma(sum, inverse, row);
    row = (T)-9.108033e-05;
    row = fma(row, t, (T)1.91987e-04);
    row = fma(row, t, (T)1.1874752e-03);
    row = fma(row, t, (T)-4.759484e-03);
    row = fma(row, t, (T)1.6627902e-07);
    row = fma(row, t, (T)1.6666532e-02);
    sum = fma(sum, inverse, row);
    row = (T)2.1577562e-05;
    row = fma(row, t, (T)-9.364025e-05);
    row = fma(row, t, (T)-4.9525726e-04);
    row = fma(row, t, (T)2.7750274e-03);
    row = fma(row, t, (T)8.333237e-03);
    row = fma(row, t, (T)-8.333299e-02);
    row = fma(row, t, (T)1.6666667e-01);
    sum = fma(sum, inverse, row);
    row = (T)3.1666452e-05;
    row = fma(row, t, (T)0.0e+00);
    row = fma(row, t, (T)-1.3881943e-03);
    row = fma(row, t, (T)0.0e+00);
    row = fma(row, t, (T)8.333325e-02);
    row = fma(row, t, (T)-5.0e-01);
    row = fma(row, t, (T)1.0e+00);
    sum = fma(sum, inverse, row);
    return sum;
}

// What erfc leaves of the lower tail, for u <= 1/2, skew = (a - b) / (a + b) and inverse = 1 / nu
T beta_tail_expansion(T u, T skew, T inverse)
{
    const T square = skew * skew;
    T sum = 0, even = 0, odd = 0, row;
    row = (T)2.6557734e-09;
    even = fma(even, 13 * inverse, row);
    sum = fma(sum, u, even);
    row = (T)-1.04797955e-07;
    odd = fma(odd, 12 * inverse, row * skew);
    sum = fma(sum, u, odd);
    row = (T)3.7567733e-07;
    even = fma(even, 11 * inverse, row);
    sum = fma(sum, u, even);
    row = (T)-1.278301e-06;
    odd = fma(odd, 10 * inverse, row * skew);
    sum = fma(sum, u, odd);
    row = (T)-1.8019567e-06;
    row = fma(row, square, (T)-3.359415e-07);
    even = fma(even, 9 * inverse, row);
    sum = fma(sum, u, even);
    row = (T)1.4429319e-05;
    row = fma(row, square, (T)2.472504e-05);
    odd = fma(odd, 8 * inverse, row * skew);
    sum = fma(sum, u, odd);
    row = (T)5.3952062e-06;
    row = fma(row, square, (T)-1.4328568e-04);
    row = fma(row, square, (T)-4.0777388e-05);
    even = fma(even, 7 * inverse, row);
    sum = fma(sum, u, even);
    row = (T)-1.10229275e-05;
    row = fma(row, square, (T)6.613757e-05);
    row = fma(row, square, (T)2.9761906e-04);
    odd = fma(odd, 6 * inverse, row * skew);
    sum = fma(sum, u, odd);
    row = (T)7.233796e-05;
    row = fma(row, square, (T)4.3402778e-04);
    row = fma(row, square, (T)6.510417e-04);
    even = fma(even, 5 * inverse, row);
    sum = fma(sum, u, even);
    row = (T)1.8518518e-03;
    row = fma(row, square, (T)-1.6666668e-02);
    odd = fma(odd, 4 * inverse, row * skew);
    sum = fma(sum, u, odd);
    row = (T)2.0833334e-02;
    row = fma(row, square, (T)6.25e-02);
    even = fma(even, 3 * inverse, row);
    sum = fma(sum, u, even);
    row = (T)-3.3333334e-01;
    odd = fma(odd, 2 * inverse, row * skew);
    sum = fma(sum, u, odd);
    return sum;
}

// (stirling_tail(r) - stirling_tail(s)) / (r - s)
T stirling_tail_slope(T r, T s)
{
    T sum = (T)-5.066983e-04, slope = 0;
    slope = fma(slope, s * s, sum);
    sum = fma(sum, r * r, (T)7.903749e-04);
    slope = fma(slope, s * s, sum);
    sum = fma(sum, r * r, (T)-2.7777378e-03);
    slope = fma(slope, s * s, sum);
    sum = fma(sum, r * r, (T)8.3333336e-02);
    return fma(s * (r + s), slope, sum);
}
