/* The proof behind 16-bit runs: at its bounds, with outliers, and where the route changes. */
#include "int8_test.h"
#include "threads/threads.h"

/* In a row this long that is mostly one value, every kernel has a single band, and elements APART
 * from each other fall in the same half of the same run. */
enum { K = 512, APART = 64, TILE = NBL_INT8_RUNS_MR };

static const nbl_int8_runs *runs_under_test(void)
{
    return ((const nbl_int8_kernel *)kernel_under_test)->runs;
}

static bool goes_in_runs(matrix a, size_t row)
{
    const size_t size = TILE * (2 * nbl_round_up(a.columns, NBL_LINE) + NBL_LINE);
    const nbl_int8_rows rows = {.rows = nbl_min(TILE, a.rows - row),
                                .depth = a.columns,
                                .data = (const char *)a.data + row * a.ld,
                                .stride = a.ld,
                                .type = a.type,
                                .flip = a.type == NBL_U8 ? 0x80 : 0};
    return runs_under_test()->prepare(&rows, 1024, guarded(size), size);
}

static void assert_product(matrix a, matrix b, const nbl_weights *weights)
{
    const matrix c = random_matrix(NBL_S32, a.rows, b.columns, a.order, NBL_NO_TRANS),
                 expected = copy_matrix(c);
    for (size_t i = 0; i < c.rows; i++)
        for (size_t j = 0; j < c.columns; j++)
            put(expected, i, j, (int32_t)int8_dot(a, b, i, j, 0, b.rows, 0, 0));
    assert_ok(int8_gemm(1, a, weights, 0, c, NULL, NULL));
    assert_matrix(c, expected, 0);
}

/* Columns of all -128 and all 127, and for each row one that agrees with its signs about `centre`
 * and one that opposes them. These are the weights that drive a sum furthest. */
static void assert_exact_at_worst(matrix a, int centre)
{
    const matrix b = tight_matrix(NBL_S8, a.columns, 64);
    for (size_t p = 0; p < b.rows; p++)
        for (size_t j = 0; j < 2 * a.rows + 2; j++) {
            const bool negative = j >= 2 && get(a, j / 2 - 1, p) < centre;
            ((int8_t *)b.data)[p * b.ld + j] = negative == j % 2 ? INT8_MIN : INT8_MAX;
        }
    for (size_t row = 0; row < a.rows; row += TILE)
        assert_true(goes_in_runs(a, row));
    const nbl_weights weights = int8_weights(b, true);
    assert_product(a, b, &weights);
    release_memory();
}

static const struct {
    nbl_type type;
    int centre;
} kinds[] = {{NBL_S8, 0}, {NBL_U8, 128}, {NBL_U8, 100}, {NBL_S8, -40}};

static matrix all_at_centre(size_t kind, size_t rows)
{
    const matrix a = tight_matrix(kinds[kind].type, rows, K);
    memset(a.data, kinds[kind].centre, a.bytes);
    return a;
}

TEST(halves_at_their_bound_and_past_it)
{
    enum { PLACES = 2 * K / APART };
    for (size_t round = 0; round < repeats(40); round++)
        for (int total = 254; total <= 257; total++) {
            const size_t kind = round % NBL_COUNT(kinds);
            const matrix a = all_at_centre(kind, TILE);
            for (size_t i = 0; i < TILE; i++) {
                const size_t first = 2 * random_in(0, APART / 2 - 1), used = random_in(5, PLACES);
                for (size_t at = 0; at < used; at++) {
                    const int size = (total + (int)at) / (int)used; /* these sum to the total */
                    const bool negative = i % 3 == 2 ? random_bool() : i % 3;
                    put(a, i, first + at / 2 * APART + at % 2,
                        kinds[kind].centre + (negative ? -size : size));
                }
            }
            assert_exact_at_worst(a, kinds[kind].centre);
        }
}

TEST(pairs_at_their_bound_and_past_it)
{
    static const int pairs[][2] = {
        {64, 64},   {65, 64},   {127, 1},  {127, 2},   {127, 127},   {127, -128},
        {-64, -64}, {-64, -65}, {-128, 0}, {-128, -1}, {-128, -128}, {-100, -100},
    };
    for (size_t round = 0; round < repeats(20); round++) {
        const size_t kind = round % 2;
        const matrix a = all_at_centre(kind, NBL_COUNT(pairs));
        for (size_t i = 0; i < a.rows; i++) {
            const size_t p = 2 * random_in(0, K / 2 - 1), swap = random_bool();
            put(a, i, p, kinds[kind].centre + pairs[i][swap]);
            put(a, i, p + 1, kinds[kind].centre + pairs[i][!swap]);
        }
        assert_exact_at_worst(a, kinds[kind].centre);
    }
}

/* On a floor of small values, an outlier breaks a rule wherever it is. Far from the centre, it does
 * not even fit a byte. */
