/* The kernels of DynamicQuantizeLinear. test/onnxruntime has the tests of their plug-in. */
#include "harness.h"

#include "micro/dynamic/dynamic_kernels.h"

#include <math.h>

static float as_float(int32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TEST(every_length_matches_the_specification)
{
    const nbl_dynamic_kernel *const kernel = (const nbl_dynamic_kernel *)kernel_under_test;
    for (size_t count = 0; count < 200; count++) {
        /* Half of the values lie between two steps, and some are out of range. */
        const float scale = 1.01F + random_f32();
        const uint8_t zero = random_u32();
        float *const x = guarded(count * sizeof *x), above = 0, below = 0;
        for (size_t i = 0; i < count; i++) {
            x[i] = ((float)random_in(0, 600) / 2 - 20 - (float)zero) * scale;
            above = fmaxf(above, x[i]);
            below = fmaxf(below, -x[i]);
        }
        const nbl_reach reach = kernel->measure(x, count);
        assert_true(as_float(reach.above) == above && as_float(reach.below) == below);
        uint8_t *const q = guarded(count);
        kernel->quantise(x, count, scale, zero, q);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(q[i], fminf(fmaxf(rintf(x[i] / scale) + zero, 0), 255));
        release_memory();
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest dynamic_quantiser[] = {CASE(every_length_matches_the_specification)};
    start_tests(argc, argv);
    RUN_PER_KERNEL(nbl_dynamic_kernels, dynamic_quantiser);
    return finish_tests();
}
