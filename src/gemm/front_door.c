/* nbl_gemm, which takes a product of any family. */
#include "gemm/families.h"
#include "gemm/scheduler.h"

/* A field that the family would ignore is surely a mistake. */
static bool has_foreign_fields(const nbl_product *p)
{
    const nbl_family family = p->b->family;
    return (p->quantisation && family != NBL_FAMILY_INT8) ||
           (p->fixed && (family != NBL_FAMILY_SPARSE || p->b->type == NBL_F32)) ||
           ((p->mode || p->bits || p->plane_stride) && family != NBL_FAMILY_LUT) ||
           !nbl_is_zero(p->reserved, NBL_COUNT(p->reserved));
}

nbl_status nbl_call_of(const nbl_product *p, nbl_call *call, const nbl_method **method)
{
    if (!p || !p->b)
        return NBL_ERR_NULL;
    *method = nbl_method_of(p->b->family, p->q8);
    if (!*method)
        return nbl_method_of(p->b->family, false) ? NBL_ERR_FIELD : NBL_ERR_FAMILY;
    if (has_foreign_fields(p))
        return NBL_ERR_FIELD;
    *call = (nbl_call){.order = p->order ? p->order : NBL_ROW_MAJOR,
                       .transa = p->transa ? p->transa : NBL_NO_TRANS,
                       .m = p->m,
                       .n = p->b->n,
                       .k = p->b->k,
                       .alpha = p->scalars ? p->scalars->alpha : 1,
                       .beta = p->scalars ? p->scalars->beta : 0,
                       .a = p->a,
                       .a_type = p->a_type,
                       .lda = p->lda,
                       .b = p->b,
                       .c = p->c,
                       .ldc = p->ldc,
                       .c_rows = p->c_rows,
                       .epilogue = p->epilogue,
                       .quantisation = p->quantisation,
                       .fixed = p->fixed,
                       .mode = p->mode,
                       .bits = p->bits,
                       .plane_stride = p->plane_stride};
    const bool by_rows = call->order == NBL_ROW_MAJOR;
    if ((p->a_rows.indices && !(by_rows && call->transa == NBL_NO_TRANS)) ||
        (p->c_rows.indices && !by_rows))
        return NBL_ERR_FLAG;
    return NBL_OK;
}

nbl_status nbl_run_call(const nbl_method *method, const nbl_call *call)
{
    nbl_any_problem problem;
    NBL_TRY(nbl_check_settings());
    NBL_TRY(method->plan(call, &problem));
    nbl_run_job(&problem.job, nbl_get_num_threads());
    return NBL_OK;
}

nbl_status nbl_gemm(const nbl_product *product)
{
    nbl_call call;
    const nbl_method *method;
    NBL_TRY(nbl_call_of(product, &call, &method));
    return product->a_rows.indices || product->c_rows.indices ? nbl_gemm_batch(product, 1, NULL)
                                                              : nbl_run_call(method, &call);
}

const char *nbl_kernel_of(const nbl_product *product)
{
    const nbl_method *const method =
        product && product->b ? nbl_method_of(product->b->family, product->q8) : NULL;
    return method ? method->kernel(product->m) : NULL;
}