TEST(an_outlier_in_every_position)
{
    enum { ROWS = 2 * TILE, LENGTH = 267 };
    for (size_t first = 0; first < LENGTH; first += quick ? 7 * ROWS : ROWS)
        for (int centre = 0; centre <= 255; centre += centre ? 127 : 128) {
            const matrix a = tight_matrix(NBL_U8, ROWS, LENGTH);
            const int sign = centre == 255 || (centre == 128 && random_bool()) ? -1 : 1;
            for (size_t at = 0; at < a.bytes; at++)
                ((uint8_t *)a.data)[at] = centre + sign * (int)random_in(2, 9);
            for (size_t i = 0; i < ROWS; i++)
                put(a, i, (first + i) % LENGTH, sign < 0 ? 0 : 255);
            assert_exact_at_worst(a, centre);
        }
}

TEST(a_tile_that_would_list_too_much_is_declined)
{
    const matrix a = tight_matrix(NBL_S8, TILE, K), b = tight_matrix(NBL_S8, K, 40);
    assert_false(goes_in_runs(a, 0));
    const nbl_weights weights = int8_weights(b, true);
    /* Wherever the sample looks, some of these are small there and extreme everywhere else. */
    for (size_t round = 0; round < repeats(100); round++) {
        const size_t period = random_in(16, 200), small = random_in(0, period);
        for (size_t at = 0; at < a.bytes; at++)
            ((int8_t *)a.data)[at] = (at + round) % period < small ? 0 : at / 2 % 2 ? 127 : -128;
        assert_product(a, b, &weights);
    }
}

TEST(seeded_mixtures_in_any_storage)
{
    for (size_t i = 0; i < repeats(200); i++) {
        const size_t m = random_in(5, i % 8 ? 20 : 70), n = random_in(48, i % 8 == 1 ? 200 : 90),
                     k = random_in(250, i % 4 || quick ? 600 : 4500);
        const matrix a = random_matrix(random_bool() ? NBL_S8 : NBL_U8, m, k, random_order(),
                                       random_trans()),
                     b = random_matrix(NBL_S8, k, n, random_order(), random_trans());
        imitate_activations(a);
        force_shares(random_in(1, 4));
        deny_allocation = i % 5 == 0;
        const nbl_weights weights = int8_weights(b, random_in(0, 3));
        assert_product(a, b, &weights);
        release_memory();
    }
}

TEST(wide_products_share_their_proof)
{
    static const size_t shapes[][3] = {{17, 1090, 1300}, {20, 1100, 2300}, {140, 1030, 300}};
    nbl_nanoseconds_per_thread = 0;
    for (size_t i = 0; i < (quick ? 1 : 2 * NBL_COUNT(shapes)); i++) {
        const size_t *const shape = shapes[i / 2];
        const matrix a = tight_matrix(i % 2 ? NBL_U8 : NBL_S8, shape[0], shape[2]),
                     b = tight_matrix(NBL_S8, shape[2], shape[1]);
        imitate_activations(a);
        assert_ok(nbl_set_num_threads(1 + i % 3));
        const nbl_weights weights = int8_weights(b, true);
        const size_t before = allocations;
        assert_product(a, b, &weights);
        assert_true(allocations > before);
        release_memory();
    }
}

TEST(stray_bytes_in_the_padding_of_weights_do_no_harm)
{
    for (size_t k = 257; k < 260; k++) {
        const matrix a = tight_matrix(NBL_U8, TILE, k), b = tight_matrix(NBL_S8, k, 64);
        memset(a.data, 3 + 100 * (int)(k % 4 - 1), a.bytes);
        assert_true(goes_in_runs(a, 0));
        nbl_weights weights = int8_weights(b, true);
        int8_t *const payload = guarded_copy(weights.data, (260 + 4) * 64);
        for (size_t j = 0; j < 64; j++)
            payload[256 * 64 + 4 * j + 3] = 77;
        weights.data = payload;
        assert_product(a, b, &weights);
    }
}

void run_runs_tests(void)
{
    const struct CMUnitTest int8_runs[] = {
        CASE(halves_at_their_bound_and_past_it),
        CASE(pairs_at_their_bound_and_past_it),
        CASE(an_outlier_in_every_position),
        CASE(a_tile_that_would_list_too_much_is_declined),
        CASE(seeded_mixtures_in_any_storage),
        CASE(wide_products_share_their_proof),
        CASE(stray_bytes_in_the_padding_of_weights_do_no_harm),
    };
    const nbl_kernel *with_runs[4] = {0};
    size_t count = 0;
    for (const nbl_kernel *const *entry = nbl_int8_kernels; *entry; entry++)
        if (((const nbl_int8_kernel *)*entry)->runs)
            with_runs[count++] = *entry;
    RUN_PER_KERNEL(with_runs, int8_runs);
}
