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

exact_sum int8_dot(matrix a, matrix b, size_t i, size_t j, size_t top, size_t bottom,
                   int64_t a_zero, int64_t b_zero)
{
    const nbl_operand x = as_operand(a), y = as_operand(b);
    exact_sum sum = 0;
    for (size_t p = top; p < bottom; p++) {
        const uint8_t byte = ((const uint8_t *)a.data)[i * x.row_stride + p * x.column_stride];
        const int value = a.type == NBL_S8 ? (int8_t)byte : byte;
        const int weight = ((const int8_t *)b.data)[p * y.row_stride + j * y.column_stride];
        sum += (exact_sum)(value - a_zero) * (weight - b_zero);
    }
    return sum;
}

void imitate_activations(matrix a)
{
    static const int spreads[] = {0, 3, 10, 10, 25, 50, 80, 400};
    const int lowest = a.type == NBL_S8 ? INT8_MIN : 0;
    const size_t change = random_in(0, 2 * a.columns), outliers = random_in(8, 500);
    int centre = 0, spread[2] = {0};
    for (size_t i = 0; i < a.rows; i++) {
        if (i == 0 || random_in(0, 7) == 0) {
            centre = lowest + (int[]){128, 128, 0, (int)random_in(0, 255)}[random_in(0, 3)];
            for (size_t side = 0; side < 2; side++)
                spread[side] = spreads[random_in(0, NBL_COUNT(spreads) - 1)];
        }
        for (size_t p = 0; p < a.columns; p++) {
            const float size = random_in(0, outliers) ? (float)spread[p > change] : 400;
            put(a, i, p, centre + (int)(size * random_f32() * random_f32())); /* which saturates */
        }
    }
}
