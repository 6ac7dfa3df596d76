#include "compat/mkl/mkl_product.h"

static nbl_operand zero_point(const int32_t *value)
{
    return nbl_per_tensor(*value ? value : NULL, NBL_S32);
}

nbl_status nbl_mkl_multiply(const nbl_mkl_product *p)
{
    const nbl_quantisation zeros = {.a_zero = zero_point(&p->a_zero),
                                    .b_zero = zero_point(&p->b_zero)};
    const bool whole = p->alpha == 1 && (p->beta == 0 || p->beta == 1);
    const nbl_op op = {.kind = whole ? NBL_OP_ADD_S32 : NBL_OP_SCALE_S32,
                       .alpha = p->alpha,
                       .beta = p->beta,
                       .x = p->co};
    const int32_t beta = whole && p->beta == 1;
    /* With nothing to add, the sums go straight to C. */
    const bool no_offset = !p->co.row_stride && !p->co.column_stride && !nbl_load_s32(p->co.data);
    const nbl_epilogue epilogue = {.type = NBL_S32, .ops = &op, .count = !(whole && no_offset)};
    return p->a_type == NBL_U8
               ? nbl_gemm_u8s8s32(NBL_ROW_MAJOR, p->transa, p->m, p->b.n, p->b.k, 1, p->a, p->lda,
                                  &p->b, beta, p->c, p->ldc, &zeros, &epilogue)
               : nbl_gemm_s8s8s32(NBL_ROW_MAJOR, p->transa, p->m, p->b.n, p->b.k, 1, p->a, p->lda,
                                  &p->b, beta, p->c, p->ldc, &zeros, &epilogue);
}
