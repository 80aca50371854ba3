## float64 arithmetic for a device that has none, in integers. It rounds as the hardware would, but nothing overflows or
## becomes a denormal. In memory a number is its IEEE bits, in a ulong.
<%! import math %>

<%def name="define()">
// digits * 2^exponent. Unless it is zero, `digits` is from 2^52 to 2^53 in size.
// Mesa 22 misjudges `n < 0` for a long that was widened from an int. So exponents are compared as ints, and signs of
// such digits are found by a shift.
typedef struct {
    long digits, exponent;
} Double;

#define EXPONENT_OF_NAN 100000
#define ZERO ((Double){0, -EXPONENT_OF_NAN})
#define NOT_A_NUMBER ((Double){0, EXPONENT_OF_NAN})
#define is_nan(x) ((int)(x).exponent == EXPONENT_OF_NAN)

// To the nearest, and on a tie to the even. If bits were dropped before, the lowest must be set.
static inline Double rounded(long digits, int exponent)
{
    const int zeros = clz(abs(digits));
    const ulong full = abs(digits) << zeros;
    const long kept = (full >> 11) + ((full & 2047) + (full >> 11 & 1) > 1024), sign = digits >> 63;
    return (Double){(kept ^ sign) - sign, digits ? exponent - zeros + 11 : -EXPONENT_OF_NAN};
}

#define of_integer(n) rounded(n, 0)

static inline Double of_ulong(ulong n)
{
    const int excess = n >> 63;
    return rounded(n >> excess | (n & 1), excess);
}

// An infinity becomes a huge number.
static inline Double of_float(float x)
{
    const int bits = as_int(x), biased = bits >> 23 & 255, fraction = bits & 0x7fffff;
    const int digits = biased ? 0x800000 + fraction : 2 * fraction;
    if (biased == 255 && fraction) return NOT_A_NUMBER;
    return rounded(bits < 0 ? -digits : digits, biased == 255 ? 972 : biased - 150);
}

static inline Double of_bits(ulong bits)
{
    const int biased = bits >> 52 & 2047;
    const long fraction = bits & ((1L << 52) - 1), sign = bits >> 63 ? -1 : 1;
    if (biased == 0) return rounded(sign * fraction, -1074);
    if (biased == 2047 && fraction) return NOT_A_NUMBER;
    return (Double){sign * (fraction + (1L << 52)), biased - 1075};
}

static inline ulong bits_of(Double x)
{
    const int biased = x.exponent + 1075;
    const ulong usual = ((ulong)(biased - 1) << 52) + abs(x.digits);
    const ulong size = biased < 1 ? 0 : biased > 2046 ? (2047UL << 52) + is_nan(x) : usual;
    return size | (ulong)(x.digits < 0) << 63;
}

static inline float float_of(Double x)
{
    return (float)x.digits * 0x1p-52f * as_float(clamp((int)x.exponent + 52 + 127, 0, 255) << 23);
}

// The size without its fraction, modulo 2^64.
static inline ulong whole_size(Double x)
{
    const int exponent = x.exponent;
    return exponent < 0 ? abs(x.digits) >> min(-exponent, 63) : exponent < 64 ? abs(x.digits) << exponent : 0;
}

// Towards zero. What does not fit wraps.
static inline ulong truncated(Double x)
{
    return x.digits < 0 ? -whole_size(x) : whole_size(x);
}

static inline Double negated_if(bool condition, Double x)
{
    return (Double){condition ? -x.digits : x.digits, x.exponent};
}

// With 8 more bits, at an exponent that is no lower than its own.
static inline long aligned(Double x, int exponent)
{
    const int distance = min(exponent - (int)x.exponent, 62);
    const long digits = x.digits * 256;
    return digits >> distance | ((digits & ((1L << distance) - 1)) != 0);
}

static inline Double plus(Double x, Double y)
{
    const int exponent = max((int)x.exponent, (int)y.exponent);
    const Double sum = rounded(aligned(x, exponent) + aligned(y, exponent), exponent - 8);
    const bool has_nan = exponent == EXPONENT_OF_NAN;
    return (Double){has_nan ? 0 : sum.digits, has_nan ? exponent : sum.exponent};
}

static inline Double times(Double x, Double y)
{
    const ulong left = abs(x.digits) << 10, right = abs(y.digits) << 10;
    const long digits = mul_hi(left, right) | (left * right != 0);
    const Double product = rounded((x.digits ^ y.digits) < 0 ? -digits : digits, x.exponent + y.exponent + 44);
    return (Double){product.digits, is_nan(x) || is_nan(y) ? EXPONENT_OF_NAN : product.exponent};
}

// Long division, in two steps that each fit.
static inline Double over(Double x, uint divisor)
{
    if (is_nan(x)) return NOT_A_NUMBER;
    const int more = 31 - clz(divisor);
    const ulong first = abs(x.digits) << 8, second = first % divisor << more;
    const long digits = ((first / divisor << more) + second / divisor) | (second % divisor != 0);
    return rounded(x.digits < 0 ? -digits : digits, x.exponent - 8 - more);
}
</%def>

## The C for `value`, of `type`, as a `Double`. With `holds_bits`, a ulong is a float64 in memory.
<%def name="of(type, value, holds_bits)" filter="trim">
% if type.value == "ulong":
${"of_bits" if holds_bits else "of_ulong"}(${value})
% else:
${"of_float" if type.value == "float" else "of_integer"}(${value})
% endif
</%def>

## `clipped` truncates a `Double`, and keeps it within the range of an integer `type`.
<%def name="define_clipped(type)">
static inline ${type.value} clipped(Double x)
{
    const bool is_huge = x.digits != 0 && (int)x.exponent > (int)clz(abs(x.digits));
    const ulong size = is_huge ? ULONG_MAX : whole_size(x);
    const long negative = size >> 63 ? LONG_MIN : -(long)size;
    return x.digits < 0 ? convert_${type.value}_sat(negative) : convert_${type.value}_sat(size);
}
</%def>

## Gives the type `Real` and its arithmetic, for code that serves floats, doubles and `Double`s. `real` names one.
<%def name="define_real(real)">
typedef ${real} Real;
% if real == "Double":
#define REAL(integer) of_integer(integer)
#define ADD plus
#define SUBTRACT(x, y) plus(x, negated_if(true, y))
#define MULTIPLY times
#define MULTIPLY_ADD(x, y, z) plus(times(x, y), z)
% else:
#define REAL(integer) (integer)
#define ADD(x, y) ((x) + (y))
#define SUBTRACT(x, y) ((x) - (y))
#define MULTIPLY(x, y) ((x) * (y))
#define MULTIPLY_ADD fma
% endif
</%def>

## The C for a Python float as a `Real`.
<%def name="constant(real, value)" filter="trim">
% if real != "Double":
${repr(value)}${"f" * (real == "float")}
% elif value:
<% fraction, exponent = math.frexp(value) %>
((Double){${int(fraction * 2**53)}L, ${exponent - 53}})
% else:
ZERO
% endif
</%def>
