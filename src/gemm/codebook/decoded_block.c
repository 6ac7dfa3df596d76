/* For each slice of k, the block's rows of A are copied as f32 once, and then cross the strips. */
#include "gemm/codebook/decoded_block.h"

#include "gemm/overflow.h"

enum { STRIP = NBL_CODEBOOK_STRIP, QUAD = NBL_CODEBOOK_QUAD };

/* The extra line keeps the rows from all falling in one set of the cache. */
static size_t prepared_stride(const nbl_decoded_problem *p)
{
    return p->fused ? p->depth * sizeof(float) + NBL_LINE : NBL_CODEBOOK_PANEL_STRIDE;
}

/* Room for a panel, or for the sums of groups. A slice may begin and end inside a group. */
static size_t spare_size(const nbl_decoded_problem *p, size_t rows)
{
    const size_t group = p->decoder.summed_group;
    if (!p->fused)
        return p->depth * p->kernel->nr * sizeof(float);
    return group ? rows * (p->depth / nbl_max(group, QUAD) + 2) * sizeof(float) : 0;
}

size_t nbl_decoded_scratch(const nbl_decoded_problem *p, size_t rows)
{
    return nbl_round_up(rows * prepared_stride(p), NBL_LINE) +
           nbl_round_up(spare_size(p, rows), NBL_LINE);
}

/* Writes part of A as rows of f32, padded with zeros to whole quads. */
static void prepare(const nbl_decoded_problem *p, nbl_rect part, char *to, size_t stride)
{
    nbl_read_activations(&p->a, part, to, stride);
    for (size_t i = 0; part.columns % QUAD && i < part.rows; i++)
        memset(to + i * stride + part.columns * sizeof(float), 0,
               -part.columns % QUAD * sizeof(float));
}

/* Decodes the strips of one panel, from the slice's column on, and multiplies by them. */
static void multiply_panel(const nbl_decoded_problem *p, nbl_slice slice,
                           const nbl_codebook_rows *rows, float *panel)
{
    const size_t quads = nbl_ceil_div(slice.depth, QUAD);
    const size_t strips = nbl_ceil_div(nbl_min(p->kernel->nr, slice.right - slice.column), STRIP);
    for (size_t s = 0; s < strips; s++, slice.column += STRIP)
        p->decoder.decode(p, &slice, panel + s * quads * QUAD * STRIP);
    p->kernel->multiply_panel(panel, strips, quads, rows);
}

static void sum_slowly(const void *problem, nbl_rect part, nbl_slow_sums *sums)
{
    const nbl_decoded_problem *const p = problem;
    _Alignas(NBL_LINE) float panel[NBL_CODEBOOK_BLOCK][STRIP], a[NBL_CODEBOOK_BLOCK];
    nbl_slice slice = {.column = part.column, .left = part.column, .right = part.column + STRIP};
    for (; slice.top < p->a.k; slice.top += slice.depth) {
        slice.depth = nbl_min(NBL_COUNT(a), p->a.k - slice.top);
        prepare(p, (nbl_rect){part.row, slice.top, 1, slice.depth}, (char *)a, sizeof a);
        p->decoder.decode(p, &slice, *panel);
        for (size_t i = 0; i < slice.depth; i++)
            for (size_t j = 0; j < STRIP; j++)
                nbl_add_term(sums, j, a[i], panel[i][j]);
    }
}

void nbl_decoded_sum_block(const void *problem, const nbl_block *block)
{
    const nbl_decoded_problem *const p = problem;
    const nbl_rect at = block->at;
    char *spare = block->scratch;
    char *const a = nbl_carve(&spare, at.rows * prepared_stride(p));
    nbl_codebook_rows rows = {
        .count = at.rows, .a = a, .a_stride = prepared_stride(p), .c_stride = block->stride};
    nbl_slice slice = {.left = at.column, .right = at.column + at.columns};

    const nbl_overflow_watch watch = nbl_watch_overflow();
    memset(block->sums, 0, at.rows * block->stride);
    for (; slice.top < p->a.k; slice.top += slice.depth) {
        slice.depth = nbl_min(p->depth, p->a.k - slice.top);
        prepare(p, (nbl_rect){at.row, slice.top, at.rows, slice.depth}, a, rows.a_stride);
        for (slice.column = slice.left; slice.column < slice.right; slice.column += p->job.nr) {
            rows.c = block->sums + (slice.column - slice.left) * sizeof(float);
            if (p->fused)
                p->decoder.multiply(p, &slice, &rows, (float *)spare);
            else
                multiply_panel(p, slice, &rows, (float *)spare);
        }
    }
    if (nbl_overflowed(&watch))
        nbl_mend_sums(p, block, sum_slowly);
}
