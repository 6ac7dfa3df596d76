/* From stored weights, of the blocks or the codebook family, to what a blocks kernel reads. */
#ifndef NBL_BLOCKS_OPERAND_H
#define NBL_BLOCKS_OPERAND_H

#include "gemm/check.h"
#include "micro/blocks/blocks_kernels.h"

/* As nbl_check_weights, for either family. */
NBL_INLINE nbl_status nbl_check_decodable(const nbl_weights *weights, size_t k, size_t n)
{
    const bool blocks = weights && weights->family == NBL_FAMILY_BLOCKS;
    return nbl_check_weights(weights, blocks ? NBL_FAMILY_BLOCKS : NBL_FAMILY_CODEBOOK, k, n);
}

/* For the kernel's multiply(). NBL_ERR_GROUP for a codebook whose groups split a run. */
nbl_status nbl_blocks_operand_for(const nbl_blocks_kernel *kernel, const nbl_weights *weights,
                                  size_t m, nbl_blocks_operand *b);

/* The stored order of k, as int32 at any address, or NULL. */
NBL_INLINE const char *nbl_blocks_order(const nbl_weights *weights, const nbl_blocks_operand *b)
{
    return b->format.ordered ? weights->data : NULL;
}

#endif
