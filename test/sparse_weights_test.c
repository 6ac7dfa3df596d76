/* Sparse buffers: their sources, bytes and opening, and pruning. */
#include "reorder/header.h"
#include "sparse/index.h"
#include "sparse_test.h"

#include <math.h>

nbl_weights sparse_weights(matrix b, const nbl_operand *mask)
{
    nbl_weights weights;
    size_t size;
    assert_ok(nbl_reorder_size_sparse(b.order, b.trans, b.rows, b.columns, b.data, b.type, b.ld,
                                      mask, &size));
    void *const buffer = guarded(size);
    assert_ok(nbl_reorder_sparse(b.order, b.trans, b.rows, b.columns, b.data, b.type, b.ld, mask,
                                 buffer, size, NULL));
    seal(buffer);
    assert_ok(nbl_open_sparse(buffer, size, &weights));
    return weights;
}

nbl_weights bsr_weights(nbl_trans trans, size_t k, size_t n, const nbl_bsr *b)
{
    nbl_weights weights;
    size_t size;
    assert_ok(nbl_reorder_size_sparse_bsr(trans, k, n, b, &size));
    void *const buffer = guarded(size);
    assert_ok(nbl_reorder_sparse_bsr(trans, k, n, b, buffer, size, &weights));
    seal(buffer);
    return weights;
}

static const char *buffer_of(const nbl_weights *b)
{
    return (const char *)b->data - NBL_HEADER_SIZE;
}

static size_t size_of(const nbl_weights *b)
{
    return NBL_HEADER_SIZE + nbl_sparse_index_of(b).layout.size;
}

static void assert_same_bytes(nbl_weights x, nbl_weights y)
{
    assert_int_equal(size_of(&x), size_of(&y));
    assert_memory_equal(buffer_of(&x), buffer_of(&y), size_of(&x));
}

TEST(the_layout_is_as_documented)
{
    const matrix floats = block_matrix(NBL_F32, 10, 9, 0), bytes = block_matrix(NBL_S8, 10, 9, 0);
    for (size_t i = 0; i < 2; i++) {
        const matrix b = i ? floats : bytes;
        put(b, 1, 3, 5);
        put(b, 9, 8, 7);
        put(b, 4, 4, -0.0);
        const nbl_weights weights = sparse_weights(b, NULL);
        const matrix values = tight_matrix(b.type, 8, 4);
        fill_matrix(values, 0);
        put(values, i ? 2 : 3, 1, 5);
        put(values, i ? 5 : 4, 1, 7);
        assert_int_equal(weights.detail[0], 2);
        assert_int_equal(size_of(&weights), NBL_HEADER_SIZE + values.bytes + 24);
        assert_memory_equal(weights.data, values.data, values.bytes);
        assert_memory_equal((const char *)weights.data + values.bytes,
                            ((uint32_t[]){0, 1, 1, 2, 0, 8}), 24);
    }
}

TEST(a_mask_keeps_blocks_and_clears_weights)
{
    for (size_t i = 0; i < repeats(60); i++) {
        const size_t k = random_in(1, 30), n = random_in(1, 30);
        const matrix b = tight_matrix(random_sparse_type(), k, n);
        const matrix mask = block_matrix(random_in(NBL_S8, NBL_F32), k, n, 40);
        const matrix masked = block_matrix(b.type, k, n, 0);
        for (size_t at = 0; at < k * n; at++) {
            const size_t p = at / n, j = at % n;
            put(b, p, j, get(b, p, j) ? get(b, p, j) : 1);
            if (random_bool())
                put(mask, p, j, -0.0);
            put(masked, p, j, get(mask, p, j) ? get(b, p, j) : 0);
        }
        const nbl_operand operand = as_operand(mask);
        assert_same_bytes(sparse_weights(b, &operand), sparse_weights(masked, NULL));
        release_memory();
    }
    const nbl_operand everything = nbl_per_tensor(&(uint8_t){1}, NBL_U8);
    assert_int_equal(sparse_weights(block_matrix(NBL_S8, 9, 5, 0), &everything).detail[0], 6);
}

static void put_index(void *array, size_t size, size_t at, uint64_t value)
{
    memcpy((char *)array + at * size, &value, size);
}

