/* The stand-ins for MKL's and oneDNN's GEMMs, against their formulas evaluated naively. */
#include "capture.h"
#include "int8_test.h"

#include <math.h>
#include <narrowblas-mkl.h>
#include <stdio.h>

enum { A = NBL_MKL_A_MATRIX, B = NBL_MKL_B_MATRIX, PACKED = NBL_MKL_PACKED };
enum { PER_J = NBL_MKL_ROW_OFFSET, PER_I = NBL_MKL_COLUMN_OFFSET, FIXED = NBL_MKL_FIXED_OFFSET };
enum { ROWS = NBL_ROW_MAJOR, COLUMNS = NBL_COL_MAJOR, PLAIN = NBL_NO_TRANS };

typedef struct product {
    size_t m, n, k;
    matrix a, b, c;
    int offsetc;
    const int32_t *co;
    float alpha, beta;
    int ao, bo; /* added to A and B */
} product;

static product random_product(size_t round, nbl_order order, nbl_type a_type, nbl_type b_type)
{
    static const float factors[] = {0, 1, -1, 0.5F, 2, 0.37F, -1.5e-3F, 1e6F};
    product p = {.m = random_in(1, round % 8 == 1 ? 70 : 9),
                 .n = random_in(1, round % 8 == 2 ? 150 : 20),
                 .k = random_in(1, round % 8 == 3 ? 3000 : 90),
                 .offsetc = random_in(PER_J, FIXED),
                 .alpha = random_bool() ? 1 : factors[random_in(0, NBL_COUNT(factors) - 1)],
                 .beta = factors[random_in(0, random_bool() ? 1 : NBL_COUNT(factors) - 1)]};
    p.a = random_matrix(a_type, p.m, p.k, order, random_trans());
    p.b = random_matrix(b_type, p.k, p.n, order, random_trans());
    p.c = random_matrix(NBL_S32, p.m, p.n, order, NBL_NO_TRANS);
    const matrix co = tight_matrix(NBL_S32, 1,
                                   p.offsetc == PER_J   ? p.n
                                   : p.offsetc == PER_I ? p.m
                                                        : 1);
    if (round % 3 == 0) { /* as CTranslate2 calls */
        p.alpha = 1;
        p.beta = 0;
    }
    if (round % 5 == 0)
        fill_matrix(co, 0);
    p.co = co.data;
    if (round % 16 == 3) { /* sums far above 2^24, and pairs that would saturate 16 bits */
        fill_matrix(p.a, a_type == NBL_U8 ? 255 : -127);
        fill_matrix(p.b, b_type == NBL_U8 ? 255 : -127);
    }
    return p;
}

static matrix expected_of(const product *p)
{
    const matrix expected = copy_matrix(p->c);
    for (size_t i = 0; i < p->m; i++)
        for (size_t j = 0; j < p->n; j++) {
            double sum = 0;
            for (size_t l = 0; l < p->k; l++)
                sum += (get(p->a, i, l) + p->ao) * (get(p->b, l, j) + p->bo);
            const double v = p->alpha * sum + p->beta * get(p->c, i, j) +
                             p->co[p->offsetc == PER_J   ? j
                                   : p->offsetc == PER_I ? i
                                                         : 0];
            const bool wraps = p->alpha == 1 && (p->beta == 0 || p->beta == 1);
            put(expected, i, j, wraps ? wrapped((int64_t)v) : round(v));
        }
    return expected;
}

static int random_offset(int low) { return random_in(0, 2) ? 0 : low + (int)random_in(0, 255); }

/* Packs with another size for the other operand, and moves the result to another address. */
static const void *packed(int identifier, matrix x, bool wide)
{
    const int m = identifier == A ? x.rows : 1, n = identifier == B ? x.columns : 1,
              k = identifier == A ? x.columns : x.rows;
    const size_t size = wide ? cblas_gemm_s8u8s32_pack_get_size_64(identifier, m, n, k)
                             : cblas_gemm_s8u8s32_pack_get_size(identifier, m, n, k);
    void *const buffer = guarded(size);
    if (wide)
        cblas_gemm_s8u8s32_pack_64(x.order, identifier, x.trans, m, n, k, x.data, x.ld, buffer);
    else
        cblas_gemm_s8u8s32_pack(x.order, identifier, x.trans, m, n, k, x.data, x.ld, buffer);
    const void *const moved = guarded_copy(buffer, size);
    seal(moved);
    return moved;
}

