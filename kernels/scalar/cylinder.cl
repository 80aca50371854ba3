// The Bessel functions J, Y, I and K of any real order. This code takes no vectors.
//
// The methods are in `cylinder_expansions.cl` and `cylinder_recurrence.cl`. Each finds the functions of both kinds,
// for v >= 0 and x > 0. An order is a Pair, so that derivatives can add whole numbers to it exactly.

typedef struct {
    T real, imaginary;
} Phasor;

// J = first exp(-growth) and Y = second exp(growth). For the modified functions, those are I exp(-x) and K exp(x).
typedef struct {
    T first, second;
    Pair growth;
} Bessels;

typedef struct {
    bool is_modified, is_second, is_scaled;
} BesselKind;

Phasor phasor_multiply(Phasor x, Phasor y)
{
    return (Phasor){
        fma(x.real, y.real, -x.imaginary * y.imaginary), fma(x.real, y.imaginary, x.imaginary * y.real)};
}

Phasor phasor_over(T x, Phasor y)
{
    const T scale = x / fma(y.real, y.real, y.imaginary * y.imaginary);
    return (Phasor){scale * y.real, -scale * y.imaginary};
}

Phasor phasor_at(T angle)
{
    T cosine;
    const T sine = sincos(angle, &cosine);
    return (Phasor){cosine, sine};
}

// exp(i pi x), which is exact on the axes and accurate beside them.
Phasor half_turns(Pair x)
{
    const Pair reduced = exact_sum(modulo_two(x.high), modulo_two(x.low));
    const T quarters = rint(2 * reduced.high), t = reduced.high - 0.5 * quarters + reduced.low;
    const T sine = 3.14159265358979323846 * t * sine_fit(t * t), cosine = sqrt(fma(-sine, sine, (T)1));
    const T side = (int)quarters & 2 ? -1 : 1;
    return (int)quarters & 1 ? (Phasor){-side * sine, side * cosine} : (Phasor){side * cosine, side * sine};
}

Bessels both_bessels(Pair v, T x, bool is_modified)
{
    if (x == 0) {
        const T pole = is_modified ? 1 : -1;
        if (v.high == 0) return (Bessels){1, pole * INFINITY, pair_of((T)0)};
        return (Bessels){0, pole * R_MAX, pair_of((T)INFINITY)};
    }
    if (has_debye_expansion(v, x, is_modified)) return debye_bessels(v, x, is_modified);

    // Airy's functions are Bessel's of order 1/3. One call serves both cases, which halves the code.
    const bool is_airy = !is_modified && v.high >= large_bessel_order();
    AiryForm form = {pair_of(x), 1, is_modified};
    if (is_airy) form = airy_form(v, x);
    const Pair order = pair_where(is_airy, pair_of((T)0.33333333333333333333), v);
    const Bessels found = recurred_bessels(order, form.argument.high, form.is_modified);
    if (is_airy) return from_airy_form(form, found);
    return found;
}

// growth - times x, for times up to 2. It is NaN where the two cancel so far that a result in range would lose digits.
Pair unscaled_growth(Pair growth, T x, T times)
{
    const Pair rest = pair_add(pair_add(growth, pair_of(times > 0 ? -x : 0)), pair_of(times > 1 ? -x : 0));
    if (fabs(rest.high) > R_MAX / 4) return pair_of(rest.high);  // the low part may have overflowed
    const T doubt = times * (x * R_EPSILON);
    const bool is_lost = doubt > 0.25 && fabs(pair_rounded(rest)) < 1.25 * R_LOG_MAX + 64 * R_EPSILON * doubt;
    return pair_where(is_lost, pair_of((T)NAN), rest);
}

// The function times weight exp(lift), for a finite order of either sign and a finite x >= 0.
T weighted_bessel(Pair v, T x, BesselKind kind, T weight, Pair lift)
{
    const bool reflects = v.high < 0 && !(kind.is_modified && kind.is_second);
    const Pair size = pair_scaled(v, v.high < 0 ? -1 : 1);
    const Bessels both = both_bessels(size, x, kind.is_modified);
    const Pair growth = unscaled_growth(both.growth, x, kind.is_modified && !kind.is_scaled);

    // A negative order mixes the two kinds.
    const Phasor turn = half_turns(pair_where(reflects, size, pair_of((T)0)));
    const T crossed = (kind.is_modified ? 2 * inverse_pi().high : kind.is_second ? 1 : -1) * turn.imaginary;
    const T own = kind.is_modified ? 1 : turn.real;
    const T of_first = kind.is_second ? crossed : own, of_second = kind.is_second ? own : crossed;
    const T first = of_first == 0 ? 0 : times_exp(weight * of_first * both.first, pair_subtract(lift, growth));
    if (of_second == 0) return first;
    const Pair exponent = pair_where(kind.is_scaled && !kind.is_second, unscaled_growth(growth, x, 2), growth);
    const T second = weight * of_second * both.second;
    return isinf(second) ? second : first + times_exp(second, pair_add(lift, exponent));
}

// The n-th derivative, for any arguments. Those that are infinite give what they do in SciPy.
T any_bessel(T v, T x, int n, BesselKind kind)
{
    const bool is_whole = v == floor(v);
    if (x == 0 && kind.is_modified && kind.is_second) return n % 2 ? -INFINITY : INFINITY;
    if (isnan(v) || isnan(x) || (x < 0 && (kind.is_second || !is_whole))) return NAN;
    if (isinf(x)) return kind.is_modified && kind.is_second && !kind.is_scaled && !isinf(v) ? 0 : NAN;
    if (isinf(v)) return !kind.is_second ? 0 : x == 0 && !n ? -INFINITY : NAN;

    const bool is_odd = !kind.is_second && is_whole && (modulo_two(v) != 0) != (n % 2 != 0);
    // At the corner that exp(-|x|) makes, the derivatives that jump are zero, like that of abs.
    if (is_odd && kind.is_scaled && x == 0) return 0;
    const T value = n ? bessel_derivative(v, fabs(x), n, kind)
                      : weighted_bessel(pair_of(v), fabs(x), kind, 1, pair_of((T)0));
    return is_odd && x < 0 ? -value : value;
}

T real_jv(T v, T x, int n)
{
    return any_bessel(v, x, n, (BesselKind){false, false, false});
}

T real_yv(T v, T x, int n)
{
    return any_bessel(v, x, n, (BesselKind){false, true, false});
}

T real_iv(T v, T x, int n)
{
    return any_bessel(v, x, n, (BesselKind){true, false, false});
}

T real_kv(T v, T x, int n)
{
    return any_bessel(v, x, n, (BesselKind){true, true, false});
}

T real_ive(T v, T x, int n)
{
    return any_bessel(v, x, n, (BesselKind){true, false, true});
}

T real_kve(T v, T x, int n)
{
    return any_bessel(v, x, n, (BesselKind){true, true, true});
}
