## Finishes what `schur.mako` left, in complex numbers. It rotates each block of 2 × 2 in `h` into a triangle, and
## writes the `eigenvalues` and, with `has_vectors`, the triangle's own eigenvectors `x`.
## With `was_real`, each eigenvalue is exactly real or one of an exact pair, with the one above the axis first.
##
## A launch takes the steps `first` to `end`. There are n for the blocks, and then n for the rows of `x`, last first.
<%namespace name="factor" file="/factor/common.mako"/>
${factor.prelude()}
#define H(i, j) AT(h, i, j)

static inline T square_root(T x)
{
    const R larger = sqrt((size_of(x) + fabs(x.x)) / 2), smaller = larger > 0 ? fabs(x.y) / (2 * larger) : 0;
    return x.x >= 0 ? (T)(larger, copysign(smaller, x.y)) : (T)(smaller, x.y < 0 ? -larger : larger);
}

// Multiplies (x, y) by the unitary matrix whose first column is (upper, lower).
#define TURN(x, y, upper, lower)                                          ${"\\"}
    {                                                                     ${"\\"}
        const T old = x;                                                  ${"\\"}
        x = times(old, upper) + times(y, lower);                          ${"\\"}
        y = times(y, conjugate(upper)) - times(old, conjugate(lower));    ${"\\"}
    }

<%factor:kernel name="eigenvectors">
    ${factor.begin()}
    ${factor.declare_sizes()}
    for (int k = first; k < min(end, n - 1); k++) {
        if (is_zero(H(k + 1, k))) continue;
        const T d = H(k + 1, k + 1), difference = H(k, k) - d;
        const R scale = unit_scale(rough_size(difference) + rough_size(H(k, k + 1)) + rough_size(H(k + 1, k)));
        const T middle = difference * (scale / 2), c = H(k + 1, k) * scale, product = times(H(k, k + 1) * scale, c);
        const T root = square_root(times(middle, middle) + product);
        const T shift = dot(middle, root) < 0 ? middle - root : middle + root, leading = d + shift / scale;
        T second = is_zero(shift) ? d : d - over(product, shift) / scale;
% if was_real:
        if (leading.y != 0) second = conjugate(leading);
% endif
        const R length = hypot(size_of(shift), size_of(c));
        const T upper = shift / length, lower = c / length;
        SYNC();
        FOR_MINE(j, k + 2, n) TURN(H(k, j), H(k + 1, j), conjugate(upper), conjugate(lower))
        FOR_MINE(i, 0, k) TURN(H(i, k), H(i, k + 1), upper, lower)
        FOR_MINE(i, 0, n) TURN(AT(z, i, k), AT(z, i, k + 1), upper, lower)
        if (lane == 0) {
            for (int j = k; j < k + 2; j++) TURN(H(k, j), H(k + 1, j), conjugate(upper), conjugate(lower))
            TURN(H(k, k), H(k, k + 1), upper, lower)
            H(k, k) = leading, H(k + 1, k + 1) = second, H(k + 1, k) = of_real(0);
        }
        SYNC();
    }
    FOR_MINE(k, 0, end > n ? n : 0) {
        const T value = ITEM(eigenvalues, k) = H(k, k);
% if has_vectors:
        // Equal eigenvalues are taken to differ by rounding, and a vector that grows is scaled back.
        const R least = fmax(EPSILON * rough_size(value), sqrt(NEGLIGIBLE_SQUARE));
        if (first <= n) for (int i = k; i < n; i++) AT(x, i, k) = of_real(i == k);
        for (int i = min(k, 2 * n - first) - 1; i >= 2 * n - end; i--) {
            T sum = of_real(0);
            for (int j = i + 1; j <= k; j++) sum = plus_product(sum, H(i, j), AT(x, j, k));
            const T gap = value - H(i, i), element = over(sum, rough_size(gap) < least ? of_real(least) : gap);
            AT(x, i, k) = element;
            if (rough_size(element) > 1) for (int j = i; j <= k; j++) AT(x, j, k) /= rough_size(element);
        }
% endif
    }
</%factor:kernel>
