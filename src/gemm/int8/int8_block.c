/* The int8 macro-kernel: for each group of k, for each slice of it, prepare A and multiply it by
 * each strip of B. A strip's zero points and scales are applied as soon as its group is summed. */
#include "base/shuffle.h"
#include "gemm/int8/int8_gemm.h"

enum { QUAD = NBL_INT8_QUAD, STRIP = NBL_INT8_STRIP, COLUMNS = NBL_INT8_COLUMNS, STAGED_ROWS = 16 };

/* The scratch of one block. Parts that a problem does not need take no room. */
typedef struct workspace {
    const nbl_int8_problem *problem;
    const nbl_block *block;
    char *prepared;
    char *staged;     /* rows of a transposed A */
    int8_t *strip;    /* packed from a plain B */
    char *edge;       /* sums of a ragged last strip, which C has no room for */
    char *group_sums; /* integer sums that await their scales */
    uint32_t *column_sums, *row_sums, *a_zeros;
    float *a_scales;
} workspace;

/* Rows [p, p + depth) of k, within group g, which is [top, bottom). */
typedef struct slice {
    size_t g, top, bottom, p, depth;
    bool in_place; /* A is read where it lies */
    bool fused;    /* the kernel applies the scales */
} slice;

static size_t take(size_t *used, size_t bytes)
{
    const size_t at = *used;
    *used += nbl_round_up(bytes, NBL_LINE);
    return at;
}

/* Whether scaled sums need a place of their own: one group's can be scaled where they lie. */
static bool sums_apart(const nbl_int8_problem *pr)
{
    return pr->scales && pr->quantisation.group < pr->layout.k;
}

static size_t bytes_per_depth(const nbl_int8_problem *pr, size_t rows)
{
    return nbl_round_up(rows, pr->kernel->mr) * pr->kernel->planes +
           (pr->a.transposed ? STAGED_ROWS : 0) + (pr->payload ? 0 : STRIP);
}

/* Returns the bytes used, and with a workspace also fills it in. */
static size_t lay_out(const nbl_int8_problem *pr, size_t rows, size_t columns, size_t depth,
                      workspace *w)
{
    const size_t padded = nbl_round_up(columns, COLUMNS), per_row = pr->elementwise ? 4 * rows : 0;
    size_t used = 0;
    const size_t prepared = take(&used, nbl_round_up(rows, pr->kernel->mr) *
                                            nbl_int8_prepared_stride(pr->kernel, depth));
    const size_t staged = take(&used, pr->a.transposed ? STAGED_ROWS * depth : 0);
    const size_t strip = take(&used, pr->payload ? 0 : STRIP * depth);
    const size_t edge = take(&used, pr->scales ? 0 : 4 * COLUMNS * rows);
    const size_t group_sums = take(&used, sums_apart(pr) ? 4 * rows * padded : 0);
    const size_t column_sums = take(&used, pr->zero_points ? 4 * padded : 0);
    const size_t row_sums = take(&used, per_row), a_zeros = take(&used, per_row),
                 a_scales = take(&used, per_row);
    if (w) {
        char *const base = w->block->scratch;
        w->prepared = base + prepared;
        w->staged = base + staged;
        w->strip = (int8_t *)base + strip;
        w->edge = base + edge;
        w->group_sums = base + group_sums;
        w->column_sums = (void *)(base + column_sums);
        w->row_sums = (void *)(base + row_sums);
        w->a_zeros = (void *)(base + a_zeros);
        w->a_scales = (void *)(base + a_scales);
    }
    return used;
}

size_t nbl_int8_scratch(const nbl_int8_problem *problem, size_t rows, size_t columns, size_t depth)
{
    return lay_out(problem, rows, columns, nbl_round_up(depth, NBL_LINE), NULL);
}

