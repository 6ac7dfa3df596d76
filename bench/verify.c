/* Every output is compared with a plain loop in double precision, which is exact for integers. */
#include "bench.h"

#include <math.h>

static double dot(const float *x, const float *y, size_t count)
{
    double sums[4] = {0};
    size_t p = 0;
    for (; p + 4 <= count; p += 4) {
        sums[0] += (double)x[p] * (double)y[p];
        sums[1] += (double)x[p + 1] * (double)y[p + 1];
        sums[2] += (double)x[p + 2] * (double)y[p + 2];
        sums[3] += (double)x[p + 3] * (double)y[p + 3];
    }
    for (; p < count; p++)
        sums[0] += (double)x[p] * (double)y[p];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static double *norms(const float *rows, size_t count, size_t k)
{
    double *const result = allocate(count, sizeof *result);
    for (size_t i = 0; i < count; i++)
        result[i] = sqrt(dot(rows + i * k, rows + i * k, k));
    return result;
}

reference compute_reference(const trial *t)
{
    enum { CACHED_ROWS = 16 };
    const size_t m = t->shape.m, n = t->shape.n, k = t->shape.k;
    const reference r = {allocate(m * n, sizeof(double)), norms(t->a, m, k), norms(t->b, n, k)};
    for (size_t top = 0; top < m; top += CACHED_ROWS)
        for (size_t j = 0; j < n; j++)
            for (size_t i = top; i < m && i < top + CACHED_ROWS; i++)
                r.sums[i * n + j] = dot(t->a + i * k, t->b + j * k, k);
    return r;
}

size_t count_wrong(const trial *t, const reference *r)
{
    const size_t m = t->shape.m, n = t->shape.n;
    size_t wrong = 0;
    for (size_t i = 0; i < m; i++)
        for (size_t j = 0; j < n; j++) {
            const double sum = r->sums[i * n + j];
            double error = value_at(t->c, t->c_type, t->c_by_columns ? j * m + i : i * n + j) -
                           (t->finish ? t->finish(t, i, j, sum) : sum);
            if (t->c_type == NBL_S32)
                error = fmod(error, 0x1p32); /* these sums wrap */
            wrong += !(fabs(error) <= t->tolerance * r->a_norms[i] * r->b_norms[j] + t->slack);
        }
    return wrong;
}
