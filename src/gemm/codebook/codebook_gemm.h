/* The codebook family's insides, shared with the AOCL face. */
#ifndef NBL_GEMM_CODEBOOK_H
#define NBL_GEMM_CODEBOOK_H

#include "gemm/blocks/blocks_activations.h"
#include "gemm/check.h"
#include "micro/codebook/codebook_kernels.h"

#include <narrowblas/codebook.h>

typedef struct nbl_codebook_problem {
    nbl_job job;
    nbl_codebook_table table;
    enum { NBL_FUSED, NBL_PANELS } path;
    const nbl_codebook_kernel *kernel;
    const nbl_epilogue_kernel *elementwise;
    nbl_activations a;
    nbl_codebook_layout layout;
    nbl_codebook_offsets offsets;
    const char *payload;
    nbl_s4_slice s4; /* instead of the payload, if it has pairs */
    /* Weights of the blocks family have a kernel of their own to decode them. */
    const nbl_blocks_kernel *expander;
    nbl_blocks_operand blocks;
    size_t depth; /* of a slice: whole blocks. It decides the order of the sums. */
} nbl_codebook_problem;

nbl_status nbl_codebook_plan(const nbl_call *call, nbl_codebook_problem *problem);

/* A product by a bf16s4 buffer. `b` describes its first strip, but for the depth and columns. */
nbl_status nbl_s4_plan(const nbl_call *call, const nbl_s4_slice *b, nbl_codebook_problem *problem);

/* Points the problem at these weights, and makes its table for the kernel already chosen. */
void nbl_codebook_describe(const nbl_weights *b, nbl_codebook_problem *problem);

/* The slice at row p of the strip at `column`. */
nbl_codebook_slice nbl_codebook_slice_at(const nbl_codebook_problem *problem, size_t p,
                                         size_t column);

size_t nbl_codebook_scratch(const nbl_codebook_problem *problem, size_t rows);
void nbl_codebook_sum_block(const void *argument, const nbl_block *block);

/* Checks the caller's codebook, but not its values, and gives its layout and payload size. */
nbl_status nbl_check_codebook(size_t k, size_t n, const nbl_codebook *codebook,
                              nbl_codebook_layout *layout, size_t *payload);

bool nbl_codebook_finite(const void *values, nbl_type type, size_t count);

#endif
