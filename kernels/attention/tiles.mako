## What the tiled kernels of attention share: tiles in local memory, and their products.
##
##   tiles  a `Tiles`. The work-items of a group form a grid of DOWN × ACROSS, and in every product each has an equal
##          share of the rows and of the columns
##
## A tile's rows are padded with zeros to QK_PADDED or V_PADDED. Four more elements after each avoid bank conflicts.
##
## A hidden key's weight is zero, but zero times a NaN or an infinity is NaN. So that weight is HIDDEN, a negative zero,
## and once a group has met such a number, its products take a slower loop that skips the hidden terms.
<%namespace name="attention" file="/attention/common.mako"/>
<%! from math import gcd %>

## `unused` is an element of local memory in a tile's padding.
<%def name="declare(source, tiles, type, unused='q_tile[QK_PADDED]')">
#define TILE_Q ${tiles.queries}
#define TILE_K ${tiles.keys}
#define DOWN ${tiles.down}
#define ACROSS ${tiles.across}
#define QK_PADDED ${source.qk_padded}
#define V_PADDED ${source.v_padded}
#define QUERIES (TILE_Q / DOWN)  // of a work-item's scores
#define KEYS (TILE_K / ACROSS)

// A work-item's `count` rows, or columns, come in runs of up to four, which are read as vectors.
#define RUN(count) ((count) % 4 == 0 ? 4 : (count) % 2 == 0 ? 2 : 1)
#define SPREAD(item, items, count, i) (((item) + (i) / RUN(count) * (items)) * RUN(count) + (i) % RUN(count))
#define ROW(count, i) SPREAD(item_row, DOWN, count, i)
#define COLUMN(count, j) SPREAD(item_column, ACROSS, count, j)
#define FOR_BLOCK(rows, columns) EACH for (int i = 0; i < (rows); i++) EACH for (int j = 0; j < (columns); j++)
#define FOR_SCORES FOR_BLOCK(QUERIES, KEYS)

% if type.is_double:
#define HIDDEN as_double(1ul << 63)
#define IS_HIDDEN(x) (as_ulong(x) == 1ul << 63)
% else:
#define HIDDEN as_float(1u << 31)
#define IS_HIDDEN(x) (as_uint(x) == 1u << 31)
% endif
#define IS_NOT_FINITE(x) !(fabs(x) < INFINITY)
#define MET_NOT_FINITE ${unused}  // the group's flag, in a place that no tile uses
</%def>

## Declares `item`, `item_row` and `item_column`. Neighbours zigzag down patches, as they do in `matmul/tiled.mako`.
<%def name="take_place()">
% if serial:
    const int item = 0, item_row = 0, item_column = 0;
% else:
    const uint item = get_local_id(0) % GROUP_SIZE, line = item / 16 * 2 + item % 2;
    const int item_row = line % DOWN, item_column = line / DOWN * 8 + item / 2 % 8;
% endif
</%def>

## Opens a loop, which the caller closes, over this work-item's runs of four in a tile. Declares `row` and `column`.
<%def name="for_fours(rows, padded, transposed)">\
EACH for (uint part = 0; part < (${rows} * ${padded} / 4 + GROUP_SIZE - 1) / GROUP_SIZE; part++) {
            const uint four = item + part * GROUP_SIZE;
            if (four >= ${rows} * ${padded} / 4) break;
% if transposed:
            // Two neighbours read 32 bytes of a row, and sixteen rows are then written to different banks.
            const int row = item / 2 % ${rows} + part * GROUP_SIZE / 2 % ${rows};
            const int column = (item / (2 * ${rows}) + part * GROUP_SIZE / (2 * ${rows})) * 8 + four % 2 * 4;\
% else:
            // Where the parts lie whole rows apart, saying so saves a register for each.
            const uint fours = ${padded} / 4, is_even = GROUP_SIZE % fours == 0;
            const int row = is_even ? item / fours + part * GROUP_SIZE / fours : four / fours;
            const int column = (is_even ? item : four) % fours * 4;\
% endif
</%def>

## Declares `<name>_fetched`, with this work-item's share of the tile of `name` from row `first` on. `kind` is "QK" or
## "V", and `extent` is the number of rows in memory.
<%def name="fetch(name, factor, kind, rows, first, extent, transposed=False, strides='sizes')">
        real4 ${name}_fetched[(${rows} * ${kind}_PADDED / 4 + GROUP_SIZE - 1) / GROUP_SIZE];
        ${for_fours(rows, f"{kind}_PADDED", transposed)}
            const index_t own = ${first} + row;
            ${attention.read_four(
                f"{name}_fetched[part]", name, factor, f"{kind}_WIDTH", f"own < {extent}", "own", "column", strides)}
        }
</%def>

## Writes `<name>_fetched` to `<name>_tile`.
<%def name="stage(name, kind, rows, transposed=False)">
        ${for_fours(rows, f"{kind}_PADDED", transposed)}
% if transposed:
    % for e in range(4):
            ${name}_tile[(column + ${e}) * (${rows} + 4) + row] = ${name}_fetched[part].s${e};
    % endfor
% else:
            *(SHARED real4 *)(${name}_tile + row * (${kind}_PADDED + 4) + column) = ${name}_fetched[part];
% endif
        }
</%def>