/* Adds as the type does, with integers wrapping. */
static void add_to(matrix x, size_t i, size_t j, double value)
{
    const double sum = get(x, i, j) + value;
    put(x, i, j,
        x.type == NBL_F32   ? sum
        : x.type == NBL_S16 ? (int16_t)(int32_t)sum
                            : (int8_t)(int32_t)sum);
}

TEST(bsr_of_any_block_size_order_and_repeats_matches_its_dense_form)
{
    for (size_t round = 0; round < repeats(300); round++) {
        const size_t height = round % 3 ? random_in(1, 9) : 1,
                     width = round % 3 ? random_in(1, 9) : 1;
        const size_t rows = random_in(0, 30), columns = random_in(1, 30);
        const size_t down = nbl_ceil_div(rows, height), size = random_bool() ? 4 : 8;
        const size_t count = 5 * down + 1;
        const matrix data = tight_matrix(random_sparse_type(), count * height, width);
        matrix dense = block_matrix(data.type, rows, columns, 0);
        matrix touched = block_matrix(NBL_S8, rows, columns, 0);
        void *const indices = guarded(count * size), *const indptr = guarded((down + 1) * size);
        put_index(indptr, size, 0, 0);
        for (size_t row = 0, entry = 0; row < down; row++) {
            for (size_t left = random_in(0, 5); left; left--, entry++) {
                const size_t column = random_in(0, (columns - 1) / width);
                put_index(indices, size, entry, column);
                for (size_t at = 0; at < height * width; at++) {
                    const size_t i = row * height + at / width, j = column * width + at % width;
                    if (i < rows && j < columns) {
                        add_to(dense, i, j, get(data, entry * height + at / width, at % width));
                        put(touched, i, j, 1);
                    }
                }
            }
            put_index(indptr, size, row + 1, entry);
        }
        const nbl_trans trans = random_trans();
        nbl_operand mask = as_operand(touched);
        if (trans == NBL_TRANS) {
            mask = nbl_strided(mask.data, mask.type, mask.column_stride, mask.row_stride);
            dense.rows = columns;
            dense.columns = rows;
            dense.trans = dense.trans == NBL_TRANS ? NBL_NO_TRANS : NBL_TRANS;
        }
        const nbl_bsr b = {height, width, count, data.data, data.type, indices, indptr, size};
        assert_same_bytes(bsr_weights(trans, dense.rows, dense.columns, &b),
                          sparse_weights(dense, &mask));
        release_memory();
    }
}

static void refuse_bsr(nbl_status status, size_t k, nbl_bsr b)
{
    size_t size = 1;
    void *const buffer = guarded(256);
    seal(buffer);
    assert_int_equal(nbl_reorder_sparse_bsr(NBL_TRANS, k, 2, &b, buffer, 256, NULL), status);
    assert_int_equal(nbl_reorder_size_sparse_bsr(NBL_TRANS, k, 2, &b, &size), status);
    assert_int_equal(size, 1);
}

TEST(bad_bsr_is_named_and_writes_nothing)
{
    const nbl_bsr good = {
        1, 1, 3, (int8_t[]){1, 2, 3}, NBL_S8, (int32_t[]){4, 0, 2}, (int32_t[]){0, 2, 3}, 4};
    nbl_bsr b;
#define REFUSED(status, field, ...) b = good, b.field = __VA_ARGS__, refuse_bsr(status, 5, b)
    REFUSED(NBL_ERR_INDEX, indices, (int32_t[]){5, 0, 2});
    REFUSED(NBL_ERR_INDEX, indices, (int32_t[]){4, 0, -1});
    REFUSED(NBL_ERR_OFFSETS, indptr, (int32_t[]){1, 2, 3});
    REFUSED(NBL_ERR_OFFSETS, indptr, (int32_t[]){0, 3, 2});
    REFUSED(NBL_ERR_OFFSETS, indptr, (int32_t[]){0, -1, 3});
    REFUSED(NBL_ERR_SHORT, count, 2);
    REFUSED(NBL_ERR_TOO_LARGE, count, SIZE_MAX / 2);
    REFUSED(NBL_ERR_TOO_LARGE, block_rows, SIZE_MAX / 2);
    REFUSED(NBL_ERR_GROUP, block_columns, 0);
    REFUSED(NBL_ERR_TYPE, index_size, 2);
    REFUSED(NBL_ERR_TYPE, type, NBL_F16);
    REFUSED(NBL_ERR_NULL, data, NULL);
    REFUSED(NBL_ERR_NULL, indices, NULL);
    REFUSED(NBL_ERR_NULL, indptr, NULL);
    refuse_bsr(NBL_ERR_TOO_LARGE, NBL_MAX_DIMENSION + 1, good);
    assert_int_equal(nbl_reorder_size_sparse_bsr(0, 5, 2, &good, &(size_t){0}), NBL_ERR_FLAG);
    assert_int_equal(nbl_reorder_sparse_bsr(NBL_TRANS, 5, 2, &good, guarded(111), 111, NULL),
                     NBL_ERR_SHORT);
    deny_allocation = true;
    refuse_bsr(NBL_ERR_MEMORY, 5, good);
}

