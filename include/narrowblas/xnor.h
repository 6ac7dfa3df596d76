/* The XNOR family: exact products and convolutions of +1 and -1, held as one bit each.
 *
 * Matrices of bits are NBL_BITS: lowest bit first, each stored row or column starting a byte, with
 * leading dimensions in bytes. Bits that pad a line are ignored when read, and cleared when
 * written.
 */
#ifndef NARROWBLAS_XNOR_H
#define NARROWBLAS_XNOR_H

#include <narrowblas/epilogue.h>

#ifdef __cplusplus
extern "C" {
#endif

NBL_API nbl_status nbl_reorder_size_xnor(size_t k, size_t n, size_t *size);

/* Reorders op(B), k x n bits, into a buffer that can be stored and used on any CPU.
 * `weights` receives the view of it, and may be NULL. */
NBL_API nbl_status nbl_reorder_xnor(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                    const void *b, size_t ldb, void *buffer, size_t size,
                                    nbl_weights *weights);

/* Checks a stored buffer. After this no multiply can read outside it. */
NBL_API nbl_status nbl_open_xnor(const void *buffer, size_t size, nbl_weights *weights);

/* C = epilogue(op(A) B): each sum is the count of equal bits less the count of unequal ones.
 * `order` applies to A and C; `epilogue` may be NULL, and C is then s32. */
NBL_API nbl_status nbl_gemm_xnor(nbl_order order, nbl_trans transa, size_t m, size_t n, size_t k,
                                 const void *a, size_t lda, const nbl_weights *b, void *c,
                                 size_t ldc, const nbl_epilogue *epilogue);

/* The name of the kernel that a product with m rows, or output pixels, and many columns runs on. */
NBL_API const char *nbl_kernel_xnor(size_t m);

/* What a set bit stands for. Under either rule a zero or a NaN becomes a clear bit. */
typedef enum nbl_bit_rule {
    NBL_SET_IF_POSITIVE = 1, /* x > 0 sets it, and it means +1: darknet's rule */
    NBL_SET_IF_NEGATIVE      /* x < 0 sets it, and it means -1: larq's */
} nbl_bit_rule;

/* Packs each row of f32, f16, bf16 or s8 values into a row of bits. */
NBL_API nbl_status nbl_pack_bits(nbl_bit_rule rule, size_t rows, size_t columns, const void *values,
                                 nbl_type type, size_t ld_values, void *bits, size_t ld_bits);

/* The reverse, to +1 and -1 as f32 or s8. */
NBL_API nbl_status nbl_unpack_bits(nbl_bit_rule rule, size_t rows, size_t columns, const void *bits,
                                   size_t ld_bits, void *values, nbl_type type, size_t ld_values);

/* Writes the columns x rows transpose of a rows x columns matrix of bits. */
NBL_API nbl_status nbl_transpose_bits(size_t rows, size_t columns, const void *from, size_t ld_from,
                                      void *to, size_t ld_to);

/* An image is a matrix of pixels by channels, and the images of a batch follow one another.
 * The leading dimension is the step from one channel's plane, or from one pixel, to the next. */
typedef enum nbl_layout { NBL_NCHW = 1, NBL_NHWC } nbl_layout;

/* How a filter moves along one axis of an image. */
typedef struct nbl_axis {
    size_t size;                     /* of the input */
    size_t filter, stride, dilation; /* each at least 1 */
    size_t before, after;            /* padding */
} nbl_axis;

typedef struct nbl_geometry {
    size_t batch, channels;
    nbl_axis y, x;
} nbl_geometry;

/* Each is (before + size + after - (filter - 1) * dilation - 1) / stride + 1. */
NBL_API nbl_status nbl_output_size(const nbl_geometry *geometry, size_t *height, size_t *width);

/* Packs n contiguous filters of `channels` by `taps` (height times width) values. Each becomes a
 * row of bits, in the order that nbl_conv_xnor takes. `means` may be NULL, or receives each
 * filter's mean magnitude. */
NBL_API nbl_status nbl_binarise_filters(nbl_bit_rule rule, nbl_layout layout, size_t n,
                                        size_t channels, size_t taps, const float *filters,
                                        void *bits, size_t ld_bits, float *means);

/* Convolves the images A, of f32, s8 or bits, with n filters. Along k the weights go by filter row,
 * then filter column, then channel. `rule` is that of the weights and of A, and `border` is the
 * value of the padding: -1, 0 or +1.
 *
 * To the epilogue, a row is an output pixel and a column is a filter. An operand that varies by row
 * covers the batch: its images are max(pixels * row_stride, n * column_stride) elements apart. */
NBL_API nbl_status nbl_conv_xnor(const nbl_geometry *geometry, nbl_bit_rule rule, int border,
                                 size_t n, nbl_layout a_layout, const void *a, nbl_type a_type,
                                 size_t lda, const nbl_weights *b, nbl_layout c_layout, void *c,
                                 size_t ldc, const nbl_epilogue *epilogue);

/* The largest value in each window of NHWC bits. The padding counts as -1. */
NBL_API nbl_status nbl_max_pool_bits(const nbl_geometry *geometry, nbl_bit_rule rule,
                                     const void *from, size_t ld_from, void *to, size_t ld_to);

#ifdef __cplusplus
}
#endif

#endif
