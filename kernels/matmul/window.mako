## An array seen as a matrix through a sliding window; `clarrays/_primitives/matmul/window.py` is the host's half.
##
## A *place* is an image and a position of the window in it. A *tap* is a position inside the window and a channel. Each
## is a `Spot`: an offset, and a coordinate on each of the `rank` axes of space. An element lies at the sum of the two.
<%namespace name="common" file="/codegen/common.mako"/>

<%def name="define(rank)">
#define RANK ${rank}
#define FOR_AXES UNROLL for (int axis = RANK - 1; axis >= 0; axis--)

typedef struct {
    index_t image_stride, channel_stride;
    index_t size[RANK], stride[RANK], start[RANK], place_step[RANK], tap_step[RANK];
    index_t places[RANK], place_multiplier[RANK], place_shift[RANK];
    index_t inner[RANK], inner_multiplier[RANK], inner_shift[RANK];  // the taps on the next axis, and last the channels
} Window;
${common.struct_holds("Window", 2 + 11 * rank)}

typedef struct {
    index_t offset, along[RANK];
} Spot;

// Left as calls, these would have the window copied to private memory.
#define INLINED static inline __attribute__((always_inline))

INLINED Spot place_in(const Window window, index_t number)
{
    Spot place;
    place.offset = 0;
    FOR_AXES {
        const index_t rest = quotient(number, window.place_multiplier[axis], window.place_shift[axis]);
        place.along[axis] = window.start[axis] + (number - rest * window.places[axis]) * window.place_step[axis];
        place.offset += place.along[axis] * window.stride[axis];
        number = rest;
    }
    place.offset += number * window.image_stride;
    return place;
}

INLINED Spot tap_in(const Window window, index_t number)
{
    index_t digits[RANK + 1];  // the last is the channel
    FOR_AXES {
        const index_t rest = quotient(number, window.inner_multiplier[axis], window.inner_shift[axis]);
        digits[axis + 1] = number - rest * window.inner[axis];
        number = rest;
    }
    digits[0] = number;
    Spot tap;
    tap.offset = digits[RANK] * window.channel_stride;
    FOR_AXES {
        tap.along[axis] = digits[axis] * window.tap_step[axis];
        tap.offset += tap.along[axis] * window.stride[axis];
    }
    return tap;
}

// Whether the element is in the array, and not in the padding around it.
INLINED bool is_inside(const Window window, const Spot place, const Spot tap)
{
    bool inside = true;
    FOR_AXES inside &= (uindex_t)(place.along[axis] + tap.along[axis]) < (uindex_t)window.size[axis];
    return inside;
}
</%def>
