/* The built-in codebooks, and a quantiser for any codebook.
 *
 * A group's weights are fitted as scale * level + offset. From the best of a few guesses the fit
 * alternates between choosing the nearest levels and solving for the line by least squares, neither
 * of which can raise the error.
 */
#include "gemm/check.h"
#include "gemm/codebook/codebook_gemm.h"
#include "gemm/threads.h"

#include <math.h>

#define COUNT_4(x) (x), (x) + 1, (x) + 2, (x) + 3
#define COUNT_16(x) COUNT_4(x), COUNT_4((x) + 4), COUNT_4((x) + 8), COUNT_4((x) + 12)
#define COUNT_64(x) COUNT_16(x), COUNT_16((x) + 16), COUNT_16((x) + 32), COUNT_16((x) + 48)

static const float integers[] = {COUNT_64(-128), COUNT_64(-64), COUNT_64(0), COUNT_64(64)};

nbl_codebook nbl_codebook_uniform(unsigned bits)
{
    const size_t count = bits <= NBL_CODEBOOK_MAX_BITS ? (size_t)1 << bits : 0;
    return (nbl_codebook){.bits = bits, .levels = integers + 128 - count / 2, .count = count};
}

nbl_codebook nbl_codebook_ternary(void)
{
    return (nbl_codebook){.bits = 2, .levels = integers + 127, .count = 3};
}

nbl_codebook nbl_codebook_sign(void)
{
    static const float levels[] = {-1, 1};
    return (nbl_codebook){.bits = 1, .levels = levels, .count = NBL_COUNT(levels)};
}

nbl_codebook nbl_codebook_nf4(void)
{
    static const float levels[] = {-1.0F,          -0.6961928010F, -0.5250730515F, -0.3949174881F,
                                   -0.2844413817F, -0.1847734302F, -0.0910500363F, 0.0F,
                                   0.0795802996F,  0.1609302014F,  0.2461123019F,  0.3379152417F,
                                   0.4407098293F,  0.5626170039F,  0.7229568362F,  1.0F};
    return (nbl_codebook){.bits = 4, .levels = levels, .count = NBL_COUNT(levels)};
}

enum { RUN = 256, ROUNDS = 6, NANOSECONDS_PER_WEIGHT = 40 };

typedef struct job {
    nbl_codebook_layout layout;
    nbl_operand from; /* n x k */
    uint8_t *q;
    size_t q_down, q_across;
    float *scales, *zeros;
    /* The levels in ascending order, each with its index and the least value that rounds to it. */
    double levels[NBL_CODEBOOK_MAX_LEVELS], floors[NBL_CODEBOOK_MAX_LEVELS];
    uint8_t indices[NBL_CODEBOOK_MAX_LEVELS];
} job;

typedef struct group {
    size_t column, top, count;
    float run[RUN]; /* a short group is read once */
    size_t loaded;
} group;

typedef struct line {
    float scale, zero;
} line;

typedef struct fit {
    line line, better;
    double error;
} fit;

static void sort_levels(job *j, const float *levels)
{
    for (size_t i = 0; i < j->layout.count; i++) {
        float level;
        memcpy(&level, (const char *)levels + i * sizeof level, sizeof level);
        size_t at = i;
        for (; at > 0 && j->levels[at - 1] > (double)level; at--) {
            j->levels[at] = j->levels[at - 1];
            j->indices[at] = j->indices[at - 1];
        }
        j->levels[at] = (double)level;
        j->indices[at] = (uint8_t)i;
    }
    for (size_t i = 1; i < NBL_CODEBOOK_MAX_LEVELS; i++)
        j->floors[i] = i < j->layout.count ? (j->levels[i - 1] + j->levels[i]) / 2 : HUGE_VAL;
}

NBL_INLINE size_t nearest(const job *j, double x)
{
    size_t at = 0;
    for (size_t step = (size_t)1 << (j->layout.bits - 1); step; step /= 2)
        at += step * (x > j->floors[at + step]);
    return at;
}

NBL_INLINE double weight(const job *j, group *g, size_t i)
{
    if (i - i % RUN != g->loaded) {
        g->loaded = i - i % RUN;
        nbl_pick_epilogue()->gather(&j->from, g->column, g->top + g->loaded,
                                    nbl_min(RUN, g->count - g->loaded), g->run, NBL_F32);
    }
    return (double)g->run[i % RUN];
}

/* The line through (level, x) with this slope, if floats can hold it. Zero points cannot express a
 * flat line, so that one gets the slope that puts x one unit from its zero point. */
static line line_through(const job *j, double slope, double level, double x)
{
    const float scale = (float)(j->zeros && slope == 0 ? x : slope);
    const line l = {scale, j->zeros && scale != 0 ? (float)(level - x / (double)scale) : 0};
    return isfinite(l.scale) && isfinite(l.zero) ? l : (line){0, 0};
}

