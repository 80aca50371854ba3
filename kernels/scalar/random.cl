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
