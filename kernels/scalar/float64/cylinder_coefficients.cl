// Written by tools/derive_coefficients.py.

// 1 / pi
Pair inverse_pi(void)
{
    return (Pair){(T)3.183098861837907e-01, (T)-1.9678676675182486e-17};
}

// The least phase or exponent for Debye's series
T debye_reach(void)
{
    return 38;
}

// The least order for the Airy functions
T large_bessel_order(void)
{
    return 256;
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
    const T a8 = a7 * a;
    const T a9 = a8 * a;
    const T a10 = a9 * a;
    const T a11 = a10 * a;
    const T a12 = a11 * a;
    const T a13 = a12 * a;
    term = (T)-1.4679261247695616e+10;
    term = fma(term, b, (T)1.144982377320258e+11 * a1);
    term = fma(term, b, (T)-3.990961752244665e+11 * a2);
    term = fma(term, b, (T)8.192186695485773e+11 * a3);
    term = fma(term, b, (T)-1.0983751560812233e+12 * a4);
    term = fma(term, b, (T)1.0081581068653821e+12 * a5);
    term = fma(term, b, (T)-6.453648692453765e+11 * a6);
    term = fma(term, b, (T)2.879006499061506e+11 * a7);
    term = fma(term, b, (T)-8.786707217802327e+10 * a8);
    term = fma(term, b, (T)1.763473060683497e+10 * a9);
    term = fma(term, b, (T)-2.167164983223795e+09 * a10);
    term = fma(term, b, (T)1.4315787671888897e+08 * a11);
    term = fma(term, b, (T)-3.871833442572613e+06 * a12);
    term = fma(term, b, (T)1.8257755474293175e+04 * a13);
    odd = fma(odd, sign, term);
    term = (T)8.147890961183121e+08;
    term = fma(term, b, (T)-5.866481492051847e+09 * a1);
    term = fma(term, b, (T)1.8688207509295826e+10 * a2);
    term = fma(term, b, (T)-3.4632043388158775e+10 * a3);
    term = fma(term, b, (T)4.1280185579753975e+10 * a4);
    term = fma(term, b, (T)-3.3026599749800724e+10 * a5);
    term = fma(term, b, (T)1.79542137311556e+10 * a6);
    term = fma(term, b, (T)-6.563293792619285e+09 * a7);
    term = fma(term, b, (T)1.5592798648792574e+09 * a8);
    term = fma(term, b, (T)-2.2510566188941526e+08 * a9);
    term = fma(term, b, (T)1.7395107553978164e+07 * a10);
    term = fma(term, b, (T)-5.498423275722887e+05 * a11);
    term = fma(term, b, (T)3.038090510922384e+03 * a12);
    even = fma(even, sign, term);
    term = (T)-4.932925366450996e+07;
    term = fma(term, b, (T)3.2557307418576574e+08 * a1);
    term = fma(term, b, (T)-9.394623596815784e+08 * a2);
    term = fma(term, b, (T)1.55359689957058e+09 * a3);
    term = fma(term, b, (T)-1.6210805521083372e+09 * a4);
    term = fma(term, b, (T)1.1068428168230145e+09 * a5);
    term = fma(term, b, (T)-4.958897842750303e+08 * a6);
    term = fma(term, b, (T)1.420629077975331e+08 * a7);
    term = fma(term, b, (T)-2.447406272573873e+07 * a8);
    term = fma(term, b, (T)2.2437681779224495e+06 * a9);
    term = fma(term, b, (T)-8.400543360302408e+04 * a10);
    term = fma(term, b, (T)5.513358961220206e+02 * a11);
    odd = fma(odd, sign, term);
    term = (T)3.284469853072038e+06;
    term = fma(term, b, (T)-1.9706819118432228e+07 * a1);
    term = fma(term, b, (T)5.095260249266464e+07 * a2);
    term = fma(term, b, (T)-7.410514821153265e+07 * a3);
    term = fma(term, b, (T)6.634451227472903e+07 * a4);
    term = fma(term, b, (T)-3.756717666076335e+07 * a5);
    term = fma(term, b, (T)1.3288767166421818e+07 * a6);
    term = fma(term, b, (T)-2.7856181280864547e+06 * a7);
    term = fma(term, b, (T)3.081864046126624e+05 * a8);
    term = fma(term, b, (T)-1.388608975371704e+04 * a9);
    term = fma(term, b, (T)1.1001714026924674e+02 * a10);
    even = fma(even, sign, term);
    term = (T)-2.4291918790055133e+05;
    term = fma(term, b, (T)1.3117636146629772e+06 * a1);
    term = fma(term, b, (T)-2.9980159185381066e+06 * a2);
    term = fma(term, b, (T)3.763271297656404e+06 * a3);
    term = fma(term, b, (T)-2.813563226586534e+06 * a4);
    term = fma(term, b, (T)1.2683652733216248e+06 * a5);
    term = fma(term, b, (T)-3.316451724845636e+05 * a6);
    term = fma(term, b, (T)4.521876898136273e+04 * a7);
    term = fma(term, b, (T)-2.4998304818112097e+03 * a8);
    term = fma(term, b, (T)2.4380529699556064e+01 * a9);
    odd = fma(odd, sign, term);
    term = (T)2.020429133096615e+04;
    term = fma(term, b, (T)-9.698059838863752e+04 * a1);
    term = fma(term, b, (T)1.9254700123253153e+05 * a2);
    term = fma(term, b, (T)-2.0340017728041555e+05 * a3);
    term = fma(term, b, (T)1.2220046498301746e+05 * a4);
    term = fma(term, b, (T)-4.119265496889755e+04 * a5);
    term = fma(term, b, (T)7.109514302489364e+03 * a6);
    term = fma(term, b, (T)-4.93915304773088e+02 * a7);
    term = fma(term, b, (T)6.074042001273483e+00 * a8);
    even = fma(even, sign, term);
    term = (T)-1.919457662318407e+03;
    term = fma(term, b, (T)8.061722181737309e+03 * a1);
    term = fma(term, b, (T)-1.3586550006434138e+04 * a2);
    term = fma(term, b, (T)1.1655393336864534e+04 * a3);
    term = fma(term, b, (T)-5.305646978613403e+03 * a4);
    term = fma(term, b, (T)1.2009029132163525e+03 * a5);
    term = fma(term, b, (T)-1.0809091978839466e+02 * a6);
    term = fma(term, b, (T)1.7277275025844574e+00 * a7);
    odd = fma(odd, sign, term);
    term = (T)2.1257013003921713e+02;
    term = fma(term, b, (T)-7.652524681411817e+02 * a1);
    term = fma(term, b, (T)1.0599904525279999e+03 * a2);
    term = fma(term, b, (T)-6.995796273761325e+02 * a3);
    term = fma(term, b, (T)2.181905117442116e+02 * a4);
    term = fma(term, b, (T)-2.6491430486951554e+01 * a5);
    term = fma(term, b, (T)5.725014209747314e-01 * a6);
    even = fma(even, sign, term);
    term = (T)-2.8212072558200244e+01;
    term = fma(term, b, (T)8.463621767460073e+01 * a1);
    term = fma(term, b, (T)-9.181824154324002e+01 * a2);
    term = fma(term, b, (T)4.253499874538846e+01 * a3);
    term = fma(term, b, (T)-7.368794359479632e+00 * a4);
    term = fma(term, b, (T)2.2710800170898438e-01 * a5);
    odd = fma(odd, sign, term);
    term = (T)4.669584423426247e+00;
    term = fma(term, b, (T)-1.1207002616222994e+01 * a1);
    term = fma(term, b, (T)8.78912353515625e+00 * a2);
    term = fma(term, b, (T)-2.3640869140625e+00 * a3);
    term = fma(term, b, (T)1.12152099609375e-01 * a4);
    even = fma(even, sign, term);
    term = (T)-1.0258125964506173e+00;
    term = fma(term, b, (T)1.8464626736111112e+00 * a1);
    term = fma(term, b, (T)-8.912109375e-01 * a2);
    term = fma(term, b, (T)7.32421875e-02 * a3);
    odd = fma(odd, sign, term);
    term = (T)3.342013888888889e-01;
    term = fma(term, b, (T)-4.010416666666667e-01 * a1);
    term = fma(term, b, (T)7.03125e-02 * a2);
    even = fma(even, sign, term);
    term = (T)-2.0833333333333334e-01;
    term = fma(term, b, (T)1.25e-01 * a1);
    odd = fma(odd, sign, term);
    term = (T)1.0e+00;
    even = fma(even, sign, term);
    return (Phasor){even, odd};
}

