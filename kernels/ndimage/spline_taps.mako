## The pixels that a spline reads along one axis, called its taps, and their weights.
##
## `define` needs the type `Real` and what `coordinates.mako` defines. `modes` are numbered by their places in it.
<%namespace name="float64" file="/ndimage/float64.mako"/>

<%def name="define(modes, order, arithmetic)">
enum { ${", ".join(mode.upper().replace("-", "_") for mode in modes)} };
#define TAPS ${order + 1}

typedef struct {
    index_t first;    // the pixel of the first tap, which may lie outside
    Real fraction;    // the variable of the weights' polynomials
    int direction;    // -1 where the image is mirrored, and 0 where the result is `cval`
} Place;

static inline long whole_periods(long distance, long period)
{
    return distance < period ? 0 : distance / period * period;  // most points are spared the division
}

// On a CPU it is kept apart, so that `place_of` is short enough to be inlined.
static ${"__attribute__((noinline))" if serial else "inline"}
Place place_anywhere(Coordinate c, index_t size, index_t margin, int mode)
{
    Split near = split(c);
    near.nearest += margin;
    const long below = near.nearest - (near.side < 0), above = near.nearest + (near.side > 0);
    int direction = !is_nan(c);
    if ((below < 0 || above >= size) && mode != NEAREST && mode != GRID_CONSTANT) {
        if (mode == CONSTANT || !direction) return (Place){0, REAL(0), 0};
        if (size == 1) return (Place){0, REAL(0), 1};
        const bool wraps = mode == WRAP || mode == GRID_WRAP, repeats_edge = mode == REFLECT || mode == GRID_WRAP;
        const long period = (long)(size - !repeats_edge) * (wraps ? 1 : 2);
        long shift;
        if (below >= 0) {
            shift = -whole_periods(below, period);
            if (!wraps && below + shift >= size) direction = -1, shift = period - shift - repeats_edge;
        } else {
            shift = whole_periods((mode == REFLECT ? -below : -above) - repeats_edge, period);
            if (wraps || (repeats_edge ? below : above - 2) + shift < -size) shift += period;
            else direction = -1, shift = -shift - repeats_edge;
        }
        near = moved(c, direction, shift);
    }
    // Further out, all taps would be the edge or `cval` anyway.
    const long lowest = -TAPS, highest = size + TAPS;
    const index_t nearest = near.nearest < lowest ? lowest : near.nearest > highest ? highest : near.nearest;
% if order % 2:
    return (Place){nearest - (near.side < 0) - ${order // 2}, ADD(near.excess, REAL(near.side < 0)), direction};
% else:
    return (Place){nearest - ${order // 2}, near.excess, direction};
% endif
}

// `margin` pixels have been added before the image, and are counted in `size`.
static inline Place place_of(Coordinate c, index_t size, index_t margin, int mode)
{
% if arithmetic != "emulated":
    // The usual case, a point inside, takes few conversions.
    if (c >= 0 && c < (Coordinate)(size - 1 - margin)) {
    % if order % 2:
        const index_t pixel = c;
    % elif arithmetic == "double":
        const index_t pixel = c + 0.5;
    % else:
        const index_t pixel = (index_t)c + (c - (index_t)c >= 0.5f);
    % endif
        return (Place){pixel + margin - ${order // 2}, c - pixel, 1};
    }
    if (mode == CONSTANT && (c < 0 || c > (Coordinate)size)) return (Place){0, REAL(0), 0};
% endif
    return place_anywhere(c, size, margin, mode);
}

// The pixel that stands for one outside.
static inline index_t pixel_for(index_t i, index_t size, int mode)
{
    if (mode == NEAREST || mode == GRID_CONSTANT || size == 1) return i < 0 ? 0 : size - 1;
    const index_t before = mode == REFLECT ? -1 : 0, after = mode == REFLECT ? 2 * size - 1 : 2 * size - 2;
    do  // at most TAPS times
        i = mode == GRID_WRAP ? (i < 0 ? i + size : i - size) : (i < 0 ? before : after) - i;
    while (i < 0 || i >= size);
    return i;
}
</%def>

## Declares `at<axis>` and `weight<axis>`, with an entry for each tap, from `place<axis>` and the struct `space`.
## `polynomials` has each weight's coefficients, the highest first. `inside<axis>` says which taps need no `cval`.
<%def name="take(axis, polynomials, derivative, real)">
    index_t at${axis}[TAPS];
    bool inside${axis}[TAPS];
    FOR_TAPS(tap) at${axis}[tap] = place${axis}.first + tap, inside${axis}[tap] = true;
    if (place${axis}.first < 0 || place${axis}.first > space.size[${axis}] - TAPS)
        FOR_TAPS(tap) {
            inside${axis}[tap] = (uindex_t)at${axis}[tap] < (uindex_t)space.size[${axis}];
            if (!inside${axis}[tap]) at${axis}[tap] = pixel_for(at${axis}[tap], space.size[${axis}], space.mode);
        }
    FOR_TAPS(tap) at${axis}[tap] *= space.stride[${axis}];

    Real weight${axis}[TAPS];
% for polynomial in polynomials:
<%
    value, *others = (capture(float64.constant, real, coefficient) for coefficient in polynomial)
    for coefficient in others:
        value = f"MULTIPLY_ADD({value}, place{axis}.fraction, {coefficient})"
%>\
    weight${axis}[${loop.index}] = ${value}${f" * place{axis}.direction" * (derivative % 2)};
% endfor
% if len(polynomials) == 2 and not derivative:
    weight${axis}[1] = SUBTRACT(REAL(1), weight${axis}[0]);  // so that they add up to exactly one
% endif
</%def>
