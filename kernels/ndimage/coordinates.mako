## The sampler's arithmetic on coordinates. Which pixel a tie picks, and whether a point lies just outside the image,
## depend on the last bit of a float64, so a device without float64 rounds as one would, in integers.
##
## `define` gives the type `Coordinate`, with `split`, `is_nan`, and `moved(c, sign, shift)`, which splits
## `sign * c + shift`. Its `kind` is "float", "double" or "emulated". The last two have `plus`, `times` and
## `of_integer`. It needs the type `Real`, which `real` names, and to emulate what `float64.mako` defines.
<%namespace name="float64" file="/ndimage/float64.mako"/>

<%def name="define(kind, real)">
#define FARTHEST (1L << 62)  // anything beyond counts as this

typedef struct {
    long nearest;   // a tie goes up
    Real excess;  // of the coordinate over that
    int side;       // the sign of the excess, even if it is too small for a Real
} Split;

% if kind == "emulated":
${emulated(real)}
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
    return (Split){nearest, (Real)excess, (excess > 0) - (excess < 0)};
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
    return split(plus(negated_if(sign < 0, c), of_integer(shift)));
% endif
}
</%def>

<%def name="emulated(real)">
typedef Double Coordinate;

static inline Split split(Coordinate c)
{
    if ((int)c.exponent > 8) return (Split){c.digits < 0 ? -FARTHEST : FARTHEST, REAL(0), 0};
    const Coordinate raised = plus(c, rounded(1, -1));
    const int exponent = raised.exponent;
    const long nearest = exponent < 0 ? raised.digits >> min(-exponent, 63) : raised.digits * (1L << exponent);
    const Coordinate excess = plus(c, of_integer(-nearest));
    const int side = (excess.digits > 0) - (excess.digits < 0);
    return (Split){nearest, ${"excess" if real == "Double" else "float_of(excess)"}, side};
}
</%def>

## The C for the `Coordinate` at `pointer[index]`. A uint64 holds the bits of a float64.
<%def name="load(kind, type, pointer, index)" filter="trim">
<% value = type.load(pointer, index) %>
${float64.of(type, value, holds_bits=True) if kind == "emulated" else f"(Coordinate){value}"}
</%def>
