## One pass of a stable sort of (key, payload) pairs by one digit of their non-negative keys.
## A work-item owns a chunk of pairs. The counts lie digit by digit, so their running sum places every pair.
<%namespace name="common" file="common.mako"/>
${common.prelude([], wide)}
#define CHUNK ${chunk}
#define DIGITS ${2 ** digit_bits}
#define DIGIT(key) (((key) >> shift) & (DIGITS - 1))

<%def name="take_chunk()">
    const long chunk = get_global_id(0), chunks = (count + CHUNK - 1) / CHUNK;
    if (chunk >= chunks) return;
    const long first = chunk * CHUNK, end = min(first + CHUNK, count);
</%def>

${common.kernel(group_size)} radix_count(__global const index_t *keys, __global index_t *counts, offset_t count, offset_t shift)
{
    ${take_chunk()}
    index_t seen[DIGITS] = {0};
    for (long pair = first; pair < end; pair++) seen[DIGIT(keys[pair])]++;
    for (int digit = 0; digit < DIGITS; digit++) counts[digit * chunks + chunk] = seen[digit];
}

${common.kernel(group_size)} radix_move(
    __global const index_t *keys,
    __global const index_t *payloads,
    __global const index_t *running_counts,
    __global index_t *moved_keys,
    __global index_t *moved_payloads,
    offset_t count,
    offset_t shift)
{
    ${take_chunk()}
    index_t place[DIGITS];
    for (int digit = 0; digit < DIGITS; digit++) place[digit] = running_counts[digit * chunks + chunk];
    for (long pair = end - 1; pair >= first; pair--) {
        const index_t key = keys[pair], to = --place[DIGIT(key)];
        moved_keys[to] = key;
        moved_payloads[to] = payloads[pair];
    }
}
