/* Imports SciPy's arrays, OrbitQuant's bit streams, GGUF blocks and packed checkpoints, well formed
 * or not, and multiplies. */
#include "fuzz.h"

#include <stdlib.h>

static void put_index(void *array, size_t i, size_t size, int64_t value)
{
    memcpy((char *)array + i * size, &value, size);
}

static nbl_status import_sparse(nbl_trans trans, size_t k, size_t n, nbl_weights *weights)
{
    nbl_bsr b = {.block_rows = choose(9),
                 .block_columns = choose(9),
                 .count = choose(40),
                 .type = NBL_S8 + choose(7),
                 .index_size = rarely() ? 2 : 4 << choose(1)};
    const size_t rows = nbl_ceil_div(trans == NBL_TRANS ? n : k, nbl_max(b.block_rows, 1));
    const size_t columns = nbl_ceil_div(trans == NBL_TRANS ? k : n, nbl_max(b.block_columns, 1));
    const size_t values = b.count * b.block_rows * b.block_columns;
    void *const indices = some_bytes(b.count * b.index_size), *const indptr = some_bytes(
                                                                  (rows + 1) * b.index_size);
    b.data = b.type == NBL_F32 && !rarely() ? some_floats(values)
                                            : some_bytes(values * nbl_type_size(b.type));
    b.indices = indices;
    b.indptr = indptr;
    for (size_t i = 0; i < b.count; i++)
        put_index(indices, i, b.index_size, (int64_t)choose(columns - (columns > 0)));
    for (size_t i = 0, start = 0; i <= rows; i++, start = nbl_min(b.count, start + choose(7)))
        put_index(indptr, i, b.index_size, (int64_t)start);
    if (b.count && choose(3) == 3)
        put_index(indices, choose(b.count - 1), b.index_size, choose_wildly(255));
    if (choose(3) == 3)
        put_index(indptr, choose(rows), b.index_size, choose_wildly(255));

    size_t size;
    NBL_TRY(nbl_reorder_size_sparse_bsr(trans, k, n, &b, &size));
    void *const buffer = some_bytes(size);
    NBL_TRY(nbl_reorder_sparse_bsr(trans, k, n, &b, buffer, size - rarely(), NULL));
    if (nbl_open_sparse(buffer, size, weights) != NBL_OK)
        abort();
    return NBL_OK;
}

static nbl_operand some_operand(size_t groups, size_t n)
{
    const nbl_type type = NBL_S8 + choose(7);
    const size_t down = choose(1), across = choose(1),
                 count = (down ? groups : 1) * (across ? n : 1);
    const void *const data =
        type == NBL_F32 && !rarely() ? some_floats(count) : some_bytes(count * nbl_type_size(type));
    return nbl_strided(choose(1) ? data : NULL, type, down * (across ? n : 1), across);
}

static nbl_status import_stream(nbl_trans trans, size_t k, size_t n, nbl_weights *weights)
{
    nbl_codebook codebook = {.bits = choose(9),
                             .group = (size_t)choose_wildly(40) * (rarely() ? 1 : 4)};
    codebook.count = choose(3) ? 1U << codebook.bits : choose(257);
    codebook.levels = rarely() ? some_bytes(4 * codebook.count) : some_floats(codebook.count);
    const size_t groups =
        codebook.group && codebook.group < k ? nbl_ceil_div(k, codebook.group) : 1;
    codebook.scale = some_operand(groups, n);
    codebook.zero = some_operand(groups, n);
    const size_t whole = nbl_ceil_div(k * n * codebook.bits, 8),
                 length = rarely() ? choose(whole) : whole;

    size_t size;
    NBL_TRY(nbl_reorder_size_codebook(k, n, &codebook, &size));
    void *const buffer = some_bytes(size);
    NBL_TRY(nbl_reorder_codebook_stream(choose_order(), trans, k, n, some_bytes(length), length,
                                        &codebook, buffer, size - rarely(), NULL));
    if (nbl_open_codebook(buffer, size, weights) != NBL_OK ||
        nbl_dequantise_codebook(NBL_ROW_MAJOR, NBL_NO_TRANS, k, n, weights, some_bytes(2 * k * n),
                                NBL_BF16, n) != NBL_OK)
        abort();
    return NBL_OK;
}

/* Whatever imports must open, and read back. */
static nbl_status reopen_blocks(const void *buffer, size_t size, nbl_weights *w)
{
    if (nbl_open_blocks(buffer, size, w) != NBL_OK ||
        nbl_dequantise_rows(w->n, NULL, w, some_bytes(2 * w->k * w->n), NBL_F16, w->k) != NBL_OK)
        abort();
    return NBL_OK;
}