TEST(mkl_follows_its_formula_packed_or_not)
{
    for (size_t round = 0; round < repeats(240); round++) {
        const nbl_order order = random_order();
        product p = random_product(round, order, order == NBL_ROW_MAJOR ? NBL_U8 : NBL_S8,
                                   order == NBL_ROW_MAJOR ? NBL_S8 : NBL_U8);
        p.ao = random_offset(-128);
        p.bo = random_offset(-128);
        force_shares(random_in(1, 3));
        const matrix expected = expected_of(&p);
        const bool pack_a = random_bool(), pack_b = random_bool(), wide = random_bool();
        const void *const a = pack_a ? packed(A, p.a, wide) : p.a.data, *const b =
                                                                            pack_b ? packed(B, p.b,
                                                                                            wide)
                                                                                   : p.b.data;
#define CALL(function)                                                                             \
    function(order, pack_a ? PACKED : p.a.trans, pack_b ? PACKED : p.b.trans, p.offsetc, p.m, p.n, \
             p.k, p.alpha, a, pack_a ? 0 : p.a.ld, p.ao, b, pack_b ? -1 : (int)p.b.ld, p.bo,       \
             p.beta, p.c.data, p.c.ld, p.co)
        if (pack_a || pack_b || random_bool())
            wide ? CALL(cblas_gemm_s8u8s32_compute_64) : CALL(cblas_gemm_s8u8s32_compute);
        else
            wide ? CALL(cblas_gemm_s8u8s32_64) : CALL(cblas_gemm_s8u8s32);
#undef CALL
        assert_matrix(p.c, expected, 0);
        release_memory();
    }
}

TEST(onednn_follows_its_formula)
{
    for (size_t round = 0; round < repeats(160); round++) {
        const bool is_signed = random_bool();
        product p = random_product(round, NBL_ROW_MAJOR, is_signed ? NBL_S8 : NBL_U8, NBL_S8);
        p.ao = -random_offset(is_signed ? -128 : 0);
        p.bo = -random_offset(-128);
        const matrix expected = expected_of(&p);
        const char *const flags = random_bool() ? "NTRCF" : "ntrcf";
#define CALL(function)                                                                             \
    function(flags[p.a.trans - PLAIN], flags[p.b.trans - PLAIN], flags[2 + p.offsetc - PER_J],     \
             p.m, p.n, p.k, p.alpha, p.a.data, p.a.ld, -p.ao, p.b.data, p.b.ld, -p.bo, p.beta,     \
             p.c.data, p.c.ld, p.co)
        assert_int_equal(is_signed ? CALL(dnnl_gemm_s8s8s32) : CALL(dnnl_gemm_u8s8s32), 0);
#undef CALL
        assert_matrix(p.c, expected, 0);
        release_memory();
    }
}

