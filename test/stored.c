/* The buffers in test/buffers were written on x86-64 by the release that brought in their format.
 * Every later release must get the same products from them, on every CPU. */
#include "matrix.h"
#include "micro/int8.h"

/* They are linked in, since an emulated machine has no files. */
#define EMBED(name)                                                                                \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" STORED "/" #name ".nbl\"\n" #name        \
            "_end:\n.popsection");                                                                 \
    extern const char(name)[] __attribute__((visibility("hidden"))),                               \
        name##_end[] __attribute__((visibility("hidden")))

EMBED(v1_int8);
EMBED(v1_xnor);
EMBED(v1_lut_s8);
EMBED(v1_lut_s16);
EMBED(v1_codebook);
EMBED(v1_sparse_f32);
EMBED(v1_sparse_s16);

enum { K = 70, N = 83, GROUP = 32, GROUPS = 3, ROOM = 1 << 16 };

static const float levels[] = {-7, -3, -1, 0, 2, 5};

static uint32_t hash(size_t p, size_t j) { return (uint32_t)(p * 131 + j + 1) * 2654435761U >> 16; }

static double scale_at(size_t g, size_t j) { return 1 + hash(g, j) % 4; }

/* What was given to the reorder. */
static double source_at(nbl_family family, nbl_type type, size_t p, size_t j)
{
    if (family == NBL_FAMILY_XNOR || family == NBL_FAMILY_CODEBOOK)
        return hash(p, j) % (family == NBL_FAMILY_XNOR ? 2 : NBL_COUNT(levels));
    if (family == NBL_FAMILY_SPARSE && hash(p / 4, j / 4) % 5)
        return 0;
    return type == NBL_S8 ? (int8_t)hash(p, j) : (int16_t)hash(p, j);
}

static double product_at(nbl_family family, nbl_type type, matrix a, size_t i, size_t j)
{
    double sum = 0;
    for (size_t p = 0; p < K; p++) {
        const double x = get(a, i, p), b = source_at(family, type, p, j);
        sum += family == NBL_FAMILY_XNOR       ? (x == b ? 1 : -1)
               : family == NBL_FAMILY_CODEBOOK ? x * levels[(size_t)b] * scale_at(p / GROUP, j)
                                               : x * b;
    }
    return sum;
}

typedef struct sample {
    const char *start, *end;
    nbl_family family;
    nbl_type a_type, b_type, c_type;
    nbl_status (*open)(const void *, size_t, nbl_weights *);
} sample;

static const sample samples[] = {
    {v1_int8, v1_int8_end, NBL_FAMILY_INT8, NBL_S8, NBL_S8, NBL_S32, nbl_open_s8},
    {v1_xnor, v1_xnor_end, NBL_FAMILY_XNOR, NBL_BITS, NBL_BITS, NBL_S32, nbl_open_xnor},
    {v1_lut_s8, v1_lut_s8_end, NBL_FAMILY_LUT, NBL_BITS, NBL_S8, NBL_S32, nbl_open_lut},
    {v1_lut_s16, v1_lut_s16_end, NBL_FAMILY_LUT, NBL_BITS, NBL_S16, NBL_S32, nbl_open_lut},
    {v1_codebook, v1_codebook_end, NBL_FAMILY_CODEBOOK, NBL_F32, NBL_U8, NBL_F32,
     nbl_open_codebook},
    {v1_sparse_f32, v1_sparse_f32_end, NBL_FAMILY_SPARSE, NBL_F32, NBL_F32, NBL_F32,
     nbl_open_sparse},
    {v1_sparse_s16, v1_sparse_s16_end, NBL_FAMILY_SPARSE, NBL_S16, NBL_S16, NBL_S32,
     nbl_open_sparse}};