/* The shortest array that the importer takes is found by bisection, so that a sanitizer sees any
 * read past what it asked for. */
typedef nbl_status import_call(const void *how, size_t k, size_t n, void *buffer, size_t size);

static void shorten(nbl_array *array, import_call *import, const void *how, size_t k, size_t n,
                    size_t size)
{
    void *const buffer = some_bytes(size);
    size_t refused = 0, taken = array->size;
    while (array->data && taken > refused + 1) {
        array->size = (refused + taken) / 2;
        *(import(how, k, n, buffer, size) == NBL_ERR_SHORT ? &refused : &taken) = array->size;
    }
    array->size = taken - (taken && rarely());
    if (array->data)
        array->data = memcpy(some_bytes(array->size), array->data, array->size);
}

typedef struct gguf_tensor {
    int type;
    nbl_array blocks;
} gguf_tensor;

static nbl_status reorder_gguf(const void *how, size_t k, size_t n, void *buffer, size_t size)
{
    const gguf_tensor *const t = how;
    return nbl_reorder_gguf(t->type, k, n, t->blocks.data, t->blocks.size, buffer, size, NULL);
}

static nbl_status import_gguf(nbl_trans trans NBL_UNUSED, size_t k, size_t n, nbl_weights *weights)
{
    gguf_tensor t = {.type = (int)choose_wildly(43)};
    size_t size;
    k = rarely() ? k : choose(1) ? k % 12 * 32 : k % 3 * 256;
    n %= 20;
    NBL_TRY(nbl_reorder_size_gguf(t.type, k, n, &size));
    t.blocks = (nbl_array){finite_bytes(2 * k * n), 2 * k * n};
    shorten(&t.blocks, reorder_gguf, &t, k, n, size);
    void *const buffer = some_bytes(size);
    NBL_TRY(reorder_gguf(&t, k, n, buffer, size - rarely()));
    return reopen_blocks(buffer, size, weights);
}

static nbl_status reorder_packed(const void *how, size_t k, size_t n, void *buffer, size_t size)
{
    return nbl_reorder_packed(k, n, how, buffer, size, NULL);
}

static nbl_status import_packed(nbl_trans trans NBL_UNUSED, size_t k, size_t n,
                                nbl_weights *weights)
{
    k = choose(1) ? k : k % 12 * 32;
    n = choose(1) ? n % 20 : n % 4 * 8;
    const size_t room = (k + 256) * (n + 1), group = (size_t)choose_wildly(9) * (rarely() ? 1 : 16);
    nbl_packed p = {.packing = choose(6),
                    .bits = choose(1) ? 4U << choose(1) : choose(9),
                    .group = group,
                    .codes = {some_bytes(room), room},
                    .scales = {finite_bytes(room), room},
                    .zeros = {choose(1) ? finite_bytes(room) : NULL, room},
                    .scale_type = NBL_F16 + choose(3),
                    .float_zeros = choose(3) == 3,
                    .row_scales = (int)choose(1)};
    if (choose(1) && group && k) {
        int32_t *const g_idx = some_bytes(4 * k);
        for (size_t i = 0, turn = choose(k); i < k; i++)
            g_idx[i] = (int32_t)((i + turn) % k / group);
        if (rarely())
            g_idx[choose(k - 1)] = (int32_t)choose_wildly(9);
        p.g_idx = (nbl_array){g_idx, 4 * k - rarely()};
    }
    size_t size;
    NBL_TRY(nbl_reorder_size_packed(k, n, &p, &size));
    shorten((nbl_array *[]){&p.codes, &p.scales, &p.zeros}[choose(2)], reorder_packed, &p, k, n,
            size);
    void *const buffer = some_bytes(size);
    NBL_TRY(reorder_packed(&p, k, n, buffer, size - rarely()));
    return reopen_blocks(buffer, size, weights);
}

void fuzz_once(void)
{
    static nbl_status (*const imports[])(nbl_trans, size_t, size_t, nbl_weights *) = {
        import_sparse, import_stream, import_gguf, import_packed};
    const size_t k = choose(140), n = choose(70), which = choose(NBL_COUNT(imports) - 1);
    nbl_weights weights;
    if (imports[which](choose_trans(), k, n, &weights) == NBL_OK)
        multiply(&weights);
}