// (eta - x) / x^2 for an infinite order, for |x| <= 1/3
T eta_0_fit(T x)
{
    T sum = (T)3.466350227804947e-02;
    sum = fma(sum, x, (T)3.628528740598743e-02);
    sum = fma(sum, x, (T)1.6878454265240542e-02);
    sum = fma(sum, x, (T)1.784141853556551e-02);
    sum = fma(sum, x, (T)2.450533313204155e-02);
    sum = fma(sum, x, (T)2.5971507878477663e-02);
    sum = fma(sum, x, (T)2.6784521847348124e-02);
    sum = fma(sum, x, (T)2.8607589061489073e-02);
    sum = fma(sum, x, (T)3.07642007625495e-02);
    sum = fma(sum, x, (T)3.3160795147576055e-02);
    sum = fma(sum, x, (T)3.5942087927464034e-02);
    sum = fma(sum, x, (T)3.921847339500764e-02);
    sum = fma(sum, x, (T)4.3125318328889786e-02);
    sum = fma(sum, x, (T)4.7859689389166335e-02);
    sum = fma(sum, x, (T)5.371015632412549e-02);
    sum = fma(sum, x, (T)6.111505871193158e-02);
    sum = fma(sum, x, (T)7.077425964952203e-02);
    sum = fma(sum, x, (T)8.387863818760388e-02);
    sum = fma(sum, x, (T)1.0263648732220056e-01);
    sum = fma(sum, x, (T)1.316825396825386e-01);
    sum = fma(sum, x, (T)1.8285714285714286e-01);
    sum = fma(sum, x, (T)3.0e-01);
    return sum;
}