/* Rounds the group by a line, and stores its indices if asked. */
static fit try_line(const job *j, group *g, line l, bool store)
{
    const double scale = (double)l.scale, zero = (double)l.zero, count = (double)g->count;
    const double inverse = scale != 0 ? 1 / scale : 0;
    double error = 0, sum_l = 0, sum_x = 0, sum_ll = 0, sum_lx = 0;
    for (size_t i = 0; i < g->count; i++) {
        const double x = weight(j, g, i);
        const size_t at = nearest(j, x * inverse + zero);
        const double level = j->levels[at], miss = (level - zero) * scale - x;
        error += miss * miss;
        sum_l += level;
        sum_x += x;
        sum_ll += level * level;
        sum_lx += level * x;
        if (store)
            j->q[(g->top + i) * j->q_down + g->column * j->q_across] = j->indices[at];
    }
    if (j->zeros) {
        sum_ll -= sum_l * sum_l / count;
        sum_lx -= sum_l * sum_x / count;
    }
    const double slope = sum_ll > 0 ? sum_lx / sum_ll : 0;
    return (fit){l, line_through(j, slope, sum_l / count, sum_x / count), error};
}

static line fit_group(const job *j, group *g)
{
    double low = HUGE_VAL, high = -HUGE_VAL, mean = 0, square = 0;
    for (size_t i = 0; i < g->count; i++) {
        const double x = weight(j, g, i);
        low = x < low ? x : low;
        high = x > high ? x : high;
        mean += x / (double)g->count;
        square += x * x / (double)g->count;
    }
    /* The guesses: span the weights, either way up; and span about two deviations, which suits the
     * few levels that cannot afford to reach an outlier. */
    const double first = j->levels[0], last = j->levels[j->layout.count - 1];
    const double reach = j->zeros ? (last - first) / 2 : fmax(-first, last);
    const double spread = j->zeros ? (high - low) / 2 : fmax(-low, high);
    const double deviation = sqrt(fmax(square - (j->zeros ? mean * mean : 0), 0));
    const double slope = reach > 0 ? spread / reach : 0, middle = (first + last) / 2;
    const double tight = reach > 0 ? deviation * (0.2 + 0.6 * j->layout.bits) / reach : 0;
    const line guesses[] = {line_through(j, slope, middle, (low + high) / 2),
                            line_through(j, -slope, middle, (low + high) / 2),
                            line_through(j, tight, middle, mean)};
    fit best = try_line(j, g, guesses[0], false);
    for (size_t i = 1; i < NBL_COUNT(guesses) + ROUNDS; i++) {
        const bool guessing = i < NBL_COUNT(guesses);
        const fit next = try_line(j, g, guessing ? guesses[i] : best.better, false);
        if (next.error < best.error)
            best = next;
        else if (!guessing)
            break;
    }
    return try_line(j, g, best.line, true).line;
}

static void quantise_share(void *argument, size_t first, size_t last)
{
    const job *const j = argument;
    const size_t k = j->layout.k, n = j->layout.n, size = j->layout.group;
    group g;
    for (g.column = first; g.column < last; g.column++)
        for (g.top = 0; g.top < k; g.top += size) {
            g.count = nbl_min(size, k - g.top);
            g.loaded = SIZE_MAX;
            const line l = fit_group(j, &g);
            const size_t at = (g.top / size * n + g.column) * sizeof(float);
            memcpy((char *)j->scales + at, &l.scale, sizeof l.scale);
            if (j->zeros)
                memcpy((char *)j->zeros + at, &l.zero, sizeof l.zero);
        }
}

nbl_status nbl_quantise_codebook(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                 const void *b, nbl_type type, size_t ldb,
                                 const nbl_codebook *codebook, uint8_t *q, size_t ldq,
                                 float *scales, float *zeros)
{
    job j;
    nbl_matrix from;
    size_t payload;
    NBL_TRY(nbl_check_settings());
    if (!codebook)
        return NBL_ERR_NULL;
    if (!nbl_is_float(type))
        return NBL_ERR_TYPE;
    nbl_codebook bare = *codebook;
    bare.scale.data = bare.zero.data = NULL;
    NBL_TRY(nbl_check_codebook(k, n, &bare, &j.layout, &payload));
    NBL_TRY(nbl_check_matrix(order, trans, k, n, q, NBL_U8, ldq, &from));
    NBL_TRY(nbl_check_matrix(order, trans, k, n, b, type, ldb, &from));
    if (!nbl_codebook_finite(bare.levels, NBL_F32, bare.count))
        return NBL_ERR_VALUE;
    if (k == 0 || n == 0)
        return NBL_OK;
    if (!scales)
        return NBL_ERR_NULL;
    for (size_t i = 0; i < (from.transposed ? n : k); i++)
        if (!nbl_codebook_finite(from.data + i * from.stride, type, from.transposed ? k : n))
            return NBL_ERR_VALUE;

    j.from = nbl_strided(b, type, from.transposed ? ldb : 1, from.transposed ? 1 : ldb);
    j.q = q;
    j.q_down = from.transposed ? 1 : ldq;
    j.q_across = from.transposed ? ldq : 1;
    j.scales = scales;
    j.zeros = zeros;
    sort_levels(&j, bare.levels);
    nbl_parallel_ranges(
        quantise_share, &j, n, 1,
        nbl_threads_for((double)(k * n) * NANOSECONDS_PER_WEIGHT, nbl_get_num_threads()));
    return NBL_OK;
}
