## What `codegen/shuffles.mako` needs of AMD. In a wave of 64, RDNA can only permute each half.

<%def name="define()">
#define SHUFFLE_WIDTH 32
#define shuffle_word(word, bit) __builtin_amdgcn_ds_bpermute(4 * (int)(get_local_id(0) ^ (bit)), word)
</%def>
