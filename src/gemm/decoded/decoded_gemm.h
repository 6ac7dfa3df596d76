/* Products in f32 by weights that must first be decoded, whatever their format.
 *
 * A format's problem begins with an nbl_decoded_problem and fills in its `decoder`. Many rows share
 * a panel of decoded floats. A few rows would not repay storing one, so a format may also offer to
 * multiply as it decodes.
 */
#ifndef NBL_DECODED_GEMM_H
#define NBL_DECODED_GEMM_H

#include "gemm/blocks/blocks_activations.h"
#include "gemm/check.h"
#include "micro/decoded/decoded_kernels.h"

/* Some rows of one strip of 16 columns of B. */
typedef struct nbl_slice {
    size_t top, depth; /* `top` is a multiple of 32 */
    size_t column;
    size_t left, right; /* the strips from `left` up to `right` are crossed before the next rows */
} nbl_slice;

typedef struct nbl_decoder {
    /* Writes up to NBL_DECODED_PANEL_DEPTH rows of 16 floats, and finite values up to a multiple
     * of 4 rows. */
    void (*decode)(const void *problem, const nbl_slice *slice, float *panel);

    /* Optional, for up to `fused_rows`: adds their product with a slice of any depth to C.
     * `group_sums` has room for a float for each quad of each row, and keeps them while the strips
     * are crossed. */
    void (*multiply)(const void *problem, const nbl_slice *slice, const nbl_decoded_rows *rows,
                     float *group_sums);
    size_t fused_rows;
} nbl_decoder;

typedef struct nbl_decoded_problem {
    nbl_job job;
    nbl_decoder decoder;
    const nbl_decoded_kernel *kernel;
    nbl_activations a;
    bool fused;
    size_t depth; /* of a slice: a multiple of 32. It decides the order of the sums. */
} nbl_decoded_problem;

/* Checks the call's A and C, but not its weights, and picks the kernel. */
nbl_status nbl_decoded_start(const nbl_call *call, nbl_decoded_problem *problem);

/* Completes the job, once the decoder is filled in. */
void nbl_decoded_plan(nbl_decoded_problem *problem);

#endif