static const uint8_t ones[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
static const int32_t thousand = 1000;

TEST(empty_products_do_what_each_library_does)
{
    const matrix c = tight_matrix(NBL_S32, 2, 2);
    fill_matrix(c, 5);
    capture_stderr();
    cblas_gemm_s8u8s32(ROWS, PLAIN, PLAIN, FIXED, 0, 2, 2, 1, NULL, 2, 0, NULL, 2, 0, 0, NULL, 2,
                       NULL);
    assert_int_equal(dnnl_gemm_u8s8s32('N', 'N', 'F', 2, 2, 0, 1, ones, 1, 0, (const int8_t *)ones,
                                       2, 0, 0, c.data, 2, &thousand),
                     0);
    assert_all(c, 5);
    cblas_gemm_s8u8s32(ROWS, PLAIN, PLAIN, FIXED, 2, 2, 0, 1, NULL, 1, 3, NULL, 2, 4, -0.5F, c.data,
                       2, &thousand);
    assert_string_equal(captured_stderr(), "");
    assert_all(c, -3);
}

TEST(mkl_names_the_bad_parameter)
{
    const matrix c = tight_matrix(NBL_S32, 2, 3);
    fill_matrix(c, 5);
    static const struct {
        int position;
        int64_t value;
    } faults[] = {
        {1, 100}, {2, 113}, {2, PACKED}, {3, 0},  {4, 174}, {5, -1}, {6, (int64_t)1 << 31},
        {7, -1},  {9, 0},   {10, 3},     {12, 0}, {13, 2},  {16, 0}, {17, 2},
        {18, 0}};
    for (size_t i = 0; i < NBL_COUNT(faults); i++) {
        int64_t v[] = {0, ROWS, PLAIN, PLAIN, FIXED, 2, 3,    4, 0,   true,
                       4, 0,    true,  3,     0,     0, true, 3, true};
        v[faults[i].position] = faults[i].value;
        char words[32];
        (void)snprintf(words, sizeof words, "parameter %d:", faults[i].position);
        assert_prints("narrowblas: cblas_gemm_s8u8s32_64: ", words,
                      cblas_gemm_s8u8s32_64(v[1], v[2], v[3], v[4], v[5], v[6], v[7], 1,
                                            v[9] ? ones : NULL, v[10], 0, v[12] ? ones : NULL,
                                            v[13], 0, 0, v[16] ? c.data : NULL, v[17],
                                            v[18] ? &thousand : NULL));
    }
    assert_prints("narrowblas: ", "parameter 1:", cblas_gemm_s8u8s32_pack_get_size(163, 1, 1, 1));
    assert_prints(
        "narrowblas: ", nbl_status_message(NBL_ERR_TOO_LARGE),
        assert_int_equal(cblas_gemm_s8u8s32_pack_get_size(B, 1, INT32_MAX, INT32_MAX), 0));
    assert_prints("narrowblas: ", "parameter 8:",
                  cblas_gemm_s8u8s32_pack(COLUMNS, B, PLAIN, 1, 3, 4, ones, 3, c.data));
    assert_prints("narrowblas: ", "parameter 9:",
                  cblas_gemm_s8u8s32_pack(ROWS, B, PLAIN, 1, 3, 4, ones, 3, NULL));
    assert_all(c, 5);
}

TEST(only_our_own_packing_of_this_operand_is_taken)
{
    const matrix c = tight_matrix(NBL_S32, 2, 3), b = tight_matrix(NBL_S8, 4, 3);
    fill_matrix(c, 5);
    const size_t size = cblas_gemm_s8u8s32_pack_get_size(B, 1, 3, 4);
    char *const damaged = guarded_copy(packed(B, b, false), size);
    memset(damaged + 64, 0xff, size - 64);
    const struct {
        const void *b;
        int layout, n;
        const char *words;
    } cases[] = {
        {guarded_copy("n!", 2), ROWS, 3, "not packed by narrowblas"},
        {packed(B, b, false), COLUMNS, 3, "other layout"},
        {packed(A, tight_matrix(NBL_U8, 3, 4), false), ROWS, 3, "other operand"},
        {packed(B, b, false), ROWS, 2, "other sizes"},
        {damaged, ROWS, 3, "parameter 12:"},
    };
    for (size_t i = 0; i < NBL_COUNT(cases); i++)
        assert_prints("narrowblas: ", cases[i].words,
                      cblas_gemm_s8u8s32_compute(cases[i].layout, PLAIN, PACKED, FIXED, 2,
                                                 cases[i].n, 4, 1, ones, 4, 0, cases[i].b, 0, 0, 0,
                                                 c.data, 3, &thousand));
    assert_all(c, 5);
}

TEST(onednn_refuses_in_silence)
{
    const matrix c = tight_matrix(NBL_S32, 2, 3);
    fill_matrix(c, 5);
    static const int64_t faults[][2] = {
        {0, 'P'}, {1, 'x'}, {2, 'N'}, {3, -1}, {3, (int64_t)1 << 31},
        {4, -1},  {5, -1},  {6, 0},   {7, 3},  {8, 0},
        {9, 2},   {10, 0},  {11, 2},  {12, 0}};
    int refused = 0;
    capture_stderr();
    for (size_t i = 0; i < NBL_COUNT(faults); i++) {
        int64_t v[] = {'N', 'N', 'F', 2, 3, 4, true, 4, true, 3, true, 3, true};
        v[faults[i][0]] = faults[i][1];
        refused +=
            dnnl_gemm_u8s8s32(v[0], v[1], v[2], v[3], v[4], v[5], 1, v[6] ? ones : NULL, v[7], 0,
                              v[8] ? (const int8_t *)ones : NULL, v[9], 0, 0, v[10] ? c.data : NULL,
                              v[11], v[12] ? &thousand : NULL) == NBL_DNNL_INVALID_ARGUMENTS;
    }
    assert_string_equal(captured_stderr(), "");
    assert_int_equal(refused, NBL_COUNT(faults));
    assert_all(c, 5);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest mkl_products[] = {
        CASE(mkl_follows_its_formula_packed_or_not),
        CASE(onednn_follows_its_formula),
    };
    const struct CMUnitTest mkl_arguments[] = {
        CASE(empty_products_do_what_each_library_does),
        CASE(mkl_names_the_bad_parameter),
        CASE(only_our_own_packing_of_this_operand_is_taken),
        CASE(onednn_refuses_in_silence),
    };
    start_tests(argc, argv);
    RUN_PER_KERNEL(nbl_int8_kernels, mkl_products);
    RUN_ONCE(mkl_arguments);
    return finish_tests();
}
