## What `codegen/shuffles.mako` needs of `cl_intel_subgroups`. The compiler chooses each kernel's width.

<%def name="define()">
#define SHUFFLE_WIDTH ((int)get_max_sub_group_size())
#define shuffle_word(word, bit) intel_sub_group_shuffle_xor(word, (uint)(bit))
</%def>
