/* The walk over the blocks of B that sums one part of C. */
#ifndef NBL_SPARSE_TRAVERSE_H
#define NBL_SPARSE_TRAVERSE_H

#include "sparse/index.h"

enum { NBL_SPARSE_WIDEST = 4096 }; /* columns in a part, when there are several slices */

typedef struct nbl_sparse_problem {
    size_t m;
    nbl_matrix a;
    nbl_sparse_index b;
    nbl_sparse_finish finish;
    nbl_sparse_routine routine;
    /* Set by nbl_sparse_plan. */
    size_t depth, slices; /* k is cut into slices, so that packed A stays in L1 */
    bool gathers;         /* B is so sparse that A is packed for each block instead */
    size_t scratch;       /* bytes: less than 50 KiB */
} nbl_sparse_problem;

/* The plan fixes the order in which floats are added, so it depends on neither the CPU nor the way
 * that C is cut up. */
void nbl_sparse_plan(nbl_sparse_problem *problem);

/* Writes `part` of C, and no more, to `sums`. It starts at a multiple of 16 columns. `again` says
 * that the scratch is as a call for the same rows left it. */
void nbl_sparse_sum(const nbl_sparse_problem *problem, nbl_rect part, char *sums, size_t stride,
                    char *scratch, bool again);

#endif
