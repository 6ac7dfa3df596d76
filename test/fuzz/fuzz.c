#include "fuzz.h"

#include "threads/pieces.h"

#include <stdlib.h>

static const uint8_t *next, *end;
static void *blocks[256];
static size_t block_count;
static uint32_t noise;

bool input_left(void) { return next < end; }

size_t choose(size_t most)
{
    size_t value = 0;
    for (size_t range = most; range && input_left(); range >>= 8)
        value = value << 8 | *next++;
    return value % (most + 1);
}

bool rarely(void) { return choose(31) == 31; }

int64_t choose_wildly(size_t most)
{
    static const int64_t wild[] = {
        -1, INT64_MIN, INT64_MAX, (int64_t)INT32_MAX + 1, INT64_MAX / 2, ((int64_t)1 << 62) + 4};
    return rarely() ? wild[choose(NBL_COUNT(wild) - 1)] : (int64_t)choose(most);
}

nbl_order choose_order(void) { return choose(1) ? NBL_COL_MAJOR : NBL_ROW_MAJOR; }
nbl_trans choose_trans(void) { return choose(1) ? NBL_TRANS : NBL_NO_TRANS; }

/* Uninstrumented, since filling would otherwise be most of a run. */
__attribute__((no_sanitize("coverage", "address", "undefined"))) static void
fill(void *memory, size_t count, bool floats)
{
    for (size_t i = 0; i < count; i++) {
        noise = noise * 1664525 + 1013904223;
        if (floats)
            ((float *)memory)[i] = (float)(noise >> 8) * 0x1p-23F - 1;
        else
            ((uint8_t *)memory)[i] = noise >> 24;
    }
}

void *some_bytes(size_t size)
{
    void *const memory = malloc(size); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
    if (!memory || block_count == NBL_COUNT(blocks))
        abort();
    fill(memory, size, false);
    return blocks[block_count++] = memory;
}

float *some_floats(size_t count)
{
    float *const floats = some_bytes(count * sizeof *floats);
    fill(floats, count, true);
    return floats;
}

void *finite_bytes(size_t size)
{
    uint8_t *const bytes = some_bytes(size), kept = rarely() ? 0xff : 0xbf;
    for (size_t i = 0; i < size; i++)
        bytes[i] &= kept;
    return bytes;
}

static nbl_status multiply_as(const nbl_weights *b, nbl_order order, nbl_trans trans, size_t m,
                              void *c, size_t ldc, const nbl_epilogue *e)
{
    const size_t n = b->n, k = b->k;
    const bool by_columns = (order == NBL_COL_MAJOR) != (trans == NBL_TRANS);
    const size_t lda = by_columns ? m : k, bit_lda = nbl_ceil_div(lda, 8),
                 plane = bit_lda * (by_columns ? k : m);
    const unsigned bits = 1 + choose(3);
    const nbl_type type = NBL_F16 + choose(2);
    const nbl_fixed_point fixed = {some_bytes(4 * n), choose(31), choose(1)};
    switch (b->family) {
    case NBL_FAMILY_INT8:
        return nbl_gemm_u8s8s32(order, trans, m, n, k, 1, some_bytes(m * k), lda, b, 0, c, ldc,
                                NULL, e);
    case NBL_FAMILY_XNOR:
        return nbl_gemm_xnor(order, trans, m, n, k, some_bytes(plane), bit_lda, b, c, ldc, e);
    case NBL_FAMILY_LUT:
        return nbl_gemm_lut(order, trans, m, n, k, NBL_LUT_ZERO_ONE + choose(1), bits,
                            some_bytes(bits * plane), bit_lda, plane, b, c, ldc, e);
    case NBL_FAMILY_CODEBOOK:
    case NBL_FAMILY_BLOCKS:
        return (choose(1) ? nbl_gemm_codebook_q8 : nbl_gemm_codebook)(
            order, trans, m, n, k, 1, some_bytes(m * k * nbl_type_size(type)), type, lda, b, 0, c,
            ldc, e);
    default:
        return b->type == NBL_F32 ? nbl_gemm_sparse_f32(order, trans, m, n, k, 1,
                                                        some_floats(m * k), lda, b, 0, c, ldc, e)
               : b->type == NBL_S16
                   ? nbl_gemm_sparse_s16(order, trans, m, n, k, some_bytes(2 * m * k), lda, b, c,
                                         ldc, &fixed, e)
                   : nbl_gemm_sparse_s8(order, trans, m, n, k, some_bytes(m * k), lda, b, c, ldc,
                                        &fixed, e);
    }
}

void multiply(const nbl_weights *weights)
{
    /* A small buffer can describe a vast empty matrix, which there is no time to multiply by. */
    const size_t m = 1 + choose(choose(3) ? 8 : 80), n = weights->n;
    if (weights->k > 4096 || n > 4096)
        return;
    const nbl_order order = choose_order();
    const nbl_epilogue epilogue = {.type = NBL_S8 + choose(NBL_BITS - NBL_S8)};
    const bool plain = choose(1), bits = !plain && epilogue.type == NBL_BITS;
    const size_t length = order == NBL_ROW_MAJOR ? n : m, lines = m + n - length,
                 ldc = bits ? nbl_ceil_div(length, 8) : length;
    void *const c = some_bytes(lines * ldc * (plain ? 4 : bits ? 1 : nbl_type_size(epilogue.type)));
    const nbl_status status =
        multiply_as(weights, order, choose_trans(), m, c, ldc, plain ? NULL : &epilogue);
    /* The fast codebook mode takes only some weights, and LUT sums may be too large. */
    if (status != NBL_OK && status != NBL_ERR_WIDTH && status != NBL_ERR_GROUP &&
        status != NBL_ERR_OVERFLOW)
        abort();
}

static void run_in_turn(void *context NBL_UNUSED, nbl_task *task, void *argument, size_t count)
{
    for (size_t i = 0; i < count; i++)
        task(argument, i);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const nbl_pool pool = {run_in_turn, NULL};
    next = data;
    end = data + size;
    noise = choose(255);
    nbl_set_isa(choose(3) ? NULL : "portable");
    nbl_nanoseconds_per_thread = 0;
    nbl_set_pool(&pool);
    nbl_set_num_threads(1 + choose(2));
    fuzz_once();
    while (block_count)
        free(blocks[--block_count]);
    return 0;
}