// (eta' - 1) / x, likewise
T eta_slope_0_fit(T x)
{
    T sum = (T)8.183082869052222e-01;
    sum = fma(sum, x, (T)8.212079350628885e-01);
    sum = fma(sum, x, (T)3.469339934855858e-01);
    sum = fma(sum, x, (T)3.4850758802020965e-01);
    sum = fma(sum, x, (T)4.695323860914571e-01);
    sum = fma(sum, x, (T)4.717736745454706e-01);
    sum = fma(sum, x, (T)4.574920178234988e-01);
    sum = fma(sum, x, (T)4.600487379470085e-01);
    sum = fma(sum, x, (T)4.6426626423375467e-01);
    sum = fma(sum, x, (T)4.673239592660991e-01);
    sum = fma(sum, x, (T)4.7062108662287777e-01);
    sum = fma(sum, x, (T)4.74375887385821e-01);
    sum = fma(sum, x, (T)4.785969072551953e-01);
    sum = fma(sum, x, (T)4.83391460375775e-01);
    sum = fma(sum, x, (T)4.889204695404749e-01);
    sum = fma(sum, x, (T)4.954198169460503e-01);
    sum = fma(sum, x, (T)5.032718291263348e-01);
    sum = fma(sum, x, (T)5.131824366140951e-01);
    sum = fma(sum, x, (T)5.26730158730154e-01);
    sum = fma(sum, x, (T)5.485714285714239e-01);
    sum = fma(sum, x, (T)6.0e-01);
    return sum;
}

