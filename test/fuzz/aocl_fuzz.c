/* Calls the AOCL face with any flags, sizes, strides and post-op chain. Where a size is absurd the
 * arrays are empty, since the call must then be refused. */
#include "fuzz.h"

#include <narrowblas-aocl.h>

enum { SANE = 1 << 20 };

static bool sane(dim_t size) { return size > 0 && size < SANE; }

static char flag(const char *choices)
{
    return rarely() ? (char)choose(255) : choices[choose(strlen(choices) - 1)];
}
static bool is(char given, char lower) { return (given | 0x20) == lower; }

static void *maybe(void *pointer) { return rarely() ? NULL : pointer; }

static void *array(dim_t lines, dim_t length, dim_t ld, size_t size)
{
    return maybe(some_bytes(
        sane(lines) && sane(length) && sane(ld) ? ((lines - 1) * ld + length) * size : 0));
}

static void *vector(dim_t length, size_t size) { return array(1, length, 1, size); }

static void *matrix(bool by_columns, dim_t rows, dim_t columns, size_t size, dim_t *ld)
{
    const dim_t length = by_columns ? rows : columns;
    *ld = choose(7) && sane(length) ? length + (dim_t)choose(2) : choose_wildly(90);
    /* A vast stride must be past the limit, or it would call for a vast array. */
    if (*ld >= SANE)
        *ld |= (dim_t)1 << 48;
    return array(by_columns ? columns : rows, length, *ld, size);
}

/* Chooses a storage type, and returns its size. */
static size_t storage(AOCL_PARAMS_STORAGE_TYPES *type, size_t otherwise)
{
    const size_t sizes[] = {4, 2, 1, 1, otherwise, 4, otherwise, otherwise};
    return sizes[*type = choose(NBL_COUNT(sizes) - 1)];
}

typedef struct call {
    char order, transa, transb, format_a, format_b;
    dim_t m, n, k, group;
    bool s8_output;
} call;

static void add_step(const call *c, aocl_post_op *chain, AOCL_POST_OP_TYPE kind, size_t nth)
{
    const dim_t length = choose(1) ? 1 : c->n;
    if (kind == ELTWISE) {
        chain->eltwise[nth].algo = (aocl_eltwise_algo){vector(1, 4), vector(1, 4), choose(8)};
    } else if (kind == BIAS) {
        chain->bias[nth].bias = vector(c->n, storage(&chain->bias[nth].stor_type, 4));
    } else if (kind == SCALE) {
        aocl_post_op_sum *const s = &chain->sum[nth];
        s->scale_factor = vector(s->scale_factor_len = rarely() ? (dim_t)choose(90) : length,
                                 storage(&s->sf_stor_type, 4));
        s->zero_point =
            vector(s->zero_point_len = choose(1) ? 1 : c->n, storage(&s->zp_stor_type, 1));
    } else if (kind == MATRIX_ADD || kind == MATRIX_MUL) {
        aocl_post_op_matrix_add *const x =
            &(kind == MATRIX_ADD ? chain->matrix_add : chain->matrix_mul)[nth];
        x->matrix = matrix(is(c->order, 'c'), c->m, c->n,
                           storage(&x->stor_type, c->s8_output ? 1 : 4), &x->ldm);
        x->scale_factor = vector(x->scale_factor_len = length, 4);
    }
}

/* Scales for each group: `length` of them, of one type. */
static aocl_pre_op_sf *scales(dim_t groups, dim_t length, bool bf16)
{
    aocl_pre_op_sf *const s = some_bytes(sizeof *s);
    *s = (aocl_pre_op_sf){array(groups, length, length, bf16 ? 2 : 4), length,
                          bf16 ? AOCL_GEMM_BF16 : AOCL_GEMM_F32};
    return maybe(s);
}

static aocl_post_op *some_chain(const call *c)
{
    enum { ROOM = AOCL_MAX_POST_OPS + 1 };
    aocl_post_op *const chain = some_bytes(sizeof *chain);
    *chain = (aocl_post_op){.sum = some_bytes(ROOM * sizeof *chain->sum),
                            .eltwise = some_bytes(ROOM * sizeof *chain->eltwise),
                            .bias = some_bytes(ROOM * sizeof *chain->bias),
                            .matrix_add = some_bytes(ROOM * sizeof *chain->matrix_add),
                            .matrix_mul = some_bytes(ROOM * sizeof *chain->matrix_mul),
                            .seq_length = choose_wildly(ROOM)};
    const size_t steps = sane(chain->seq_length) ? chain->seq_length : 0;
    chain->seq_vector = some_bytes(steps * sizeof *chain->seq_vector);
    size_t used[8] = {0};
    for (size_t i = 0; i < steps; i++) {
        const AOCL_POST_OP_TYPE kind = chain->seq_vector[i] =
            rarely() ? choose(7) : ELTWISE + choose(4);
        add_step(c, chain, kind, used[kind]++);
    }
    chain->sum = maybe(chain->sum);
    chain->matrix_mul = maybe(chain->matrix_mul);

    const dim_t groups = sane(c->group) && sane(c->k) ? (c->k + c->group - 1) / c->group : 1,
                zeros = choose(1) ? 1 : c->n;
    const bool bf16 = choose(1);
    aocl_group_post_op *const grouped = some_bytes(sizeof *grouped);
    *grouped = (aocl_group_post_op){
        c->group, !rarely(), scales(groups, c->m, bf16), scales(groups, c->n, bf16), NULL, NULL};
    aocl_pre_op_zp *const zero = some_bytes(sizeof *zero);
    *zero = (aocl_pre_op_zp){array(groups, zeros, zeros, 1), rarely() ? 0 : zeros, AOCL_GEMM_INT8};
    aocl_pre_op *const before = some_bytes(sizeof *before);
    *before =
        (aocl_pre_op){maybe(zero), scales(groups, choose(1) ? 1 : c->n, bf16), !rarely(), c->group};
    chain->post_op_grp = maybe(grouped);
    chain->pre_ops = maybe(before);
    return maybe(chain);
}

