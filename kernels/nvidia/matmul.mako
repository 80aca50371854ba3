## The product on NVIDIA's matrix units: 16-bit floats summed in float32 (compute capability 8.0), and float64 (9.0).
##
## A group computes a tile of `out`, and each warp a block of ITEM_M × ITEM_N, in fragments of 16 × 8. Slabs of `a`
## and `b` are copied into a ring of local buffers, as they lie in memory, several steps ahead of their use.
##
## Parameters: `wide`, and
##   product        see `matmul/common.mako`
##   tiling         a `WarpTiling`, which also gives the number of buffers in the ring
##   fills_sectors  the lines of both operands lie a multiple of 32 bytes apart
<%namespace name="common" file="/codegen/common.mako"/>
<%namespace name="matmul" file="/matmul/common.mako"/>
<%
    double = product.total.is_double
    operands = [("a", product.a, tiling.tile_m, "sizes.m"), ("b", product.b, tiling.tile_n, "sizes.n")]
%>
${matmul.declare(product, tiling, wide)}
#define GROUP_SIZE ${tiling.group_size}
#define STAGES ${tiling.stages}
#define CHUNK ${2 if double else 8}  // elements in 16 bytes, the unit of copying
#define STEP_K ${4 if double else 16}  // the depth of one instruction
#define STEPS (TILE_K / STEP_K)  // an even number
#define FRAGMENTS ${2 if double else 4}  // of 16 rows in a step
#define SLAB_CHUNKS ((TILE_M + TILE_N) * TILE_K / CHUNK)
typedef ${"double" if double else "ushort"} element_t;
typedef ${"double" if double else "uint"} fragment_t;

// Where a chunk of a slab lies. Each line's chunks are permuted so that a warp's reads meet in no bank.
static inline uint place(uint line, uint chunk, uint chunks_per_line)
{
    const uint turn = line / (chunks_per_line < 8 ? 8 / chunks_per_line : 1)${" * 2" if double else ""};
    return line * chunks_per_line + (chunk ^ turn % (chunks_per_line < 8 ? chunks_per_line : 8));
}

## Opens a loop, which the caller closes, over this work-item's chunks of a slab. Declares a chunk's `line`, which runs
## along the operand's fastest axis, its number `chunk` in that line, and the `row` and `k` of its first element.
<%def name="for_chunks(name, operand, tile)">\
UNROLL for (int part = 0; part < ${tile} * TILE_K / CHUNK / GROUP_SIZE; part++) {
            const uint line = (item + part * GROUP_SIZE) / ${name.upper()}_ACROSS,
                       chunk = (item + part * GROUP_SIZE) % ${name.upper()}_ACROSS;
            const index_t row = ${name}_first + ${"line" if operand.runs_along_k else "chunk * CHUNK"};
            const index_t k = ${"chunk * CHUNK" if operand.runs_along_k else "line"};\
</%def>

## For an operand that is read in whole chunks, declares `<name>_from`, the offset of each of this work-item's.
## Rows past the edge repeat the last, as their results are never stored.
<%def name="prepare(name, operand, tile, extent)">
    #define ${name.upper()}_ACROSS (${"TILE_K" if operand.runs_along_k else tile} / CHUNK)
    #define ${name.upper()}_START ${0 if name == "a" else "(TILE_M * TILE_K / CHUNK)"}
% if operand.width > 1:
    index_t ${name}_from[${tile} * TILE_K / CHUNK / GROUP_SIZE];
    ${for_chunks(name, operand, tile)}
        ${name}_from[part] =
            min(row, ${extent} - ${1 if operand.runs_along_k else "CHUNK"}) * sizes.${name}_stride
            + k * sizes.${name}_k_stride;
    }
% endif
</%def>

