// Written by tools/derive_coefficients.py.

// The first positive root of j0
Pair j0_root(void)
{
    return (Pair){(T)2.404825557695773e+00, (T)-1.176691651530894e-16};
}

// The first positive root of j1
Pair j1_root(void)
{
    return (Pair){(T)3.8317059702075125e+00, (T)-1.5269184090088067e-16};
}

// i0(z), for x = z^2 <= 64
T i0_near_fit(T x)
{
    T sum = (T)8.487698345602824e-37;
    sum = fma(sum, x, (T)4.601357767863732e-34);
    sum = fma(sum, x, (T)5.0327117729737235e-31);
    sum = fma(sum, x, (T)3.829411247002327e-28);
    sum = fma(sum, x, (T)2.5987841051325663e-25);
    sum = fma(sum, x, (T)1.4962822964042478e-22);
    sum = fma(sum, x, (T)7.242279005317181e-20);
    sum = fma(sum, x, (T)2.896902788810415e-17);
    sum = fma(sum, x, (T)9.385967122158306e-15);
    sum = fma(sum, x, (T)2.4028075474081917e-12);
    sum = fma(sum, x, (T)4.709502797312111e-10);
    sum = fma(sum, x, (T)6.781684027758202e-08);
    sum = fma(sum, x, (T)6.781684027778812e-06);
    sum = fma(sum, x, (T)4.3402777777777445e-04);
    sum = fma(sum, x, (T)1.5625000000000007e-02);
    sum = fma(sum, x, (T)2.5e-01);
    sum = fma(sum, x, (T)1.0e+00);
    return sum;
}

// i0e(z) sqrt(z), for x = 16 / z - 1 and z >= 8
T i0_far_fit(T x)
{
    T sum = (T)-7.069003624315459e-11;
    sum = fma(sum, x, (T)-1.9216226414531087e-11);
    sum = fma(sum, x, (T)5.181979258250208e-10);
    sum = fma(sum, x, (T)1.4671848402340866e-10);
    sum = fma(sum, x, (T)-1.7789495237589786e-09);
    sum = fma(sum, x, (T)-5.562073451253744e-10);
    sum = fma(sum, x, (T)3.881170462639622e-09);
    sum = fma(sum, x, (T)1.4978561061940414e-09);
    sum = fma(sum, x, (T)-6.188283524031812e-09);
    sum = fma(sum, x, (T)-3.4857589591248786e-09);
    sum = fma(sum, x, (T)7.58023168371056e-09);
    sum = fma(sum, x, (T)7.540578326989705e-09);
    sum = fma(sum, x, (T)-5.46860018887853e-09);
    sum = fma(sum, x, (T)-1.340423056713733e-08);
    sum = fma(sum, x, (T)-6.729724331861943e-09);
    sum = fma(sum, x, (T)7.553512947436027e-09);
    sum = fma(sum, x, (T)2.1545178023003114e-08);
    sum = fma(sum, x, (T)3.932602523118415e-08);
    sum = fma(sum, x, (T)8.872253501119918e-08);
    sum = fma(sum, x, (T)2.973598431891029e-07);
    sum = fma(sum, x, (T)1.4838475473721391e-06);
    sum = fma(sum, x, (T)1.1143033791558891e-05);
    sum = fma(sum, x, (T)1.3621607439232703e-04);
    sum = fma(sum, x, (T)3.360551983667854e-03);
    sum = fma(sum, x, (T)4.021765094450081e-01);
    return sum;
}

// j0(z) / (z^2 - root^2), for x = z^2 - 8 and z <= 4
T j0_near_fit(T x)
{
    T sum = (T)2.2336843678249962e-25;
    sum = fma(sum, x, (T)-1.270836244064938e-22);
    sum = fma(sum, x, (T)6.05794115274023e-20);
    sum = fma(sum, x, (T)-2.3808057874988283e-17);
    sum = fma(sum, x, (T)7.549421488489693e-15);
    sum = fma(sum, x, (T)-1.8813320204089937e-12);
    sum = fma(sum, x, (T)3.5619746410315506e-10);
    sum = fma(sum, x, (T)-4.897547976055148e-08);
    sum = fma(sum, x, (T)4.58920932838392e-06);
    sum = fma(sum, x, (T)-2.6609542270822584e-04);
    sum = fma(sum, x, (T)8.082510351864747e-03);
    sum = fma(sum, x, (T)-8.866241912277732e-02);
    return sum;
}

