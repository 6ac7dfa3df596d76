/* From stored weights to what the kernels read: the table of levels, and slices. */
#include "gemm/codebook/codebook_gemm.h"

#include <math.h>

/* Linear only if base + step * i is level i exactly, whether or not it is fused. */
static void find_exact_line(const float *levels, size_t count, nbl_codebook_table *table)
{
    table->base = levels[0];
    table->step = levels[count > 1] - levels[0];
    table->linear = true;
    for (size_t i = 1; i < count && table->linear; i++) {
        const float rise = table->step * (float)i;
        table->linear =
            (double)rise == (double)table->step * (double)i && table->base + rise == levels[i];
    }
}

/* Levels that lie much closer to a line than int8 would hold them are taken as that line. */
static void round_levels(const float *levels, unsigned bits, size_t count,
                         nbl_codebook_table *table)
{
    const double slope =
        ((double)levels[count - 1] - (double)levels[0]) / (double)nbl_max(count - 1, 1);
    double peak = 0, miss = 0;
    for (size_t i = 0; i < count; i++) {
        const double level = (double)levels[i];
        const double off = fabs((double)levels[0] + slope * (double)i - level);
        peak = fabs(level) > peak ? fabs(level) : peak;
        miss = off > miss ? off : miss;
    }
    table->linear = bits == 1 || miss <= peak * 0x1p-20;
    table->base = table->linear ? levels[0] : 0;
    table->step = (float)(table->linear ? slope : peak / 127);
    memset(table->bytes, 0, 1 << NBL_Q8_MAX_BITS);
    for (size_t i = 0; i < count && !table->linear; i++)
        table->bytes[i] = (uint8_t)lrint((double)levels[i] * (127 / peak));
}

void nbl_codebook_describe(const nbl_weights *b, nbl_codebook_problem *problem)
{
    const nbl_codebook_layout layout = problem->layout = nbl_codebook_layout_of(b);
    problem->offsets = nbl_codebook_locate(&layout);
    problem->payload =
        (const char *)b->data + b->first_column / NBL_CODEBOOK_STRIP * problem->offsets.stride;
    problem->s4.pairs = NULL;

    float levels[NBL_CODEBOOK_MAX_LEVELS];
    memcpy(levels, b->data, sizeof *levels << layout.bits);
    if (problem->path == NBL_Q8) {
        round_levels(levels, layout.bits, layout.count, &problem->table);
    } else {
        find_exact_line(levels, layout.count, &problem->table);
        problem->kernel->tabulate(levels, layout.bits, &problem->table);
    }
}

nbl_codebook_slice nbl_codebook_slice_at(const nbl_codebook_problem *problem, size_t p,
                                         size_t column)
{
    const nbl_codebook_layout *const layout = &problem->layout;
    const nbl_codebook_offsets at = problem->offsets;
    const char *const strip =
        problem->payload + at.strips + column / NBL_CODEBOOK_STRIP * at.stride;
    const size_t values = p / layout->group * NBL_CODEBOOK_STRIP;
    return (nbl_codebook_slice){
        .table = &problem->table,
        .codes = (const uint8_t *)strip + p / NBL_CODEBOOK_BLOCK * layout->bits * NBL_LINE,
        .bits = layout->bits,
        .depth = nbl_min(problem->depth, layout->k - p),
        .group = layout->group,
        .first = layout->group - p % layout->group,
        .scales = strip + at.scales + values * nbl_type_size(layout->scale_type),
        .zeros = layout->zero_points ? strip + at.zeros + values * sizeof(float) : NULL,
        .scale_type = layout->scale_type,
        .next = at.stride};
}
