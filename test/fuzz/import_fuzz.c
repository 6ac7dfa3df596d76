/* Imports SciPy's arrays and OrbitQuant's bit streams, well formed or not, and multiplies. */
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

void fuzz_once(void)
{
    const size_t k = choose(140), n = choose(70);
    nbl_weights weights;
    if ((choose(1) ? import_sparse : import_stream)(choose_trans(), k, n, &weights) == NBL_OK)
        multiply(&weights);
}
