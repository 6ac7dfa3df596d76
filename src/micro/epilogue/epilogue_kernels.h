/* The elementwise kernels that all families share. They know no family. */
#ifndef NBL_MICRO_EPILOGUE_H
#define NBL_MICRO_EPILOGUE_H

#include "micro/cpu/cpu.h"

#include <narrowblas/epilogue.h>

/* Where a product goes, and what is done to it on the way: checked arguments, ready to use. */
typedef struct nbl_output {
    char *c;
    size_t stride;      /* bytes between the rows of C, or between its columns if transposed */
    bool transposed;    /* C is column-major */
    nbl_type sums;      /* NBL_S32, or a float type */
    double alpha, beta; /* whole numbers if the sums are, and a double holds either kind */
    nbl_epilogue epilogue;
    const int32_t *rows; /* the row of C for each row of the product, or NULL; for the driver */
} nbl_output;

NBL_INLINE bool nbl_is_integer_op(const nbl_op *op)
{
    return op->kind == NBL_OP_ADD_S32 || op->kind == NBL_OP_SCALE_S32;
}

/* An operand with its rows and columns exchanged. */
NBL_INLINE nbl_operand nbl_swap_operand(nbl_operand x)
{
    return nbl_strided(x.data, x.type, x.column_stride, x.row_stride);
}

typedef struct nbl_epilogue_kernel {
    nbl_kernel kernel;

    /* Turns the sums for `part` of C, row-major with `stride` bytes between rows, into C.
     * Transposed sums must be 32 bits wide. Bits of C start at a multiple of 8. */
    void (*finish)(const nbl_output *output, nbl_rect part, const void *sums, size_t stride);

    /* Converts `count` elements, as a store does. One of the types is NBL_F32 or NBL_S32. */
    void (*convert)(const void *from, nbl_type from_type, void *to, nbl_type to_type, size_t count);

    /* Reads `count` values of a row of x as NBL_F32 or NBL_S32. */
    void (*gather)(const nbl_operand *x, size_t row, size_t column, size_t count, void *to,
                   nbl_type type);

    /* Widens [*low, *high] to take in `count` floats. False if one is not finite. */
    bool (*range)(const void *from, nbl_type type, size_t count, float *low, float *high);

    /* Splits rows of `count` bytes, saturated to `bits` bits, into that many planes of bits. */
    void (*split_planes)(size_t rows, size_t count, const uint8_t *values, size_t stride,
                         unsigned bits, char *planes, size_t row_stride, size_t plane_stride);
} nbl_epilogue_kernel;

extern const nbl_epilogue_kernel nbl_epilogue_portable, nbl_epilogue_avx2, nbl_epilogue_avx512,
    nbl_epilogue_neon;
extern const nbl_kernel *const nbl_epilogue_kernels[];

NBL_INLINE const nbl_epilogue_kernel *nbl_pick_epilogue(void)
{
    return nbl_pick_kernel(nbl_epilogue_kernels, 0);
}

#endif
