## The sampler's arithmetic on coordinates. Which pixel a tie picks, and whether a point lies just outside the image,
## depend on the last bit of a float64, so a device without float64 rounds as one would, in integers.
##
## `define` gives the type `Coordinate`, with `split`, `is_nan`, and `moved(c, sign, shift)`, which splits
## `sign * c + shift`. Its `kind` is "float", "double" or "emulated". The last two have `plus`, `times` and
## `of_integer`. It needs the type `Weight`.

<%def name="define(kind)">
#define FARTHEST (1L << 62)  // anything beyond counts as this

typedef struct {
    long nearest;   // a tie goes up
    Weight excess;  // of the coordinate over that
    int side;       // the sign of the excess, even if it is too small for a Weight
} Split;

% if kind == "emulated":
${emulated()}
% else:
typedef ${kind} Coordinate;
#define is_nan(c) ((c) != (c))

static inline Split split(Coordinate given)
{
    const Coordinate limit = FARTHEST, c = given > limit ? limit : given > -limit ? given : -limit;
    % if kind == "double":
    const double raised = c + 0.5;
    const long truncated = (long)raised, nearest = truncated - (raised < (double)truncated);
    % else:
    const long truncated = (long)c;  // adding a half first would round
    const float rest = c - (float)truncated;
    const long nearest = truncated + (rest >= 0.5f) - (rest < -0.5f);
    % endif
    const Coordinate excess = c - (Coordinate)nearest;
    return (Split){nearest, (Weight)excess, (excess > 0) - (excess < 0)};
}
% endif

% if kind == "double":
#define plus(x, y) ((x) + (y))
#define times(x, y) ((x) * (y))
#define of_integer(n) ((double)(n))
% endif

static inline Split moved(Coordinate c, int sign, long shift)
{
% if kind == "float":
    const Split near = split(sign * c);  // a sum of floats would lose the fraction
    return (Split){near.nearest + shift, near.excess, near.side};
% elif kind == "double":
    return split(sign * c + shift);
% else:
    // Mesa gets a product with `of_integer(sign)` wrong.
    return split(plus((Coordinate){sign < 0 ? -c.digits : c.digits, c.exponent}, of_integer(shift)));
% endif
}
</%def>

<%def name="emulated()">
// digits * 2^exponent. Unless it is zero, `digits` has 53 bits.
typedef struct {
    long digits, exponent;
} Coordinate;

#define EXPONENT_OF_NAN 100000
#define is_nan(c) ((c).exponent == EXPONENT_OF_NAN)

// To the nearest, and on a tie to the even. If bits were dropped before, the lowest must be set.
static inline Coordinate rounded(long digits, int exponent)
{
    if (digits == 0) return (Coordinate){0, -EXPONENT_OF_NAN};
    const int zeros = clz(abs(digits));
    const ulong full = abs(digits) << zeros;
    const long kept = (full >> 11) + ((full & 2047) + (full >> 11 & 1) > 1024);
    return (Coordinate){digits < 0 ? -kept : kept, exponent - zeros + 11};
}

#define of_integer(n) rounded(n, 0)

// From the bits of an IEEE number. An infinity becomes a huge number.
static inline Coordinate of_bits(ulong bits, int exponent_bits, int fraction_bits)
{
    const int all_set = (1 << exponent_bits) - 1, biased = bits >> fraction_bits & all_set;
    const long unit = 1L << fraction_bits, fraction = bits & (unit - 1);
    const long digits = biased ? unit + fraction : 2 * fraction;
    if (biased == all_set && fraction) return (Coordinate){0, EXPONENT_OF_NAN};
    return rounded(bits >> (exponent_bits + fraction_bits) ? -digits : digits, biased - all_set / 2 - fraction_bits);
}

// With 8 more bits, at an exponent that is no lower than its own.
static inline long aligned(Coordinate c, int exponent)
{
    const int distance = min(exponent - (int)c.exponent, 62);
    const long digits = c.digits * 256;
    return digits >> distance | ((digits & ((1L << distance) - 1)) != 0);
}

static inline Coordinate plus(Coordinate x, Coordinate y)
{
    const int exponent = max(x.exponent, y.exponent);
    if (exponent == EXPONENT_OF_NAN) return (Coordinate){0, EXPONENT_OF_NAN};
    return rounded(aligned(x, exponent) + aligned(y, exponent), exponent - 8);
}

static inline Coordinate times(Coordinate x, Coordinate y)
{
    if (is_nan(x) || is_nan(y)) return (Coordinate){0, EXPONENT_OF_NAN};
    const ulong left = abs(x.digits) << 10, right = abs(y.digits) << 10;
    const long digits = mul_hi(left, right) | (left * right != 0);
    return rounded((x.digits < 0) == (y.digits < 0) ? digits : -digits, x.exponent + y.exponent + 44);
}

static inline Split split(Coordinate c)
{
    if (c.exponent > 8) return (Split){c.digits < 0 ? -FARTHEST : FARTHEST, 0, 0};
    const Coordinate raised = plus(c, rounded(1, -1));
    const int exponent = raised.exponent;
    const long nearest = exponent < 0 ? raised.digits >> min(-exponent, 63) : raised.digits * (1L << exponent);
    const Coordinate excess = plus(c, of_integer(-nearest));
    const float scale = as_float(max((int)excess.exponent + 127, 0) << 23);
    return (Split){nearest, (float)excess.digits * scale, (excess.digits > 0) - (excess.digits < 0)};
}
</%def>

## The C for the `Coordinate` at `pointer[index]`. A uint64 holds the bits of a float64.
<%def name="load(kind, type, pointer, index)" filter="trim">
<% value = type.load(pointer, index) %>
% if kind != "emulated":
(Coordinate)${value}
% elif type.value == "float":
of_bits(as_uint(${value}), 8, 23)
% elif type.value == "ulong":
of_bits(${value}, 11, 52)
% else:
of_integer(${value})
% endif
</%def>
