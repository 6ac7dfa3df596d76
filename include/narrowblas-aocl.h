/* The integer GEMMs of AOCL-BLAS 5.2's aocl_gemm addon, with its names, types and bytes.
 *
 * This header can be included before or after that of a stock BLIS or OpenBLAS. Calls return no
 * status: one that is refused prints a line on stderr and leaves its output untouched.
 */
#ifndef NARROWBLAS_AOCL_H
#define NARROWBLAS_AOCL_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__) && !defined(_WIN32)
#define NBL_AOCL_API __attribute__((visibility("default")))
#else
#define NBL_AOCL_API
#endif

/* BLIS defines these two alike, and a typedef may be repeated. */
typedef int64_t dim_t;
typedef uint64_t siz_t;

/* OpenBLAS has an unsigned bfloat16, which it leaves out when BFLOAT16 is defined. */
#if !defined(OPENBLAS_CONFIG_H) || defined(BFLOAT16)
typedef int16_t bfloat16;
#endif
#ifndef BFLOAT16
#define BFLOAT16
#endif

#define AOCL_MAX_POST_OPS 8
#define AOCL_MAX_PRE_OPS 1

typedef enum { SUM = 1, ELTWISE, BIAS, SCALE, MATRIX_ADD, MATRIX_MUL } AOCL_POST_OP_TYPE;

typedef enum { RELU, PRELU, GELU_TANH, GELU_ERF, CLIP, SWISH, TANH, SIGMOID } AOCL_ELT_ALGO_TYPE;

typedef enum {
    AOCL_GEMM_F32,
    AOCL_GEMM_BF16,
    AOCL_GEMM_INT8,
    AOCL_GEMM_UINT8,
    AOCL_GEMM_INT4,
    AOCL_GEMM_INT32,
    NULLTYPE
} AOCL_PARAMS_STORAGE_TYPES;

/* For SCALE: v * scale_factor + zero_point. Each length is 1, or n or more. */
typedef struct {
    bool is_power_of_2;
    void *scale_factor;
    void *buff;
    void *zero_point;
    dim_t scale_factor_len;
    dim_t zero_point_len;
    AOCL_PARAMS_STORAGE_TYPES zp_stor_type;
    AOCL_PARAMS_STORAGE_TYPES sf_stor_type;
} aocl_post_op_sum;

/* alpha and beta point to a float if C is f32 or bf16, and otherwise to an int32_t. */
typedef struct {
    void *alpha;
    void *beta;
    AOCL_ELT_ALGO_TYPE algo_type;
} aocl_eltwise_algo;

typedef struct {
    bool is_power_of_2;
    void *scale_factor;
    dim_t scale_factor_len;
    aocl_eltwise_algo algo;
} aocl_post_op_eltwise;

typedef struct {
    void *bias;
    AOCL_PARAMS_STORAGE_TYPES stor_type;
} aocl_post_op_bias;

/* The matrix is stored in the call's order, and multiplied by its f32 scale first. */
typedef struct {
    void *matrix;
    void *scale_factor;
    dim_t scale_factor_len;
    dim_t ldm;
    AOCL_PARAMS_STORAGE_TYPES stor_type;
} aocl_post_op_matrix_add, aocl_post_op_matrix_mul;

typedef struct {
    void *zero_point;
    dim_t zero_point_len;
    AOCL_PARAMS_STORAGE_TYPES zero_point_type;
} aocl_pre_op_zp;

typedef struct {
    void *scale_factor;
    dim_t scale_factor_len;
    AOCL_PARAMS_STORAGE_TYPES scale_factor_type;
} aocl_pre_op_sf;

typedef struct {
    aocl_pre_op_zp *b_zp;
    aocl_pre_op_sf *b_scl;
    dim_t seq_length;
    dim_t group_size;
} aocl_pre_op;

typedef struct {
    dim_t group_size;
    dim_t seq_length;
    aocl_pre_op_sf *a_scl;
    aocl_pre_op_sf *b_scl;
    aocl_pre_op_zp *a_zp;
    aocl_pre_op_zp *b_zp;
} aocl_group_post_op;

/* Each step of seq_vector takes the next entry of its array. */
typedef struct {
    aocl_post_op_sum *sum;
    aocl_post_op_eltwise *eltwise;
    aocl_post_op_bias *bias;
    aocl_post_op_matrix_add *matrix_add;
    aocl_post_op_matrix_mul *matrix_mul;
    dim_t seq_length;
    AOCL_POST_OP_TYPE *seq_vector;
    aocl_pre_op *pre_ops;
    aocl_group_post_op *post_op_grp;
    dim_t num_eltwise;
} aocl_post_op;

typedef struct {
    dim_t group_size;
} AOCL_SYMM_STAT_QUANT;

/* A suffix spells the types of A, B, the sums and, after the o, C. The macros give each kind of
 * function's signature once. */

#define NBL_AOCL_SIZE(suffix)                                                                      \
    NBL_AOCL_API siz_t aocl_get_reorder_buf_size_##suffix(char order, char trans, char mat_type,   \
                                                          dim_t k, dim_t n)