TEST(a_refused_reorder_writes_nothing)
{
    const matrix b = block_matrix(NBL_S8, 5, 5, 0);
    const size_t size = NBL_HEADER_SIZE + 12;
    void *const buffer = guarded(size);
    seal(buffer);
#define REORDER(data, type, ld, mask, buffer, size)                                                \
    nbl_reorder_sparse(b.order, b.trans, 5, 5, data, type, ld, mask, buffer, size, NULL)
    assert_int_equal(REORDER(b.data, NBL_S8, b.ld, NULL, buffer, size - 1), NBL_ERR_SHORT);
    assert_int_equal(REORDER(b.data, NBL_S8, 4, NULL, buffer, size), NBL_ERR_STRIDE);
    assert_int_equal(REORDER(b.data, NBL_U8, b.ld, NULL, buffer, size), NBL_ERR_TYPE);
    assert_int_equal(REORDER(NULL, NBL_S8, b.ld, NULL, buffer, size), NBL_ERR_NULL);
    assert_int_equal(REORDER(b.data, NBL_S8, b.ld, NULL, NULL, size), NBL_ERR_NULL);
    const nbl_operand bits = nbl_per_tensor(b.data, NBL_BITS);
    assert_int_equal(REORDER(b.data, NBL_S8, b.ld, &bits, buffer, size), NBL_ERR_TYPE);
}

static nbl_status open_changed(const nbl_weights *b, size_t word, uint32_t value)
{
    char *const buffer = guarded_copy(buffer_of(b), size_of(b));
    put_index(buffer + NBL_HEADER_SIZE + nbl_sparse_index_of(b).layout.starts, 4, word, value);
    return nbl_open_sparse(buffer, size_of(b), &(nbl_weights){0});
}

TEST(only_a_whole_buffer_opens)
{
    /* Starts 0, 3, 6, and then positions 0, 4, 8, 0, 4, 8. */
    const nbl_weights b = sparse_weights(tight_matrix(NBL_F32, 10, 7), NULL);
    assert_opens_only_whole(nbl_open_sparse, buffer_of(&b), size_of(&b));
    assert_int_equal(open_changed(&b, 0, 1), NBL_ERR_OFFSETS);
    assert_int_equal(open_changed(&b, 1, UINT32_MAX), NBL_ERR_OFFSETS);
    assert_int_equal(open_changed(&b, 2, 5), NBL_ERR_OFFSETS);
    assert_int_equal(open_changed(&b, 8, 12), NBL_ERR_INDEX);
    assert_int_equal(open_changed(&b, 8, 9), NBL_ERR_DAMAGED);
    assert_int_equal(open_changed(&b, 8, 4), NBL_ERR_DAMAGED);
    nbl_weights forged[] = {b, b, b, b, b, b};
    forged[0].type = NBL_S32;
    forged[1].n = 9;
    forged[2].detail[0] = 5;
    forged[3].detail[0] += (uint64_t)1 << 62;
    forged[4].detail[1] = 1;
    forged[5].variant = 1;
    for (size_t i = 0; i < NBL_COUNT(forged); i++) {
        void *const buffer = guarded_copy(buffer_of(&b), size_of(&b));
        nbl_write_header(buffer, &forged[i], size_of(&b) - NBL_HEADER_SIZE);
        assert_int_equal(nbl_open_sparse(buffer, size_of(&b), &forged[i]), NBL_ERR_DAMAGED);
    }
}

