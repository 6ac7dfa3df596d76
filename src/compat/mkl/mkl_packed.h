/* What cblas_gemm_s8u8s32_pack writes: a label, then the operand at the next multiple of 64 bytes.
 * A signed operand is an int8 buffer, and an unsigned one is a plain copy without gaps. */
#ifndef NBL_MKL_PACKED_H
#define NBL_MKL_PACKED_H

#include "compat/mkl/mkl_product.h"

/* One operand of a call. As rows of the row-major product, the unsigned one is `count` x k; the
 * signed one is k x `count`. */
typedef struct nbl_mkl_operand {
    int layout, identifier;
    int64_t trans, count, k;
    const void *data;
    int64_t ld;
} nbl_mkl_operand;

bool nbl_mkl_is_signed(const nbl_mkl_operand *x);

/* Enough for either layout. */
nbl_status nbl_mkl_packed_size(size_t count, size_t k, size_t *size);

nbl_status nbl_mkl_pack(const nbl_mkl_operand *x, void *packed);

/* Makes x, which may be packed, the product's A or B. Returns why it cannot be, or NULL. */
const char *nbl_mkl_take_operand(const nbl_mkl_operand *x, nbl_mkl_product *product);

#endif
