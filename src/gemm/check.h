/* Argument checks that all families share. Each turns the caller's arguments into a form that
 * later code can trust, and writes nothing of the caller's. */
#ifndef NBL_CHECK_H
#define NBL_CHECK_H

#include "micro/epilogue/epilogue_kernels.h"

/* op(X), rows x columns, of any type. */
nbl_status nbl_check_matrix(nbl_order order, nbl_trans trans, size_t rows, size_t columns,
                            const void *data, nbl_type type, size_t ld, nbl_matrix *matrix);

/* An operand that covers rows x columns, or none. */
nbl_status nbl_check_operand(const nbl_operand *x, size_t rows, size_t columns);

nbl_status nbl_check_weights(const nbl_weights *weights, nbl_family family, size_t k, size_t n);

/* NBL_ISA and NBL_NUM_THREADS. Every public call that picks a kernel starts with this. */
nbl_status nbl_check_settings(void);

/* C and its epilogue, for sums of type NBL_S32 or NBL_F32. */
nbl_status nbl_check_output(nbl_order order, size_t m, size_t n, nbl_type sums, double alpha,
                            double beta, void *c, size_t ldc, const nbl_epilogue *epilogue,
                            nbl_output *output);

#endif
