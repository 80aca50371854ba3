// Written by tools/derive_coefficients.py.

// 1 / pi
Pair inverse_pi(void)
{
    return (Pair){(T)3.1830987e-01, (T)1.28412765e-08};
}

// The least phase or exponent for Debye's series
T debye_reach(void)
{
    return 14;
}

// The least order for the Airy functions
T large_bessel_order(void)
{
    return 128;
}

// Debye's even and odd u_k(p) / v^k, for a = p / v and b = p^3 / v. Each sum alternates if sign = -1
Phasor debye_sums(T a, T b, T sign)
{
    T even = 0, odd = 0, term;
    const T a1 = a;
    const T a2 = a1 * a;
    const T a3 = a2 * a;
    const T a4 = a3 * a;
    const T a5 = a4 * a;
    const T a6 = a5 * a;
    const T a7 = a6 * a;
    term = (T)-1.9194576e+03;
    term = fma(term, b, (T)8.061722e+03 * a1);
    term = fma(term, b, (T)-1.358655e+04 * a2);
    term = fma(term, b, (T)1.1655394e+04 * a3);
    term = fma(term, b, (T)-5.305647e+03 * a4);
    term = fma(term, b, (T)1.200903e+03 * a5);
    term = fma(term, b, (T)-1.0809092e+02 * a6);
    term = fma(term, b, (T)1.7277275e+00 * a7);
    odd = fma(odd, sign, term);
    term = (T)2.1257013e+02;
    term = fma(term, b, (T)-7.6525244e+02 * a1);
    term = fma(term, b, (T)1.0599905e+03 * a2);
    term = fma(term, b, (T)-6.9957965e+02 * a3);
    term = fma(term, b, (T)2.181905e+02 * a4);
    term = fma(term, b, (T)-2.649143e+01 * a5);
    term = fma(term, b, (T)5.725014e-01 * a6);
    even = fma(even, sign, term);
    term = (T)-2.8212072e+01;
    term = fma(term, b, (T)8.4636215e+01 * a1);
    term = fma(term, b, (T)-9.1818245e+01 * a2);
    term = fma(term, b, (T)4.2535e+01 * a3);
    term = fma(term, b, (T)-7.3687944e+00 * a4);
    term = fma(term, b, (T)2.27108e-01 * a5);
    odd = fma(odd, sign, term);
    term = (T)4.6695843e+00;
    term = fma(term, b, (T)-1.1207003e+01 * a1);
    term = fma(term, b, (T)8.789124e+00 * a2);
    term = fma(term, b, (T)-2.3640869e+00 * a3);
    term = fma(term, b, (T)1.121521e-01 * a4);
    even = fma(even, sign, term);
    term = (T)-1.0258126e+00;
    term = fma(term, b, (T)1.8464627e+00 * a1);
    term = fma(term, b, (T)-8.912109e-01 * a2);
    term = fma(term, b, (T)7.324219e-02 * a3);
    odd = fma(odd, sign, term);
    term = (T)3.342014e-01;
    term = fma(term, b, (T)-4.0104166e-01 * a1);
    term = fma(term, b, (T)7.03125e-02 * a2);
    even = fma(even, sign, term);
    term = (T)-2.0833333e-01;
    term = fma(term, b, (T)1.25e-01 * a1);
    odd = fma(odd, sign, term);
    term = (T)1.0e+00;
    even = fma(even, sign, term);
    return (Phasor){even, odd};
}

// (eta - x) / x^2 for an infinite order, for |x| <= 1/3
T eta_0_fit(T x)
{
    T sum = (T)5.132578e-02;
    sum = fma(sum, x, (T)5.6224514e-02);
    sum = fma(sum, x, (T)4.6438873e-02);
    sum = fma(sum, x, (T)5.2173775e-02);
    sum = fma(sum, x, (T)6.118588e-02);
    sum = fma(sum, x, (T)7.085083e-02);
    sum = fma(sum, x, (T)8.387721e-02);
    sum = fma(sum, x, (T)1.0263495e-01);
    sum = fma(sum, x, (T)1.3168254e-01);
    sum = fma(sum, x, (T)1.8285716e-01);
    sum = fma(sum, x, (T)3.0e-01);
    return sum;
}

// (eta' - 1) / x, likewise
T eta_slope_0_fit(T x)
{
    T sum = (T)6.3125867e-01;
    sum = fma(sum, x, (T)6.365744e-01);
    sum = fma(sum, x, (T)4.6723735e-01);
    sum = fma(sum, x, (T)4.7265446e-01);
    sum = fma(sum, x, (T)4.960775e-01);
    sum = fma(sum, x, (T)5.039341e-01);
    sum = fma(sum, x, (T)5.131732e-01);
    sum = fma(sum, x, (T)5.267209e-01);
    sum = fma(sum, x, (T)5.4857147e-01);
    sum = fma(sum, x, (T)6.0e-01);
    return sum;
}

// The coefficient of 1 / v^2 in eta
T eta_1_fit(T x)
{
    T sum = (T)2.3115322e-03;
    sum = fma(sum, x, (T)4.8238332e-03);
    sum = fma(sum, x, (T)8.888399e-03);
    sum = fma(sum, x, (T)1.4284201e-02);
    return sum;
}

// That in eta'
T eta_slope_1_fit(T x)
{
    T sum = (T)6.960103e-03;
    sum = fma(sum, x, (T)9.7565735e-03);
    sum = fma(sum, x, (T)8.888889e-03);
    return sum;
}

// The coefficient of 1 / v^4 in eta
T eta_2_fit(T x)
{
    T sum = (T)-1.1213676e-03;
    return sum;
}

// That in eta'
T eta_slope_2_fit(T x)
{
    T sum = (T)-1.3262682e-03;
    return sum;
}

// The coefficient of 1 / v^6 in eta
T eta_3_fit(T x)
{
    T sum = (T)4.234044e-04;
    return sum;
}

// That in eta'
T eta_slope_3_fit(T x)
{
    T sum = (T)6.8983505e-04;
    return sum;
}
