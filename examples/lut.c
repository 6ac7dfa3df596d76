/* Classifies Fashion-MNIST from one and from two bits a pixel, with an averaged perceptron.
 *
 *     examples/lut [FOLDER]
 */
#include "fashion.h"
#include "must.h"

#include <math.h>

enum { CLASSES = 10, ROW_BYTES = PIXELS / 8 };

/* Most of a garment is dim, so the levels lie towards the dark end. */
static uint8_t *to_levels(images set, unsigned bits)
{
    const unsigned top = (1U << bits) - 1;
    uint8_t *const levels = must_allocate(set.count, PIXELS);
    for (size_t i = 0; i < set.count * PIXELS; i++) {
        const unsigned level = (set.pixels[i] * top + 127) / 160;
        levels[i] = (uint8_t)(level < top ? level : top);
    }
    return levels;
}

static int best_of(const int32_t *scores)
{
    int best = 0;
    for (int j = 1; j < CLASSES; j++)
        best = scores[j] > scores[best] ? j : best;
    return best;
}

static int classify_plainly(const uint8_t *levels, int16_t weights[CLASSES][PIXELS])
{
    int32_t scores[CLASSES] = {0};
    for (int j = 0; j < CLASSES; j++)
        for (int p = 0; p < PIXELS; p++)
            scores[j] += levels[p] * weights[j][p];
    return best_of(scores);
}

/* One pass. A correction counts towards the average for as long as the pass has left to run. */
static void train(images set, unsigned bits, int16_t average[CLASSES][PIXELS])
{
    int16_t weights[CLASSES][PIXELS] = {{0}};
    float mean[CLASSES][PIXELS] = {{0}};
    uint8_t *const levels = to_levels(set, bits);
    for (size_t i = 0; i < set.count; i++) {
        const uint8_t *const x = levels + i * PIXELS;
        const int right = set.labels[i] % CLASSES, guess = classify_plainly(x, weights);
        const float left = 1 - (float)i / (float)set.count;
        for (int p = 0; guess != right && p < PIXELS; p++) {
            weights[right][p] = (int16_t)(weights[right][p] + x[p]);
            weights[guess][p] = (int16_t)(weights[guess][p] - x[p]);
            mean[right][p] += left * (float)x[p];
            mean[guess][p] -= left * (float)x[p];
        }
    }
    for (int j = 0; j < CLASSES; j++)
        for (int p = 0; p < PIXELS; p++)
            average[j][p] = (int16_t)lrintf(mean[j][p]);
    free(levels);
}

/* Returns how many answers differ from the plain loop's. */
static size_t test(images set, unsigned bits, int16_t weights[CLASSES][PIXELS])
{
    const size_t m = set.count;
    size_t size, right = 0, different = 0;
    nbl_weights b;
    must(nbl_reorder_size_lut(PIXELS, CLASSES, NBL_S16, &size));
    void *const buffer = must_allocate(size, 1);
    must(nbl_reorder_lut(NBL_ROW_MAJOR, NBL_TRANS, PIXELS, CLASSES, weights, NBL_S16, PIXELS,
                         buffer, size, &b));

    uint8_t *const levels = to_levels(set, bits), *const planes =
                                                      must_allocate(bits * m, ROW_BYTES);
    int32_t *const scores = must_allocate(m * CLASSES, sizeof *scores);
    must(nbl_pack_planes(NBL_ROW_MAJOR, NBL_NO_TRANS, m, PIXELS, levels, PIXELS, bits, planes,
                         ROW_BYTES, m * ROW_BYTES));
    const double start = seconds_now();
    must(nbl_gemm_lut(NBL_ROW_MAJOR, NBL_NO_TRANS, m, CLASSES, PIXELS, NBL_LUT_ZERO_ONE, bits,
                      planes, ROW_BYTES, m * ROW_BYTES, &b, scores, CLASSES, NULL));
    const double seconds = seconds_now() - start;

    for (size_t i = 0; i < m; i++) {
        const int guess = best_of(scores + i * CLASSES);
        right += guess == set.labels[i];
        different += guess != classify_plainly(levels + i * PIXELS, weights);
    }
    printf("%u-bit pixels: %zu of %zu right, in %.2f ms; %zu differ from a plain loop\n", bits,
           right, m, 1e3 * seconds, different);
    free(scores);
    free(planes);
    free(levels);
    free(buffer);
    return different;
}

int main(int argc, char **argv)
{
    const char *const folder = argc > 1 ? argv[1] : FASHION_FOLDER;
    const images known = read_images(folder, "train"), unseen = read_images(folder, "t10k");
    size_t different = 0;
    for (unsigned bits = 1; bits <= 2; bits++) {
        int16_t weights[CLASSES][PIXELS];
        train(known, bits, weights);
        different += test(unseen, bits, weights);
    }
    free_images(known);
    free_images(unseen);
    return different != 0;
}
