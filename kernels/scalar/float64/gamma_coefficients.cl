// Written by tools/derive_coefficients.py.

// log 2
Pair log_of_two(void)
{
    return (Pair){(T)6.931471805599453e-01, (T)2.3190468138462996e-17};
}

// log sqrt(2 pi)
Pair log_of_root_tau(void)
{
    return (Pair){(T)9.189385332046728e-01, (T)-3.8782941580672414e-17};
}

// Where digamma crosses zero
Pair digamma_root(void)
{
    return (Pair){(T)1.4616321449683622e+00, (T)9.549995429965697e-17};
}

// (2 atanh(s) - 2s) / s^3, for x = s^2
T atanh_fit(T x)
{
    T sum = (T)1.308707158006738e-01;
    sum = fma(sum, x, (T)1.3268730539100895e-01);
    sum = fma(sum, x, (T)1.5386241293734357e-01);
    sum = fma(sum, x, (T)1.8181795610879042e-01);
    sum = fma(sum, x, (T)2.2222222391987728e-01);
    sum = fma(sum, x, (T)2.8571428570802404e-01);
    sum = fma(sum, x, (T)4.000000000000088e-01);
    sum = fma(sum, x, (T)6.666666666666666e-01);
    return sum;
}

// (log(1 + x) - x) / x^2
T log1p_fit(T x)
{
    T sum = (T)-2.4310502922944847e-02;
    sum = fma(sum, x, (T)5.6462116590528875e-02);
    sum = fma(sum, x, (T)-6.207684334006673e-02);
    sum = fma(sum, x, (T)5.408785334509575e-02);
    sum = fma(sum, x, (T)-5.349317682413385e-02);
    sum = fma(sum, x, (T)5.824960772980703e-02);
    sum = fma(sum, x, (T)-6.26684850593613e-02);
    sum = fma(sum, x, (T)6.673756524916424e-02);
    sum = fma(sum, x, (T)-7.14218068851261e-02);
    sum = fma(sum, x, (T)7.69184569851225e-02);
    sum = fma(sum, x, (T)-8.33334170615695e-02);
    sum = fma(sum, x, (T)9.090926538008227e-02);
    sum = fma(sum, x, (T)-1.0000000298913488e-01);
    sum = fma(sum, x, (T)1.1111110729592188e-01);
    sum = fma(sum, x, (T)-1.2499999988129731e-01);
    sum = fma(sum, x, (T)1.4285714290230617e-01);
    sum = fma(sum, x, (T)-1.6666666666810093e-01);
    sum = fma(sum, x, (T)1.9999999999975512e-01);
    sum = fma(sum, x, (T)-2.499999999999943e-01);
    sum = fma(sum, x, (T)3.333333333333337e-01);
    sum = fma(sum, x, (T)-5.0e-01);
    return sum;
}

// (exp(x) - 1) / x, for |x| < 0.36
T exp_fit(T x)
{
    T sum = (T)2.5109404672957823e-08;
    sum = fma(sum, x, (T)2.76318167772362e-07);
    sum = fma(sum, x, (T)2.7557244942221745e-06);
    sum = fma(sum, x, (T)2.4801490714089817e-05);
    sum = fma(sum, x, (T)1.984126988339433e-04);
    sum = fma(sum, x, (T)1.3888888943664095e-03);
    sum = fma(sum, x, (T)8.333333333323584e-03);
    sum = fma(sum, x, (T)4.166666666653989e-02);
    sum = fma(sum, x, (T)1.6666666666666674e-01);
    sum = fma(sum, x, (T)5.000000000000008e-01);
    sum = fma(sum, x, (T)1.0e+00);
    return sum;
}

