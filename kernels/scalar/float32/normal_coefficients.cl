// Written by tools/derive_coefficients.py.

// z erfc(z) exp(z^2), for x = 1 / z^2 and z >= 28
T erfcx_far_fit(T x)
{
    T sum = (T)4.2112833e-01;
    sum = fma(sum, x, (T)-2.8209382e-01);
    sum = fma(sum, x, (T)5.641896e-01);
    return sum;
}

// erfinv(z) / z, for x = -log(1 - z^2) - 3 in [-3, 3]
T erfinv_fit(T x)
{
    T sum = (T)7.07942e-10;
    sum = fma(sum, x, (T)-5.4366587e-09);
    sum = fma(sum, x, (T)-2.0165098e-08);
    sum = fma(sum, x, (T)4.476903e-07);
    sum = fma(sum, x, (T)-1.7616682e-06);
    sum = fma(sum, x, (T)-1.2704025e-05);
    sum = fma(sum, x, (T)1.950831e-04);
    sum = fma(sum, x, (T)-8.362043e-04);
    sum = fma(sum, x, (T)-5.738145e-03);
    sum = fma(sum, x, (T)2.4163042e-01);
    sum = fma(sum, x, (T)1.623542e+00);
    return sum;
}