// Hankel's P of order 0 over sqrt(pi), for x = 32 / z^2 - 1 and z >= 4
T j0_cosine_fit(T x)
{
    T sum = (T)-1.2286630759547402e-11;
    sum = fma(sum, x, (T)1.82284132335499e-11);
    sum = fma(sum, x, (T)4.014505493233941e-11);
    sum = fma(sum, x, (T)-5.832357314193984e-11);
    sum = fma(sum, x, (T)-7.48429918031328e-11);
    sum = fma(sum, x, (T)1.1090441177503367e-10);
    sum = fma(sum, x, (T)4.8188497284885076e-11);
    sum = fma(sum, x, (T)-6.228036083949168e-11);
    sum = fma(sum, x, (T)-1.0426501459306235e-10);
    sum = fma(sum, x, (T)1.9033022253400843e-10);
    sum = fma(sum, x, (T)-2.7376141041297894e-10);
    sum = fma(sum, x, (T)6.293714314581437e-10);
    sum = fma(sum, x, (T)-1.566165885137904e-09);
    sum = fma(sum, x, (T)4.063841951235314e-09);
    sum = fma(sum, x, (T)-1.1584199786877086e-08);
    sum = fma(sum, x, (T)3.724632950604161e-08);
    sum = fma(sum, x, (T)-1.3997039359903575e-07);
    sum = fma(sum, x, (T)6.511134340404592e-07);
    sum = fma(sum, x, (T)-4.132054087204888e-06);
    sum = fma(sum, x, (T)4.3050269225878214e-05);
    sum = fma(sum, x, (T)-1.1375089913304509e-03);
    sum = fma(sum, x, (T)5.63004045483695e-01);
    return sum;
}

// His Q times z, likewise
T j0_sine_fit(T x)
{
    T sum = (T)-8.567296406881418e-11;
    sum = fma(sum, x, (T)1.2260992826768584e-10);
    sum = fma(sum, x, (T)3.1508971581450207e-10);
    sum = fma(sum, x, (T)-4.446645361403904e-10);
    sum = fma(sum, x, (T)-5.979071226443572e-10);
    sum = fma(sum, x, (T)8.502267291697966e-10);
    sum = fma(sum, x, (T)5.308858896918842e-10);
    sum = fma(sum, x, (T)-7.244946969866781e-10);
    sum = fma(sum, x, (T)-5.849149938112907e-10);
    sum = fma(sum, x, (T)9.222145369593871e-10);
    sum = fma(sum, x, (T)-6.042095062421534e-10);
    sum = fma(sum, x, (T)1.3361349988550724e-09);
    sum = fma(sum, x, (T)-3.3785379123288838e-09);
    sum = fma(sum, x, (T)7.643742691037407e-09);
    sum = fma(sum, x, (T)-1.844936353738853e-08);
    sum = fma(sum, x, (T)4.8757423011331604e-08);
    sum = fma(sum, x, (T)-1.4290759115546577e-07);
    sum = fma(sum, x, (T)4.785265330275562e-07);
    sum = fma(sum, x, (T)-1.9160399059812523e-06);
    sum = fma(sum, x, (T)9.878567536654041e-06);
    sum = fma(sum, x, (T)-7.488486358319837e-05);
    sum = fma(sum, x, (T)1.1003786440397121e-03);
    sum = fma(sum, x, (T)-6.933593707645666e-02);
    return sum;
}

// i1(z) / z, for x = z^2 <= 64
T i1_near_fit(T x)
{
    T sum = (T)2.716505589516919e-35;
    sum = fma(sum, x, (T)1.3808181584914298e-32);
    sum = fma(sum, x, (T)1.408926251589232e-29);
    sum = fma(sum, x, (T)9.956969230500738e-27);
    sum = fma(sum, x, (T)6.2370206832638684e-24);
    sum = fma(sum, x, (T)3.2918259018287706e-21);
    sum = fma(sum, x, (T)1.448455537254395e-18);
    sum = fma(sum, x, (T)5.214425120919993e-16);
    sum = fma(sum, x, (T)1.5017547367976848e-13);
    sum = fma(sum, x, (T)3.3639305668982475e-11);
    sum = fma(sum, x, (T)5.651403356704746e-09);
    sum = fma(sum, x, (T)6.781684027764357e-07);
    sum = fma(sum, x, (T)5.42534722222271e-05);
    sum = fma(sum, x, (T)2.6041666666666574e-03);
    sum = fma(sum, x, (T)6.250000000000001e-02);
    sum = fma(sum, x, (T)5.0e-01);
    return sum;
}

// i1e(z) sqrt(z), for x = 16 / z - 1 and z >= 8
T i1_far_fit(T x)
{
    T sum = (T)7.348057935729152e-11;
    sum = fma(sum, x, (T)1.7501938874587117e-11);
    sum = fma(sum, x, (T)-5.388328410547163e-10);
    sum = fma(sum, x, (T)-1.3422260324178467e-10);
    sum = fma(sum, x, (T)1.8513836747460148e-09);
    sum = fma(sum, x, (T)5.146365855751071e-10);
    sum = fma(sum, x, (T)-4.0478044143069016e-09);
    sum = fma(sum, x, (T)-1.4171442984780585e-09);
    sum = fma(sum, x, (T)6.487037490512023e-09);
    sum = fma(sum, x, (T)3.406605475160079e-09);
    sum = fma(sum, x, (T)-8.04424090478395e-09);
    sum = fma(sum, x, (T)-7.630728289986972e-09);
    sum = fma(sum, x, (T)6.040879480763777e-09);
    sum = fma(sum, x, (T)1.402968186959682e-08);
    sum = fma(sum, x, (T)6.7157956609237684e-09);
    sum = fma(sum, x, (T)-8.426619219184998e-09);
    sum = fma(sum, x, (T)-2.3370596742911308e-08);
    sum = fma(sum, x, (T)-4.312935434915427e-08);
    sum = fma(sum, x, (T)-1.0001323449069386e-07);
    sum = fma(sum, x, (T)-3.483855608407912e-07);
    sum = fma(sum, x, (T)-1.8349101134797643e-06);
    sum = fma(sum, x, (T)-1.5038547201178469e-05);
    sum = fma(sum, x, (T)-2.1923576383430223e-04);
    sum = fma(sum, x, (T)-9.749577193235728e-03);
    sum = fma(sum, x, (T)3.8939845902587233e-01);
    return sum;
}