## Starts copying the next slab into `stage`, with zeros past the end of k.
<%def name="copy_slab(operands)">
        if (uncopied > 0) {
% for name, operand, tile, extent in operands:
            ${for_chunks(name, operand, tile)}
            __local uint4 *target =
                ring + stage * SLAB_CHUNKS + ${name.upper()}_START + place(line, chunk, ${name.upper()}_ACROSS);
    % if operand.width > 1:
            // Past L1 (".cg") is faster, unless lines start halfway through its sectors of 32 bytes.
            asm volatile("cp.async.${"cg" if fills_sectors else "ca"}.shared.global [%0], [%1], 16, %2;"
                : : "r"((uint)target), "l"(${name} + ${name}_from[part]), "r"(k < uncopied ? 16 : 0) : "memory");
    % else:
            union { uint4 whole; element_t elements[CHUNK]; } gathered;
            UNROLL for (int e = 0; e < CHUNK; e++) {
                const index_t own_row = min(row${"" if operand.runs_along_k else " + e"}, ${extent} - 1),
                              own_k = k${" + e" if operand.runs_along_k else ""};
                gathered.elements[e] = own_k < uncopied
                    ? ((__global const element_t *)${name})[
                        own_row * sizes.${name}_stride + own_k * sizes.${name}_k_stride]
                    : 0;
            }
            *target = gathered.whole;
    % endif
            }
            ${name} = MOVED(${operand.stored.stored}, ${name}, TILE_K * sizes.${name}_k_stride);
% endfor
        }
        asm volatile("cp.async.commit_group;" : : : "memory");
        uncopied -= TILE_K;
        stage = stage + 1 < STAGES ? stage + 1 : 0;
</%def>

<%def name="wait_for_slab(still_copying)">
        asm volatile("cp.async.wait_group ${still_copying};" : : : "memory");
        barrier(CLK_LOCAL_MEM_FENCE);
</%def>

## Reads the warp's fragments for one step of the slab in `stage`, into `rows[into]` and `columns[into]`.
<%def name="read_step(step, into)">
            {
                __local const uint4 *slab = ring + stage * SLAB_CHUNKS;
                const uint k_first = (${step}) * STEP_K;
                UNROLL for (uint i = 0; i < ITEM_M / 16; i++) {
                    ${read_fragments("a", product.a, "warp_row + i * 16", f"rows[{into}][i]")}
                }
                UNROLL for (uint j = 0; j < ITEM_N / 16; j++) {
                    ${read_fragments("b", product.b, "warp_column + j * 16", f"columns[{into}][j]")}
                }
            }
</%def>

## Reads 16 rows of an operand, one instruction deep, in fragments of 8 rows: rows first for `a`, and k first for `b`.
<%def name="read_fragments(name, operand, first_row, into)">
<%
    big, double = name.upper(), product.total.is_double
    row_half, k_half = ("quarter % 2", "quarter / 2") if name == "a" else ("quarter / 2", "quarter % 2")
    line, along, transposed = ("row", "k", "") if operand.runs_along_k else ("k", "row", ".trans")
    chunk = f"slab + {big}_START + place(line, along / CHUNK, {big}_ACROSS)"
%>
% if double:
                UNROLL for (uint fragment = 0; fragment < FRAGMENTS; fragment++) {
                    const uint row = ${first_row} + fragment * 8 + lane / 4, k = k_first + lane % 4;
                    const uint line = ${line}, along = ${along};
                    ${into}[fragment] = ((__local const double *)(${chunk}))[along % CHUNK];
                }
% else:
                const uint quarter = lane / 8, row = ${first_row} + ${row_half} * 8, k = k_first + ${k_half} * 8;
                const uint line = ${line} + lane % 8, along = ${along};
                asm volatile("ldmatrix.sync.aligned.m8n8.x4${transposed}.shared.b16 {%0, %1, %2, %3}, [%4];"
                    : ${", ".join(f'"=r"({into}[{quarter}])' for quarter in range(4))}
                    : "r"((uint)(${chunk})) : "memory");
% endif
</%def>

