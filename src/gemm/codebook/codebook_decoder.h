/* Stored codebook or blocks weights, as decoded_gemm.h takes them. */
#ifndef NBL_CODEBOOK_DECODER_H
#define NBL_CODEBOOK_DECODER_H

#include "gemm/blocks/blocks_operand.h"
#include "gemm/codebook/decoded_gemm.h"

typedef struct nbl_codebook_problem {
    nbl_decoded_problem decoded;
    union {
        struct {
            nbl_codebook_layout layout;
            nbl_codebook_offsets offsets;
            const char *strips; /* from the view's first */
            nbl_codebook_table table;
        };
        struct {
            const nbl_blocks_kernel *blocks_kernel;
            nbl_blocks_operand blocks;
        };
    };
} nbl_codebook_problem;

/* Points the problem at checked weights, and makes its decoder for the kernel already picked. */
void nbl_codebook_use_weights(const nbl_weights *b, nbl_codebook_problem *problem);

#endif