// j1(z) / z / (z^2 - root^2), for x = z^2 - 8 and z <= 4
T j1_near_fit(T x)
{
    T sum = (T)-5.285891610558698e-24;
    sum = fma(sum, x, (T)2.7497431287217657e-21);
    sum = fma(sum, x, (T)-1.1875930269821912e-18);
    sum = fma(sum, x, (T)4.181922861283062e-16);
    sum = fma(sum, x, (T)-1.171519458381214e-13);
    sum = fma(sum, x, (T)2.5321543134177476e-11);
    sum = fma(sum, x, (T)-4.0551250026497555e-09);
    sum = fma(sum, x, (T)4.54762336003792e-07);
    sum = fma(sum, x, (T)-3.2806409800713245e-05);
    sum = fma(sum, x, (T)1.3163205271386814e-03);
    sum = fma(sum, x, (T)-2.1174890016472454e-02);
    return sum;
}

// Hankel's P of order 1 over sqrt(pi), for x = 32 / z^2 - 1 and z >= 4
T j1_cosine_fit(T x)
{
    T sum = (T)1.3009401331093087e-11;
    sum = fma(sum, x, (T)-1.9322805542952315e-11);
    sum = fma(sum, x, (T)-4.2437155362573e-11);
    sum = fma(sum, x, (T)6.170916834337023e-11);
    sum = fma(sum, x, (T)7.922715059592705e-11);
    sum = fma(sum, x, (T)-1.1755900912500717e-10);
    sum = fma(sum, x, (T)-5.055183649433136e-11);
    sum = fma(sum, x, (T)6.51092498318187e-11);
    sum = fma(sum, x, (T)1.1205094280645412e-10);
    sum = fma(sum, x, (T)-2.054839152633096e-10);
    sum = fma(sum, x, (T)2.9964906665340895e-10);
    sum = fma(sum, x, (T)-6.916193113567578e-10);
    sum = fma(sum, x, (T)1.7281480810154064e-09);
    sum = fma(sum, x, (T)-4.513896108174785e-09);
    sum = fma(sum, x, (T)1.2975381303281026e-08);
    sum = fma(sum, x, (T)-4.217879807609229e-08);
    sum = fma(sum, x, (T)1.6093464731026356e-07);
    sum = fma(sum, x, (T)-7.658808919700263e-07);
    sum = fma(sum, x, (T)5.050271129646707e-06);
    sum = fma(sum, x, (T)-5.6924432506314596e-05);
    sum = fma(sum, x, (T)1.9328460876320622e-03);
    sum = fma(sum, x, (T)5.661853938689013e-01);
    return sum;
}

// His Q times z, likewise
T j1_sine_fit(T x)
{
    T sum = (T)9.04413992620443e-11;
    sum = fma(sum, x, (T)-1.2955904383797024e-10);
    sum = fma(sum, x, (T)-3.322510959838026e-10);
    sum = fma(sum, x, (T)4.692691140700673e-10);
    sum = fma(sum, x, (T)6.308110466168824e-10);
    sum = fma(sum, x, (T)-8.97920959727575e-10);
    sum = fma(sum, x, (T)-5.584508341956562e-10);
    sum = fma(sum, x, (T)7.620965788344148e-10);
    sum = fma(sum, x, (T)6.216568781856329e-10);
    sum = fma(sum, x, (T)-9.833294011952848e-10);
    sum = fma(sum, x, (T)6.604184623444016e-10);
    sum = fma(sum, x, (T)-1.462149728375388e-09);
    sum = fma(sum, x, (T)3.691668352272556e-09);
    sum = fma(sum, x, (T)-8.393144147280649e-09);
    sum = fma(sum, x, (T)2.0381711452257066e-08);
    sum = fma(sum, x, (T)-5.425274367176238e-08);
    sum = fma(sum, x, (T)1.6049547927702284e-07);
    sum = fma(sum, x, (T)-5.442008693105978e-07);
    sum = fma(sum, x, (T)2.2187202439330465e-06);
    sum = fma(sum, x, (T)-1.1770876808637939e-05);
    sum = fma(sum, x, (T)9.404902341085449e-05);
    sum = fma(sum, x, (T)-1.5711927573797118e-03);
    sum = fma(sum, x, (T)2.0989106768272991e-01);
    return sum;
}
