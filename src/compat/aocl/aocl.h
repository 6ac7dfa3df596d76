/* The translator from AOCL's arguments to the library's own. Functions that can refuse return
 * the reason, or NULL. */
#ifndef NBL_AOCL_H
#define NBL_AOCL_H

#include "gemm/int8/int8_gemm.h"
#include "gemm/s4/s4_gemm.h"

#include <narrowblas-aocl.h>
#include <narrowblas/epilogue.h>

typedef struct nbl_aocl_call nbl_aocl_call;

typedef union nbl_aocl_problem {
    nbl_job job;
    nbl_int8_problem int8;
    nbl_s4_problem s4;
} nbl_aocl_problem;

/* Plans a call whose flags, sizes and pointers are checked. */
typedef const char *nbl_aocl_planner(const nbl_aocl_call *call, const nbl_epilogue *epilogue,
                                     nbl_aocl_problem *problem);

/* What a GEMM symbol stands for. */
typedef struct nbl_aocl_form {
    const char *name;
    nbl_type a_type, c_type;
    nbl_aocl_planner *plan;
} nbl_aocl_form;

struct nbl_aocl_call {
    nbl_aocl_form form;
    char order, transa, transb, format_a, format_b;
    dim_t m, n, k, lda, ldb, ldc;
    double alpha, beta;
    const void *a;
    const int8_t *b;
    void *c;
    const aocl_post_op *post_ops;
};

typedef struct nbl_aocl_batch {
    nbl_aocl_form form;
    const char *order, *transa, *transb, *format_a, *format_b;
    const dim_t *m, *n, *k, *lda, *ldb, *ldc;
    const void *alpha, *beta; /* int32_t for an integer A, otherwise float */
    const void *a, *b, *c;    /* arrays of pointers */
    aocl_post_op *const *post_ops;
    const dim_t *group_size;
    dim_t group_count;
} nbl_aocl_batch;

void nbl_aocl_gemm(const nbl_aocl_call *call);
void nbl_aocl_batch_gemm(const nbl_aocl_batch *batch);

nbl_aocl_planner nbl_aocl_int8, nbl_aocl_sym_quant, nbl_aocl_bf16s4;

/* `bytes` if these can be reordered into that many; otherwise 0, after saying why not. */
siz_t nbl_aocl_size(const char *function, char mat_type, dim_t k, dim_t n, size_t bytes);

/* Whether a plain B and a buffer of a valid size can be converted to each other; says why not. */
bool nbl_aocl_can_convert(const char *function, char order, char trans, const int8_t *b,
                          const int8_t *reordered, dim_t k, dim_t n, dim_t ldb, nbl_matrix *matrix);

/* SCALE takes two of our operations. */
enum { NBL_AOCL_MAX_OPS = 2 * AOCL_MAX_POST_OPS };

/* Fills `ops`, and points the epilogue at them. */
const char *nbl_aocl_epilogue(const nbl_aocl_call *call, nbl_op *ops, nbl_epilogue *epilogue);

/* Prints the reason, if there is one, and returns whether there was. */
bool nbl_aocl_refuse(const char *function, const char *reason);

/* The threads that this call may use. Also reports, once, a setting that has to be ignored. */
size_t nbl_aocl_threads(void);

/* Flags come in either case. */
NBL_INLINE bool nbl_aocl_is(char flag, char lower)
{
    return flag == lower || flag == lower - 'a' + 'A';
}

/* An unknown flag becomes an unknown value. */
NBL_INLINE nbl_order nbl_aocl_order(char flag)
{
    return nbl_aocl_is(flag, 'r') ? NBL_ROW_MAJOR : nbl_aocl_is(flag, 'c') ? NBL_COL_MAJOR : 0;
}

NBL_INLINE nbl_trans nbl_aocl_trans(char flag)
{
    return nbl_aocl_is(flag, 'n') ? NBL_NO_TRANS : nbl_aocl_is(flag, 't') ? NBL_TRANS : 0;
}

/* The same call in the library's own terms, but for its weights. */
NBL_INLINE nbl_call nbl_aocl_translate(const nbl_aocl_call *call, const nbl_epilogue *epilogue)
{
    return (nbl_call){.order = nbl_aocl_order(call->order),
                      .transa = nbl_aocl_trans(call->transa),
                      .m = (size_t)call->m,
                      .n = (size_t)call->n,
                      .k = (size_t)call->k,
                      .alpha = call->alpha,
                      .beta = call->beta,
                      .a = call->a,
                      .a_type = call->form.a_type,
                      .lda = (size_t)call->lda,
                      .c = call->c,
                      .ldc = (size_t)call->ldc,
                      .epilogue = epilogue};
}

NBL_INLINE const char *nbl_aocl_reason(nbl_status status)
{
    return status == NBL_OK ? NULL : nbl_status_message(status);
}

#endif