// The coefficient of 1 / v^2 in eta
T eta_1_fit(T x)
{
    T sum = (T)-1.5564550619412418e-04;
    sum = fma(sum, x, (T)-1.7302174838367131e-04);
    sum = fma(sum, x, (T)-1.316970491886579e-04);
    sum = fma(sum, x, (T)-1.4413116038899018e-04);
    sum = fma(sum, x, (T)-1.602214320231049e-04);
    sum = fma(sum, x, (T)-1.519610068845161e-04);
    sum = fma(sum, x, (T)-1.0459377016861108e-04);
    sum = fma(sum, x, (T)2.623010874339243e-05);
    sum = fma(sum, x, (T)3.309132337397697e-04);
    sum = fma(sum, x, (T)9.79361631080522e-04);
    sum = fma(sum, x, (T)2.276073136088329e-03);
    sum = fma(sum, x, (T)4.714904146636968e-03);
    sum = fma(sum, x, (T)8.88888888888563e-03);
    sum = fma(sum, x, (T)1.4285714285710698e-02);
    return sum;
}

// That in eta'
T eta_slope_1_fit(T x)
{
    T sum = (T)-2.0730316793268083e-03;
    sum = fma(sum, x, (T)-2.134841846864075e-03);
    sum = fma(sum, x, (T)-1.4351194908499149e-03);
    sum = fma(sum, x, (T)-1.4250840611339517e-03);
    sum = fma(sum, x, (T)-1.4433128131178675e-03);
    sum = fma(sum, x, (T)-1.217305353999271e-03);
    sum = fma(sum, x, (T)-7.321017712992952e-04);
    sum = fma(sum, x, (T)1.574502434856953e-04);
    sum = fma(sum, x, (T)1.6545653006540685e-03);
    sum = fma(sum, x, (T)3.9174453225981004e-03);
    sum = fma(sum, x, (T)6.828219411303064e-03);
    sum = fma(sum, x, (T)9.429808298956066e-03);
    sum = fma(sum, x, (T)8.888888888888889e-03);
    return sum;
}

// The coefficient of 1 / v^4 in eta
T eta_2_fit(T x)
{
    T sum = (T)3.5752953267945186e-04;
    sum = fma(sum, x, (T)4.534414648608984e-04);
    sum = fma(sum, x, (T)4.241217946886916e-04);
    sum = fma(sum, x, (T)3.654224252834103e-04);
    sum = fma(sum, x, (T)1.5091571003608903e-04);
    sum = fma(sum, x, (T)-2.7980937837779893e-04);
    sum = fma(sum, x, (T)-8.661871148265021e-04);
    sum = fma(sum, x, (T)-1.3262695854193796e-03);
    sum = fma(sum, x, (T)-1.1213675213675213e-03);
    return sum;
}

// That in eta'
T eta_slope_2_fit(T x)
{
    T sum = (T)3.1747470840766713e-03;
    sum = fma(sum, x, (T)3.1020401299898226e-03);
    sum = fma(sum, x, (T)1.828877417292757e-03);
    sum = fma(sum, x, (T)5.726768638953974e-04);
    sum = fma(sum, x, (T)-8.395790075864879e-04);
    sum = fma(sum, x, (T)-1.7319446176308712e-03);
    sum = fma(sum, x, (T)-1.3262681888532228e-03);
    return sum;
}

// The coefficient of 1 / v^6 in eta
T eta_3_fit(T x)
{
    T sum = (T)6.930306525183987e-04;
    sum = fma(sum, x, (T)4.512835957567743e-04);
    return sum;
}

// That in eta'
T eta_slope_3_fit(T x)
{
    T sum = (T)6.89835070183002e-04;
    return sum;
}
