## NVIDIA's matrix instruction, `mma.sync`, for `matmul/slabs.mako`. It needs compute capability 8.0.
##
## Two instructions of 16 × 8 make a product of 16 × 16. A fragment is a lane's two elements of each of its quarters.
<%page args="units, type"/>
#define UNIT_N 16
#define LANE_ROWS 2
#define LANE_COLUMNS 4
#define SHARER (lane % 4)
#define ROW(r) (lane / 4 + (r) * 8)
#define COLUMN(c) ((c) / 2 * 8 + SHARER * 2 + (c) % 2)
typedef struct { uint quarters[4]; } a_fragment, b_fragment;
typedef struct { float each[8]; } Totals;

// Each eight lanes point to the rows of one quarter.
static inline a_fragment read_quarters(__local const ushort *row)
{
    a_fragment own;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : ${", ".join(f'"=r"(own.quarters[{quarter}])' for quarter in range(4))}
        : "r"((uint)row) : "memory");
    return own;
}

#define read_a(corner, rows, lane) read_quarters(corner + PLACE(rows, lane % 16, lane / 16 * 8))
#define read_b(corner, rows, lane) read_quarters(corner + PLACE(rows, lane / 16 * 8 + lane % 8, (lane & 8)))

static inline Totals multiplied(Totals totals, const a_fragment a, const b_fragment b)
{
% for first in (0, 2):
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.${type.suffix}.${type.suffix}.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : ${", ".join(f'"+f"(totals.each[{first + e}])' for e in (0, 1, 4, 5))}
        : ${", ".join(f'"r"(a.quarters[{quarter}])' for quarter in range(4))},
          "r"(b.quarters[${first}]), "r"(b.quarters[${first + 1}]));
% endfor
    return totals;
}

#define MULTIPLY(totals, a, b) totals = multiplied(totals, a, b)
