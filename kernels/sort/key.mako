## Sorting and searching move values as their bits, and compare them by an unsigned key.

## Defines `bits_t`, SIGN and `key_of`. The arguments are the fields of a `Keys`: the unsigned type of the values' size,
## NumPy's letter for their kind, and for floats the bits of infinity.
<%def name="define(bits, kind, infinity)">
typedef ${bits.stored} bits_t;
#define SIGN ((bits_t)1 << ${8 * bits.dtype.itemsize - 1})

// `flip` is all ones for descending order. Both zeros have one key, and every NaN has the last.
static inline bits_t key_of(bits_t x, bits_t flip)
{
% if kind == "f":
    const bits_t size = x & (SIGN - 1), key = x & SIGN ? SIGN - size : SIGN + size;
    return size > ${infinity}UL ? ~(bits_t)0 : key ^ flip;
% elif kind == "i":
    return x ^ SIGN ^ flip;
% elif kind == "b":
    return x ? ~flip : flip;  // any byte but zero is true
% else:
    return x ^ flip;
% endif
}
</%def>
