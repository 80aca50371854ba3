// Written by tools/derive_coefficients.py.

// z erfc(z) exp(z^2), for x = 1 / z^2 and z >= 28
T erfcx_far_fit(T x)
{
    T sum = (T)-1.6315946177418137e+01;
    sum = fma(sum, x, (T)3.7020011632594123e+00);
    sum = fma(sum, x, (T)-1.0578551438723875e+00);
    sum = fma(sum, x, (T)4.231421875636949e-01);
    sum = fma(sum, x, (T)-2.8209479177386754e-01);
    sum = fma(sum, x, (T)5.641895835477563e-01);
    return sum;
}

// erfinv(z) / z, for x = -log(1 - z^2) - 3 in [-3, 3]
T erfinv_fit(T x)
{
    T sum = (T)4.3365108728485205e-21;
    sum = fma(sum, x, (T)-1.0208579184070274e-20);
    sum = fma(sum, x, (T)-3.916147418397251e-19);
    sum = fma(sum, x, (T)2.0411289874841216e-18);
    sum = fma(sum, x, (T)1.2874404438652893e-17);
    sum = fma(sum, x, (T)-1.625473280811314e-16);
    sum = fma(sum, x, (T)2.7405937576367117e-16);
    sum = fma(sum, x, (T)6.3390023944823355e-15);
    sum = fma(sum, x, (T)-5.2929720447262476e-14);
    sum = fma(sum, x, (T)6.1907814776348575e-15);
    sum = fma(sum, x, (T)2.698965230910219e-12);
    sum = fma(sum, x, (T)-1.7328538731907138e-11);
    sum = fma(sum, x, (T)-3.142555127995919e-11);
    sum = fma(sum, x, (T)1.11079742320358e-09);
    sum = fma(sum, x, (T)-5.467178984218857e-09);
    sum = fma(sum, x, (T)-2.368872626492235e-08);
    sum = fma(sum, x, (T)4.499854254571832e-07);
    sum = fma(sum, x, (T)-1.7480020967030355e-06);
    sum = fma(sum, x, (T)-1.2716422638720585e-05);
    sum = fma(sum, x, (T)1.9506132441372799e-04);
    sum = fma(sum, x, (T)-8.361817769093166e-04);
    sum = fma(sum, x, (T)-5.738135221005968e-03);
    sum = fma(sum, x, (T)2.4163040416615827e-01);
    sum = fma(sum, x, (T)1.6235420064648298e+00);
    return sum;
}
