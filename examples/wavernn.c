/* Runs block-sparse layers stored as Lyra stores them, and steps those that are GRUs.
 *
 *     examples/wavernn FOLDER
 *
 * A layer is NAME_weights.raw.gz, NAME_mask.raw.gz and NAME_bias.raw.gz: gzip over f32, with the
 * weights and mask dense, outputs by inputs. A layer with three outputs for each input is a GRU.
 */
#include "must.h"

#include <dirent.h>
#include <math.h>
#include <string.h>
#include <zlib.h>

enum { CHECKED_STEPS = 20, TIMED_STEPS = 20000, MOST_VALUES = 1 << 28 };

typedef struct layer {
    size_t n, k;
    float *weights, *mask, *bias;
} layer;

static const char bias_suffix[] = "_bias.raw.gz";

static _Noreturn void give_up(const char *path, const char *reason)
{
    fprintf(stderr, "%s: %s\n", path, reason);
    exit(1);
}

/* The files have no header, so one pass finds the length and another reads. */
static float *read_floats(const char *stem, const char *part, size_t *count)
{
    char path[4200], chunk[4096];
    snprintf(path, sizeof path, "%s_%s.raw.gz", stem, part);
    gzFile file = gzopen(path, "rb");
    if (!file)
        give_up(path, "cannot open it");
    size_t bytes = 0;
    for (int got; bytes <= 4 * MOST_VALUES && (got = gzread(file, chunk, sizeof chunk)) > 0;)
        bytes += (size_t)got;
    int error;
    gzerror(file, &error);
    if (error != Z_OK)
        give_up(path, "it is truncated or damaged");
    if (bytes == 0 || bytes % 4 || bytes > 4 * MOST_VALUES)
        give_up(path, "expected from 1 to 2^28 floats");
    *count = bytes / 4;
    float *const values = must_allocate(*count, sizeof *values);
    if (gzrewind(file) != 0 || gzread(file, values, (unsigned)bytes) != (int)bytes)
        give_up(path, "cannot read it again");
    gzclose(file);
    for (size_t i = 0; i < *count; i++)
        if (!isfinite(values[i]))
            give_up(path, "a value is infinite or NaN");
    return values;
}

static layer read_layer(const char *stem)
{
    layer l;
    size_t weights, mask;
    l.bias = read_floats(stem, "bias", &l.n);
    l.weights = read_floats(stem, "weights", &weights);
    l.mask = read_floats(stem, "mask", &mask);
    if (mask != weights || weights % l.n)
        give_up(stem, "the sizes of its weights, mask and bias do not agree");
    l.k = weights / l.n;
    return l;
}

static double weight(const layer *l, size_t j, size_t p)
{
    return l->mask[j * l->k + p] != 0 ? (double)l->weights[j * l->k + p] : 0;
}

/* Returns the buffer, to free. */
static void *reorder(const layer *l, const void *weights, nbl_type type, nbl_weights *view)
{
    const nbl_operand mask = nbl_strided(l->mask, NBL_F32, 1, l->k);
    size_t size;
    must(nbl_reorder_size_sparse(NBL_ROW_MAJOR, NBL_TRANS, l->k, l->n, weights, type, l->k, &mask,
                                 &size));
    void *const buffer = aligned_alloc(64, (size + 63) / 64 * 64);
    must(buffer ? NBL_OK : NBL_ERR_MEMORY);
    must(nbl_reorder_sparse(NBL_ROW_MAJOR, NBL_TRANS, l->k, l->n, weights, type, l->k, &mask,
                            buffer, size, view));
    return buffer;
}

static void multiply(const layer *l, const nbl_weights *weights, const float *x, float *y)
{
    const nbl_op bias = {.kind = NBL_OP_ADD, .x = nbl_per_column(l->bias, NBL_F32)};
    must(nbl_gemm_sparse_f32(NBL_ROW_MAJOR, NBL_NO_TRANS, 1, l->n, l->k, 1, x, l->k, weights, 0, y,
                             l->n, &(nbl_epilogue){.type = NBL_F32, .ops = &bias, .count = 1}));
}

static double dense_output(const layer *l, const float *x, size_t j)
{
    double sum = (double)l->bias[j];
    for (size_t p = 0; p < l->k; p++)
        sum += weight(l, j, p) * (double)x[p];
    return sum;
}

static float ramp(size_t i) { return ((float)(i % 17) - 8) / 8; }

static void show_product(const layer *l, const nbl_weights *weights)
{
    float *const x = must_allocate(l->k, sizeof *x), *const y = must_allocate(l->n, sizeof *y);
    for (size_t p = 0; p < l->k; p++)
        x[p] = ramp(p);
    multiply(l, weights, x, y);
    double sum = 0, difference = 0;
    for (size_t j = 0; j < l->n; j++) {
        sum += (double)y[j];
        difference = fmax(difference, fabs((double)y[j] - dense_output(l, x, j)));
    }
    printf("  a ramp gives first %.6f, last %.6f, sum %.4f; within %.1e of dense\n", (double)y[0],
           (double)y[l->n - 1], sum, difference);
    free(x);
    free(y);
}

/* Both arithmetics step from the same input term, a ramp. The bits are those of fraction. */
typedef struct gru {
    const layer *layer;
    nbl_weights weights;
    void *gates, *input, *state;
    int32_t *bias;
    int gate_bits, state_bits;
} gru;

static void step(const gru *g)
{
    const size_t n = g->layer->n, k = g->layer->k;
    if (g->weights.type == NBL_F32) {
        multiply(g->layer, &g->weights, g->state, g->gates);
        must(nbl_gru_f32(1, k, g->gates, NULL, g->input, n, g->state, g->state, k));
        return;
    }
    must(nbl_gemm_sparse_s16(NBL_ROW_MAJOR, NBL_NO_TRANS, 1, n, k, g->state, k, &g->weights,
                             g->gates, n, &(nbl_fixed_point){.bias = g->bias}, NULL));
    must(nbl_gru_s16(1, k, g->gates, NULL, g->input, n, g->gate_bits, g->state, g->state, k,
                     g->state_bits));
}

