#include "gemm/int8/int8_workspace.h"

#include "base/shuffle.h"

typedef struct carver {
    char *base; /* NULL when only measuring */
    size_t used;
} carver;

NBL_INLINE void *take(carver *c, size_t bytes)
{
    const size_t at = c->used;
    c->used += nbl_round_up(bytes, NBL_LINE);
    return c->base ? c->base + at : NULL;
}

/* Returns the bytes used. */
NBL_INLINE size_t carve(const nbl_int8_problem *pr, size_t rows, size_t columns, size_t depth,
                        carver c, nbl_int8_workspace *w)
{
    const bool short_groups = nbl_int8_has_short_groups(pr);
    const size_t padded = nbl_round_up(columns, COLUMNS);
    /* Tiny groups make do with the room of ordinary ones, or their terms would crowd out A. */
    enum { ORDINARY_GROUP = 32 };
    const size_t groups =
        short_groups
            ? nbl_min(depth / nbl_max(pr->quantisation.group, ORDINARY_GROUP) + 1, MOST_GROUPS)
            : pr->elementwise != NULL;
    w->most_groups = groups;
    w->prepared = take(&c, short_groups ? nbl_int8_slice_size(pr, rows, depth + NBL_LINE)
                           : nbl_int8_copies_a(pr, columns) ? nbl_int8_slice_size(pr, rows, depth)
                                                            : 0);
    w->staged = take(&c, pr->a.transposed ? nbl_min(rows, STAGED_ROWS) * depth : 0);
    w->strip = take(&c, pr->payload ? 0 : STRIP * depth);
    w->edge = take(&c, 4 * COLUMNS * rows);
    w->group_sums = take(&c, short_groups              ? 4 * rows * STRIP
                             : nbl_int8_sums_apart(pr) ? 4 * rows * padded
                                                       : 0);
    w->carried = take(&c, nbl_int8_has_spans(pr) ? sizeof(double) * rows * padded : 0);
    w->column_sums = take(&c, pr->quantisation.a_zero.data ? 4 * padded : 0);
    w->terms = take(&c, groups * rows * sizeof *w->terms);
    w->b_zeros = take(&c, pr->quantisation.b_zero.data ? groups * 4 * STRIP : 0);
    w->b_scales = take(&c, pr->scales ? groups * 4 * STRIP : 0);
    return c.used;
}

size_t nbl_int8_scratch(const nbl_int8_problem *problem, size_t rows, size_t columns, size_t depth)
{
    nbl_int8_workspace unused;
    return carve(problem, rows, columns, nbl_round_up(depth, NBL_LINE), (carver){0}, &unused);
}

void nbl_int8_lay_out(const nbl_int8_problem *problem, const nbl_block *block,
                      nbl_int8_workspace *w)
{
    const nbl_rect at = block->at;
    size_t lines = nbl_ceil_div(nbl_min(problem->layout.k, problem->layout.block), NBL_LINE);
    if (problem->runs)
        lines = nbl_min(lines, problem->runs->deepest / NBL_LINE);
    if (block->prepared)
        lines = 0;
    /* Bisects for the deepest slice that fits, trying the whole first. */
    if (nbl_int8_scratch(problem, at.rows, at.columns, lines * NBL_LINE) > block->scratch_size) {
        size_t too_many = lines;
        for (lines = 1; too_many - lines > 1;) {
            const size_t middle = (lines + too_many) / 2;
            const size_t size = nbl_int8_scratch(problem, at.rows, at.columns, middle * NBL_LINE);
            *(size <= block->scratch_size ? &lines : &too_many) = middle;
        }
    }
    w->problem = problem;
    w->block = block;
    w->deepest = block->prepared ? problem->runs->deepest : lines * NBL_LINE;
    if (carve(problem, at.rows, at.columns, lines * NBL_LINE, (carver){.base = block->scratch}, w) >
        block->scratch_size)
        __builtin_trap(); /* the planner's blocks are too large; no input can cause this */
}