// erfc(z) exp(z^2) (z + 3), for x = (z - 3) / (z + 3) and z in [0, 28]
T erfc_fit(T x)
{
    T sum = (T)-1.5977365577802994e-09;
    sum = fma(sum, x, (T)-6.341536716303422e-09);
    sum = fma(sum, x, (T)2.471457514078832e-09);
    sum = fma(sum, x, (T)4.868775597189976e-08);
    sum = fma(sum, x, (T)4.004184744430211e-08);
    sum = fma(sum, x, (T)-2.3303502945208782e-07);
    sum = fma(sum, x, (T)-4.023743247908143e-07);
    sum = fma(sum, x, (T)9.99402748315694e-07);
    sum = fma(sum, x, (T)2.7622450411850735e-06);
    sum = fma(sum, x, (T)-4.749747295343665e-06);
    sum = fma(sum, x, (T)-1.7469449948580315e-05);
    sum = fma(sum, x, (T)3.0398383997777277e-05);
    sum = fma(sum, x, (T)1.0756123658038886e-04);
    sum = fma(sum, x, (T)-2.7677789785317367e-04);
    sum = fma(sum, x, (T)-5.483096574249011e-04);
    sum = fma(sum, x, (T)3.034062008024494e-03);
    sum = fma(sum, x, (T)-1.2124166299148505e-03);
    sum = fma(sum, x, (T)-2.6827234624960974e-02);
    sum = fma(sum, x, (T)1.1952776128739828e-01);
    sum = fma(sum, x, (T)-3.104672619005521e-01);
    sum = fma(sum, x, (T)5.902283571041002e-01);
    sum = fma(sum, x, (T)-8.833944531698837e-01);
    sum = fma(sum, x, (T)1.0740069070883398e+00);
    return sum;
}

// sin(pi t) / (pi t), for x = t^2 <= 1/4
T sine_fit(T x)
{
    T sum = (T)2.4502943624559793e-07;
    sum = fma(sum, x, (T)-6.972099660851199e-06);
    sum = fma(sum, x, (T)1.484278414189103e-04);
    sum = fma(sum, x, (T)-2.3460808954639607e-03);
    sum = fma(sum, x, (T)2.614784780555096e-02);
    sum = fma(sum, x, (T)-1.9075182412149616e-01);
    sum = fma(sum, x, (T)8.117424252833393e-01);
    sum = fma(sum, x, (T)-1.6449340668482264e+00);
    sum = fma(sum, x, (T)1.0e+00);
    return sum;
}

// (pi cot(pi t) - 1/t) / t, for x = t^2 <= 1/4
T cotangent_fit(T x)
{
    T sum = (T)-1.6010441555350102e+01;
    sum = fma(sum, x, (T)1.400913635189951e+01);
    sum = fma(sum, x, (T)-1.1319882534156065e+01);
    sum = fma(sum, x, (T)1.3837148002891513e+00);
    sum = fma(sum, x, (T)-2.8304597027964618e+00);
    sum = fma(sum, x, (T)-1.8569869062340112e+00);
    sum = fma(sum, x, (T)-2.0175482780709193e+00);
    sum = fma(sum, x, (T)-1.9984989923885619e+00);
    sum = fma(sum, x, (T)-2.000216397061563e+00);
    sum = fma(sum, x, (T)-2.0004882445092558e+00);
    sum = fma(sum, x, (T)-2.0019892571205644e+00);
    sum = fma(sum, x, (T)-2.008154710650887e+00);
    sum = fma(sum, x, (T)-2.0346861239837795e+00);
    sum = fma(sum, x, (T)-2.1646464674222266e+00);
    sum = fma(sum, x, (T)-3.289868133696453e+00);
    return sum;
}

// (1 / gamma(1 + x) - 1) / x, for |x| <= 1/2
T rgamma_fit(T x)
{
    T sum = (T)5.012871942505546e-09;
    sum = fma(sum, x, (T)-2.0089029426546426e-07);
    sum = fma(sum, x, (T)1.1334404156830634e-06);
    sum = fma(sum, x, (T)-1.2522789061953959e-06);
    sum = fma(sum, x, (T)-2.0134933638703093e-05);
    sum = fma(sum, x, (T)1.2805062395872252e-04);
    sum = fma(sum, x, (T)-2.1524166605274466e-04);
    sum = fma(sum, x, (T)-1.1651676268270008e-03);
    sum = fma(sum, x, (T)7.218943246239921e-03);
    sum = fma(sum, x, (T)-9.621971526040088e-03);
    sum = fma(sum, x, (T)-4.219773455553454e-02);
    sum = fma(sum, x, (T)1.6653861138224896e-01);
    sum = fma(sum, x, (T)-4.20026350340953e-02);
    sum = fma(sum, x, (T)-6.558780715202536e-01);
    sum = fma(sum, x, (T)5.772156649015329e-01);
    return sum;
}

