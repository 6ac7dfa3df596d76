/* Quantisers for the int8 family. They find each group's range; the epilogue does the rest. */
#include "gemm/check.h"

#include <float.h>
#include <math.h>
#include <narrowblas/int8.h>

enum { LINES = 256 }; /* quantised together */

/* A line is a row of activations or a column of weights: a row of `from`, running along k. */
typedef struct job {
    const nbl_epilogue_kernel *kernel;
    nbl_matrix from;
    nbl_type type, q_type;
    size_t lines, k, group;
    char *q;
    size_t ldq;
    float *scales;
    int32_t *zeros;
    size_t line_stride, group_stride; /* of scales and zeros */
} job;

static bool all_finite(const job *j)
{
    const size_t count = j->from.transposed ? j->k : j->lines;
    float low = 0, high = 0;
    for (size_t i = 0; i < count; i++)
        if (!j->kernel->range(j->from.data + i * j->from.stride, j->type,
                              j->from.transposed ? j->lines : j->k, &low, &high))
            return false;
    return true;
}

/* Ranges take in 0, so that it is exact. */
static void find_ranges(const job *j, nbl_rect part, float *low, float *high)
{
    const char *const from = nbl_element(j->from, part.row, part.column, nbl_type_size(j->type));
    memset(low, 0, part.rows * sizeof *low);
    memset(high, 0, part.rows * sizeof *high);
    if (j->from.transposed)
        for (size_t p = 0; p < part.columns; p++)
            j->kernel->ranges(from + p * j->from.stride, j->type, part.rows, low, high);
    else
        for (size_t i = 0; i < part.rows; i++)
            j->kernel->range(from + i * j->from.stride, j->type, part.columns, low + i, high + i);
}

static void quantise_part(const job *j, nbl_rect part)
{
    float low[LINES], high[LINES], inverse[LINES], offset[LINES];
    find_ranges(j, part, low, high);
    for (size_t i = 0; i < part.rows; i++) {
        const size_t at =
            (part.row + i) * j->line_stride + part.column / j->group * j->group_stride;
        const float step = j->zeros ? (float)(((double)high[i] - (double)low[i]) / 255)
                                    : (high[i] > -low[i] ? high[i] : -low[i]) / 127;
        const float scale = step > FLT_MIN ? step : FLT_MIN; /* so that the inverse is finite */
        inverse[i] = 1 / scale;
        memcpy((char *)j->scales + at * sizeof scale, &scale, sizeof scale);
        if (j->zeros) {
            const int32_t zero =
                (int32_t)lrintf(-low[i] * inverse[i]) - (j->q_type == NBL_S8 ? 128 : 0);
            offset[i] = (float)zero;
            memcpy((char *)j->zeros + at * sizeof zero, &zero, sizeof zero);
        }
    }

    /* From here on, rows and columns are those of the storage. */
    const bool across = j->from.transposed;
    const nbl_op ops[] = {{.kind = NBL_OP_MUL, .x = nbl_strided(inverse, NBL_F32, !across, across)},
                          {.kind = NBL_OP_ADD, .x = nbl_strided(offset, NBL_F32, !across, across)}};
    const nbl_output output = {
        .c = j->q + (across ? part.column * j->ldq + part.row : part.row * j->ldq + part.column),
        .stride = j->ldq,
        .sums = j->type,
        .alpha = 1,
        .epilogue = {.type = j->q_type, .ops = ops, .count = j->zeros ? 2 : 1}};
    j->kernel->finish(
        &output,
        (nbl_rect){0, 0, across ? part.columns : part.rows, across ? part.rows : part.columns},
        nbl_element(j->from, part.row, part.column, nbl_type_size(j->type)), j->from.stride);
}

static nbl_status quantise(job *j, bool scales_by_line)
{
    NBL_TRY(nbl_check_settings());
    if (!nbl_is_float(j->type))
        return NBL_ERR_TYPE;
    if (j->group == 0 || j->group >= j->k)
        j->group = j->k;
    else if (j->group % 4)
        return NBL_ERR_GROUP;
    if (j->lines == 0 || j->k == 0)
        return NBL_OK;
    if (!j->scales)
        return NBL_ERR_NULL;
    j->kernel = nbl_pick_epilogue();
    if (!all_finite(j))
        return NBL_ERR_VALUE;

    j->line_stride = scales_by_line ? nbl_ceil_div(j->k, j->group) : 1;
    j->group_stride = scales_by_line ? 1 : j->lines;
    /* Contiguous lines go a few at a time, so that their second reading comes from cache. */
    const size_t step = j->from.transposed ? LINES : 16;
    for (size_t i = 0; i < j->lines; i += step)
        for (size_t p = 0; p < j->k; p += j->group)
            quantise_part(
                j, (nbl_rect){i, p, nbl_min(step, j->lines - i), nbl_min(j->group, j->k - p)});
    return NBL_OK;
}

nbl_status nbl_quantise_activations(nbl_order order, nbl_trans trans, size_t m, size_t k,
                                    const void *a, nbl_type type, size_t lda, size_t group, void *q,
                                    size_t ldq, float *scales, int32_t *zeros)
{
    job j = {.type = type,
             .q_type = zeros ? NBL_U8 : NBL_S8,
             .lines = m,
             .k = k,
             .group = group,
             .q = q,
             .ldq = ldq};
    j.scales = scales;
    j.zeros = zeros;
    NBL_TRY(nbl_check_matrix(order, trans, m, k, q, j.q_type, ldq, &j.from));
    NBL_TRY(nbl_check_matrix(order, trans, m, k, a, type, lda, &j.from));
    return quantise(&j, true);
}

nbl_status nbl_quantise_weights(nbl_order order, nbl_trans trans, size_t k, size_t n, const void *b,
                                nbl_type type, size_t ldb, size_t group, int8_t *q, size_t ldq,
                                float *scales, int32_t *zeros)
{
    job j = {.type = type, .q_type = NBL_S8, .lines = n, .k = k, .group = group, .ldq = ldq};
    j.q = (char *)q;
    j.scales = scales;
    j.zeros = zeros;
    NBL_TRY(nbl_check_matrix(order, trans, k, n, q, NBL_S8, ldq, &j.from));
    NBL_TRY(nbl_check_matrix(order, trans, k, n, b, type, ldb, &j.from));
    j.from.transposed = !j.from.transposed;
    return quantise(&j, false);
}