nbl_int8_rows nbl_int8_find_a(const nbl_int8_problem *problem, size_t first, size_t last,
                              nbl_int8_slice slice, char *staged)
{
    nbl_int8_rows a = {.rows = last - first,
                       .depth = slice.depth,
                       .data = nbl_element(problem->a, first, slice.p, 1),
                       .stride = problem->a.stride,
                       .type = problem->a_type,
                       .flip = problem->a_type == problem->kernel->a_type ? 0 : 0x80};
    if (problem->a.transposed) {
        a.rows = nbl_min(a.rows, STAGED_ROWS);
        nbl_transpose(1, a.depth, a.rows, a.data, a.stride, staged, a.depth);
        a.data = staged;
        a.stride = a.depth;
    }
    return a;
}

void nbl_int8_copy_column(const nbl_int8_problem *problem, size_t j, nbl_int8_slice slice, char *to)
{
    const nbl_matrix b = problem->plain_b;
    if (problem->payload)
        nbl_transpose(QUAD, nbl_ceil_div(slice.depth, QUAD), 1,
                      problem->payload + slice.p * COLUMNS + QUAD * j, QUAD * COLUMNS, to, 0);
    else
        nbl_copy_rows(slice.depth, 1, nbl_element(b, slice.p, j, 1), b.transposed ? 1 : b.stride,
                      to, 1);
}

void nbl_int8_find_strip(const nbl_int8_workspace *w, nbl_int8_slice slice,
                         nbl_int8_columns columns, nbl_int8_strip *strip)
{
    const nbl_int8_problem *const pr = w->problem;
    const nbl_block *const block = w->block;
    strip->rows = block->at.rows;
    strip->width = nbl_round_up(columns.count, COLUMNS);
    strip->quads = nbl_ceil_div(slice.depth, QUAD);
    const bool ragged = block->in_c && columns.count < strip->width;
    strip->c = ragged ? w->edge : block->sums + 4 * columns.j;
    strip->c_stride = ragged ? 4 * COLUMNS : block->stride;

    if (!pr->payload) {
        const nbl_rect part = {slice.p, block->at.column + columns.j, slice.depth, columns.count};
        nbl_int8_pack_with(&pr->kernel->tools, pr->plain_b, part, w->strip, NULL);
        strip->b = w->strip;
        strip->next = (uintptr_t)w->strip;
        return;
    }
    const size_t left = pr->first_column + block->at.column, right = columns.j + columns.count;
    const size_t below = slice.p + slice.depth < pr->layout.k ? slice.p + slice.depth : 0;
    strip->b = pr->payload + nbl_int8_offset(&pr->layout, slice.p, left + columns.j);
    strip->next = (uintptr_t)pr->payload +
                  (right < block->at.columns ? nbl_int8_offset(&pr->layout, slice.p, left + right)
                                             : nbl_int8_offset(&pr->layout, below, left));
}

void nbl_int8_gather(const nbl_int8_problem *problem, nbl_operand x, size_t row, size_t column,
                     size_t count, size_t room, nbl_type type, void *to)
{
    static const float one = 1;
    static const int32_t zero = 0;
    if (x.data)
        problem->elementwise->gather(&x, row, column, count, to, type);
    for (size_t j = x.data ? count : 0; j < room; j++)
        memcpy((char *)to + 4 * j, type == NBL_F32 ? (const void *)&one : &zero, 4);
}

bool nbl_int8_gather_zeros(const nbl_int8_problem *problem, nbl_operand x, size_t row,
                           size_t column, size_t count, size_t room, uint32_t *zeros)
{
    uint32_t seen = 0;
    nbl_int8_gather(problem, x, row, column, count, room, NBL_S32, zeros);
    for (size_t j = 0; x.data && j < count; j++)
        seen |= zeros[j] + NBL_INT8_ZERO_LIMIT;
    return seen < 2 * NBL_INT8_ZERO_LIMIT;
}
