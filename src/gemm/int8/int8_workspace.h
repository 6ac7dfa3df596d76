/* The scratch of one block of an int8 product, and the way to its operands.
 *
 * k is cut into groups, a very long group into spans, and each of those into slices. A slice is as
 * much of A as is prepared at once, and is then multiplied by one strip of B after another. */
#ifndef NBL_INT8_WORKSPACE_H
#define NBL_INT8_WORKSPACE_H

#include "gemm/int8/int8_problem.h"

enum {
    QUAD = NBL_INT8_QUAD,
    COLUMNS = NBL_INT8_COLUMNS,
    STRIP = NBL_INT8_STRIP,
    STAGED_ROWS = 48, /* a multiple of the 16 that are transposed at once, and of a tile of runs */
    MOST_GROUPS = 64  /* in a slice */
};

/* Parts that a problem does not need take no room. */
typedef struct nbl_int8_workspace {
    const nbl_int8_problem *problem;
    const nbl_block *block;
    size_t deepest, most_groups; /* the slice that there is room for */
    char *prepared;
    char *staged;     /* rows of a transposed A */
    int8_t *strip;    /* packed from a plain B */
    char *edge;       /* the results of a ragged last strip, which C has no room for */
    char *group_sums; /* integer sums that await their scales */
    double *carried;  /* the sums of a group's earlier spans */
    uint32_t *column_sums;
    nbl_int8_row_terms *terms;
    char *b_zeros, *b_scales; /* a strip's, for each group of a slice */
} nbl_int8_workspace;

/* Rows [p, p + depth) of k. */
typedef struct nbl_int8_slice {
    size_t p, depth;
} nbl_int8_slice;

/* Part of a block's columns, from its column j, that lie in one strip. */
typedef struct nbl_int8_columns {
    size_t j, count;
} nbl_int8_columns;

/* The bytes that a block of this size wants for slices this deep. Given less, it takes shallower
 * ones. */
size_t nbl_int8_scratch(const nbl_int8_problem *problem, size_t rows, size_t columns, size_t depth);

void nbl_int8_lay_out(const nbl_int8_problem *problem, const nbl_block *block,
                      nbl_int8_workspace *w);

/* A slice of prepared A is a flag for each tile that is in runs, and then the rows. */
NBL_INLINE size_t nbl_int8_flags_size(const nbl_int8_problem *pr, size_t rows)
{
    return pr->runs ? nbl_round_up(nbl_ceil_div(rows, NBL_INT8_RUNS_MR), NBL_LINE) : 0;
}

/* Runs need more room than a plain copy of A, so they take that of two arrays. */
NBL_INLINE size_t nbl_int8_row_size(const nbl_int8_problem *pr, size_t depth)
{
    return pr->runs ? 2 * nbl_round_up(depth, NBL_LINE) + NBL_LINE
                    : nbl_int8_prepared_stride(pr->kernel, depth);
}

NBL_INLINE size_t nbl_int8_slice_size(const nbl_int8_problem *pr, size_t rows, size_t depth)
{
    return nbl_int8_flags_size(pr, rows) +
           nbl_round_up(rows, pr->job.mr) * nbl_int8_row_size(pr, depth);
}

/* Rows [first, last) of A, or only the first STAGED_ROWS of them if they have to be transposed. */
nbl_int8_rows nbl_int8_find_a(const nbl_int8_problem *problem, size_t first, size_t last,
                              nbl_int8_slice slice, char *staged);

/* Copies a slice of column j, from a B that is plain or has only one strip of 16 columns. The slice
 * starts at a quad, and `to` has room for whole quads. */
void nbl_int8_copy_column(const nbl_int8_problem *problem, size_t j, nbl_int8_slice slice,
                          char *to);

/* The strip that starts at the block's column j. It has no columns if j is past the last. */
NBL_INLINE nbl_int8_columns nbl_int8_columns_at(const nbl_int8_workspace *w, size_t j)
{
    return (nbl_int8_columns){j, nbl_int8_strip_columns(w->block->at.columns, j)};
}

/* Points a strip at B, which is stored or else packed here and now, and at its results. */
void nbl_int8_find_strip(const nbl_int8_workspace *w, nbl_int8_slice slice,
                         nbl_int8_columns columns, nbl_int8_strip *strip);

/* Reads `count` values of a row of x as NBL_S32 or NBL_F32, and fills the rest of `room` with a
 * zero point of 0 or a scale of 1. If x is absent, that is all of it. */
void nbl_int8_gather(const nbl_int8_problem *problem, nbl_operand x, size_t row, size_t column,
                     size_t count, size_t room, nbl_type type, void *to);

/* The same for zero points. False if one is so far out that a short group's sum could wrap. */
bool nbl_int8_gather_zeros(const nbl_int8_problem *problem, nbl_operand x, size_t row,
                           size_t column, size_t count, size_t room, uint32_t *zeros);

#endif
