#include "gemm/codebook/codebook_decoder.h"

#include "base/shuffle.h"
#include "reorder/header.h"

enum { STRIP = NBL_CODEBOOK_STRIP };

/* Levels may be computed instead of looked up only if base + step * i gives level i exactly,
 * whether or not the product is fused. */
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

static const char *strip_at(const nbl_codebook_problem *p, size_t column)
{
    return p->strips + column / STRIP * p->offsets.stride;
}

static size_t codes_before(const nbl_codebook_problem *p, size_t row)
{
    return row / NBL_CODEBOOK_BLOCK * p->layout.bits * NBL_LINE;
}

static nbl_codebook_slice locate(const nbl_codebook_problem *p, const nbl_slice *slice)
{
    const nbl_codebook_layout *const layout = &p->layout;
    const char *const strip = strip_at(p, slice->column);
    const char *const codes = strip + codes_before(p, slice->top);
    const size_t values = slice->top / layout->group * STRIP, bottom = slice->top + slice->depth;
    const bool turns_back = slice->column + STRIP >= slice->right && bottom < layout->k;
    return (nbl_codebook_slice){
        .table = &p->table,
        .codes = (const uint8_t *)codes,
        .bits = layout->bits,
        .depth = slice->depth,
        .group = layout->group,
        .first = layout->group - slice->top % layout->group,
        .scales = strip + p->offsets.scales + values * nbl_type_size(layout->scale_type),
        .zeros = layout->zero_points ? strip + p->offsets.zeros + values * sizeof(float) : NULL,
        .scale_type = layout->scale_type,
        .next = turns_back ? (uintptr_t)(strip_at(p, slice->left) + codes_before(p, bottom) - codes)
                           : p->offsets.stride};
}

static void decode(const void *problem, const nbl_slice *slice, float *panel)
{
    const nbl_codebook_problem *const p = problem;
    const nbl_codebook_slice b = locate(p, slice);
    p->decoded.kernel->decode(&b, panel);
}

static void sum_groups(const nbl_codebook_slice *b, const nbl_codebook_rows *rows, float *sums)
{
    for (size_t top = 0, bottom = b->first; top < b->depth; top = bottom, bottom += b->group)
        for (size_t i = 0; i < rows->count; i++) {
            f32x4 sum = {0};
            for (size_t p = top; p < nbl_min(bottom, b->depth); p += NBL_CODEBOOK_QUAD)
                sum += (f32x4)load_16(rows->a + i * rows->a_stride + p * sizeof(float));
            *sums++ = (sum[0] + sum[1]) + (sum[2] + sum[3]);
        }
}

static void multiply(const void *problem, const nbl_slice *slice, const nbl_codebook_rows *rows,
                     float *group_sums)
{
    const nbl_codebook_problem *const p = problem;
    const nbl_codebook_slice b = locate(p, slice);
    if (b.zeros && slice->column == slice->left)
        sum_groups(&b, rows, group_sums);
    p->decoded.kernel->multiply(&b, rows, group_sums);
}

static void decode_blocks(const void *problem, const nbl_slice *slice, float *panel)
{
    const nbl_codebook_problem *const p = problem;
    p->blocks_kernel->expand(&p->blocks, slice->top, slice->depth, slice->column, NULL, panel);
}

static void multiply_blocks(const void *problem, const nbl_slice *slice,
                            const nbl_codebook_rows *rows, float *group_sums NBL_UNUSED)
{
    const nbl_codebook_problem *const p = problem;
    p->blocks_kernel->expand(&p->blocks, slice->top, slice->depth, slice->column,
                             (const float *)rows->a, (float *)rows->c);
}

void nbl_codebook_use_weights(const nbl_weights *b, nbl_codebook_problem *p)
{
    if (b->family == NBL_FAMILY_BLOCKS) {
        p->blocks_kernel = nbl_pick_kernel(nbl_blocks_kernels, 0);
        nbl_blocks_plain_operand(b, &p->blocks);
        p->decoded.a.order = nbl_blocks_order(b, &p->blocks);
        p->decoded.decoder =
            (nbl_decoder){.decode = decode_blocks, .multiply = multiply_blocks, .fused_rows = 1};
        return;
    }
    const nbl_codebook_layout layout = p->layout = nbl_codebook_layout_of(b);
    p->offsets = nbl_codebook_locate(&layout);
    p->strips = (const char *)b->data + p->offsets.strips;
    p->strips = strip_at(p, nbl_first_column(b));
    p->decoded.decoder = (nbl_decoder){.decode = decode,
                                       .multiply = multiply,
                                       .fused_rows = NBL_CODEBOOK_FUSED_ROWS,
                                       .summed_group = layout.zero_points ? layout.group : 0};
    float levels[NBL_CODEBOOK_MAX_LEVELS];
    memcpy(levels, b->data, sizeof *levels << layout.bits);
    find_exact_line(levels, layout.count, &p->table);
    p->decoded.kernel->tabulate(levels, layout.bits, &p->table);
}
