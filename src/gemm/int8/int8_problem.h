/* A checked int8 call, as the planner hands it to the macro-kernels. */
#ifndef NBL_INT8_PROBLEM_H
#define NBL_INT8_PROBLEM_H

#include "gemm/job.h"
#include "micro/cpu/tuning.h"
#include "micro/int8/int8_kernels.h"

#include <narrowblas/int8.h>

/* The sum of this many products of bytes cannot wrap: 255 * 128 * 65536 < 2^31. */
enum { NBL_INT8_SPAN = 1 << 16 };

typedef struct nbl_int8_problem {
    nbl_job job;
    const nbl_int8_tuning *tuned;
    const nbl_int8_kernel *kernel;
    const nbl_int8_runs *runs;              /* the kernel's, if the shape can repay them */
    const nbl_epilogue_kernel *elementwise; /* if there are zero points or scales */
    nbl_matrix a;
    nbl_type a_type;
    nbl_matrix plain_b; /* used when there is no payload */
    const int8_t *payload;
    size_t first_column; /* of the payload, where the weights are a view of some of its columns */
    nbl_int8_layout layout;        /* its group is 0 unless the stored sums suit this call */
    nbl_quantisation quantisation; /* its group is from 1 to k */
    bool scales;
    uint32_t a_zero;  /* for all of A, if it was taken out of `quantisation` */
    const char *bias; /* an s32 for each column, which the sums start from; or NULL */
} nbl_int8_problem;

NBL_INLINE bool nbl_int8_has_short_groups(const nbl_int8_problem *pr)
{
    return pr->elementwise && pr->quantisation.group <= NBL_INT8_SHORT_GROUP;
}

/* Whether a group's integer sums need room of their own. A lone group is scaled where it lies. */
NBL_INLINE bool nbl_int8_sums_apart(const nbl_int8_problem *pr)
{
    return pr->scales && pr->quantisation.group < pr->layout.k;
}

/* Whether a group is too long for 32 bits, and so is summed one span at a time. */
NBL_INLINE bool nbl_int8_has_spans(const nbl_int8_problem *pr)
{
    return pr->scales && pr->quantisation.group > NBL_INT8_SPAN;
}

/* The routine that multiplies this A where it lies, if there is one. */
NBL_INLINE nbl_int8_routine *nbl_int8_in_place(const nbl_int8_problem *pr)
{
    return pr->a.transposed || pr->layout.k % NBL_INT8_QUAD ? NULL
           : pr->a_type == pr->kernel->a_type               ? pr->kernel->in_place
                                                            : pr->kernel->in_place_flipped;
}

/* A copy of A that serves only one strip costs up to a quarter of the time. */
NBL_INLINE bool nbl_int8_copies_a(const nbl_int8_problem *pr, size_t columns)
{
    return columns > NBL_INT8_STRIP || !nbl_int8_in_place(pr);
}

#endif
