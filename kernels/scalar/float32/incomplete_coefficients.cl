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

// The smallest a that the next two serve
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
