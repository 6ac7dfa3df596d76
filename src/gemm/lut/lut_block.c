/* One block of a LUT-dot product. A is taken in a chunk of words at a time, which then goes down
 * each panel of B in runs, short enough for the partial sums. */
#include "gemm/lut/lut_gemm.h"
#include "reorder/lut_activations.h"

/* A chunk's positions, and the lists of all its rows, are counted in 16 bits. */
_Static_assert(NBL_STACK_SCRATCH / sizeof(uint16_t) <= UINT16_MAX, "lists live on the stack");

typedef struct workspace {
    size_t rows;     /* of all planes, made even */
    uint64_t *words; /* [word][row][plane] */
    char *partial;
    char *table, *between; /* with tables: the sums so far, packed tighter than C */
    uint16_t *selected, *starts;
} workspace;

static size_t partial_stride(const nbl_lut_problem *p) { return p->width * nbl_type_size(p->type); }

static size_t bytes_per_word(const nbl_lut_problem *p, size_t rows)
{
    return rows * (sizeof(uint64_t) + (p->lines ? 0 : (NBL_LUT_WORD + 1) * sizeof(uint16_t)));
}

static size_t even_rows(const nbl_lut_problem *p, size_t rows)
{
    return p->lines ? nbl_round_up(rows * p->planes, 2) : rows * p->planes;
}

size_t nbl_lut_scratch(const nbl_lut_problem *p, size_t rows, size_t words)
{
    enum { SLACK = 4 * NBL_LINE + 2 * (NBL_LUT_AHEAD + NBL_LUT_LIST_SLACK) };
    const size_t all = even_rows(p, rows);
    return all * partial_stride(p) + words * bytes_per_word(p, all) + SLACK +
           (p->lines ? p->lines * NBL_LINE + rows * p->width * 4 : all * sizeof(uint16_t));
}

static workspace carve(const nbl_lut_problem *p, const nbl_block *block, size_t words)
{
    char *scratch = block->scratch;
    workspace w = {.rows = even_rows(p, block->at.rows)};
    w.table = nbl_carve(&scratch, p->lines * NBL_LINE);
    w.partial = nbl_carve(&scratch, w.rows * partial_stride(p));
    w.words = nbl_carve(&scratch, w.rows * words * sizeof *w.words);
    if (p->lines) {
        w.between = scratch;
    } else {
        w.starts = nbl_carve(&scratch, w.rows * (words + 1) * sizeof *w.starts);
        w.selected = nbl_carve(&scratch, 0);
    }
    return w;
}

static void take_in(const nbl_lut_problem *p, const workspace *w, nbl_rect part)
{
    const size_t words = nbl_ceil_div(part.columns, NBL_LUT_WORD);
    for (size_t q = 0; q < p->planes; q++)
        nbl_lut_gather_words(nbl_lut_plane(p, q), part, w->words + q, p->planes, w->rows);
    if (p->lines) {
        for (size_t i = 1; i <= words && w->rows > part.rows * p->planes; i++)
            w->words[i * w->rows - 1] = 0;
        return;
    }
    size_t length = 0;
    for (size_t i = 0; i < w->rows; i++)
        length = nbl_lut_list_bits(w->words + i, w->rows, words, w->selected, length,
                                   w->starts + i * (words + 1));
    /* What is prefetched past the end is the start of the next strip, unless k is too long. */
    for (size_t i = 0; i < NBL_LUT_AHEAD; i++)
        w->selected[length + i] = length ? (uint16_t)(w->selected[i] + p->b->k) : 0;
}

/* Sums words `first` up to `end` of a chunk `depth` deep, whose weights start at `b`. */
static void sum_run(const nbl_lut_problem *p, const workspace *w, nbl_lut_panel panel, size_t depth,
                    size_t first, size_t end)
{
    const nbl_lut_lists lists = {w->selected, w->starts, nbl_ceil_div(depth, NBL_LUT_WORD) + 1};
    const char *const b = panel.b;
    for (size_t word = first; word < end; word += p->step) {
        panel.fresh = word == first;
        if (p->lines) {
            panel.b = b + word * NBL_LUT_WORD * panel.b_stride;
            p->kernel->tabulate(&panel, nbl_min(NBL_LUT_WORD, depth - word * NBL_LUT_WORD),
                                p->lines, w->table);
            p->kernel->look_up(&panel, w->words + word * w->rows, p->lines, w->table);
        } else {
            p->kernel->select(&panel, &lists, word, nbl_min(word + p->step, end));
        }
    }
}

