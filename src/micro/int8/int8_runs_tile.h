/* A tile of A that is prepared for 16-bit runs (see micro/cpu/runs.h). int8_proof_body.h writes it,
 * and int8_runs_body.h reads it. Needs a vector_<isa>.h.
 *
 *   tile    = header band... list
 *   band    = starts values...   `run_length` vectors of each row, or fewer in the last band
 *   values  = the next vector of each of the tile's rows
 *   starts  = a vector for each row, with the start value of each of its runs
 *   list    = the quads that were taken out of the runs
 *
 * A run is one lane of a band: quads that lie a vector apart in the row, and not neighbours. Its
 * sums of A then need no shuffles, and a cluster of large values is spread over many runs.
 */
#ifndef NBL_INT8_RUNS_TILE_H
#define NBL_INT8_RUNS_TILE_H

#include "micro/cpu/runs.h"
#include "micro/int8/int8_kernels.h"

enum {
    QUAD = NBL_INT8_QUAD,
    TILE_ROWS = NBL_INT8_RUNS_MR,
    TILE_VECTORS = 2,
    VALUES_BYTES = TILE_ROWS * VECTOR_BYTES
};

typedef struct tile_header {
    _Alignas(NBL_LINE) uint32_t row_starts[TILE_ROWS]; /* to add to each sum of a row */
    int32_t centres[TILE_ROWS];                        /* what was subtracted from each row */
    bool centred;                                      /* some centre is not 0 */
    uint32_t run_length, list_offset, list_count;
} tile_header;

/* Neither pair of its values can saturate. */
typedef struct listed_quad {
    uint32_t values;
    uint16_t row, quad;
} listed_quad;

#endif
