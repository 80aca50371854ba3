## The LU factorisation of a small m × n matrix `a`, by a team that keeps it to itself. By `goal`, it writes:
##
##   factors      `lu` and `pivots`
##   solution     `x` with a x = b, for `b` of `right` columns, and `failed`, which is `member + 1` if `a` is singular
##   determinant  `determinant`, `sign_of` and `logarithm`
##
## A pivot in doubt is settled at the end, by one work-item, when the matrix no longer takes up registers.
<%namespace name="factor" file="/factor/common.mako"/>
<%namespace name="elimination" file="/factor/elimination.mako"/>
<%namespace name="singularity" file="/factor/singularity.mako"/>
${factor.prelude()}
${singularity.define()}
${elimination.define()}
${elimination.define_product()}
// An odd length keeps the elements of a column in different banks of local memory.
#define W(i, j) work[(i) * ((n + right) | 1) + (j)]
#define CHUNK ${128 // type.dtype.itemsize}

## Loads an operand into the columns of `W` from `first` on, or stores it from there. Where each work-item has a matrix
## in registers, the elements pass through local memory in chunks, so that neighbours touch neighbouring ones.
<%def name="move(name, rows, columns, first, stores=False)">
<% size = dict(form.fixed).get(rows, 0) * dict(form.fixed).get(columns, 0) %>
% if size * type.dtype.itemsize <= 64:
    <%factor:for_elements rows="${rows}" columns="${columns}">
    % if stores:
        if (is_live) AT(${name}, i, j) = W(i, ${first} + j);
    % else:
        W(i, ${first} + j) = AT(${name}, i, j);
    % endif
    </%factor:for_elements>
% else:
    % for start in range(0, size, 128 // type.dtype.itemsize):
    {
        const int own = get_local_id(0), place = own % CHUNK, element = min(${start} + place, ${size - 1});
        const index_t at = element / ${columns} * sizes.${name}.row + element % ${columns} * sizes.${name}.column;
<%
    held = f"W(({start} + e) / {columns}, {first} + ({start} + e) % {columns})"
    each_held = f"UNROLL for (int e = 0; e < CHUNK; e++) if ({start} + e < {size})"
    each_other = "UNROLL for (int turn = 0, other = own / CHUNK; turn < CHUNK; turn++, other += GROUP / CHUNK)"
    in_memory = f"{name}[(min(team_number - own + other, team_count - 1) - member) * sizes.{name}.member + at]"
%>
        % if stores:
        ${each_held} passing[own][e] = ${held};
        barrier(CLK_LOCAL_MEM_FENCE);
        ${each_other}
            if (team_number - own + other < team_count && ${start} + place < ${size})
                ${in_memory} = passing[other][place];
        % else:
        ${each_other}
            passing[other][place] = ${in_memory};
        barrier(CLK_LOCAL_MEM_FENCE);
        ${each_held} ${held} = passing[own][e];
        % endif
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    % endfor
% endif
</%def>

<%factor:kernel name="small_lu_${goal}">
    ${factor.shared("T", "work", form.capacity)}
    ${elimination.declare()}
% if form.is_unrolled:
    __local T passing[GROUP][CHUNK + 1];
% endif
    ${factor.begin(keeps_spares=form.is_unrolled)}
    ${factor.declare_sizes()}
    const int steps = m < n ? m : n;
    ${move("a", "m", "n", "0")}
% if goal == "solution":
    ${move("b", "m", "right", "n")}
% endif
    SYNC();
    bool is_singular = false;
% if not form.is_unrolled:
    uchar exchanges[${min(form.longest, 64)}];
% endif
    Product product = {of_real(1), 0};
    <%elimination:eliminate columns="n + right">
        is_singular |= is_zero(pivot);
% if not form.is_unrolled:
        if (lane == 0) exchanges[k] = pivot_row;
% endif
% if goal == "factors":
        if (is_live && lane == 0) ITEM(pivots, k) = pivot_row;
% elif goal == "determinant":
        product = with_factor(product, pivot, pivot_row != k);
% endif
    </%elimination:eliminate>
    Candidate doubted = {0, 0};
    FOR_MINE(k, 1, steps) {
        R above = 0;
        FOR_ALL(p, 0, k) above = larger(above, rough_size(W(p, k)));
        const Candidate own = {doubt_in(W(k, k), above, n), k};
        doubted = better(doubted, own);
    }
    ${factor.over_team("doubted", "candidates", "better({}, {})")}
    const bool is_finite = isfinite(rough_size(W(steps - 1, steps - 1)));
    const bool is_in_doubt = m == n && doubted.size > 0 && !is_singular && is_finite;
% if goal == "factors":
    ${move("lu", "m", "n", "0", stores=True)}
% elif goal == "solution":
    FOR_MINE(j, n, n + right) FOR_ALL_DOWN(i, 0, n) {
        T value = W(i, j);
        FOR_ALL(p, i + 1, n) value = minus_product(value, W(i, p), W(p, j));
        W(i, j) = over(value, W(i, i));
    }
    SYNC();
    ${move("x", "n", "right", "n", stores=True)}
% endif
% if goal != "determinant" and (form.team > 1 or form.is_unrolled):
    barrier(CLK_GLOBAL_MEM_FENCE);  // what others stored may be overwritten below
% endif
    if (!is_live || lane) return;
    if (is_in_doubt) {
        if (n <= MOST_ELIMINATED) is_singular = has_zero_determinant(a, sizes.a.row, sizes.a.column, n);
% if not form.is_unrolled:
        else {
            ${singularity.find_multiple("is_singular", "doubted.row", "exchanges[step]")}
        }
% endif
% if goal == "factors":
        if (is_singular) AT(lu, doubted.row, doubted.row) = of_real(0);
% elif goal == "solution":
        if (is_singular) for (int at = 0; at < sizes.n * right; at++) AT(x, at / right, at % right) = of_real(NAN);
% else:
        if (is_singular) product.fraction = of_real(0);
% endif
    }
% if goal == "solution":
    *failed = is_singular ? member + 1 : 0;
% elif goal == "determinant":
    ${elimination.store_product()}
% endif
</%factor:kernel>
