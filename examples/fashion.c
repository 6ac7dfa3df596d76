#include "fashion.h"

#include "must.h"

#include <string.h>
#include <zlib.h>

enum { MOST_IMAGES = 1 << 20 };

static _Noreturn void give_up(const char *path, const char *reason)
{
    fprintf(stderr, "%s: %s\n", path, reason);
    exit(1);
}

/* 0 if the file ends first. */
static size_t read_big_endian(gzFile file)
{
    uint8_t b[4];
    return gzread(file, b, sizeof b) == sizeof b
               ? (size_t)b[0] << 24 | (size_t)b[1] << 16 | (size_t)b[2] << 8 | b[3]
               : 0;
}

/* Labels have one dimension; images have three. */
static uint8_t *read_idx(const char *folder, const char *set, size_t dimensions, size_t *count)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%s-idx%zu-ubyte", folder, set,
             dimensions == 1 ? "labels" : "images", dimensions);
    gzFile file = gzopen(path, "rb");
    if (!file) {
        strncat(path, ".gz", sizeof path - strlen(path) - 1);
        file = gzopen(path, "rb");
    }
    if (!file)
        give_up(path, "cannot open it; install dataset-fashion-mnist, or give the data's folder");
    if (read_big_endian(file) != 0x800 + dimensions)
        give_up(path, "not an IDX file of bytes");
    *count = read_big_endian(file);
    if (*count == 0 || *count > MOST_IMAGES)
        give_up(path, "expected from 1 to 1048576 items");
    for (size_t i = 1; i < dimensions; i++)
        if (read_big_endian(file) != 28)
            give_up(path, "the images are not 28 by 28");
    const size_t size = *count * (dimensions == 1 ? 1 : PIXELS);
    uint8_t *const data = must_allocate(size, 1);
    if (gzread(file, data, (unsigned)size) != (int)size)
        give_up(path, "it is truncated or damaged");
    gzclose(file);
    return data;
}

images read_images(const char *folder, const char *set)
{
    images result;
    size_t labels;
    result.pixels = read_idx(folder, set, 3, &result.count);
    result.labels = read_idx(folder, set, 1, &labels);
    if (labels != result.count)
        give_up(folder, "the counts of images and labels differ");
    return result;
}

void free_images(images set)
{
    free(set.pixels);
    free(set.labels);
}
