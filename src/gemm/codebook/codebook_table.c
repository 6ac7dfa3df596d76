/* From stored weights to what the kernels read: the table of levels, and slices. */
#include "gemm/codebook/codebook_gemm.h"

#include "gemm/blocks/blocks_operand.h"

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

void nbl_codebook_describe(const nbl_weights *b, nbl_codebook_problem *problem)
{
    problem->s4.pairs = NULL;
    problem->expander = NULL;
    if (b->family == NBL_FAMILY_BLOCKS) {
        problem->layout = (nbl_codebook_layout){.k = b->k, .n = b->n};
        problem->expander = nbl_pick_kernel(nbl_blocks_kernels, 0);
        nbl_blocks_plain_operand(b, &problem->blocks);
        problem->a.order = nbl_blocks_order(b, &problem->blocks);
        return;
    }
    const nbl_codebook_layout layout = problem->layout = nbl_codebook_layout_of(b);
    problem->offsets = nbl_codebook_locate(&layout);
    problem->payload =
        (const char *)b->data + b->first_column / NBL_CODEBOOK_STRIP * problem->offsets.stride;

    float levels[NBL_CODEBOOK_MAX_LEVELS];
    memcpy(levels, b->data, sizeof *levels << layout.bits);
    find_exact_line(levels, layout.count, &problem->table);
    problem->kernel->tabulate(levels, layout.bits, &problem->table);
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
