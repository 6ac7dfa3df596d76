/* The operands of the int8 ops. Without a dot-product instruction, the time depends on them. */
#include "bench.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *kind_of_data(const char *data)
{
    return !data || strcasecmp(data, "random") == 0 ? "random"
           : strcasecmp(data, "layer") == 0         ? "layer"
                                                    : "file";
}

static FILE *open_layer(const char *path)
{
    FILE *const file = fopen(path, "rb");
    if (!file)
        fail("--data takes random, layer or a file; %s: %s", path, strerror(errno));
    return file;
}

void add_shape_of_file(shape_list *list, const char *path)
{
    fclose(open_layer(path));
    const char *const name = strrchr(path, '/') ? strrchr(path, '/') : path;
    const char *const suffix = strrchr(name, '_');
    char sizes[3][11], text[sizeof sizes];
    if (!suffix || sscanf(suffix, "_%10[0-9]x%10[0-9]x%10[0-9]", sizes[0], sizes[1], sizes[2]) != 3)
        fail("--data: give the shape of %s with --shape, or name it as in up_128x1536x576.s8",
             path);
    snprintf(text, sizeof text, "%sx%sx%s", sizes[0], sizes[1], sizes[2]);
    add_shape(list, text);
}

static void read_layer(const char *path, shape size, int8_t *a, int8_t *b)
{
    FILE *const file = open_layer(path);
    const bool whole = fread(a, size.k, size.m, file) == size.m &&
                       fread(b, size.k, size.n, file) == size.n && fgetc(file) == EOF;
    if (ferror(file))
        fail("%s: %s", path, strerror(errno));
    fclose(file);
    if (!whole)
        fail("%s is not %zu bytes long: %zux%zu activations and then %zux%zu weights, as raw s8",
             path, (size.m + size.n) * size.k, size.m, size.k, size.n, size.k);
}

/* Roughly normal, with a deviation of 1. */
static float random_bell(void) { return random_f32() + random_f32() + random_f32(); }

/* Each line is quantised by its own largest value. */
static void quantise_line(const float *line, size_t k, int8_t *to)
{
    float scale;
    must(nbl_quantise_activations(NBL_ROW_MAJOR, NBL_NO_TRANS, 1, k, line, NBL_F32, k, 0, to, k,
                                  &scale, NULL));
}

/* The inputs of a transformer's layer differ in size from channel to channel, and a few channels
 * are large in every row. Those set the scale, which leaves the others at a root mean square of
 * about 13. Layers of small language models range from 6 to 33. */
static void imitate_layer(shape size, int8_t *a, int8_t *b)
{
    enum { CHANNELS_PER_OUTLIER = 256 };
    const size_t k = size.k;
    float *const channels = allocate(k, sizeof *channels), *const line = allocate(k, sizeof *line);
    for (size_t p = 0; p < k; p++)
        channels[p] = expf(0.4F * random_bell());
    for (size_t p = 0; p < k; p += CHANNELS_PER_OUTLIER)
        channels[random_u32() % k] = 0; /* which marks an outlier */
    for (size_t i = 0; i < size.m; i++) {
        for (size_t p = 0; p < k; p++)
            line[p] = channels[p] > 0 ? channels[p] * random_bell() : 10 + 2 * random_bell();
        quantise_line(line, k, a + i * k);
    }
    for (size_t j = 0; j < size.n; j++) {
        for (size_t p = 0; p < k; p++)
            line[p] = random_bell() * expf(0.3F * random_bell());
        quantise_line(line, k, b + j * k);
    }
}

void fill_int8_operands(const char *data, trial *t)
{
    const shape size = t->shape;
    int8_t *const a = random_bytes(size.m * size.k), *const b = random_bytes(size.n * size.k);
    t->data = kind_of_data(data);
    if (strcmp(t->data, "layer") == 0)
        imitate_layer(size, a, b);
    else if (strcmp(t->data, "file") == 0)
        read_layer(data, size, a, b);
    for (size_t i = 0; t->int8.a_type == NBL_U8 && i < size.m * size.k; i++)
        a[i] ^= INT8_MIN; /* which adds 128 */
    t->int8.a = a;
    t->int8.b = b;
}
