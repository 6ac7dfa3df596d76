/* smmla multiplies 2 rows by 2 columns over two quads: twice the work of an sdot. A tile is 2 x 16,
 * in 8 runs, which leaves registers for its totals. Each two quads of a panel are zipped once, to
 * give smmla its columns. Until they end, the runs are squares of 2 x 2. */
#include "micro/cpu/vector_i8mm.h"

enum { MR = 2, WIDE_MR = 2, PANEL_STRIPS = 1, SHUFFLES = true };

#include "micro/blocks/blocks_panel.h"

NBL_INLINE void zip_panel(panel *b, size_t blocks)
{
    for (size_t q = 0; q < blocks * QUADS; q += 2) {
        NBL_UNROLL
        for (size_t v = 0; v < VECTORS; v++) {
            const vu32 upper = (vu32)b->quads[q][v], lower = (vu32)b->quads[q + 1][v];
            b->quads[q][v] = (vu8)vzip1q_u32(upper, lower);
            b->quads[q + 1][v] = (vu8)vzip2q_u32(upper, lower);
        }
    }
}

/* Exchanges between two rows of four lanes and two squares of 2 x 2. It is its own inverse. */
NBL_INLINE void exchange(vu32 *x, vu32 *y)
{
    const uint64x2_t first = (uint64x2_t)*x, second = (uint64x2_t)*y;
    *x = (vu32)vzip1q_u64(first, second);
    *y = (vu32)vzip2q_u64(first, second);
}

/* Adds a multiple of four quads to a tile's squares. A single row is paired with itself. */
NBL_INLINE void add_to_squares(vu32 *squares, size_t rows, size_t count, const char *a,
                               const vu8 *quads)
{
    NBL_UNROLL
    for (size_t q = 0; q < count; q += 4) {
        vu32 x[2] = {load_u32(a + QUAD * q),
                     load_u32(a + (rows - 1) * sizeof(nbl_q8_chunk) + QUAD * q)};
        exchange(&x[0], &x[1]);
        NBL_UNROLL
        for (size_t b = 0; b < 4 * VECTORS; b++) {
            vu32 *const square = &squares[b % (2 * VECTORS)];
            *square = dot_squares(*square, (vu8)x[b / (2 * VECTORS)], quads[q * VECTORS + b]);
        }
    }
}

NBL_INLINE void squares_to_rows(vu32 *runs)
{
    NBL_UNROLL
    for (size_t v = 0; v < VECTORS; v++)
        exchange(&runs[v], &runs[VECTORS + v]);
}

#define SQUARES

#include "micro/blocks/blocks_body.h"

/* With fewer than four rows the zips cost what smmla saves. */
const nbl_blocks_kernel nbl_blocks_i8mm = {
    .kernel = {.name = "i8mm", .needs = NBL_CPU_NEON | NBL_CPU_DOTPROD | NBL_CPU_I8MM, .min_m = 4},
    .products_per_ns = 100,
    BLOCKS_MEMBERS};
