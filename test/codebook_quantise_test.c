/* The codebook quantiser. */
#include "codebook_test.h"
#include "micro/fit/fit.h"

#include <math.h>

/* Quantises b into l, and returns the squared error as a share of the squared weights. */
static double quantise(matrix b, layer *l, bool zero_points)
{
    const size_t k = b.rows, n = b.columns, group = l->codebook.group;
    const size_t groups = group ? nbl_ceil_div(k, group) : 1;
    const matrix scales = tight_matrix(NBL_F32, groups, n), zeros = copy_matrix(scales);
    l->indices = random_matrix(NBL_U8, k, n, b.order, b.trans);
    const matrix around = copy_matrix(l->indices);
    assert_ok(nbl_quantise_codebook(b.order, b.trans, k, n, b.data, b.type, b.ld, &l->codebook,
                                    l->indices.data, l->indices.ld, scales.data,
                                    zero_points ? zeros.data : NULL));
    assert_matrix(l->indices, around, INFINITY);
    l->codebook.scale = as_operand(scales);
    l->codebook.zero = zero_points ? as_operand(zeros) : (nbl_operand){0};
    reorder_layer(l);
    double miss = 0, size = 0;
    for (size_t at = 0; at < k * n; at++) {
        const weight w = weight_at(l, at / n, at % n);
        const double x = get(b, at / n, at % n), error = fabs((w.level - w.zero) * w.scale - x);
        for (size_t i = 0; i < l->codebook.count; i++)
            assert_true(error <=
                        fabs((l->codebook.levels[i] - w.zero) * w.scale - x) +
                            1e-6 * (fabs(x) + fabs(w.level * w.scale) + fabs(w.zero * w.scale)));
        miss += error * error;
        size += x * x;
    }
    return size > 0 ? miss / size : miss;
}

TEST(quantising_picks_nearest_levels_for_any_codebook)
{
    for (size_t i = 0; i < repeats(60); i++) {
        const size_t k = random_in(1, quick ? 40 : 600), n = random_in(1, 6);
        layer l = random_layer(k, n, 1 + i % 8, 4);
        force_shares(random_in(1, 3));
        const matrix b = random_matrix(random_float_type(), k, n, random_order(), random_trans());
        assert_true(quantise(b, &l, random_bool()) <= 1 + 1e-6);
        release_memory();
    }
}

/* The bounds are 10% above the least error that each set of levels can have on a Gaussian. */
TEST(quantising_is_near_the_optimum)
{
    const struct {
        nbl_codebook codebook;
        double error;
    } cases[] = {{nbl_codebook_sign(), 0.3634},
                 {nbl_codebook_ternary(), 0.1902},
                 {nbl_codebook_uniform(4), 0.0120},
                 {nbl_codebook_nf4(), 0.0105}};
    const matrix b = tight_matrix(NBL_F32, 1024, 8);
    for (size_t at = 0; at < b.rows * b.columns; at++)
        put(b, at / b.columns, at % b.columns,
            sqrt(-2 * log((1.0 - random_f32()) / 2)) * cos(acos(-1) * random_f32()));
    for (size_t i = 0; i < 2 * NBL_COUNT(cases); i++)
        assert_true(quantise(b, &(layer){.codebook = cases[i / 2].codebook}, i % 2) <
                    1.1 * cases[i / 2].error);
}

TEST(quantising_keeps_constants_and_refuses_non_finite_weights)
{
    static const double constants[] = {0, 0.3, -1e30, 1e-30};
    const matrix b = tight_matrix(NBL_F32, 20, 2), q = tight_matrix(NBL_U8, 20, 2),
                 before = copy_matrix(q);
    layer l = {.codebook = nbl_codebook_nf4()};
    for (size_t i = 0; i < 2 * NBL_COUNT(constants); i++) {
        fill_matrix(b, constants[i / 2]);
        assert_true(quantise(b, &l, i % 2) < 1e-12);
    }
    float scales[2];
    put(b, 19, 1, NAN);
    assert_int_equal(nbl_quantise_codebook(b.order, b.trans, 20, 2, b.data, b.type, 2, &l.codebook,
                                           q.data, 2, scales, NULL),
                     NBL_ERR_VALUE);
    assert_matrix(q, before, 0);
}

static float decoded(const layer *l, size_t p, size_t j)
{
    const weight w = weight_at(l, p, j);
    return (float)(w.level - w.zero) * (float)w.scale;
}

static void assert_round_trip(matrix b, nbl_codebook codebook, bool zero_points)
{
    layer l = {.codebook = codebook};
    quantise(b, &l, zero_points);
    for (size_t p = 0; p < b.rows; p++)
        for (size_t j = 0; j < b.columns; j++)
            if (decoded(&l, p, j) != get(b, p, j))
                fail_msg("%u bits: %a became %a", codebook.bits, get(b, p, j), decoded(&l, p, j));
}

TEST(ternary_and_symmetric_weights_round_trip)
{
    for (unsigned bits = 2; bits <= 8; bits++)
        for (int peak = 1; peak < 1 << (bits - 1); peak = 2 * peak + 1) {
            const matrix b = tight_matrix(random_float_type(), 2 * peak + 1, 1);
            for (int x = -peak; x <= peak; x++)
                put(b, x + peak, 0, x);
            assert_round_trip(b, nbl_codebook_uniform(bits), false);
            assert_round_trip(b, nbl_codebook_uniform(bits), true);
        }
}

