/* Classifies Fashion-MNIST's test images by their nearest training image.
 *
 *     knn [--xnor] [FOLDER]
 *
 * The distance is Euclidean. With --xnor a pixel is one bit, set when it is 16 or more, and the
 * distance is Hamming's.
 */
#include "fashion.h"
#include "must.h"

#include <stdbool.h>
#include <string.h>

enum { PIXEL_BYTES = PIXELS / 8 };

/* Moves pixels into s8, which changes no distance. */
static const int8_t *centre(images set)
{
    for (size_t i = 0; i < set.count * PIXELS; i++)
        set.pixels[i] ^= 0x80;
    return (const int8_t *)set.pixels;
}

static void search_bytes(images train, images test, const nbl_search *search)
{
    const size_t n = train.count;
    const int8_t *const known = centre(train);
    size_t size;
    nbl_weights codes;
    must(nbl_reorder_size_s8(PIXELS, n, &size));
    void *const buffer = must_allocate(size, 1);
    int32_t *const norms = must_allocate(n, sizeof *norms);
    must(nbl_reorder_s8(NBL_ROW_MAJOR, NBL_TRANS, PIXELS, n, known, PIXELS, buffer, size, &codes));
    must(nbl_norms_s8(n, PIXELS, known, PIXELS, norms));
    must(nbl_search_s8(NBL_EUCLIDEAN, test.count, n, PIXELS, centre(test), PIXELS, &codes, norms,
                       search));
    free(norms);
    free(buffer);
}

static uint8_t *binarise(images set)
{
    uint8_t *const bits = must_allocate(set.count, PIXEL_BYTES);
    for (size_t i = 0; i < set.count * PIXELS; i++)
        set.pixels[i] = set.pixels[i] >= 16;
    must(nbl_pack_bits(NBL_SET_IF_POSITIVE, set.count, PIXELS, set.pixels, NBL_S8, PIXELS, bits,
                       PIXEL_BYTES));
    return bits;
}

static void search_bits(images train, images test, const nbl_search *search)
{
    const size_t n = train.count;
    uint8_t *const known = binarise(train), *const unknown = binarise(test);
    size_t size;
    nbl_weights codes;
    must(nbl_reorder_size_xnor(PIXELS, n, &size));
    void *const buffer = must_allocate(size, 1);
    must(nbl_reorder_xnor(NBL_ROW_MAJOR, NBL_TRANS, PIXELS, n, known, PIXEL_BYTES, buffer, size,
                          &codes));
    must(nbl_search_xnor(test.count, n, PIXELS, unknown, PIXEL_BYTES, &codes, search));
    free(buffer);
    free(unknown);
    free(known);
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
    const nbl_search nearest = {.top = 1,
                                .indices = must_allocate(test.count, sizeof(int64_t)),
                                .scores = must_allocate(test.count, sizeof(int32_t))};
    const double start = seconds_now();
    (xnor ? search_bits : search_bytes)(train, test, &nearest);
    size_t correct = 0;
    for (size_t i = 0; i < test.count; i++)
        correct += nearest.indices[i] >= 0 && train.labels[nearest.indices[i]] == test.labels[i];
    printf("%zu of %zu correct in %.2f s\n", correct, test.count, seconds_now() - start);
    free(nearest.indices);
    free(nearest.scores);
    free_images(train);
    free_images(test);
    return 0;
}
