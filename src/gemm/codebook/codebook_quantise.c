/* The built-in codebooks, and the checks and tables of the quantiser. */
#include "gemm/codebook/codebook_quantise.h"

#include "base/finite.h"
#include "gemm/check.h"
#include "gemm/codebook/codebook_weights.h"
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

enum { NANOSECONDS_PER_WEIGHT = 2 }; /* on Zen 5 */

/* The boundary at `place` in its tier of the search tree lies halfway between two levels. */
static float boundary(const nbl_fit_job *job, unsigned tier, size_t place)
{
    const size_t above = (2 * place + 1) << (job->tiers - 1 - tier);
    return above < job->grids.levels.count ? (job->levels[above - 1] + job->levels[above]) / 2
                                           : INFINITY;
}

static void tabulate_levels(const nbl_codebook *codebook, nbl_type type, nbl_fit_job *job)
{
    float given[NBL_CODEBOOK_MAX_LEVELS];
    memcpy(given, codebook->levels, codebook->count * sizeof *given);
    nbl_describe_grids(given, codebook->count, job->zeros != NULL, type, &job->grids);
    const nbl_value_set *const sorted = &job->grids.levels;
    const size_t last = sorted->count - 1;

    int exponent;
    (void)frexpf(fmaxf(-sorted->values[0], sorted->values[last]), &exponent);
    job->level_unit = ldexpf(1, exponent < -126 ? 126 : exponent > 126 ? -126 : -exponent);
    job->symmetric = true;
    for (size_t i = 0; i <= last; i++) {
        job->levels[i] = sorted->values[i] * job->level_unit;
        job->symmetric &= sorted->values[i] == -sorted->values[last - i];
    }
    for (size_t i = 0; i < codebook->count; i++) {
        const size_t place = nbl_nearest_value(sorted, (double)given[i]);
        job->indices[place] = (uint8_t)i;
        job->shuffled |= place != i;
    }
    job->tiers = codebook->bits > 4 ? codebook->bits : codebook->bits > 2 ? 4 : 2;
    for (unsigned tier = 0; tier < job->tiers; tier++)
        for (size_t place = 0; place < (size_t)1 << tier; place++)
            job->boundaries[((size_t)1 << tier) + place] = boundary(job, tier, place);
}

static void quantise_share(void *job, size_t first, size_t last)
{
    const nbl_fit_kernel *const kernel = nbl_pick_kernel(nbl_fit_kernels, 0);
    kernel->quantise(job, first, last);
}

nbl_status nbl_fit_codebook(const nbl_codebook *codebook, nbl_fit_job *job)
{
    if (!nbl_matrix_is_finite(job->b, job->type, job->k, job->n))
        return NBL_ERR_VALUE;
    tabulate_levels(codebook, job->type, job);
    nbl_parallel_ranges(
        quantise_share, job, job->n, NBL_CODEBOOK_STRIP,
        nbl_threads_for((double)(job->k * job->n) * NANOSECONDS_PER_WEIGHT, nbl_get_num_threads()));
    return NBL_OK;
}

nbl_status nbl_quantise_codebook(nbl_order order, nbl_trans trans, size_t k, size_t n,
                                 const void *b, nbl_type type, size_t ldb,
                                 const nbl_codebook *codebook, uint8_t *q, size_t ldq,
                                 float *scales, float *zeros)
{
    nbl_codebook_layout layout;
    nbl_matrix from;
    size_t payload;
    NBL_TRY(nbl_check_settings());
    if (!codebook)
        return NBL_ERR_NULL;
    if (!nbl_is_float(type))
        return NBL_ERR_TYPE;
    nbl_codebook bare = *codebook;
    bare.scale.data = bare.zero.data = NULL;
    NBL_TRY(nbl_check_codebook(k, n, &bare, &layout, &payload));
    NBL_TRY(nbl_check_matrix(order, trans, k, n, q, NBL_U8, ldq, &from));
    NBL_TRY(nbl_check_matrix(order, trans, k, n, b, type, ldb, &from));
    if (!nbl_all_finite(bare.levels, NBL_F32, bare.count))
        return NBL_ERR_VALUE;
    if (k == 0 || n == 0)
        return NBL_OK;
    if (!scales)
        return NBL_ERR_NULL;

    nbl_fit_job job = {.k = k,
                       .n = n,
                       .group = layout.group,
                       .bits = layout.bits,
                       .b = from,
                       .type = type,
                       .q = q,
                       .ldq = ldq,
                       .scales = (char *)scales,
                       .zeros = (char *)zeros};
    return nbl_fit_codebook(&bare, &job);
}