TEST(whatever_opens_multiplies_within_its_operands)
{
    size_t opened = 0;
    for (size_t i = 0; i < repeats(500); i++) {
        const size_t m = random_in(1, 9), n = random_in(1, 20), k = random_in(1, 40);
        nbl_weights b = sparse_weights(block_matrix(random_sparse_type(), k, n, 30), NULL);
        const size_t size = size_of(&b), words = (size - NBL_HEADER_SIZE) / 4;
        char *const buffer = guarded_copy(buffer_of(&b), size);
        put_index(buffer + NBL_HEADER_SIZE, 4, words - 1 - random_in(0, nbl_min(words - 1, 12)),
                  random_in(0, 12) * (random_bool() ? 4 : 1));
        if (nbl_open_sparse(buffer, size, &b) == NBL_OK) {
            opened++;
            assert_ok(sparse_gemm(tight_matrix(b.type, m, k), &b, tight_matrix(NBL_S32, m, n), NULL,
                                  NULL));
        }
        release_memory();
    }
    assert_in_range(opened, 1, repeats(500) - 1);
}

static double block_magnitude(matrix b, size_t top, size_t left)
{
    double sum = 0;
    for (size_t j = left; j < nbl_min(left + 4, b.columns); j++)
        for (size_t p = top; p < nbl_min(top + 4, b.rows); p++)
            sum += fabs(get(b, p, j));
    return sum;
}

TEST(pruning_keeps_the_largest_blocks)
{
    for (size_t i = 0; i < repeats(60); i++) {
        const size_t k = random_in(0, 25), n = random_in(0, 25), down = nbl_ceil_div(k, 4);
        const size_t blocks = down * nbl_ceil_div(n, 4);
        const double density = (double)random_in(0, 8) / 8;
        const matrix b = block_matrix(random_sparse_type(), k, n, 90);
        if (i % 4 == 0)
            fill_matrix(b, -128);
        const matrix expected = copy_matrix(b);
        for (size_t x = 0; x < blocks; x++) {
            const double own = block_magnitude(b, x % down * 4, x / down * 4);
            double ahead = 0;
            for (size_t y = 0; y < blocks; y++) {
                const double other = block_magnitude(b, y % down * 4, y / down * 4);
                ahead += other > own || (other == own && y < x);
            }
            for (size_t at = 0; at < 16 && ahead >= round(density * (double)blocks); at++)
                if (x % down * 4 + at / 4 < k && x / down * 4 + at % 4 < n)
                    put(expected, x % down * 4 + at / 4, x / down * 4 + at % 4, 0);
        }
        assert_ok(nbl_prune_sparse(b.order, b.trans, k, n, b.data, b.type, b.ld, density));
        assert_matrix(b, expected, 0);
        release_memory();
    }
}

TEST(a_refused_pruning_writes_nothing)
{
    const matrix b = tight_matrix(NBL_F32, 9, 8);
    put(b, 8, 7, INFINITY);
    seal(b.data);
#define PRUNE(k, density) nbl_prune_sparse(b.order, b.trans, k, 8, b.data, b.type, 8, density)
    assert_int_equal(PRUNE(9, 0.5), NBL_ERR_VALUE);
    assert_int_equal(PRUNE(8, 1.01), NBL_ERR_VALUE);
    assert_int_equal(PRUNE(8, -0.01), NBL_ERR_VALUE);
    assert_int_equal(PRUNE(8, NAN), NBL_ERR_VALUE);
    deny_allocation = true;
    assert_int_equal(PRUNE(8, 0.5), NBL_ERR_MEMORY);
}

void run_weights_tests(void)
{
    const struct CMUnitTest sparse_buffers[] = {
        CASE(the_layout_is_as_documented),
        CASE(a_mask_keeps_blocks_and_clears_weights),
        CASE(bsr_of_any_block_size_order_and_repeats_matches_its_dense_form),
        CASE(bad_bsr_is_named_and_writes_nothing),
        CASE(a_refused_reorder_writes_nothing),
        CASE(only_a_whole_buffer_opens),
        CASE(whatever_opens_multiplies_within_its_operands),
        CASE(pruning_keeps_the_largest_blocks),
        CASE(a_refused_pruning_writes_nothing),
    };
    RUN_ONCE(sparse_buffers);
}
