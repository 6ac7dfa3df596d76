/* Sums one block of C. For each slice of k it prepares the rows of A once, then crosses the strips.
 */
#include "base/shuffle.h"
#include "gemm/codebook/codebook_gemm.h"

enum { STRIP = NBL_CODEBOOK_STRIP, QUAD = NBL_CODEBOOK_QUAD };

static size_t prepared_stride(const nbl_codebook_problem *problem)
{
    return problem->path == NBL_PANELS ? NBL_CODEBOOK_PANEL_STRIDE
                                       : problem->depth * sizeof(float) + NBL_LINE;
}

/* Room for a panel, or for the sums of A that zero points need. */
static size_t spare_size(const nbl_codebook_problem *problem, size_t rows)
{
    if (problem->path == NBL_PANELS)
        return problem->depth * problem->kernel->nr * sizeof(float);
    return problem->layout.zero_points
               ? rows * (problem->depth / nbl_max(problem->layout.group, QUAD) + 2) * sizeof(float)
               : 0;
}

size_t nbl_codebook_scratch(const nbl_codebook_problem *problem, size_t rows)
{
    return nbl_round_up(rows * prepared_stride(problem), NBL_LINE) +
           nbl_round_up(spare_size(problem, rows), NBL_LINE);
}

/* Rows of f32, padded with zeros to a whole quad. */
static void prepare(const nbl_codebook_problem *problem, nbl_rect part, char *to, size_t stride)
{
    nbl_read_activations(&problem->a, part, to, stride);
    for (size_t i = 0; i < part.rows; i++)
        memset(to + i * stride + part.columns * sizeof(float), 0,
               -part.columns % QUAD * sizeof(float));
}

static void sum_groups(const nbl_codebook_slice *b, const nbl_codebook_rows *rows, float *sums)
{
    typedef float f32x4 __attribute__((vector_size(16)));
    for (size_t top = 0, bottom = b->first; top < b->depth; top = bottom, bottom += b->group)
        for (size_t i = 0; i < rows->count; i++) {
            f32x4 sum = {0};
            for (size_t p = top; p < nbl_min(bottom, b->depth); p += QUAD)
                sum += (f32x4)load_16(rows->a + i * rows->a_stride + p * sizeof(float));
            *sums++ = (sum[0] + sum[1]) + (sum[2] + sum[3]);
        }
}

static nbl_s4_slice s4_slice_at(const nbl_codebook_problem *problem, size_t p, size_t column)
{
    nbl_s4_slice b = problem->s4;
    const size_t g = p / b.group;
    b.next = nbl_s4_strip_size(problem->layout.k);
    b.pairs += column / STRIP * b.next + p / 2 * STRIP;
    b.depth = nbl_min(problem->depth, problem->layout.k - p);
    b.first = b.group - p % b.group;
    b.columns = problem->layout.n - column;
    b.scales +=
        (g * b.scale_stride + (b.scale_stride > 1 ? column : 0)) * nbl_type_size(b.scale_type);
    if (b.zeros)
        b.zeros += g * b.zero_stride + (b.zero_stride > 1 ? column : 0);
    return b;
}

/* Multiplies a strip's slice, or decodes it into `spare`. */
static void take_slice(const nbl_codebook_problem *problem, size_t p, size_t column, nbl_rect at,
                       const nbl_codebook_rows *rows, void *spare)
{
    if (problem->s4.pairs) {
        const nbl_s4_slice b = s4_slice_at(problem, p, column);
        if (problem->path == NBL_PANELS)
            problem->kernel->decode_s4(&b, spare);
        else
            problem->kernel->multiply_s4(&b, rows);
        return;
    }
    if (problem->expander) {
        problem->expander->expand(&problem->blocks, p,
                                  nbl_min(problem->depth, problem->layout.k - p), column, spare);
        return;
    }
    nbl_codebook_slice b = nbl_codebook_slice_at(problem, p, column);
    if (column + STRIP >= at.column + at.columns && p + b.depth < problem->layout.k)
        b.next = (uintptr_t)nbl_codebook_slice_at(problem, p + b.depth, at.column).codes -
                 (uintptr_t)b.codes;
    if (problem->path == NBL_PANELS) {
        problem->kernel->decode(&b, spare);
    } else {
        if (b.zeros && column == at.column)
            sum_groups(&b, rows, spare);
        problem->kernel->multiply(&b, rows, spare);
    }
}

void nbl_codebook_sum_block(const void *argument, const nbl_block *block)
{
    const nbl_codebook_problem *const problem = argument;
    const nbl_rect at = block->at;
    const size_t k = problem->layout.k, stride = prepared_stride(problem);
    const size_t nr = problem->path == NBL_PANELS ? problem->kernel->nr : STRIP;
    char *spare = block->scratch;
    char *const a = nbl_carve(&spare, at.rows * stride);

    memset(block->sums, 0, at.rows * block->stride);
    for (size_t p = 0; p < k; p += problem->depth) {
        const size_t depth = nbl_min(problem->depth, k - p), quads = nbl_ceil_div(depth, QUAD);
        prepare(problem, (nbl_rect){at.row, p, at.rows, depth}, a, stride);
        for (size_t j = 0; j < at.columns; j += nr) {
            const nbl_codebook_rows rows = {at.rows, a, stride, block->sums + j * sizeof(float),
                                            block->stride};
            const size_t strips = nbl_ceil_div(nbl_min(nr, at.columns - j), STRIP);
            for (size_t s = 0; s < strips; s++)
                take_slice(problem, p, at.column + j + s * STRIP, at, &rows,
                           (float *)spare + s * quads * QUAD * STRIP);
            if (problem->path == NBL_PANELS)
                problem->kernel->multiply_panel((const float *)spare, strips, quads, &rows);
        }
    }
}