static uint32_t sum_bytes(const char *a, size_t count, nbl_type type)
{
    const uint8_t flip = type == NBL_S8 ? 0x80 : 0;
    u32x4 sums = {0};
    size_t p = 0;
    for (; p + 16 <= count; p += 16) {
        const u16x8 words = (u16x8)(load_16(a + p) ^ flip);
        const u32x4 pairs = (u32x4)((words & 0xff) + (words >> 8));
        sums += (pairs & 0xffff) + (pairs >> 16);
    }
    uint32_t sum = sums[0] + sums[1] + sums[2] + sums[3] - (uint32_t)count * flip;
    for (; p < count; p++)
        sum += (uint8_t)a[p] ^ flip;
    return sum;
}

static void prepare_a(const workspace *w, slice s)
{
    const nbl_int8_problem *const pr = w->problem;
    const nbl_rect at = w->block->at;
    const size_t stride = nbl_int8_prepared_stride(pr->kernel, s.depth);
    const size_t step = pr->a.transposed ? STAGED_ROWS : at.rows;
    for (size_t i = 0; i < at.rows; i += step) {
        const size_t rows = nbl_min(step, at.rows - i);
        nbl_matrix a = {nbl_element(pr->a, at.row + i, s.p, 1), pr->a.stride, false};
        if (pr->a.transposed) {
            nbl_transpose(1, s.depth, rows, a.data, a.stride, w->staged, s.depth);
            a = (nbl_matrix){w->staged, s.depth, false};
        }
        if (!s.in_place)
            pr->kernel->prepare(rows, s.depth, a.data, a.stride,
                                pr->a_type == pr->kernel->a_type ? 0 : 0x80,
                                w->prepared + i * stride, stride);
        for (size_t r = 0; pr->quantisation.b_zero.data && r < rows; r++)
            w->row_sums[i + r] = (s.p == s.top ? 0 : w->row_sums[i + r]) +
                                 sum_bytes(a.data + r * a.stride, s.depth, pr->a_type);
    }
}

/* This slice's part of the sum of each column in its group. False if it has none. */
static bool sum_columns(const nbl_int8_problem *pr, slice s, size_t column,
                        const nbl_int8_strip *strip, uint32_t *sums)
{
    if (pr->layout.group) {
        if (s.p != s.top)
            return false;
        const int8_t *const stored =
            pr->payload + nbl_int8_sums_offset(&pr->layout, s.g) + 4 * (pr->first_column + column);
        for (size_t j = 0; j < strip->width; j += 4)
            store_16(sums + j, (u8x16)((s32x4)load_16(stored + 4 * j) >> 7));
        return true;
    }
    /* The padding of the last quad is left out, since a stored buffer may hold anything there. */
    const size_t quads = s.depth / QUAD;
    pr->kernel->tools.sum_columns(strip->b, strip->width, quads, false, sums);
    for (size_t r = 0; r < s.depth % QUAD; r++)
        for (size_t j = 0; j < strip->width; j++)
            sums[j] += (uint32_t)strip->b[(quads * strip->width + j) * QUAD + r];
    return true;
}

/* An operand's values along a row, padded to `room`; all `absent` if there is no operand. */
static void gather_or(const workspace *w, nbl_operand x, size_t row, size_t column, size_t count,
                      size_t room, nbl_type type, void *to)
{
    const uint32_t absent = type == NBL_F32 ? 0x3f800000 : 0; /* a scale of 1, a zero point of 0 */
    if (x.data)
        w->problem->elementwise->gather(&x, row, column, count, to, type);
    for (size_t j = x.data ? count : 0; j < room; j++)
        memcpy((char *)to + 4 * j, &absent, 4);
}

/* The sum of (a - za)(b - zb) is that of ab, less za (sum of b - depth zb), less zb (sum of a). */
static void subtract_zero_points(const workspace *w, slice s, size_t j, size_t columns,
                                 const nbl_int8_strip *strip)
{
    const nbl_quantisation *const q = &w->problem->quantisation;
    uint32_t b_zeros[STRIP], centred[STRIP];
    gather_or(w, q->b_zero, s.g, w->block->at.column + j, columns, strip->width, NBL_S32, b_zeros);
    for (size_t c = 0; c < strip->width; c++)
        centred[c] =
            q->a_zero.data ? w->column_sums[j + c] - (uint32_t)(s.bottom - s.top) * b_zeros[c] : 0;
    for (size_t i = 0; i < strip->rows; i++)
        w->problem->elementwise->subtract_products(strip->width, w->a_zeros[i], centred,
                                                   q->b_zero.data ? w->row_sums[i] : 0, b_zeros,
                                                   strip->c + i * strip->c_stride);
}

