## Jacobi's rotations, in an order in which the pairs of a round share no index, so that a team takes them together.

<%namespace name="factor" file="/factor/common.mako"/>

<%def name="define()">
#define MOST_SWEEPS 40  // about 8 do. This only bounds the time

// It turns the columns (p, q) into (cosine p - sine* q, sine p + cosine q).
typedef struct {
    T sine;
    R cosine;
} Rotation;

// The one that makes [[first, coupling], [coupling*, second]] diagonal, by the smaller angle.
static inline Rotation rotation(R first, R second, T coupling)
{
    const R size = size_of(coupling), ratio = (second - first) / (2 * size);
    const R tangent = copysign(1 / (fabs(ratio) + hypot(ratio, 1)), ratio), cosine = 1 / sqrt(fma(tangent, tangent, 1));
    const Rotation turn = {coupling / size * (tangent * cosine), cosine};
    return turn;
}

#define ROTATE(x, y, cosine, sine)                                    ${"\\"}
    {                                                                 ${"\\"}
        const T old = x;                                              ${"\\"}
        x = minus_product(old * (cosine), conjugate(sine), y);        ${"\\"}
        y = plus_product(y * (cosine), sine, old);                    ${"\\"}
    }

// A tournament of n players: the last of an even number stays, and the others go round. With n odd, one sits out.
#define ROUNDS ((n - 1) | 1)
#define FIRST_PAIR (n & 1)
#define PAIRS ((n + 1) / 2)
#define FIRST_OF(pair) (round + (pair) < ROUNDS ? round + (pair) : round + (pair) - ROUNDS)
#define SECOND_OF(pair) ((pair) == 0 ? ROUNDS : round < (pair) ? round - (pair) + ROUNDS : round - (pair))
</%def>

<%def name="declare()">
    ${factor.shared("R", "totals", "TEAM")}
    ${factor.shared("R", "values", form.longest)}
% if form.team > 1:
    __local int group_has_turned;
% endif
</%def>

## Scales `W`, of `rows` × n, to entries of about 1, and declares the factor as `scale`. That is NaN for a matrix that
## is not finite, which is replaced by zeros.
<%def name="scale_down(rows)">
    R largest = 0;
    <%factor:for_elements rows="${rows}" columns="n">
        largest = fmax(largest, largest_part(W(i, j)));
    </%factor:for_elements>
    ${factor.over_team("largest", "totals", "fmax({}, {})")}
    const R scale = unit_scale(largest);
    <%factor:for_elements rows="${rows}" columns="n">
        W(i, j) = isnan(scale) ? of_real(0) : W(i, j) * scale;
    </%factor:for_elements>
    SYNC();
</%def>

## Runs the caller's body for each `round`, until a whole sweep has left `has_turned` false in all the group's teams.
<%def name="sweeps()">
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
        int has_turned = 0;
% if form.team > 1:
        if (get_local_id(0) == 0) group_has_turned = 0;
        SYNC();
% endif
        FOR_ALL(round, 0, ROUNDS) {
            ${caller.body()}
        }
% if form.team > 1:
        if (has_turned) atomic_or(&group_has_turned, 1);
        SYNC();
        has_turned = group_has_turned;
        SYNC();
% endif
        if (!has_turned) break;
    }
</%def>

## Declares `rank`, the place of `values[j]` once they are sorted by `comparison`.
<%def name="rank(comparison)">
        int rank = 0;
        FOR_ALL(other, 0, n) rank += values[other] ${comparison} values[j] || (values[other] == values[j] && other < j);
</%def>