#define NBL_AOCL_REORDER(suffix)                                                                   \
    NBL_AOCL_API void aocl_reorder_##suffix(char order, char trans, char mat_type,                 \
                                            const int8_t *b, int8_t *reordered, dim_t k, dim_t n,  \
                                            dim_t ldb)

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types */
#define NBL_AOCL_GEMM(suffix, A, C, S)                                                             \
    NBL_AOCL_API void aocl_gemm_##suffix(                                                          \
        char order, char transa, char transb, dim_t m, dim_t n, dim_t k, S alpha, const A *a,      \
        dim_t lda, char mem_format_a, const int8_t *b, dim_t ldb, char mem_format_b, S beta, C *c, \
        dim_t ldc, aocl_post_op *post_ops)

/* a, b and c have an entry for each problem; the other arrays have one for each group. */
#define NBL_AOCL_BATCH(suffix, A, C, S)                                                            \
    NBL_AOCL_API void aocl_batch_gemm_##suffix(                                                    \
        const char *order, const char *transa, const char *transb, const dim_t *m, const dim_t *n, \
        const dim_t *k, const S *alpha, const A **a, const dim_t *lda, const int8_t **b,           \
        const dim_t *ldb, const S *beta, C **c, const dim_t *ldc, dim_t group_count,               \
        const dim_t *group_size, const char *mem_format_a, const char *mem_format_b,               \
        aocl_post_op **post_ops)
/* NOLINTEND(bugprone-macro-parentheses) */

NBL_AOCL_SIZE(s8s8s32os32);
NBL_AOCL_SIZE(u8s8s32os32);
NBL_AOCL_SIZE(u8s4s32os32);
NBL_AOCL_SIZE(bf16s4f32of32);
NBL_AOCL_API siz_t aocl_get_reorder_buf_size_s8s8s32os32_sym_quant(char order, char trans,
                                                                   char mat_type, dim_t k, dim_t n,
                                                                   AOCL_SYMM_STAT_QUANT *quant);

NBL_AOCL_REORDER(s8s8s32os32);
NBL_AOCL_REORDER(u8s8s32os32);
NBL_AOCL_REORDER(u8s4s32os32);   /* gives a u8s8 buffer */
NBL_AOCL_REORDER(bf16s4f32of32); /* AOCL's size, but not its bytes */
NBL_AOCL_API void aocl_reorder_s8s8s32os32_sym_quant(char order, char trans, char mat_type,
                                                     const int8_t *b, int8_t *reordered, dim_t k,
                                                     dim_t n, dim_t ldb,
                                                     AOCL_SYMM_STAT_QUANT *quant);

NBL_AOCL_API void aocl_unreorder_s8s8s32os32_reference(char order, char mat_type,
                                                       const int8_t *reordered, int8_t *b, dim_t k,
                                                       dim_t n, dim_t ldb);

NBL_AOCL_GEMM(s8s8s32os32, int8_t, int32_t, int32_t);
NBL_AOCL_GEMM(s8s8s32os8, int8_t, int8_t, int32_t);
NBL_AOCL_GEMM(s8s8s32ou8, int8_t, uint8_t, int32_t);
NBL_AOCL_GEMM(s8s8s32of32, int8_t, float, int32_t);
NBL_AOCL_GEMM(s8s8s32obf16, int8_t, bfloat16, int32_t);
NBL_AOCL_GEMM(u8s8s32os32, uint8_t, int32_t, int32_t);
NBL_AOCL_GEMM(u8s8s32os8, uint8_t, int8_t, int32_t);
NBL_AOCL_GEMM(u8s8s32ou8, uint8_t, uint8_t, int32_t);
NBL_AOCL_GEMM(u8s8s32of32, uint8_t, float, int32_t);
NBL_AOCL_GEMM(u8s8s32obf16, uint8_t, bfloat16, int32_t);
NBL_AOCL_GEMM(s8s8s32of32_sym_quant, int8_t, float, int32_t);
NBL_AOCL_GEMM(s8s8s32obf16_sym_quant, int8_t, bfloat16, int32_t);
NBL_AOCL_GEMM(bf16s4f32of32, bfloat16, float, float);
NBL_AOCL_GEMM(bf16s4f32obf16, bfloat16, bfloat16, float);

NBL_AOCL_BATCH(s8s8s32os32, int8_t, int32_t, int32_t);
NBL_AOCL_BATCH(s8s8s32os8, int8_t, int8_t, int32_t);
NBL_AOCL_BATCH(s8s8s32ou8, int8_t, uint8_t, int32_t);
NBL_AOCL_BATCH(s8s8s32of32, int8_t, float, int32_t);
NBL_AOCL_BATCH(s8s8s32obf16, int8_t, bfloat16, int32_t);
NBL_AOCL_BATCH(u8s8s32os32, uint8_t, int32_t, int32_t);
NBL_AOCL_BATCH(u8s8s32os8, uint8_t, int8_t, int32_t);
NBL_AOCL_BATCH(u8s8s32ou8, uint8_t, uint8_t, int32_t);
NBL_AOCL_BATCH(u8s8s32of32, uint8_t, float, int32_t);
NBL_AOCL_BATCH(u8s8s32obf16, uint8_t, bfloat16, int32_t);
NBL_AOCL_BATCH(bf16s4f32of32, bfloat16, float, float);
NBL_AOCL_BATCH(bf16s4f32obf16, bfloat16, bfloat16, float);

#ifdef __cplusplus
}
#endif

#endif
