## Lets a team's members exchange totals through their sub-group's registers, with no local memory and no barrier.
##
## A template that is built by `program_with_shuffles` may be given `shuffles`, the vendor whose instruction to use.
## Without it these defs leave all to local memory. A vendor defines:
##
##   SHUFFLE_WIDTH            so many neighbouring work-items can exchange words
##   shuffle_word(word, bit)  the `word` of the one whose local id differs from this one's in that `bit`

<%def name="define()">
% if context.get("shuffles"):
${local.get_namespace(f"/{context['shuffles']}/shuffles.mako").define()}
% endif
</%def>

## The condition that members `distance` apart, whose local ids lie `distance << shift` apart, need local memory.
<%def name="is_too_far(distance, shift)">\
${distance} > 0${f" && {distance} << {shift} >= SHUFFLE_WIDTH" if context.get("shuffles") else ""}\
</%def>

## Combines the `value` of members whose local ids differ only in the bits that a shuffle reaches, and leaves all of
## them the same total. The farthest go first. The team's bits start at `shift`, and the whole group must get here.
<%def name="combine_near(c_type, value, combine, team_size, shift=0)">
% if context.get("shuffles"):
        for (int bit = min((int)${team_size} << ${shift}, SHUFFLE_WIDTH) / 2; bit >= 1 << ${shift}; bit /= 2) {
            union {
                uint words[(sizeof(${c_type}) + 3) / 4];
                ${c_type} whole;
            } other = {{0}};
            other.whole = ${value};
            UNROLL for (int word = 0; word < sizeof(other) / 4; word++)
                other.words[word] = shuffle_word(other.words[word], bit);
            const bool is_second = get_local_id(0) & bit;
            ${value} = ${combine}(is_second ? other.whole : ${value}, is_second ? ${value} : other.whole);
        }
% endif
</%def>
