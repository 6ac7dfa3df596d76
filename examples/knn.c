/* Classifies Fashion-MNIST's test images by their nearest training image.
 *
 *     knn [--xnor] [FOLDER]
 *
 * |x - y|^2 = |x|^2 - 2 x.y + |y|^2, so the nearest y has the largest 2 x.y - |y|^2: one GEMM.
 * With --xnor a pixel is one bit, set when it is 16 or more, and the distance is Hamming's. Every
 * |y|^2 is then the same, so the nearest y has the largest x.y.
 */
#include "fashion.h"
#include "must.h"

#include <stdbool.h>
#include <string.h>

enum { BATCH = 128, PIXEL_BYTES = PIXELS / 8 };

/* Moves pixels into s8, which changes no distance. */
static const int8_t *centre(images set)
{
    for (size_t i = 0; i < set.count * PIXELS; i++)
        set.pixels[i] ^= 0x80;
    return (const int8_t *)set.pixels;
}

/* The first j with the largest 2 dots[j] - norms[j]. */
static size_t nearest(const int32_t *dots, const int32_t *norms, size_t count)
{
    size_t best = 0;
    int32_t highest = INT32_MIN;
    for (size_t j = 0; j < count; j++)
        if (__builtin_expect(2 * dots[j] - norms[j] > highest, 0)) {
            highest = 2 * dots[j] - norms[j];
            best = j;
        }
    return best;
}

static size_t classify(images train, images test)
{
    const size_t n = train.count;
    const int8_t *const known = centre(train), *const unknown = centre(test);
    int32_t *const norms = must_allocate(n, sizeof *norms), *const dots = must_allocate(
                                                                BATCH * n, sizeof *dots);
    for (size_t j = 0; j < n; j++)
        for (size_t p = 0; p < PIXELS; p++)
            norms[j] += known[j * PIXELS + p] * known[j * PIXELS + p];

    size_t size, correct = 0;
    nbl_weights weights;
    must(nbl_reorder_size_s8(PIXELS, n, &size));
    void *const buffer = must_allocate(size, 1);
    must(
        nbl_reorder_s8(NBL_ROW_MAJOR, NBL_TRANS, PIXELS, n, known, PIXELS, buffer, size, &weights));

    for (size_t first = 0; first < test.count; first += BATCH) {
        const size_t m = test.count - first < BATCH ? test.count - first : BATCH;
        must(nbl_gemm_s8s8s32(NBL_ROW_MAJOR, NBL_NO_TRANS, m, n, PIXELS, 1,
                              unknown + first * PIXELS, PIXELS, &weights, 0, dots, n, NULL, NULL));
        for (size_t i = 0; i < m; i++)
            correct += train.labels[nearest(dots + i * n, norms, n)] == test.labels[first + i];
    }
    free(buffer);
    free(dots);
    free(norms);
    return correct;
}

static uint8_t *binarise(images set)
{
    uint8_t *const bits = must_allocate(set.count, PIXEL_BYTES);
    for (size_t i = 0; i < set.count; i++) {
        int8_t inked[PIXELS];
        for (size_t p = 0; p < PIXELS; p++)
            inked[p] = (int8_t)(set.pixels[i * PIXELS + p] >= 16);
        must(nbl_pack_bits(NBL_SET_IF_POSITIVE, 1, PIXELS, inked, NBL_S8, PIXELS,
                           bits + i * PIXEL_BYTES, PIXEL_BYTES));
    }
    return bits;
}

static size_t classify_bits(images train, images test)
{
    const size_t n = train.count;
    uint8_t *const known = binarise(train), *const unknown = binarise(test);
    int32_t *const equal_norms = must_allocate(n, sizeof *equal_norms);
    int32_t *const dots = must_allocate(BATCH * n, sizeof *dots);

    size_t size, correct = 0;
    nbl_weights weights;
    must(nbl_reorder_size_xnor(PIXELS, n, &size));
    void *const buffer = must_allocate(size, 1);
    must(nbl_reorder_xnor(NBL_ROW_MAJOR, NBL_TRANS, PIXELS, n, known, PIXEL_BYTES, buffer, size,
                          &weights));

    for (size_t first = 0; first < test.count; first += BATCH) {
        const size_t m = test.count - first < BATCH ? test.count - first : BATCH;
        must(nbl_gemm_xnor(NBL_ROW_MAJOR, NBL_NO_TRANS, m, n, PIXELS, unknown + first * PIXEL_BYTES,
                           PIXEL_BYTES, &weights, dots, n, NULL));
        for (size_t i = 0; i < m; i++)
            correct +=
                train.labels[nearest(dots + i * n, equal_norms, n)] == test.labels[first + i];
    }
    free(buffer);
    free(dots);
    free(equal_norms);
    free(unknown);
    free(known);
    return correct;
}

int main(int argc, char **argv)
{
    const bool xnor = argc > 1 && strcmp(argv[1], "--xnor") == 0;
    argc -= xnor;
    argv += xnor;
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        fputs("usage: knn [--xnor] [FOLDER]\n", stderr);
        return 2;
    }
    const char *const folder = argc > 1 ? argv[1] : FASHION_FOLDER;
    const images train = read_images(folder, "train"), test = read_images(folder, "t10k");
    const double start = seconds_now();
    const size_t correct = xnor ? classify_bits(train, test) : classify(train, test);
    printf("%zu of %zu correct in %.2f s\n", correct, test.count, seconds_now() - start);
    free_images(train);
    free_images(test);
    return 0;
}