<%common:kernel name="matmul_mma" group_size="${tiling.group_size}">
    ${matmul.parameters(product)}

    // Local memory starts 16 bytes into a line, where the copies would take almost twice as long.
    __local uint4 ring[STAGES * SLAB_CHUNKS] __attribute__((aligned(128)));
    ${matmul.take_tile(product, "(index_t)get_group_id(0)")}
    const uint item = get_local_id(0) % GROUP_SIZE, warp = item / 32, lane = item % 32;
    const uint warp_row = warp / (TILE_N / ITEM_N) * ITEM_M, warp_column = warp % (TILE_N / ITEM_N) * ITEM_N;
    ${product.total.value} totals[ITEM_M / 16][ITEM_N / 8][4] = {{{0}}};

% for operand in operands:
    ${prepare(*operand)}
% endfor
    index_t uncopied = depth;
    uint stage = 0;
    _Pragma("unroll 1") for (int ahead = 0; ahead < STAGES; ahead++) {
        ${copy_slab(operands)}
    }
    ${wait_for_slab(tiling.stages - 1)}
    // A step's fragments are read during the step before.
    fragment_t rows[2][ITEM_M / 16][FRAGMENTS], columns[2][ITEM_N / 16][FRAGMENTS];
    ${read_step(0, 0)}

    _Pragma("unroll 1") for (index_t unused = depth; unused > 0; unused -= TILE_K) {
        UNROLL for (uint step = 0; step < STEPS; step++) {
            if (step == STEPS - 1) {  // past this barrier, everyone has read all of this stage
                ${wait_for_slab(tiling.stages - 2)}
                ${copy_slab(operands)}
            }
            ${read_step("(step + 1) % STEPS", "(step + 1) % 2")}
            UNROLL for (int i = 0; i < ITEM_M / 16; i++) UNROLL for (int j = 0; j < ITEM_N / 8; j++) {
                const fragment_t *left = rows[step % 2][i], *right = columns[step % 2][j / 2] + j % 2 * FRAGMENTS / 2;
% if double:
                asm volatile(
                    "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
                    "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                    : ${", ".join(f'"+d"(totals[i][j][{part}])' for part in range(4))}
                    : "d"(left[0]), "d"(left[1]), "d"(right[0]));
% else:
                asm volatile(
                    "mma.sync.aligned.m16n8k16.row.col.f32.${product.a.stored.suffix}.${product.b.stored.suffix}.f32 "
                    "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                    : ${", ".join(f'"+f"(totals[i][j][{part}])' for part in range(4))}
                    : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
% endif
            }
        }
    }

% if product.finishes:
    if (a_first >= sizes.m) return;  // in a trial launch
    UNROLL for (int i = 0; i < ITEM_M / 8; i++) {
        const index_t row = a_first + warp_row + i * 8 + lane / 4;
        ${product.total.value} values[ITEM_N / 4];
        index_t positions[ITEM_N / 4];
        bool exists[ITEM_N / 4];
        UNROLL for (int e = 0; e < ITEM_N / 4; e++) {
            const index_t column = b_first + warp_column + e / 2 * 8 + lane % 4 * 2 + e % 2;
            exists[e] = row < sizes.m && column < sizes.n;
            positions[e] = out_at + (exists[e] ? row * sizes.out_m_stride + column * sizes.out_n_stride : 0);
            values[e] = totals[i / 2][e / 2][i % 2 * 2 + e % 2];
        }
        ${matmul.store_elements(product, tiling.item_n // 4, 2)}
    }
% else:
    UNROLL for (int i = 0; i < ITEM_M / 8; i++) UNROLL for (int j = 0; j < ITEM_N / 8; j++) {
        const index_t row = a_first + warp_row + i * 8 + lane / 4,
                      column = b_first + warp_column + j * 8 + lane % 4 * 2;
<% pair = ["totals[i / 2][j][i % 2 * 2]", "totals[i / 2][j][i % 2 * 2 + 1]"] %>
        ${matmul.store_run(product, "row", "column", pair)}
    }
% endif
</%common:kernel>