static nbl_status reorder(const sample *s, void *buffer)
{
    const nbl_order order = NBL_ROW_MAJOR;
    const nbl_trans trans = NBL_NO_TRANS;
    const matrix b = tight_matrix(s->b_type, K, N), scales = tight_matrix(NBL_F16, GROUPS, N);
    for (size_t j = 0; j < N; j++)
        for (size_t p = 0; p < K; p++) {
            put(b, p, j, source_at(s->family, s->b_type, p, j));
            put(scales, p / GROUP, j, scale_at(p / GROUP, j));
        }
    const nbl_codebook codebook = {3, levels, NBL_COUNT(levels), GROUP, as_operand(scales), {0}};
    switch (s->family) {
    case NBL_FAMILY_INT8:
        return nbl_reorder_s8(order, trans, K, N, b.data, b.ld, buffer, ROOM, NULL);
    case NBL_FAMILY_XNOR:
        return nbl_reorder_xnor(order, trans, K, N, b.data, b.ld, buffer, ROOM, NULL);
    case NBL_FAMILY_LUT:
        return nbl_reorder_lut(order, trans, K, N, b.data, b.type, b.ld, buffer, ROOM, NULL);
    case NBL_FAMILY_CODEBOOK:
        return nbl_reorder_codebook(order, trans, K, N, b.data, b.ld, &codebook, buffer, ROOM,
                                    NULL);
    default:
        return nbl_reorder_sparse(order, trans, K, N, b.data, b.type, b.ld, NULL, buffer, ROOM,
                                  NULL);
    }
}

static nbl_status multiply(matrix a, const nbl_weights *b, matrix c)
{
    const nbl_order order = NBL_ROW_MAJOR;
    const nbl_trans trans = NBL_NO_TRANS;
    const size_t m = a.rows;
    switch (b->family) {
    case NBL_FAMILY_INT8:
        return nbl_gemm_s8s8s32(order, trans, m, N, K, 1, a.data, a.ld, b, 0, c.data, N, NULL,
                                NULL);
    case NBL_FAMILY_XNOR:
        return nbl_gemm_xnor(order, trans, m, N, K, a.data, a.ld, b, c.data, N, NULL);
    case NBL_FAMILY_LUT:
        return nbl_gemm_lut(order, trans, m, N, K, NBL_LUT_ZERO_ONE, 1, a.data, a.ld, 0, b, c.data,
                            N, NULL);
    case NBL_FAMILY_CODEBOOK:
        return nbl_gemm_codebook(order, trans, m, N, K, 1, a.data, a.type, a.ld, b, 0, c.data, N,
                                 NULL);
    default:
        return b->type == NBL_F32 ? nbl_gemm_sparse_f32(order, trans, m, N, K, 1, a.data, a.ld, b,
                                                        0, c.data, N, NULL)
                                  : nbl_gemm_sparse_s16(order, trans, m, N, K, a.data, a.ld, b,
                                                        c.data, N, NULL, NULL);
    }
}

TEST(released_buffers_give_the_same_products)
{
    for (const sample *s = samples; s < samples + NBL_COUNT(samples); s++) {
        const size_t size = (size_t)(s->end - s->start);
        nbl_weights b;
        assert_ok(s->open(guarded_copy(s->start, size), size, &b));
        assert_true(b.k == K && b.n == N);
        for (size_t m = 1; m < 20; m += 16) {
            const matrix a = tight_matrix(s->a_type, m, K), c = tight_matrix(s->c_type, m, N);
            /* Small whole numbers, so that float sums are exact too. */
            for (size_t at = 0; a.type != NBL_BITS && at < m * K; at++)
                put(a, at / K, at % K, (double)random_in(0, 6) - 3);
            assert_ok(multiply(a, &b, c));
            for (size_t at = 0; at < m * N; at++)
                assert_true(get(c, at / N, at % N) ==
                            product_at(s->family, s->b_type, a, at / N, at % N));
        }
    }
}

/* So a buffer from any CPU works on x86-64, as well as the other way round. */
TEST(every_cpu_writes_the_same_bytes)
{
    for (const sample *s = samples; s < samples + NBL_COUNT(samples); s++) {
        void *const buffer = guarded(ROOM);
        assert_ok(reorder(s, buffer));
        assert_memory_equal(buffer, s->start, (size_t)(s->end - s->start));
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest stored[] = {CASE(released_buffers_give_the_same_products),
                                        CASE(every_cpu_writes_the_same_bytes)};
    start_tests(argc, argv);
    RUN_PER_KERNEL(nbl_int8_kernels, stored);
    return finish_tests();
}
