## What the attention kernels share. For each member of a stack, `q` is queries × QK_WIDTH, `k` is keys × QK_WIDTH and
## `v` is keys × V_WIDTH. A score is `scale * dot(query, key)` plus the mask's bias, or -INFINITY for a hidden key.
##
##   source   a `Source`: the widths, how each input is read, the mask's type, and whether it is causal
##   product  the type of the totals, and how the result is stored: see `matmul/common.mako`
##
## `stats` has two numbers for each query: its largest score, and the sum of exp(score - largest).
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="walk" file="/codegen/walk.mako"/>
<%namespace name="matmul" file="/matmul/common.mako"/>

<%def name="declare(source, product, wide, group_size, operands)">
${matmul.define_functions(product, wide)}
${walk.declare("Pieces", product.batch_rank, operands)}
#define GROUP_SIZE ${group_size}
#define QK_WIDTH ${source.qk_width}
#define V_WIDTH ${source.v_width}
typedef ${product.total.value} real;
typedef ${product.total.value}4 real4;
% if serial:
// A group is one work-item, whose loops are long.
#define SHARED
#define SYNC
#define EACH
% else:
#define SHARED __local
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
#define EACH UNROLL
% endif
#define ALIGNED __attribute__((aligned(4 * sizeof(real))))
#define EXP(x) exp2((x) * ${"M_LOG2E" if product.total.is_double else "M_LOG2E_F"})

typedef struct {
    index_t queries, keys;
    index_t q_row, q_column, k_row, k_column, v_row, v_column, mask_row, mask_column;
} Inputs;

// What is subtracted from a row's scores. While all its keys are hidden, that must not make a NaN.
static inline real shift_for(real largest)
{
    return largest == -INFINITY ? 0 : largest;
}
</%def>

## The kernel's first parameters.
<%def name="parameters(source)">
% for name, factor in source.inputs.items():
    ${common.takes_array(name, factor.stored)}
% endfor
</%def>

## Moves each input to this group's member of the stack.
<%def name="take_member(source)">
% for name, factor in source.inputs.items():
    ${name} = MOVED(${factor.stored.stored}, ${name}, ${name}_offset + ${name}_at);
% endfor
</%def>

## The mask's bias for a query and a key, which both exist.
<%def name="bias(source, query, key)">\
<% element = source.mask and source.mask.load("mask", f"{query} * sizes.mask_row + {key} * sizes.mask_column") %>\
${"0" if not element else f"({element} ? 0 : -INFINITY)" if source.mask.stored.dtype == bool else element}\
</%def>

## Sets the `real4` called `into` to four elements of a row of `name`, from `column` on. It gives zeros past the
## `width`, and where the row is not `wanted`. `strides` names the struct that has the array's strides.
<%def name="read_four(into, name, factor, width, wanted, row, column, strides='sizes')">
            {
                const index_t at = ${row} * ${strides}.${name}_row;
% if factor.width == 4:
                ${into} = ${wanted} && ${column} < ${width} ? ${factor.load(name, f"(at + {column})")} : (real4)0;
% else:
    % for e in range(4):
                ${into}.s${e} = ${wanted} && ${column} + ${e} < ${width}
                    ? ${factor.load(name, f"at + ({column} + {e}) * {strides}.{name}_column")} : 0;
    % endfor
% endif
            }
</%def>