/* With bits of -1 and +1, each plane's sum is twice that of its set bits, less the total. */
const char *nbl_lut_starting_sums(const nbl_lut_problem *p, size_t column, size_t columns,
                                  uint32_t *scaled)
{
    static const uint32_t zeros[NBL_LUT_STRIP];
    if (p->mode == NBL_LUT_ZERO_ONE)
        return (const char *)zeros;
    nbl_lut_scale_totals(p->b, column, columns, 1 - (1 << p->planes), scaled);
    return (const char *)scaled;
}

/* `part` is the rows and columns of B. */
static void sum_panel(const nbl_lut_problem *p, const nbl_block *block, const workspace *w,
                      nbl_rect part)
{
    const nbl_lut_panel panel = {.weight_type = p->b->type,
                                 .type = p->type,
                                 .rows = block->at.rows * p->planes,
                                 .partial = w->partial,
                                 .partial_stride = partial_stride(p),
                                 .b = (const char *)p->b->data +
                                      nbl_lut_offset(p->b, part.row, part.column),
                                 .b_stride = nbl_lut_stride(p->b, part.column)};
    char *const sums = block->sums + 4 * (part.column - block->at.column);
    uint32_t start[NBL_LUT_STRIP];
    nbl_lut_drain drain = {
        .planes = p->planes,
        .columns = part.columns,
        .doubled = p->mode == NBL_LUT_MINUS_PLUS,
        .from = part.row ? sums : nbl_lut_starting_sums(p, part.column, part.columns, start),
        .from_stride = part.row ? block->stride : 0};
    const size_t words = nbl_ceil_div(part.rows, NBL_LUT_WORD);
    for (size_t first = 0, end; first < words; first = end) {
        end = nbl_min(first + p->run, words);
        sum_run(p, w, panel, part.rows, first, end);
        const bool early = p->lines && end < words;
        drain.to = early ? w->between : sums;
        drain.to_stride = early ? 4 * p->width : block->stride;
        p->kernel->drain(&panel, &drain);
        drain.from = drain.to;
        drain.from_stride = drain.to_stride;
    }
}

/* As many words as the scratch takes, in whole runs if it takes one. */
static size_t chunk_words(const nbl_lut_problem *p, const nbl_block *block)
{
    const size_t rows = block->at.rows, all = nbl_ceil_div(p->b->k, NBL_LUT_WORD);
    if (nbl_lut_scratch(p, rows, all) <= block->scratch_size)
        return all;
    const size_t most =
        (block->scratch_size - nbl_lut_scratch(p, rows, 0)) / bytes_per_word(p, even_rows(p, rows));
    return most < p->run ? most : most - most % p->run;
}

void nbl_lut_sum_block(const void *problem, const nbl_block *block)
{
    const nbl_lut_problem *const p = problem;
    const nbl_rect at = block->at;
    const size_t k = p->b->k, words = chunk_words(p, block);
    const workspace w = carve(p, block, words);
    for (size_t i = 0; k == 0 && i < at.rows; i++)
        memset(block->sums + i * block->stride, 0, 4 * at.columns);
    for (size_t top = 0; top < k; top += words * NBL_LUT_WORD) {
        const size_t depth = nbl_min(words * NBL_LUT_WORD, k - top);
        take_in(p, &w, (nbl_rect){at.row, top, at.rows, depth});
        for (size_t j = 0; j < at.columns; j += p->width)
            sum_panel(p, block, &w,
                      (nbl_rect){top, at.column + j, depth, nbl_min(p->width, at.columns - j)});
    }
}