enum { S8, U8, SYM_QUANT, BF16, U8S4 };

static const int8_t *reordered(int form, const call *c, const int8_t *b, dim_t ldb)
{
    AOCL_SYMM_STAT_QUANT quant = {sane(c->group) ? c->group : 4 * SANE};
    const char type = flag("BBBW");
    /* AWQ's order keeps a line's last nibbles anywhere in their word. */
    const bool padded = form == BF16 && is(type, 'w');
    if (padded && sane(c->k) && sane(c->n) && sane(ldb))
        b = some_bytes(nbl_round_up((c->k + c->n) * ldb, 8) / 2);
    int8_t *buffer;
#define REORDER(suffix, ...)                                                                       \
    (buffer = some_bytes(                                                                          \
         aocl_get_reorder_buf_size_##suffix(c->order, c->transb, 'B', c->k, __VA_ARGS__)))
    if (form == SYM_QUANT)
        aocl_reorder_s8s8s32os32_sym_quant(c->order, c->transb, type, b,
                                           REORDER(s8s8s32os32_sym_quant, c->n, &quant), c->k, c->n,
                                           ldb, &quant);
    else if (form == S8)
        aocl_reorder_s8s8s32os32(c->order, c->transb, type, b, REORDER(s8s8s32os32, c->n), c->k,
                                 c->n, ldb);
    else if (form == BF16)
        aocl_reorder_bf16s4f32of32(c->order, c->transb, type, b, REORDER(bf16s4f32of32, c->n), c->k,
                                   c->n, ldb);
    else
        (form == U8 ? aocl_reorder_u8s8s32os32 : aocl_reorder_u8s4s32os32)(
            c->order, c->transb, type, b, REORDER(u8s8s32os32, c->n), c->k, c->n, ldb);
    /* A GEMM takes any group that covers k, but there is no buffer for one that reorder refuses. */
    return form == SYM_QUANT && quant.group_size % 4 ? NULL : buffer;
}

void fuzz_once(void)
{
    const int form = (int)choose(U8S4);
    const bool narrow = choose(1), batch = choose(1);
    call c = {.order = flag("rcRC"), .s8_output = narrow && form == S8};
    c.transa = flag("ntNT");
    c.transb = flag("ntNT");
    c.format_a = flag("np");
    c.format_b = form >= BF16 ? 'r' : flag("nprR");
    c.m = choose_wildly(20);
    c.n = choose_wildly(80);
    c.k = choose_wildly(130);
    c.group = choose_wildly(40);
    const bool by_columns = is(c.order, 'c');
    dim_t lda, ldb, ldc, count = rarely() ? -1 : 1;
    const void *const a =
        matrix(by_columns != is(c.transa, 't'), c.m, c.k, form == BF16 ? 2 : 1, &lda);
    const int8_t *b =
        matrix(by_columns != (is(c.transb, 't') || is(c.transb, 'c')), c.k, c.n, 1, &ldb);
    void *const out = matrix(by_columns, c.m, c.n, !narrow ? 4 : form == S8 ? 1 : 2, &ldc);
    if (is(c.format_b, 'r'))
        b = reordered(form, &c, b, ldb);
    aocl_post_op *chain = some_chain(&c);
    const int32_t alpha = nbl_load_s32(some_bytes(4)) >> choose(31), beta = (int32_t)choose(2);

#define GEMM(suffix)                                                                               \
    aocl_gemm_##suffix(c.order, c.transa, c.transb, c.m, c.n, c.k, alpha, a, lda, c.format_a, b,   \
                       ldb, c.format_b, beta, out, ldc, chain)
/* NOLINTBEGIN(bugprone-macro-parentheses): A, C and S are types */
#define EITHER(suffix, A, C, S)                                                                    \
    (batch ? aocl_batch_gemm_##suffix(&c.order, &c.transa, &c.transb, &c.m, &c.n, &c.k,            \
                                      (S[]){alpha}, (const A *[]){a}, &lda, &b, &ldb, (S[]){beta}, \
                                      (C *[]){out}, &ldc, 1, &count, &c.format_a, &c.format_b,     \
                                      &chain)                                                      \
           : GEMM(suffix))
    /* NOLINTEND(bugprone-macro-parentheses) */
    if (form == S8)
        narrow ? EITHER(s8s8s32os8, int8_t, int8_t, int32_t)
               : EITHER(s8s8s32os32, int8_t, int32_t, int32_t);
    else if (form == SYM_QUANT)
        narrow ? GEMM(s8s8s32obf16_sym_quant) : GEMM(s8s8s32of32_sym_quant);
    else if (form == BF16)
        narrow ? EITHER(bf16s4f32obf16, bfloat16, bfloat16, float)
               : EITHER(bf16s4f32of32, bfloat16, float, float);
    else
        narrow ? EITHER(u8s8s32obf16, uint8_t, bfloat16, int32_t)
               : EITHER(u8s8s32of32, uint8_t, float, int32_t);
}
