/* DynamicQuantizeLinear. The library's own quantiser multiplies by the inverse of the scale, and so
 * rounds a few values the other way. */
#include "compat/onnxruntime/ort_layer.h"

#include "micro/dynamic/dynamic_kernels.h"
#include "threads/pieces.h"

#include <math.h>

typedef struct job {
    const nbl_dynamic_kernel *kernel;
    const float *x;
    uint8_t *q;
    _Atomic size_t above, below; /* as in nbl_reach */
    float scale;
    uint8_t zero;
} job;

static void measure(void *argument, size_t first, size_t last)
{
    job *const j = argument;
    const nbl_reach reach = j->kernel->measure(j->x + first, last - first);
    nbl_ort_raise(&j->above, (size_t)reach.above);
    nbl_ort_raise(&j->below, (size_t)reach.below);
}

static void quantise(void *argument, size_t first, size_t last)
{
    const job *const j = argument;
    j->kernel->quantise(j->x + first, last - first, j->scale, j->zero, j->q + first);
}

static float as_float(size_t bits)
{
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
    return value;
}

void nbl_ort_quantise(const float *x, size_t count, uint8_t *q, float *scale, uint8_t *zero)
{
    const double values_per_ns = 10; /* on Zen 5 */
    const size_t threads = nbl_threads_for((double)count / values_per_ns, nbl_get_num_threads());
    job j = {.kernel = nbl_pick_kernel(nbl_dynamic_kernels, 1), .x = x};
    j.q = q;
    nbl_parallel_ranges(measure, &j, count, NBL_LINE, threads);
    const float below = as_float(j.below), step = (as_float(j.above) + below) / 255;
    *scale = j.scale = step == 0 ? 1 : step;
    *zero = j.zero = (uint8_t)rintf(fminf(below / j.scale, 255));
    nbl_parallel_ranges(quantise, &j, count, NBL_LINE, threads);
}
