#include "micro/fit/fit.h"

/* The boundary at `place` in its tier of the search tree lies halfway between two levels. */
static float boundary(const nbl_fit_job *job, unsigned tier, size_t place)
{
    const size_t above = (2 * place + 1) << (job->tiers - 1 - tier);
    return above < job->grids.levels.count ? (job->levels[above - 1] + job->levels[above]) / 2
                                           : INFINITY;
}

void nbl_prepare_fit(const nbl_codebook *codebook, nbl_fit_job *job)
{
    float given[NBL_MAX_LEVELS];
    memcpy(given, codebook->levels, codebook->count * sizeof *given);
    nbl_describe_grids(given, codebook->count, job->offsets, job->type, &job->grids);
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
    job->bits = codebook->bits;
    job->tiers = codebook->bits > 4 ? codebook->bits : codebook->bits > 2 ? 4 : 2;
    for (unsigned tier = 0; tier < job->tiers; tier++)
        for (size_t place = 0; place < (size_t)1 << tier; place++)
            job->boundaries[((size_t)1 << tier) + place] = boundary(job, tier, place);
}
