## The LU factorisation of a small m × n matrix `a`, by a team that keeps it to itself. By `goal`, it writes:
##
##   factors      `lu` and `pivots`
##   solution     `x` with a x = b, for `b` of `right` columns, and `failed`, which is `member + 1` if `a` is singular
##   determinant  `determinant`, `sign_of` and `logarithm`
<%namespace name="factor" file="/factor/common.mako"/>
<%namespace name="elimination" file="/factor/elimination.mako"/>
${factor.prelude()}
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

${factor.kernel(f"small_lu_{goal}")}
{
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
    Product product = {of_real(1), 0};
    <%elimination:eliminate columns="n + right">
% if goal == "factors":
        if (is_live && lane == 0) ITEM(pivots, k) = pivot_row;
% elif goal == "solution":
        is_singular |= is_zero(pivot);
% else:
        product = with_factor(product, pivot, pivot_row != k);
% endif
    </%elimination:eliminate>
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
    if (is_live && lane == 0) *failed = is_singular ? member + 1 : 0;
% else:
    if (!is_live || lane) return;
    ${elimination.store_product()}
% endif
}
