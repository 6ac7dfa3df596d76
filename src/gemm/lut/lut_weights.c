/* The ways to get a view of LUT-dot weights: reorder and open. */
#include "base/finite.h"
#include "gemm/check.h"
#include "reorder/header.h"
#include "reorder/lut_layout.h"

#include <narrowblas/lut.h>

nbl_status nbl_reorder_size_lut(size_t k, size_t n, nbl_type type, size_t *size)
{
    size_t payload;
    NBL_TRY(nbl_lut_payload_size(&(const nbl_weights){.type = type, .k = k, .n = n}, &payload));
    return nbl_buffer_size(payload, size);
}

nbl_status nbl_reorder_lut(nbl_order order, nbl_trans trans, size_t k, size_t n, const void *b,
                           nbl_type type, size_t ldb, void *buffer, size_t size,
                           nbl_weights *weights)
{
    nbl_weights stored = {.family = NBL_FAMILY_LUT, .type = type, .k = k, .n = n};
    nbl_matrix source;
    size_t payload;
    NBL_TRY(nbl_check_settings());
    NBL_TRY(nbl_lut_payload_size(&stored, &payload));
    NBL_TRY(nbl_check_matrix(order, trans, k, n, b, type, ldb, &source));
    NBL_TRY(nbl_check_buffer(buffer, size, payload));
    if (type == NBL_F32 && !nbl_matrix_is_finite(source, type, k, n))
        return NBL_ERR_VALUE;

    nbl_lut_pack(&stored, source, (char *)buffer + NBL_HEADER_SIZE);
    nbl_write_header(buffer, &stored, payload);
    return weights ? nbl_open_lut(buffer, size, weights) : NBL_OK;
}

/* The header's bounds on the sums are taken on trust. If they are false the sums wrap, which is
 * wrong but safe. */
nbl_status nbl_open_lut(const void *buffer, size_t size, nbl_weights *weights)
{
    nbl_weights stored;
    size_t payload, expected;
    if (!weights)
        return NBL_ERR_NULL;
    NBL_TRY(nbl_read_header(buffer, size, NBL_FAMILY_LUT, &stored, &payload));
    if (nbl_lut_payload_size(&stored, &expected) != NBL_OK || payload != expected ||
        !nbl_lut_is_plausible(&stored))
        return NBL_ERR_DAMAGED;
    *weights = stored;
    return NBL_OK;
}
