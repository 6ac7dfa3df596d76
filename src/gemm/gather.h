/* Copies chosen rows of A, with their scales and zero points, so that they follow one another.
 * Families then need know nothing of row indices. */
#ifndef NBL_GATHER_H
#define NBL_GATHER_H

#include "gemm/check.h"

/* Checks the indices, and that A and its scales can have that many rows. */
nbl_status nbl_check_gather(const nbl_call *call, nbl_rows rows);

/* The bytes that the copy takes: 0 for rows that follow one another already. */
size_t nbl_gather_size(const nbl_call *call, const int32_t *rows);

/* Points the call at its m rows, copying them to `memory` if need be. Its new quantisation, if it
 * has one, is kept in `quantisation`. */
void nbl_gather(nbl_call *call, const int32_t *rows, nbl_quantisation *quantisation, char *memory,
                size_t threads);

#endif
