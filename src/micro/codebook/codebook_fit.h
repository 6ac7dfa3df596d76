/* The kernels that quantise weights to a codebook. */
#ifndef NBL_CODEBOOK_FIT_H
#define NBL_CODEBOOK_FIT_H

#include "micro/cpu/cpu.h"
#include "reorder/codebook_grid.h"

typedef struct nbl_fit_job {
    size_t k, n, group;
    unsigned bits;
    nbl_matrix b;
    nbl_type type;
    uint8_t *q; /* stored the same way round as b; NULL if no indices are wanted */
    size_t ldq;
    char *scales, *zeros; /* groups x n floats; there may be no zeros */
    /* For whole-number levels whose line is to be rounded afterwards. A grid that needs only some
     * of them is moved to those around 0, which least magnify that rounding. */
    bool centres_grids;

    nbl_grids grids;
    /* The distinct levels in ascending order, times a power of two that brings them near 1. */
    float level_unit, levels[NBL_CODEBOOK_MAX_LEVELS];
    bool symmetric; /* about 0 */
    /* The caller's index for each of them, which matters only if they are `shuffled`. */
    uint8_t indices[NBL_CODEBOOK_MAX_LEVELS];
    bool shuffled;
    /* A search tree of the boundaries between them, with 2, 4 or more tiers. Tier t starts at entry
     * 2^t. */
    unsigned tiers;
    float boundaries[NBL_CODEBOOK_MAX_LEVELS];
} nbl_fit_job;

typedef struct nbl_fit_kernel {
    nbl_kernel kernel;
    /* Writes the indices, scales and zero points of columns `first` up to `end`. */
    void (*quantise)(const nbl_fit_job *job, size_t first, size_t end);
} nbl_fit_kernel;

extern const nbl_fit_kernel nbl_fit_portable, nbl_fit_avx2, nbl_fit_avx512, nbl_fit_neon;
extern const nbl_kernel *const nbl_fit_kernels[];

#endif
