/* The int8 calls on test matrices, and their oracle. */
#include "int8_test.h"

nbl_weights int8_weights(matrix b, bool reordered)
{
    nbl_weights weights;
    size_t size;
    if (!reordered) {
        assert_ok(nbl_wrap_s8(b.order, b.trans, b.rows, b.columns, b.data, b.ld, &weights));
        return weights;
    }
    assert_ok(nbl_reorder_size_s8(b.rows, b.columns, &size));
    void *const buffer = guarded(size);
    assert_ok(
        nbl_reorder_s8(b.order, b.trans, b.rows, b.columns, b.data, b.ld, buffer, size, &weights));
    seal(buffer);
    return weights;
}

nbl_status int8_gemm(int32_t alpha, matrix a, const nbl_weights *b, int32_t beta, matrix c,
                     const nbl_quantisation *quantisation, const nbl_epilogue *epilogue)
{
    return a.type == NBL_S8
               ? nbl_gemm_s8s8s32(c.order, a.trans, c.rows, c.columns, a.columns, alpha, a.data,
                                  a.ld, b, beta, c.data, c.ld, quantisation, epilogue)
               : nbl_gemm_u8s8s32(c.order, a.trans, c.rows, c.columns, a.columns, alpha, a.data,
                                  a.ld, b, beta, c.data, c.ld, quantisation, epilogue);
}

int64_t int8_dot(matrix a, matrix b, size_t i, size_t j, size_t top, size_t bottom, int64_t a_zero,
                 int64_t b_zero)
{
    const nbl_operand x = as_operand(a), y = as_operand(b);
    uint64_t sum = 0;
    for (size_t p = top; p < bottom; p++) {
        const uint8_t byte = ((const uint8_t *)a.data)[i * x.row_stride + p * x.column_stride];
        sum +=
            (uint64_t)((a.type == NBL_S8 ? (int8_t)byte : byte) - a_zero) *
            (uint64_t)(((const int8_t *)b.data)[p * y.row_stride + j * y.column_stride] - b_zero);
    }
    return (int32_t)sum;
}
