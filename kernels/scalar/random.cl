// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and numbers made from its 128 bits.

ulong2 philox(ulong counter_low, ulong counter_high, ulong key)
{
    uint a = counter_low, b = counter_low >> 32, c = counter_high, d = counter_high >> 32;
    uint key_low = key, key_high = key >> 32;
    UNROLL for (int pass = 0; pass < 10; pass++) {
        const ulong first = (ulong)a * 0xD2511F53u, second = (ulong)c * 0xCD9E8D57u;
        a = (uint)(second >> 32) ^ b ^ key_low;
        b = second;
        c = (uint)(first >> 32) ^ d ^ key_high;
        d = first;
        key_low += 0x9E3779B9u;
        key_high += 0xBB67AE85u;
    }
    return (ulong2)(upsample(b, a), upsample(d, c));
}

// SplitMix64's output function: a permutation of the words, in which every bit depends on every other.
ulong scrambled(ulong word)
{
    word += 0x9E3779B97F4A7C15ul;
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ul;
    word = (word ^ word >> 27) * 0x94D049BB133111EBul;
    return word ^ word >> 31;
}

// In [0, 1), from as many of the high bits as the type holds.
T unit_random(ulong bits)
{
    return (T)(bits >> (63 - R_FRACTION_BITS)) * (R_EPSILON / 2);
}

// All the bits count here, so that the tail is as long in float32.
T exponential_random(ulong bits)
{
    return 0 - positive_log((T)(bits | 1) * 5.42101086242752217e-20);
}

// By Box and Muller. Half a turn of the sine has the distribution of a whole one.
T normal_random(ulong2 bits)
{
    const T t = unit_random(bits.y) - 0.5;
    return sqrt(2 * exponential_random(bits.x)) * (3.14159265358979323846 * t * sine_fit(t * t));
}

// In [0, largest]. Scaling a fraction of 128 bits leaves a bias below 2^-64, so no draw is ever rejected.
ulong bounded_random(ulong2 bits, ulong largest)
{
    const ulong count = largest + 1, middle = bits.x * count;
    return count ? mul_hi(bits.x, count) + (middle + mul_hi(bits.y, count) < middle) : bits.x;
}

// One element's supply of bits. Its position takes 48 bits of the counter, and the other 16 number its blocks: 8 for
// the attempt of a rejection loop, and 8 for the part of a draw that is made from several variables.
typedef struct {
    ulong position, draw, key;
} Stream;

Stream stream_part(Stream stream, ulong part)
{
    return (Stream){stream.position + (part << 56), stream.draw, stream.key};
}

ulong2 attempt_bits(Stream stream, ulong attempt)
{
    return philox(stream.position + (attempt << 48), stream.draw, stream.key);
}

// Every method accepts more than a fifth of its proposals, so no valid parameters come to the end of these.
int most_attempts(void)
{
    return 256;
}

// In (0, 1], with all its digits near 0. Of the inverted bits it is 1 minus that.
T open_unit_random(ulong bits)
{
    return (T)(bits | 1) * 5.42101086242752217e-20;
}

// A normal value from the first 64 and the last 16 bits, which leaves the high 48 of `bits.y` for another variable.
T normal_beside_random(ulong2 bits)
{
    return normal_random((ulong2)(bits.x, bits.x << 48 | (bits.y & 0xffff) << 32));
}

// log x - (x - 1) for a positive x, and log x itself. Near 1 they take their digits from `step`, which is x - 1.
typedef struct {
    T excess, value;
} Logarithm;

Logarithm logarithm_near_one(T x, T step)
{
    T exponent;
    const T fraction = fraction_of(x, &exponent), f = exponent == 0 ? step : fraction;
    const T curve = f * f * log1p_fit(f), line = fma(exponent, log_of_two().high, f);
    return (Logarithm){line - step + curve, line + curve};
}

// Unlike `exponential_random`, it has all its digits near 0 too, and is never 0.
T positive_exponential_random(ulong bits)
{
    return -logarithm_near_one(open_unit_random(bits), -open_unit_random(~bits)).value;
}
