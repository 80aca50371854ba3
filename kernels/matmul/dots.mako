## Each element of `out` as a dot product of its own: for matrix × vector, tiny matrices and stacks of vectors.
##
## A team of work-items (on a CPU, one) shares an element. Its members take the terms in turn, and then add their totals
## through local memory or shuffles.
##
## Parameters: `wide`, `group_size`, and
##   product  see `matmul/common.mako`. Without a `b` this is a plain sum of `a`, which joins the parts of a long k
##   lanes    the terms that a work-item loads at a time
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="around" file="/codegen/fused.mako"/>
<%namespace name="matmul" file="/matmul/common.mako"/>
<%namespace name="shuffle" file="/codegen/shuffles.mako"/>
<% total = product.total %>
${matmul.define_functions(product, wide)}
${walk.lanes(lanes)}
${walk.declare("Outputs", product.batch_rank, ["a", "b", "out", "k"])}
#define GROUP_SIZE ${group_size}
${shuffle.define()}

typedef struct {
    index_t k, k_per_part, a_k_stride, b_k_stride;
    index_t team_shift, member_shift, output_shift;  // a team's size, and where the bits of the local id lie
} Sizes;

<%def name="term(a, b, total)">\
${f"{product.multiply_add.c_name}({a}, {b}, {total})" if product.b else f"{product.add.c_name}({a}, {total})"}\
</%def>

<%common:kernel name="matmul_dots" group_size="${group_size}">
    ${common.takes_array("a", product.a.stored)}
% if product.b:
    ${common.takes_array("b", product.b.stored)}
% endif
    ${common.takes_array("out", product.out, writes=True)}
    ${matmul.fused_parameters(product)}
    ${common.takes_struct("outputs", "Outputs")}
    ${common.takes_struct("sizes", "Sizes")}

<% factors = [("a", product.a), ("b", product.b)] if product.b else [("a", product.a)] %>
    ${matmul.prepare_fused(product)}
% if product.fused:
    ${around.compute_totals(product.fused, "outputs.pieces > 0")}
% endif
% if serial:
    const index_t output = get_global_id(0), member = 0, team_size = 1;
% else:
    const int item = get_local_id(0), team_size = 1 << sizes.team_shift, teams = GROUP_SIZE >> sizes.team_shift;
    const int member = (item >> sizes.member_shift) & (team_size - 1);
    const index_t output = get_group_id(0) * teams + ((item >> sizes.output_shift) & (teams - 1));
% endif
    ${walk.take_element("outputs", "min(output, outputs.pieces - 1)", product.batch_rank, ["a", "b", "out", "k"])}
    const index_t depth = output < outputs.pieces ? min(sizes.k_per_part, sizes.k - k_at) : 0;
    index_t left = (depth - member + team_size - 1) >> sizes.team_shift;
% for name, factor in factors:
    ${name} = MOVED(${factor.stored.stored}, ${name}, ${name}_offset + ${name}_at + member * sizes.${name}_k_stride);
    const index_t ${name}_step = team_size * sizes.${name}_k_stride;
% endfor

    ${total.value} total = ${total.zero};
% if serial:
    if (left >= LANES && ${" && ".join(f"{name}_step == 1" for name, _ in factors)}) {
        ${total.value} totals[LANES];
        FOR_LANES totals[lane] = ${total.zero};
        for (; left >= LANES; left -= LANES, ${", ".join(f"{name} += LANES" for name, _ in factors)})
            FOR_LANES totals[lane] =
                ${term(product.a.load("a", "lane"), product.b and product.b.load("b", "lane"), "totals[lane]")};
        FOR_LANES total = ${product.add.c_name}(total, totals[lane]);
    }
    for (long k = 0; k < left; k++)
        total = ${term(product.a.load("a", "k * a_step"), product.b and product.b.load("b", "k * b_step"), "total")};
% else:
    ## Whole rounds have all their loads in flight together, and so has the guarded one that ends them.
    % for guarded in (False, True):
    ${"if (left > 0)" if guarded else '_Pragma("unroll 1") for (; left >= LANES; left -= LANES)'} {
        % for name, factor in factors:
        ${total.value} ${name}_lanes[LANES];
        FOR_LANES {
            ${name}_lanes[lane] = ${"lane >= left ? " + total.zero + " : " if guarded else ""}${factor.load(name, "0")};
            ${name} = MOVED(${factor.stored.stored}, ${name}, ${name}_step);
        }
        % endfor
        ## Summed apart, as the error grows with the count of terms that are added to the large total.
        ${total.value} of_round = ${total.zero};
        FOR_LANES of_round = ${term("a_lanes[lane]", "b_lanes[lane]", "of_round")};
        total = ${product.add.c_name}(total, of_round);
    }
    % endfor

    __local ${total.value} shares[GROUP_SIZE];
    for (int distance = team_size / 2; ${shuffle.is_too_far("distance", "sizes.member_shift")}; distance /= 2) {
        if (member >= distance && member < 2 * distance) shares[item] = total;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (member < distance) total = ${product.add.c_name}(total, shares[item + (distance << sizes.member_shift)]);
    }
    ${shuffle.combine_near(total.value, "total", product.add.c_name, "team_size", "sizes.member_shift")}
% endif
    out += out_offset + out_at;
    if (member == 0 && output < outputs.pieces) ${matmul.store(product, "0", "total")};
</%common:kernel>