// gammaln(z) / ((z - 1)(z - 2)), for x = (z - 2) / (z + 2) and z in [1, 4]
T gammaln_near_fit(T x)
{
    T sum = (T)3.9697194902967387e-02;
    sum = fma(sum, x, (T)-4.3639617356169086e-02);
    sum = fma(sum, x, (T)2.0310397406271278e-02);
    sum = fma(sum, x, (T)-2.2809549221611214e-02);
    sum = fma(sum, x, (T)2.8465464335852165e-02);
    sum = fma(sum, x, (T)-3.2212269705912344e-02);
    sum = fma(sum, x, (T)3.1184960679426516e-02);
    sum = fma(sum, x, (T)-3.595942375674712e-02);
    sum = fma(sum, x, (T)3.5707024984741424e-02);
    sum = fma(sum, x, (T)-4.215942394467004e-02);
    sum = fma(sum, x, (T)4.1640429326484395e-02);
    sum = fma(sum, x, (T)-5.0833713066348034e-02);
    sum = fma(sum, x, (T)4.993339614173899e-02);
    sum = fma(sum, x, (T)-6.410726112038183e-02);
    sum = fma(sum, x, (T)6.232322452844402e-02);
    sum = fma(sum, x, (T)-8.715639048948134e-02);
    sum = fma(sum, x, (T)8.293806015342382e-02);
    sum = fma(sum, x, (T)-1.3897748719634181e-01);
    sum = fma(sum, x, (T)1.2617080324107732e-01);
    sum = fma(sum, x, (T)-4.0126920669741545e-01);
    sum = fma(sum, x, (T)4.2278433509846713e-01);
    return sum;
}

// digamma(z) / (z - root), likewise
T digamma_near_fit(T x)
{
    T sum = (T)1.332520490000824e+00;
    sum = fma(sum, x, (T)-1.3343513024535985e+00);
    sum = fma(sum, x, (T)4.8101688388323866e-01);
    sum = fma(sum, x, (T)-4.820454406783182e-01);
    sum = fma(sum, x, (T)7.173805227339783e-01);
    sum = fma(sum, x, (T)-7.189903695209179e-01);
    sum = fma(sum, x, (T)6.79742093526503e-01);
    sum = fma(sum, x, (T)-6.817297287956818e-01);
    sum = fma(sum, x, (T)6.831871031838945e-01);
    sum = fma(sum, x, (T)-6.857975147774993e-01);
    sum = fma(sum, x, (T)6.825234793657069e-01);
    sum = fma(sum, x, (T)-6.860940716908384e-01);
    sum = fma(sum, x, (T)6.818507629688656e-01);
    sum = fma(sum, x, (T)-6.870426056267348e-01);
    sum = fma(sum, x, (T)6.806799474566279e-01);
    sum = fma(sum, x, (T)-6.890177861516823e-01);
    sum = fma(sum, x, (T)6.787474774711862e-01);
    sum = fma(sum, x, (T)-6.95067676658822e-01);
    sum = fma(sum, x, (T)6.777531348973292e-01);
    sum = fma(sum, x, (T)-7.262245808988469e-01);
    sum = fma(sum, x, (T)7.010428535500491e-01);
    sum = fma(sum, x, (T)-1.0429558187320058e+00);
    sum = fma(sum, x, (T)7.853075386041053e-01);
    return sum;
}

// trigamma(z) (z + 2), likewise
T trigamma_near_fit(T x)
{
    T sum = (T)1.074671992236184e+02;
    sum = fma(sum, x, (T)-1.0333646751586507e+02);
    sum = fma(sum, x, (T)2.457573634784843e+01);
    sum = fma(sum, x, (T)-2.3313568328282567e+01);
    sum = fma(sum, x, (T)4.485501125943408e+01);
    sum = fma(sum, x, (T)-4.2716337685878926e+01);
    sum = fma(sum, x, (T)3.654672281859351e+01);
    sum = fma(sum, x, (T)-3.4562987230909904e+01);
    sum = fma(sum, x, (T)3.303513219469194e+01);
    sum = fma(sum, x, (T)-3.1033874941387932e+01);
    sum = fma(sum, x, (T)2.8998175589163687e+01);
    sum = fma(sum, x, (T)-2.6998250533751797e+01);
    sum = fma(sum, x, (T)2.5000104704543475e+01);
    sum = fma(sum, x, (T)-2.3000174354385667e+01);
    sum = fma(sum, x, (T)2.1000307137370278e+01);
    sum = fma(sum, x, (T)-1.9000834061797235e+01);
    sum = fma(sum, x, (T)1.7002235647692192e+01);
    sum = fma(sum, x, (T)-1.5005892754570143e+01);
    sum = fma(sum, x, (T)1.3015241019176862e+01);
    sum = fma(sum, x, (T)-1.1038426316950137e+01);
    sum = fma(sum, x, (T)9.093210191332982e+00);
    sum = fma(sum, x, (T)-7.213565085123903e+00);
    sum = fma(sum, x, (T)5.4541553377174035e+00);
    sum = fma(sum, x, (T)-3.886084633714111e+00);
    sum = fma(sum, x, (T)2.5797362673929056e+00);
    return sum;
}