static void finish_group(const workspace *w, slice s, size_t j, size_t columns,
                         const nbl_int8_strip *strip, const float *b_scales)
{
    const nbl_int8_problem *const pr = w->problem;
    if (pr->zero_points)
        subtract_zero_points(w, s, j, columns, strip);
    if (pr->scales && !s.fused)
        pr->elementwise->accumulate(strip->rows, strip->width, strip->c, strip->c_stride,
                                    w->a_scales, b_scales, s.g == 0, w->block->sums + 4 * j,
                                    w->block->stride);
}

/* The scales of a strip, where they lie if they can be read there. */
static const float *find_b_scales(const workspace *w, slice s, size_t j, size_t columns,
                                  float *copy)
{
    const nbl_operand x = w->problem->quantisation.b_scale;
    const size_t column = w->block->at.column + j;
    if (x.data && x.type == NBL_F32 && x.column_stride == 1 && columns % COLUMNS == 0 &&
        (uintptr_t)x.data % sizeof(float) == 0)
        return (const float *)x.data + s.g * x.row_stride + column;
    gather_or(w, x, s.g, column, columns, nbl_round_up(columns, COLUMNS), NBL_F32, copy);
    return copy;
}

/* Points the strip at B: stored, or packed here and now. */
static void find_b(const workspace *w, slice s, size_t j, size_t columns, nbl_int8_strip *strip)
{
    const nbl_int8_problem *const pr = w->problem;
    const nbl_rect at = w->block->at;
    if (!pr->payload) {
        pr->kernel->tools.pack_strip(pr->plain_b, (nbl_rect){s.p, at.column + j, s.depth, columns},
                                     w->strip);
        strip->b = w->strip;
        strip->next = (uintptr_t)w->strip;
        return;
    }
    const size_t left = pr->first_column + at.column;
    const bool wraps = j + columns == at.columns;
    const size_t below = s.p + s.depth < pr->layout.k ? s.p + s.depth : 0;
    strip->b = pr->payload + nbl_int8_offset(&pr->layout, s.p, left + j);
    strip->next = (uintptr_t)(pr->payload + nbl_int8_offset(&pr->layout, wraps ? below : s.p,
                                                            left + (wraps ? 0 : j + columns)));
}

/* Points the strip at where its sums go. */
static void find_c(const workspace *w, slice s, size_t j, size_t columns, nbl_int8_strip *strip)
{
    strip->accumulate = s.p != (w->problem->scales && !s.fused ? s.top : 0);
    if (sums_apart(w->problem) && !s.fused) {
        /* A group that is one slice reuses one strip's worth, which stays in L1. */
        strip->c = w->group_sums + (s.depth == s.bottom - s.top ? 0 : 4 * j * strip->rows);
        strip->c_stride = 4 * strip->width;
    } else if (w->block->in_c && columns < strip->width) {
        strip->c = w->edge;
        strip->c_stride = 4 * strip->width;
    } else {
        strip->c = w->block->sums + 4 * j;
        strip->c_stride = w->block->stride;
    }
}

