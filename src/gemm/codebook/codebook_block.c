/* Sums one block of C. For each slice of k it prepares the rows of A once, then crosses the strips.
 */
#include "base/shuffle.h"
#include "gemm/codebook/codebook_gemm.h"

enum {
    STRIP = NBL_CODEBOOK_STRIP,
    QUAD = NBL_CODEBOOK_QUAD,
    BLOCK = NBL_CODEBOOK_BLOCK,
    STAGED_ROWS = 16,
    STAGED_DEPTH = 128
};

static size_t prepared_stride(const nbl_codebook_problem *problem)
{
    return problem->path == NBL_Q8
               ? nbl_max(problem->depth / BLOCK * sizeof(nbl_q8_block), NBL_Q8_PANEL_STRIDE)
           : problem->path == NBL_PANELS ? NBL_CODEBOOK_PANEL_STRIDE
                                         : problem->depth * sizeof(float) + NBL_LINE;
}

/* Room for a panel, or for the sums of A that zero points need. */
static size_t spare_size(const nbl_codebook_problem *problem, size_t rows)
{
    if (problem->path == NBL_Q8)
        return rows > problem->q8_kernel->fused_rows ? problem->depth * STRIP : 0;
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

/* Prepares `count` contiguous elements of a row, which start at element `at` of the slice. */
static void prepare_run(const nbl_codebook_problem *problem, const char *from, size_t count,
                        char *row, size_t at)
{
    const size_t size = nbl_type_size(problem->a_type);
    if (problem->path != NBL_Q8) {
        float *const to = (float *)row + at;
        problem->elementwise->convert(from, problem->a_type, to, NBL_F32, count);
        memset(to + count, 0, -count % QUAD * sizeof *to);
        return;
    }
    nbl_q8_block *const to = (nbl_q8_block *)row + at / BLOCK;
    size_t p = problem->a_type == NBL_F32 ? count - count % BLOCK : 0;
    problem->q8_kernel->quantise(from, p / BLOCK, &problem->table, to);
    for (; p < count; p += STAGED_DEPTH) {
        float staged[STAGED_DEPTH];
        const size_t run = nbl_min(STAGED_DEPTH, count - p);
        problem->elementwise->convert(from + p * size, problem->a_type, staged, NBL_F32, run);
        memset(staged + run, 0, -run % BLOCK * sizeof *staged);
        problem->q8_kernel->quantise((const char *)staged, nbl_ceil_div(run, BLOCK),
                                     &problem->table, to + p / BLOCK);
    }
}

static void prepare(const nbl_codebook_problem *problem, nbl_rect part, char *to, size_t stride)
{
    const nbl_matrix a = problem->a;
    const size_t size = nbl_type_size(problem->a_type);
    if (!a.transposed) {
        for (size_t i = 0; i < part.rows; i++)
            prepare_run(problem, nbl_element(a, part.row + i, part.column, size), part.columns,
                        to + i * stride, 0);
        return;
    }
    char staged[STAGED_ROWS][STAGED_DEPTH * sizeof(float)];
    for (size_t p = 0; p < part.columns; p += STAGED_DEPTH)
        for (size_t top = 0; top < part.rows; top += STAGED_ROWS) {
            const size_t rows = nbl_min(STAGED_ROWS, part.rows - top);
            const size_t run = nbl_min(STAGED_DEPTH, part.columns - p);
            nbl_transpose(size, run, rows, nbl_element(a, part.row + top, part.column + p, size),
                          a.stride, staged, sizeof *staged);
            for (size_t i = 0; i < rows; i++)
                prepare_run(problem, staged[i], run, to + (top + i) * stride, p);
        }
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
    nbl_codebook_slice b = nbl_codebook_slice_at(problem, p, column);
    if (column + STRIP >= at.column + at.columns && p + b.depth < problem->layout.k)
        b.next = (uintptr_t)nbl_codebook_slice_at(problem, p + b.depth, at.column).codes -
                 (uintptr_t)b.codes;
    if (problem->path == NBL_Q8) {
        problem->q8_kernel->multiply(&b, rows, spare);
    } else if (problem->path == NBL_PANELS) {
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