// z (gammaln(z) - (z - 1/2) log z + z - log sqrt(2 pi)), for x = 1 / z^2 and z >= 4
T gammaln_far_fit(T x)
{
    T sum = (T)3.686739114470535e-02;
    sum = fma(sum, x, (T)-1.8529842349409912e-02);
    sum = fma(sum, x, (T)5.842830219816524e-03);
    sum = fma(sum, x, (T)-1.8988790775843355e-03);
    sum = fma(sum, x, (T)8.413741438815142e-04);
    sum = fma(sum, x, (T)-5.952337085914222e-04);
    sum = fma(sum, x, (T)7.936507676291937e-04);
    sum = fma(sum, x, (T)-2.7777777777176055e-03);
    sum = fma(sum, x, (T)8.333333333333331e-02);
    return sum;
}

// z^2 (log z - 1 / 2z - digamma(z)), likewise
T digamma_far_fit(T x)
{
    T sum = (T)5.365319953712206e-01;
    sum = fma(sum, x, (T)-2.5668496075487657e-01);
    sum = fma(sum, x, (T)7.392821575261915e-02);
    sum = fma(sum, x, (T)-2.0787300608348224e-02);
    sum = fma(sum, x, (T)7.569628806402783e-03);
    sum = fma(sum, x, (T)-4.166595597256864e-03);
    sum = fma(sum, x, (T)3.968253547733588e-03);
    sum = fma(sum, x, (T)-8.333333332362195e-03);
    sum = fma(sum, x, (T)8.333333333333295e-02);
    return sum;
}

// z^3 (trigamma(z) - 1/z - 1 / 2z^2), likewise
T trigamma_far_fit(T x)
{
    T sum = (T)2.915396088214516e+02;
    sum = fma(sum, x, (T)-1.376469278206669e+02);
    sum = fma(sum, x, (T)3.349475609638738e+01);
    sum = fma(sum, x, (T)-6.212848416800843e+00);
    sum = fma(sum, x, (T)1.1412585027119473e+00);
    sum = fma(sum, x, (T)-2.5261675002384304e-01);
    sum = fma(sum, x, (T)7.575132486512058e-02);
    sum = fma(sum, x, (T)-3.3333286478507106e-02);
    sum = fma(sum, x, (T)2.380952362664625e-02);
    sum = fma(sum, x, (T)-3.3333333333051524e-02);
    sum = fma(sum, x, (T)1.666666666666666e-01);
    return sum;
}

// w^s zeta(s, w) - w / (s - 1) - 1/2 by Euler and Maclaurin, for inverse = 1 / w
T zeta_correction(T s, T inverse)
{
    T sum = (T)8.586062056277845e-15;
    sum = fma(sum, (s + 15) * inverse * ((s + 16) * inverse), (T)-3.3896802963225827e-13);
    sum = fma(sum, (s + 13) * inverse * ((s + 14) * inverse), (T)1.3382536530684679e-11);
    sum = fma(sum, (s + 11) * inverse * ((s + 12) * inverse), (T)-5.284190138687493e-10);
    sum = fma(sum, (s + 9) * inverse * ((s + 10) * inverse), (T)2.08767569878681e-08);
    sum = fma(sum, (s + 7) * inverse * ((s + 8) * inverse), (T)-8.267195767195768e-07);
    sum = fma(sum, (s + 5) * inverse * ((s + 6) * inverse), (T)3.306878306878307e-05);
    sum = fma(sum, (s + 3) * inverse * ((s + 4) * inverse), (T)-1.388888888888889e-03);
    sum = fma(sum, (s + 1) * inverse * ((s + 2) * inverse), (T)8.333333333333333e-02);
    return sum * s * inverse;
}

// How many terms must come before it
int zeta_terms(void)
{
    return 10;
}