## Adds this work-item's block of the product of two tiles to `totals`. `a` is rows × depth, and `b` depth × columns.
<%def name="multiply(tiles, type, totals, a, b, rows, depth, columns)">
<% down, across = rows // tiles.down, columns // tiles.across; run = gcd(across, 4) %>
% if serial:
<% vector = type.vector(16) %>
        for (int i = 0; i < ${rows}; i += 8) for (int j = 0; j < ${columns}; j += 16) {
            ${vector} sums[8];
            UNROLL for (int r = 0; r < 8; r++) sums[r] = vload16(0, ${totals}[i + r] + j);
            for (int step = 0; step < ${depth}; step++) {
                const ${vector} right = vload16(0, ${b} + step * ${columns + 4} + j);
                UNROLL for (int r = 0; r < 8; r++)
                    sums[r] = fma((${vector})${a}[(i + r) * ${depth + 4} + step], right, sums[r]);
            }
            UNROLL for (int r = 0; r < 8; r++) vstore16(sums[r], 0, ${totals}[i + r] + j);
        }
% else:
        _Pragma("unroll ${tiles.unrolled}") for (int step = 0; step < ${depth}; step += 4) {
            real4 left[${down}];
            UNROLL for (int i = 0; i < ${down}; i++)
                left[i] = *(__local const real4 *)(${a} + ROW(${down}, i) * ${depth + 4} + step);
    % for e in range(4):
            UNROLL for (int j = 0; j < ${across}; j += ${run}) {
                const ${type.vector(run)} right = *(__local const ${type.vector(run)} *)(
                    ${b} + (step + ${e}) * ${columns + 4} + COLUMN(${across}, j));
                UNROLL for (int i = 0; i < ${down}; i++) {
        % for r in range(run):
                    ${totals}[i][j + ${r}] =
                        fma(left[i].s${e}, ${type.element("right", r, run)}, ${totals}[i][j + ${r}]);
        % endfor
                }
            }
    % endfor
        }
% endif
</%def>

## As `multiply`, where the tile `a`, or else `b`, has a number for each score, and the HIDDEN ones count for nothing.
<%def name="multiply_seen(source, tiles, type, totals, a, b, rows, depth, columns, of_scores='a')">
<% down, across = rows // tiles.down, columns // tiles.across %>
% if source.hides_keys:
        if (MET_NOT_FINITE != 0) {
            _Pragma("unroll 1") for (int step = 0; step < ${depth}; step++) FOR_BLOCK(${down}, ${across}) {
                const real a = ${a}[ROW(${down}, i) * ${depth + 4} + step];
                const real b = ${b}[step * ${columns + 4} + COLUMN(${across}, j)];
                ${totals}[i][j] = IS_HIDDEN(${of_scores}) ? ${totals}[i][j] : fma(a, b, ${totals}[i][j]);
            }
        } else
% endif
        {
            ${multiply(tiles, type, totals, a, b, rows, depth, columns)}
        }
</%def>

## Sets the group's flag if this work-item's `block`, of queries × keys, has a number that is not finite.
<%def name="inspect(block)">
        {
            int is_found = 0;
            FOR_SCORES is_found |= IS_NOT_FINITE(${block}[i][j]);
            if (is_found) MET_NOT_FINITE = 1;
        }
</%def>

## Declares `scores`, this work-item's block for the tile at `q_first` and `k_first`, from `q_tile` and `k_tile`.
## If it `inspects` them, that finds any number in those two tiles that is not finite.
<%def name="compute_scores(source, tiles, type, inspects=False)">
        real scores[QUERIES][KEYS];
        FOR_SCORES scores[i][j] = 0;
        ${multiply(tiles, type, "scores", "q_tile", "k_tile", tiles.queries, source.qk_padded, tiles.keys)}
        ${inspect("scores") if inspects else ""}
        FOR_SCORES {
            scores[i][j] *= scale;
% if source.mask:
            const index_t query = min(q_first + ROW(QUERIES, i), sizes.queries - 1);
            const index_t key = min(k_first + COLUMN(KEYS, j), sizes.keys - 1);
            const real bias = ${attention.bias(source, "query", "key")};
            scores[i][j] = bias == -INFINITY ? bias : scores[i][j] + bias;
% endif
        }
        if (k_first + TILE_K > ${"min(sizes.keys, q_first + 1)" if source.is_causal else "sizes.keys"})
            FOR_SCORES {
                const index_t key = k_first + COLUMN(KEYS, j);
                if (key >= sizes.keys${" || key > q_first + ROW(QUERIES, i)" * source.is_causal})
                    scores[i][j] = -INFINITY;
            }
</%def>

## Replaces each score with exp(score - shifts[i]).
<%def name="exponentiate(source, type)">
<% weight = "own == -INFINITY ? HIDDEN : " * source.hides_keys + "EXP(own - shifts[i])" %>
% if serial:
        for (int i = 0; i < QUERIES; i++) for (int j = 0; j < KEYS / 16; j++) {
            const ${type.vector(16)} own = vload16(j, scores[i]);
            vstore16(${weight}, j, scores[i]);
        }
% else:
        FOR_SCORES {
            const real own = scores[i][j];
            scores[i][j] = ${weight};
        }
% endif
</%def>

## The C for `count` values as one vector in local or global memory. `element` has {} for a value's number.
<%def name="store_run(type, count, space, pointer, element)">\
*(${space} ${type.vector(count)} *)(${pointer}) = \
(${type.vector(count)})(${", ".join(element.format(e) for e in range(count))})\
</%def>
