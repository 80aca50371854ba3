// Written by tools/derive_coefficients.py.

// The first positive root of j0
Pair j0_root(void)
{
    return (Pair){(T)2.4048254e+00, (T)1.08705905e-07};
}

// The first positive root of j1
Pair j1_root(void)
{
    return (Pair){(T)3.831706e+00, (T)-7.685059e-08};
}

// i0(z), for x = z^2 <= 64
T i0_near_fit(T x)
{
    T sum = (T)1.4816679e-19;
    sum = fma(sum, x, (T)1.6166195e-17);
    sum = fma(sum, x, (T)1.0543686e-14);
    sum = fma(sum, x, (T)2.3391768e-12);
    sum = fma(sum, x, (T)4.7317283e-10);
    sum = fma(sum, x, (T)6.7767296e-08);
    sum = fma(sum, x, (T)6.78237e-06);
    sum = fma(sum, x, (T)4.3402225e-04);
    sum = fma(sum, x, (T)1.5625022e-02);
    sum = fma(sum, x, (T)2.4999997e-01);
    sum = fma(sum, x, (T)1.0e+00);
    return sum;
}

// i0e(z) sqrt(z), for x = 16 / z - 1 and z >= 8
T i0_far_fit(T x)
{
    T sum = (T)3.54762e-07;
    sum = fma(sum, x, (T)1.6390399e-06);
    sum = fma(sum, x, (T)1.1122156e-05);
    sum = fma(sum, x, (T)1.3615616e-04);
    sum = fma(sum, x, (T)3.3605532e-03);
    sum = fma(sum, x, (T)4.021765e-01);
    return sum;
}

// j0(z) / (z^2 - root^2), for x = z^2 - 8 and z <= 4
T j0_near_fit(T x)
{
    T sum = (T)-1.8839997e-12;
    sum = fma(sum, x, (T)3.5704353e-10);
    sum = fma(sum, x, (T)-4.8975394e-08);
    sum = fma(sum, x, (T)4.589182e-06);
    sum = fma(sum, x, (T)-2.6609542e-04);
    sum = fma(sum, x, (T)8.082511e-03);
    sum = fma(sum, x, (T)-8.8662416e-02);
    return sum;
}

// Hankel's P of order 0 over sqrt(pi), for x = 32 / z^2 - 1 and z >= 4
T j0_cosine_fit(T x)
{
    T sum = (T)-1.606302e-07;
    sum = fma(sum, x, (T)7.1525074e-07);
    sum = fma(sum, x, (T)-4.1239255e-06);
    sum = fma(sum, x, (T)4.302527e-05);
    sum = fma(sum, x, (T)-1.1375095e-03);
    sum = fma(sum, x, (T)5.630041e-01);
    return sum;
}

// His Q times z, likewise
T j0_sine_fit(T x)
{
    T sum = (T)5.680609e-07;
    sum = fma(sum, x, (T)-2.1690237e-06);
    sum = fma(sum, x, (T)9.843069e-06);
    sum = fma(sum, x, (T)-7.4785516e-05);
    sum = fma(sum, x, (T)1.1003807e-03);
    sum = fma(sum, x, (T)-6.9335945e-02);
    return sum;
}

// i1(z) / z, for x = z^2 <= 64
T i1_near_fit(T x)
{
    T sum = (T)6.3589025e-21;
    sum = fma(sum, x, (T)9.33866e-19);
    sum = fma(sum, x, (T)5.6781166e-16);
    sum = fma(sum, x, (T)1.4763215e-13);
    sum = fma(sum, x, (T)3.3728024e-11);
    sum = fma(sum, x, (T)5.6494276e-09);
    sum = fma(sum, x, (T)6.781957e-07);
    sum = fma(sum, x, (T)5.425325e-05);
    sum = fma(sum, x, (T)2.6041677e-03);
    sum = fma(sum, x, (T)6.25e-02);
    sum = fma(sum, x, (T)5.0e-01);
    return sum;
}

// i1e(z) sqrt(z), for x = 16 / z - 1 and z >= 8
T i1_far_fit(T x)
{
    T sum = (T)-4.1209137e-07;
    sum = fma(sum, x, (T)-2.0096372e-06);
    sum = fma(sum, x, (T)-1.50152755e-05);
    sum = fma(sum, x, (T)-2.1916827e-04);
    sum = fma(sum, x, (T)-9.749578e-03);
    sum = fma(sum, x, (T)3.8939846e-01);
    return sum;
}

// j1(z) / z / (z^2 - root^2), for x = z^2 - 8 and z <= 4
T j1_near_fit(T x)
{
    T sum = (T)-1.17285e-13;
    sum = fma(sum, x, (T)2.5368405e-11);
    sum = fma(sum, x, (T)-4.0551207e-09);
    sum = fma(sum, x, (T)4.5476082e-07);
    sum = fma(sum, x, (T)-3.280641e-05);
    sum = fma(sum, x, (T)1.3163205e-03);
    sum = fma(sum, x, (T)-2.117489e-02);
    return sum;
}

// Hankel's P of order 1 over sqrt(pi), for x = 32 / z^2 - 1 and z >= 4
T j1_cosine_fit(T x)
{
    T sum = (T)1.8401266e-07;
    sum = fma(sum, x, (T)-8.3831094e-07);
    sum = fma(sum, x, (T)5.0411977e-06);
    sum = fma(sum, x, (T)-5.689622e-05);
    sum = fma(sum, x, (T)1.9328466e-03);
    sum = fma(sum, x, (T)5.661854e-01);
    return sum;
}

// His Q times z, likewise
T j1_sine_fit(T x)
{
    T sum = (T)-6.4354805e-07;
    sum = fma(sum, x, (T)2.502026e-06);
    sum = fma(sum, x, (T)-1.1731517e-05);
    sum = fma(sum, x, (T)9.393785e-05);
    sum = fma(sum, x, (T)-1.571195e-03);
    sum = fma(sum, x, (T)2.0989108e-01);
    return sum;
}
