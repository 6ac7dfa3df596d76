/* The macro-kernel for short groups, many of which go to the kernel at once. */
#ifndef NBL_INT8_GROUPS_H
#define NBL_INT8_GROUPS_H

#include "gemm/int8/int8_workspace.h"

/* How much of k, from the group that starts at `top`, nbl_int8_sum_groups() can take. May be 0. */
size_t nbl_int8_groups_depth(const nbl_int8_workspace *w, size_t top);

/* Adds the groups of a slice to the block. Returns false, leaving its sums undefined, if a zero
 * point is so large that a scaled sum might have wrapped. */
bool nbl_int8_sum_groups(const nbl_int8_workspace *w, nbl_int8_slice slice);

#endif
