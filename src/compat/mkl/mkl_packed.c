#include "compat/mkl/mkl_packed.h"

#include "base/shuffle.h"
#include "gemm/check.h"

#include <narrowblas-mkl.h>

static const char magic[16] = "narrowblas-mkl1";

typedef struct label {
    char magic[sizeof magic];
    int64_t layout, identifier, count, k;
    uint8_t padding; /* bytes between the label and the operand */
} label;

bool nbl_mkl_is_signed(const nbl_mkl_operand *x)
{
    return (x->layout == NBL_ROW_MAJOR) == (x->identifier == NBL_MKL_B_MATRIX);
}

nbl_status nbl_mkl_packed_size(size_t count, size_t k, size_t *size)
{
    NBL_TRY(nbl_reorder_size_s8(k, count, size));
    *size += sizeof(label) + NBL_LINE;
    return NBL_OK;
}

/* It is stored along k, which is how the kernels read it fastest. */
static nbl_status copy_unsigned(const nbl_mkl_operand *x, char *to)
{
    const size_t count = (size_t)x->count, k = (size_t)x->k;
    nbl_matrix from;
    NBL_TRY(nbl_check_matrix(NBL_ROW_MAJOR, (nbl_trans)x->trans, count, k, x->data, NBL_U8,
                             (size_t)x->ld, &from));
    if (from.transposed)
        nbl_transpose(1, k, count, from.data, from.stride, to, k);
    else if (count && k)
        nbl_copy_rows(count, k, from.data, from.stride, to, k);
    return NBL_OK;
}

nbl_status nbl_mkl_pack(const nbl_mkl_operand *x, void *packed)
{
    label own;
    memset(&own, 0, sizeof own);
    memcpy(own.magic, magic, sizeof magic);
    own.layout = x->layout;
    own.identifier = x->identifier;
    own.count = x->count;
    own.k = x->k;
    own.padding = (uint8_t)(-((uintptr_t)packed + sizeof own) % NBL_LINE);

    char *const to = (char *)packed + sizeof own + own.padding;
    size_t size;
    NBL_TRY(nbl_reorder_size_s8((size_t)x->k, (size_t)x->count, &size));
    NBL_TRY(nbl_mkl_is_signed(x)
                ? nbl_reorder_s8(NBL_ROW_MAJOR, (nbl_trans)x->trans, (size_t)x->k, (size_t)x->count,
                                 x->data, (size_t)x->ld, to, size, NULL)
                : copy_unsigned(x, to));
    memcpy(packed, &own, sizeof own);
    return NBL_OK;
}

/* Replaces x by what lies behind its label. */
static const char *open_label(nbl_mkl_operand *x)
{
    label own;
    /* Unlike memcmp, this stops at the first difference, however short a foreign buffer is. */
    if (strncmp(x->data, magic, sizeof magic) != 0)
        return "it was not packed by narrowblas";
    memcpy(&own, x->data, sizeof own);
    if (own.layout != x->layout || own.identifier != x->identifier)
        return "it was packed in the other layout, or as the other operand";
    if (own.count != x->count || own.k != x->k)
        return "it was packed with other sizes";
    if (own.padding >= NBL_LINE)
        return nbl_status_message(NBL_ERR_DAMAGED);
    x->data = (const char *)x->data + sizeof own + own.padding;
    x->trans = NBL_NO_TRANS;
    x->ld = x->k;
    return NULL;
}

static nbl_status view_signed(const nbl_mkl_operand *x, bool packed, nbl_weights *b)
{
    const size_t k = (size_t)x->k, n = (size_t)x->count;
    size_t size;
    if (!packed)
        return nbl_wrap_s8(NBL_ROW_MAJOR, (nbl_trans)x->trans, k, n, x->data, (size_t)x->ld, b);
    NBL_TRY(nbl_reorder_size_s8(k, n, &size));
    NBL_TRY(nbl_open_s8(x->data, size, b));
    return nbl_check_weights(b, NBL_FAMILY_INT8, k, n);
}

const char *nbl_mkl_take_operand(const nbl_mkl_operand *x, nbl_mkl_product *product)
{
    const bool packed = x->trans == NBL_MKL_PACKED;
    nbl_mkl_operand opened = *x;
    const char *const reason = packed ? open_label(&opened) : NULL;
    if (reason)
        return reason;
    if (nbl_mkl_is_signed(x)) {
        const nbl_status status = view_signed(&opened, packed, &product->b);
        return status == NBL_OK ? NULL : nbl_status_message(status);
    }
    product->m = (size_t)opened.count;
    product->a = opened.data;
    product->a_type = NBL_U8;
    product->transa = (nbl_trans)opened.trans;
    product->lda = (size_t)opened.ld;
    return NULL;
}
