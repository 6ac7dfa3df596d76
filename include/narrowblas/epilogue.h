/* What happens to a product's sums on their way to C, in every family.
 *
 * The sums are converted to f32, the operations run in order, each rounding to f32, and the
 * result is stored. With no operations, integer sums reach an integer C without passing through
 * float. The epilogue gives the same bits on every CPU, but for a NaN's sign and payload.
 *
 * Stores round to nearest, ties to even. Integer types and planes saturate and store NaN as 0;
 * f16 and bf16 overflow to infinity. Planes need a beta of 0, and their padding bits are cleared.
 * Every operation passes NaN on. Tanh and sigmoid are within 3e-7 of the
 * true value, SiLU, swish and the GELUs within 5e-7 |v|.
 */
#ifndef NARROWBLAS_EPILOGUE_H
#define NARROWBLAS_EPILOGUE_H

#include <narrowblas/core.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Values of any type but NBL_BITS. The one for row i and column j is element
 * i * row_stride + j * column_stride, so a stride of 0 repeats. NULL data means "none". */
typedef struct nbl_operand {
    const void *data;
    nbl_type type;
    size_t row_stride, column_stride;
} nbl_operand;

static inline nbl_operand nbl_strided(const void *data, nbl_type type, size_t row_stride,
                                      size_t column_stride)
{
    const nbl_operand operand = {data, type, row_stride, column_stride};
    return operand;
}

static inline nbl_operand nbl_per_tensor(const void *data, nbl_type type)
{
    return nbl_strided(data, type, 0, 0);
}

static inline nbl_operand nbl_per_row(const void *data, nbl_type type)
{
    return nbl_strided(data, type, 1, 0);
}

static inline nbl_operand nbl_per_column(const void *data, nbl_type type)
{
    return nbl_strided(data, type, 0, 1);
}

typedef enum nbl_op_kind {
    NBL_OP_ADD = 1,    /* v + x: a bias, an output zero point or a matrix */
    NBL_OP_MUL,        /* v * x: a scale or a matrix */
    NBL_OP_RELU,       /* max(v, 0) */
    NBL_OP_LEAKY_RELU, /* v if v > 0, otherwise v * alpha */
    NBL_OP_CLIP,       /* min(max(v, alpha), beta) */
    NBL_OP_GELU_TANH,  /* v/2 (1 + tanh(sqrt(2/pi) (v + 0.044715 v^3))) */
    NBL_OP_GELU_ERF,   /* v/2 (1 + erf(v / sqrt(2))) */
    NBL_OP_SWISH,      /* v / (1 + exp(-alpha v)); alpha must not be 0 */
    NBL_OP_TANH,
    NBL_OP_SIGMOID,
    /* These two keep every bit of integer sums, and leave them integers. Either may be the first
     * operation, once, and its x has an integer type and no scale. */
    NBL_OP_ADD_S32,   /* v + x, in wrapping 32-bit integers */
    NBL_OP_SCALE_S32, /* alpha v + beta C + x in f64, rounded once, halves away from 0; saturates */

    NBL_OP_SILU /* v / (1 + exp(-v)) */
} nbl_op_kind;

typedef struct nbl_op {
    nbl_op_kind kind;
    float alpha, beta;
    nbl_operand x;     /* m x n; may be C itself, laid out as C is */
    nbl_operand scale; /* optional: multiplies x first */
} nbl_op;

#define NBL_MAX_OPS 32

/* A NULL epilogue stores the sums as they are: s32 or f32, by family. */
typedef struct nbl_epilogue {
    nbl_type type; /* of C */
    const nbl_op *ops;
    size_t count;
    /* For NBL_BITS: a bit is set when v exceeds its threshold, by default 0. Bits that pad a row
     * or column to a whole byte are cleared, and beta must be 0. With integer sums and no
     * operations the comparison is exact, whatever the threshold's type. */
    nbl_operand threshold;
} nbl_epilogue;

#ifdef __cplusplus
}
#endif

#endif