static float state_at(const gru *g, size_t i)
{
    return g->weights.type == NBL_F32 ? ((float *)g->state)[i]
                                      : ldexpf(((int16_t *)g->state)[i], -g->state_bits);
}

static double dense_step(const layer *l, const float *h, size_t i)
{
    const size_t k = l->k;
    const double r = 1 / (1 + exp(-dense_output(l, h, i) - (double)ramp(i)));
    const double u = 1 / (1 + exp(-dense_output(l, h, k + i) - (double)ramp(k + i)));
    const double v = tanh((double)ramp(2 * k + i) + r * dense_output(l, h, 2 * k + i));
    return v + u * ((double)h[i] - v);
}

/* The network amplifies any difference, so each step is checked from the state it really had. */
static void show_steps(gru *g, const char *arithmetic)
{
    const size_t k = g->layer->k;
    float *const before = must_allocate(k, sizeof *before);
    g->gates = must_allocate(3 * k, 4);
    g->state = must_allocate(k, 4);
    double difference = 0;
    for (int s = 0; s < CHECKED_STEPS; s++) {
        for (size_t i = 0; i < k; i++)
            before[i] = state_at(g, i);
        step(g);
        for (size_t i = 0; i < k; i++)
            difference =
                fmax(difference, fabs((double)state_at(g, i) - dense_step(g->layer, before, i)));
    }
    const double start = seconds_now();
    for (int s = 0; s < TIMED_STEPS; s++)
        step(g);
    printf("  GRU in %s: %.0f steps a second; a step is within %.1e of dense\n", arithmetic,
           (double)TIMED_STEPS / (seconds_now() - start), difference);
    free(before);
    free(g->gates);
    free(g->state);
}

static void show_float_steps(const layer *l, const nbl_weights *weights)
{
    float *const input = must_allocate(l->n, sizeof *input);
    for (size_t j = 0; j < l->n; j++)
        input[j] = ramp(j);
    show_steps(&(gru){.layer = l, .weights = *weights, .input = input}, "f32");
    free(input);
}

/* The most fraction bits, up to `limit`, that keep `value` safely below 2^width. */
static int fraction_bits(double value, int width, int limit)
{
    while (ldexp(value * 1.001, limit) >= ldexp(1, width))
        limit--;
    return limit;
}

static void show_fixed_steps(const layer *l)
{
    /* No state in [-1, 1] may overflow a sum. */
    double largest = 0, largest_sum = 1;
    for (size_t j = 0; j < l->n; j++) {
        double sum = fabs((double)l->bias[j]);
        for (size_t p = 0; p < l->k; p++) {
            largest = fmax(largest, fabs(weight(l, j, p)));
            sum += fabs(weight(l, j, p));
        }
        largest_sum = fmax(largest_sum, sum);
    }
    const int weight_bits = fraction_bits(largest, 15, 15);
    gru g = {.layer = l, .gate_bits = fraction_bits(largest_sum, 31, weight_bits + 14)};
    g.state_bits = g.gate_bits - weight_bits;
    if (weight_bits < 0 || g.state_bits < 0) {
        puts("  GRU in s16: the weights are too large");
        return;
    }
    int16_t *const weights = must_allocate(l->n * l->k, sizeof *weights);
    int32_t *const input = g.input = must_allocate(l->n, sizeof *input);
    g.bias = must_allocate(l->n, sizeof *g.bias);
    for (size_t j = 0; j < l->n; j++) {
        for (size_t p = 0; p < l->k; p++)
            weights[j * l->k + p] = (int16_t)lround(ldexp(weight(l, j, p), weight_bits));
        g.bias[j] = (int32_t)lroundf(ldexpf(l->bias[j], g.gate_bits));
        input[j] = (int32_t)lroundf(ldexpf(ramp(j), g.gate_bits));
    }
    void *const buffer = reorder(l, weights, NBL_S16, &g.weights);
    show_steps(&g, "s16");
    printf("    with %d fraction bits in the weights and %d in the state\n", weight_bits,
           g.state_bits);
    free(buffer);
    free(weights);
    free(input);
    free(g.bias);
}

static int is_bias(const struct dirent *entry)
{
    const char *const suffix = strstr(entry->d_name, bias_suffix);
    return suffix && strcmp(suffix, bias_suffix) == 0;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        give_up("usage", "wavernn FOLDER, a folder of layers in Lyra's format");
    struct dirent **entries;
    const int count = scandir(argv[1], &entries, is_bias, alphasort);
    if (count <= 0)
        give_up(argv[1], "expected a folder with files named NAME_bias.raw.gz");
    for (int i = 0; i < count; i++) {
        char stem[4096], *const name = entries[i]->d_name;
        name[strlen(name) - strlen(bias_suffix)] = 0;
        snprintf(stem, sizeof stem, "%s/%s", argv[1], name);
        const layer l = read_layer(stem);
        nbl_weights weights;
        void *const buffer = reorder(&l, l.weights, NBL_F32, &weights);
        printf("%s: %zu x %zu, on %s\n", name, l.n, l.k, nbl_kernel_sparse(1));
        show_product(&l, &weights);
        if (l.n == 3 * l.k) {
            show_float_steps(&l, &weights);
            show_fixed_steps(&l);
        }
        free(buffer);
        free(l.weights);
        free(l.mask);
        free(l.bias);
        free(entries[i]);
    }
    free(entries);
    return 0;
}
