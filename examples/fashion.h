/* Reads Fashion-MNIST, or any data in its IDX files, gzipped or not. */
#ifndef FASHION_H
#define FASHION_H

#include <stddef.h>
#include <stdint.h>

#define FASHION_FOLDER "/usr/share/datasets/fashion-mnist"

enum { PIXELS = 28 * 28 };

typedef struct images {
    size_t count;
    uint8_t *pixels, *labels;
} images;

/* `set` is "train" or "t10k". Exits with a message if it cannot. */
images read_images(const char *folder, const char *set);
void free_images(images set);

#endif
