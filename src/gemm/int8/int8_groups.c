#include "gemm/int8/int8_groups.h"

size_t nbl_int8_groups_depth(const nbl_int8_workspace *w, size_t top)
{
    const nbl_int8_layout *const layout = &w->problem->layout;
    const size_t left = layout->k - top, group = nbl_min(w->problem->quantisation.group, left);
    const size_t room = nbl_min(nbl_min(left, w->deepest), layout->block - top % layout->block);
    return group % QUAD ? 0 : nbl_min(room / group, w->most_groups) * group;
}

/* Groups [first, first + count), each of this length. */
typedef struct groups {
    size_t first, count, length;
} groups;

/* Fills in the terms of `a`, which starts at the block's row i, and prepares it. */
static bool prepare_rows(const nbl_int8_workspace *w, groups g, size_t i, const nbl_int8_rows *a,
                         size_t stride)
{
    const nbl_int8_problem *const pr = w->problem;
    const uint32_t offset = nbl_int8_offset_of(pr->kernel, pr->a_type);
    const size_t rows = w->block->at.rows;
    bool within_limit = true;
    for (size_t r = i; r < i + a->rows; r++) {
        uint32_t zeros[MOST_GROUPS];
        float scales[MOST_GROUPS];
        const size_t row = w->block->at.row + r;
        within_limit &= nbl_int8_gather_zeros(pr, pr->quantisation.a_zero, row, g.first, g.count,
                                              g.count, zeros);
        nbl_int8_gather(pr, pr->quantisation.a_scale, row, g.first, g.count, g.count, NBL_F32,
                        scales);
        for (size_t at = 0; at < g.count; at++)
            w->terms[at * rows + r] = (nbl_int8_row_terms){.zero = zeros[at] + offset,
                                                           .sum = -(uint32_t)g.length * zeros[at],
                                                           .scale = scales[at]};
    }
    pr->kernel->prepare_groups(a, g.length, w->prepared + i * stride, stride, w->terms + i, rows);
    return within_limit;
}

/* A strip's part of one of B's operands: where it lies if the kernel can read it there, and
 * otherwise a copy of the given type. */
static nbl_operand find_operand(const nbl_int8_workspace *w, nbl_operand x, nbl_type type, groups g,
                                nbl_int8_columns columns, char *copy)
{
    const size_t column = w->block->at.column + columns.j;
    const size_t width = nbl_round_up(columns.count, COLUMNS);
    if (x.data && x.column_stride == 1 && width == columns.count &&
        nbl_is_float(x.type) == nbl_is_float(type)) {
        x.data = (const char *)x.data + (g.first * x.row_stride + column) * nbl_type_size(x.type);
        return x;
    }
    const bool varies = x.data && x.row_stride;
    for (size_t at = 0; at < (varies ? g.count : 1); at++)
        nbl_int8_gather(w->problem, x, g.first + at, column, columns.count, width, type,
                        copy + 4 * at * width);
    return nbl_strided(copy, type, varies ? width : 0, 1);
}

static void copy_rows(const nbl_int8_strip *from, const nbl_int8_strip *to)
{
    for (size_t i = 0; i < from->rows; i++)
        memcpy(to->c + i * to->c_stride, from->c + i * from->c_stride, 4 * from->width);
}

/* Every group adds to every result. Rows of C that are a multiple of 1 KiB apart would keep
 * pushing each other out of L1, so several groups work on a compact copy. */
static bool multiply_strip(const nbl_int8_workspace *w, const nbl_int8_strip *strip,
                           const nbl_int8_groups *all)
{
    enum { ROWS_THAT_FIT = 8, FEW_GROUPS = 2 };
    const nbl_int8_kernel *const kernel = w->problem->kernel;
    if (strip->rows <= ROWS_THAT_FIT || strip->quads <= FEW_GROUPS * all->quads)
        return kernel->multiply_groups(strip, all);
    nbl_int8_strip compact = *strip;
    compact.c = w->group_sums;
    compact.c_stride = 4 * strip->width;
    if (strip->accumulate)
        copy_rows(strip, &compact);
    const bool within_limit = kernel->multiply_groups(&compact, all);
    copy_rows(&compact, strip);
    return within_limit;
}

bool nbl_int8_sum_groups(const nbl_int8_workspace *w, nbl_int8_slice slice)
{
    const nbl_int8_problem *const pr = w->problem;
    const nbl_quantisation *const q = &pr->quantisation;
    const nbl_rect at = w->block->at;
    const size_t length = nbl_min(q->group, slice.depth);
    const groups g = {slice.p / q->group, slice.depth / length, length};
    nbl_int8_strip strip = {.a = w->prepared,
                            .a_stride =
                                nbl_int8_prepared_stride(pr->kernel, slice.depth + NBL_LINE),
                            .accumulate = slice.p > 0};
    bool within_limit = true;
    for (size_t i = 0; i < at.rows;) {
        const nbl_int8_rows a = nbl_int8_find_a(pr, at.row + i, at.row + at.rows, slice, w->staged);
        within_limit &= prepare_rows(w, g, i, &a, strip.a_stride);
        i += a.rows;
    }
    nbl_int8_groups all = {.quads = length / QUAD, .rows = w->terms};
    for (nbl_int8_columns c = nbl_int8_columns_at(w, 0); c.count;
         c = nbl_int8_columns_at(w, c.j + c.count)) {
        nbl_int8_find_strip(w, slice, c, &strip);
        if (q->b_zero.data)
            all.b_zeros = find_operand(w, q->b_zero, NBL_S32, g, c, w->b_zeros);
        if (pr->scales)
            all.b_scales = find_operand(w, q->b_scale, NBL_F32, g, c, w->b_scales);
        within_limit &= multiply_strip(w, &strip, &all);
    }
    return within_limit || !pr->scales;
}