static void multiply_slice(const workspace *w, slice s)
{
    const nbl_int8_problem *const pr = w->problem;
    const nbl_rect at = w->block->at;
    const uint32_t offset = nbl_int8_offset_of(pr->kernel, pr->a_type);
    nbl_int8_strip strip = {.rows = at.rows,
                            .quads = nbl_ceil_div(s.depth, QUAD),
                            .a = w->prepared,
                            .a_stride = nbl_int8_prepared_stride(pr->kernel, s.depth)};
    if (s.in_place) {
        strip.a = nbl_element(pr->a, at.row, s.p, 1);
        strip.a_stride = pr->a.stride;
    }
    for (size_t j = 0, columns; j < at.columns; j += columns) {
        columns = nbl_int8_strip_columns(pr->job.n, at.column + j);
        strip.width = nbl_round_up(columns, COLUMNS);
        find_b(w, s, j, columns, &strip);
        find_c(w, s, j, columns, &strip);

        uint32_t sums[STRIP];
        strip.start = NULL;
        if ((offset || pr->quantisation.a_zero.data) &&
            sum_columns(pr, s, at.column + j, &strip, sums)) {
            for (size_t c = 0; pr->zero_points && c < strip.width; c++)
                w->column_sums[j + c] = (s.p == s.top ? 0 : w->column_sums[j + c]) + sums[c];
            for (size_t c = 0; offset && c < strip.width; c += 4) {
                const u32x4 excess = (u32x4)load_16(sums + c) << 7;
                store_16(sums + c, (u8x16)(offset == 128 ? -excess : excess));
            }
            strip.start = offset ? sums : NULL;
        }
        _Alignas(NBL_LINE) float copy[STRIP];
        const bool last = s.p + s.depth == s.bottom;
        const float *const b_scales =
            pr->scales && last ? find_b_scales(w, s, j, columns, copy) : NULL;
        strip.row_scales = s.fused ? w->a_scales : NULL;
        strip.column_scales = s.fused ? b_scales : NULL;
        (s.in_place ? nbl_int8_in_place(pr) : pr->kernel->multiply)(&strip);
        if (pr->elementwise && last)
            finish_group(w, s, j, columns, &strip, b_scales);
    }
}

static void sum_group(const workspace *w, slice s, size_t deepest)
{
    const nbl_int8_problem *const pr = w->problem;
    const nbl_rect at = w->block->at;
    if (pr->zero_points)
        gather_or(w, nbl_swap_operand(pr->quantisation.a_zero), s.g, at.row, at.rows, at.rows,
                  NBL_S32, w->a_zeros);
    if (pr->scales)
        gather_or(w, nbl_swap_operand(pr->quantisation.a_scale), s.g, at.row, at.rows, at.rows,
                  NBL_F32, w->a_scales);
    for (s.p = s.top; s.p < s.bottom; s.p += s.depth) {
        const size_t left = nbl_min(s.bottom - s.p, pr->layout.block - s.p % pr->layout.block);
        s.depth = left <= deepest
                      ? left
                      : nbl_round_up(nbl_ceil_div(left, nbl_ceil_div(left, deepest)), NBL_LINE);
        /* A copy of A that serves only one strip costs up to a quarter of the time. */
        s.in_place = at.columns <= STRIP && s.depth % QUAD == 0 && nbl_int8_in_place(pr);
        s.fused = pr->scales && !pr->zero_points && pr->kernel->scales &&
                  s.depth == s.bottom - s.top && s.depth <= NBL_INT8_DEEPEST_SCALED;
        prepare_a(w, s);
        multiply_slice(w, s);
    }
}

void nbl_int8_sum_block(const void *problem, const nbl_block *block)
{
    const nbl_int8_problem *const pr = problem;
    const nbl_rect at = block->at;
    const size_t k = pr->layout.k, group = pr->quantisation.group;
    if (k == 0) {
        for (size_t i = 0; i < at.rows; i++)
            memset(block->sums + i * block->stride, 0, 4 * at.columns);
        return;
    }
    const size_t room = block->scratch_size - lay_out(pr, at.rows, at.columns, 0, NULL);
    const size_t deepest =
        nbl_min(room / bytes_per_depth(pr, at.rows) / NBL_LINE * NBL_LINE, pr->layout.block);
    workspace w = {.problem = pr, .block = block};
    lay_out(pr, at.rows, at.columns, deepest, &w);

    for (size_t g = 0, top = 0; top < k; g++, top += group)
        sum_group(&w, (slice){.g = g, .top = top, .bottom = nbl_min(k, top + group)}, deepest);

    const size_t ragged = block->in_c ? at.columns % COLUMNS : 0;
    for (size_t i = 0; ragged && i < at.rows; i++)
        memcpy(block->sums + i * block->stride + 4 * (at.columns - ragged),
               w.edge + 4 * COLUMNS * i, 4 * ragged);
}
