/* The checks that all of AOCL's sizes and reorders share. */
#include "compat/aocl/aocl.h"
#include "gemm/check.h"

siz_t nbl_aocl_size(const char *function, char mat_type, dim_t k, dim_t n, size_t bytes)
{
    const bool too_large =
        (size_t)k > NBL_MAX_DIMENSION || (size_t)n > NBL_MAX_DIMENSION || bytes > NBL_MAX_BYTES;
    const char *const reason = nbl_aocl_is(mat_type, 'a') ? "only B can be reordered"
                               : k <= 0 || n <= 0         ? "k or n is not positive"
                               : too_large                ? nbl_status_message(NBL_ERR_TOO_LARGE)
                                                          : NULL;
    return nbl_aocl_refuse(function, reason) ? 0 : bytes;
}

bool nbl_aocl_can_convert(const char *function, char order, char trans, const int8_t *b,
                          const int8_t *reordered, dim_t k, dim_t n, dim_t ldb, nbl_matrix *matrix)
{
    const nbl_trans transposition = nbl_aocl_is(trans, 'c') ? NBL_TRANS : nbl_aocl_trans(trans);
    const nbl_status status =
        !reordered ? NBL_ERR_NULL
                   : nbl_check_matrix(nbl_aocl_order(order), transposition, (size_t)k, (size_t)n, b,
                                      NBL_S8, ldb > 0 ? (size_t)ldb : 0, matrix);
    nbl_aocl_refuse(function, nbl_aocl_reason(status));
    return status == NBL_OK;
}