/* Each column has its own scale and zero point, and uses only a part of the levels. */
static matrix weights_on_grids(nbl_codebook c, size_t k, size_t n, nbl_type type, bool zero_points)
{
    const matrix b = random_matrix(type, k, n, random_order(), random_trans());
    for (size_t j = 0; j < n; j++) {
        const int exponent = type == NBL_F32 ? (int)random_in(0, 200) - 100 : 0;
        const float scale = ldexpf(random_f32() + (random_bool() ? 2 : -2), exponent);
        const float level = c.levels[random_in(0, c.count - 1)];
        const float zero = zero_points ? (random_bool() ? level : level + random_f32()) : 0;
        const size_t first = random_in(0, c.count - 1), last = random_in(first, c.count - 1);
        for (size_t p = 0; p < k; p++)
            put(b, p, j, (c.levels[random_in(first, last)] - zero) * scale);
    }
    return b;
}

TEST(weights_on_any_grid_round_trip)
{
    for (size_t i = 0; i < repeats(320); i++) {
        const size_t k = random_in(1, i % 7 ? 70 : 600), n = random_in(1, quick ? 3 : 18);
        nbl_codebook c = i % 9 ? random_layer(k, n, 1 + i % 8, 4).codebook : nbl_codebook_nf4();
        const bool zero_points = random_bool();
        assert_round_trip(weights_on_grids(c, k, n, NBL_F32, zero_points), c,
                          zero_points || random_bool());
        release_memory();
    }
}

/* The hardest grids to find: two or three values say little about which of 256 levels they had, and
 * levels may be so close that rounding takes a weight nearer to another. */
TEST(few_weights_on_fine_grids_round_trip)
{
    for (size_t i = 0; i < repeats(16); i++) {
        nbl_codebook c = nbl_codebook_uniform(8);
        float *const levels = guarded(c.count * sizeof *levels);
        for (size_t at = 0; at < c.count; at++)
            levels[at] = at % 2 ? nextafterf(levels[at - 1], 2) : random_f32();
        c.levels = i % 2 ? levels : c.levels;
        assert_round_trip(weights_on_grids(c, random_in(2, i % 2 ? 20 : 3), 16, NBL_F32, true), c,
                          true);
        release_memory();
    }
}

/* Checkpoints of quantised models are often saved like this. */
TEST(a_grid_is_found_after_rounding_to_16_bits)
{
    for (size_t i = 0; i < repeats(40); i++) {
        layer l = {.codebook = i % 2 ? nbl_codebook_nf4() : nbl_codebook_uniform(random_in(2, 4))};
        const bool zero_points = random_bool(), half = random_bool();
        const matrix b =
            weights_on_grids(l.codebook, 32, 9, half ? NBL_F16 : NBL_BF16, zero_points);
        assert_true(quantise(b, &l, zero_points) <= (half ? 0x1p-22 : 0x1p-16));
        release_memory();
    }
}

static double error_on_line(nbl_codebook c, matrix b, size_t j, double scale, double offset)
{
    double error = 0;
    for (size_t p = 0; p < b.rows; p++) {
        double least = INFINITY;
        for (size_t i = 0; i < c.count; i++)
            least = fmin(least, fabs(c.levels[i] * scale + offset - get(b, p, j)));
        error += least * least;
    }
    return error;
}

static double min_max_error(nbl_codebook c, matrix b, size_t j, bool zero_points)
{
    double low = INFINITY, high = -low, first = low, last = high;
    for (size_t p = 0; p < b.rows; p++) {
        low = fmin(low, get(b, p, j));
        high = fmax(high, get(b, p, j));
    }
    for (size_t i = 0; i < c.count; i++) {
        first = fmin(first, c.levels[i]);
        last = fmax(last, c.levels[i]);
    }
    const double scale = (high - low) / (last - first), peak = fmax(-low, high);
    if (zero_points)
        return error_on_line(c, b, j, scale, low - first * scale);
    double error = error_on_line(c, b, j, peak / fmax(-first, last), 0);
    if (first < 0 && last > 0) {
        error = fmin(error, error_on_line(c, b, j, peak / fmin(-first, last), 0));
        error = fmin(error, error_on_line(c, b, j, fmax(low / first, high / last), 0));
    }
    return error;
}

TEST(no_group_is_worse_than_min_max)
{
    for (size_t i = 0; i < repeats(160); i++) {
        const size_t k = random_in(8, 40), n = random_in(1, quick ? 3 : 18);
        const bool zero_points = random_bool();
        layer l = random_layer(k, n, 1 + i % 8, 4);
        l.codebook.group = 0;
        const matrix b = random_matrix(NBL_F32, k, n, random_order(), random_trans());
        const double size = ldexp(1, (int)random_in(0, 200) - 100), shift = random_f32();
        for (size_t at = 0; at < k * n; at++)
            put(b, at / n, at % n, size * (pow(random_f32(), i % 3 + 1) + shift * (i % 5 == 0)));
        quantise(b, &l, zero_points);
        for (size_t j = 0; j < n; j++) {
            double error = 0;
            for (size_t p = 0; p < k; p++)
                error += pow(decoded(&l, p, j) - get(b, p, j), 2);
            assert_true(sqrt(error) <=
                        sqrt(min_max_error(l.codebook, b, j, zero_points)) + 1e-5 * size);
        }
        release_memory();
    }
}

void run_quantiser_tests(void)
{
    const struct CMUnitTest codebook_quantiser[] = {
        CASE(quantising_picks_nearest_levels_for_any_codebook),
        CASE(quantising_is_near_the_optimum),
        CASE(quantising_keeps_constants_and_refuses_non_finite_weights),
        CASE(ternary_and_symmetric_weights_round_trip),
        CASE(weights_on_any_grid_round_trip),
        CASE(few_weights_on_fine_grids_round_trip),
        CASE(a_grid_is_found_after_rounding_to_16_bits),
        CASE(no_group_is_worse_than_min_max),
    };
    RUN_PER_KERNEL(nbl_fit_kernels, codebook_quantiser);
}
