/* Draws the shapes, times each call beside its yardstick, and prints the list.
 *
 * A product's yardstick is the time that its family's usual rate would give, or the time to move
 * its bytes if that is longer. A helper's is a memcpy of as many bytes as it reads and writes. */
#include "sweep.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ELEMENTS = SWEEP_MOST_ELEMENTS, KINDS_OF_SHAPE = 11 };

static const shape usual = {128, 1024, 1024};

/* Sizes are drawn from these ranges, evenly on a logarithmic scale. */
static const struct {
    const char *name;
    shape low, high;
} kinds_of_shape[KINDS_OF_SHAPE] = {
    {"tiny", {1, 16, 32}, {8, 64, 128}},
    {"one row", {1, 500, 500}, {1, 3000, 3000}},
    {"few rows", {2, 500, 500}, {15, 2000, 2000}},
    {"usual", {32, 500, 500}, {256, 1500, 1500}},
    {"one column", {100, 1, 500}, {2000, 1, 4000}},
    {"few columns", {100, 4, 500}, {2000, 24, 4000}},
    {"long k", {1, 4, 20000}, {8, 32, 200000}},
    {"short k", {200, 500, 16}, {1000, 2000, 64}},
    {"10x rows", {1100, 900, 900}, {1400, 1100, 1100}},
    {"10x columns", {100, 9000, 900}, {140, 11000, 1100}},
    {"10x k", {100, 900, 9000}, {140, 1100, 11000}},
};

typedef struct result {
    char name[48], storage[8];
    const char *kind_of_shape;
    shape shape;
    double seconds, yardstick;
    bool is_product;
} result;

/* The data that all samples share. */
typedef struct sweep {
    const settings *settings;
    uint8_t *bytes, *codes;
    uint16_t *halves;
    float *floats;
    char *output, *spare, *buffer, *made; /* the last is for weights that are made to order */
    result *results;
    size_t count;
    struct {
        const char *name;
        double operations_per_second;
    } rates[32];
} sweep;

static void make_data(sweep *w)
{
    w->bytes = random_bytes(6 * (size_t)MOST_ELEMENTS);
    w->codes = allocate(MOST_ELEMENTS, 2);
    w->halves = allocate(MOST_ELEMENTS, sizeof *w->halves);
    w->floats = allocate(MOST_ELEMENTS, sizeof *w->floats);
    for (size_t i = 0; i < MOST_ELEMENTS; i++) {
        uint32_t bits;
        w->codes[i] = w->codes[MOST_ELEMENTS + i] = w->bytes[i] % 16;
        w->floats[i] = random_f32();
        memcpy(&bits, &w->floats[i], sizeof bits);
        w->halves[i] = (uint16_t)(bits >> 16); /* finite as a bf16, and as an f16 */
    }
    w->output = allocate(MOST_ELEMENTS, 6);
    w->spare = allocate(MOST_ELEMENTS, 4);
    w->made = allocate(MOST_ELEMENTS, 4);
    w->buffer = allocate(MOST_ELEMENTS, 8);
}

static size_t bits_in(nbl_type type)
{
    static const size_t bits[] = {[NBL_S8] = 8,   [NBL_U8] = 8,    [NBL_S16] = 16, [NBL_S32] = 32,
                                  [NBL_F16] = 16, [NBL_BF16] = 16, [NBL_F32] = 32, [NBL_BITS] = 1};
    return bits[type];
}

static const void *data_of(const sweep *w, nbl_type type)
{
    return type == NBL_F32                       ? (const void *)w->floats
           : type == NBL_F16 || type == NBL_BF16 ? (const void *)w->halves
                                                 : w->bytes;
}

static size_t leading(nbl_type type, nbl_order order, nbl_trans trans, size_t rows, size_t columns)
{
    const size_t length = (order == NBL_COL_MAJOR) != (trans == NBL_TRANS) ? rows : columns;
    return type == NBL_BITS ? (length + 7) / 8 : length;
}

/* A tenth of the 4 x 4 blocks are kept. */
static const void *make_sparse(const sweep *w, const sample *s)
{
    const size_t size = bits_in(s->kind->type) / 8, lines = s->k * s->n / s->ldb;
    const char *const values = data_of(w, s->kind->type);
    memset(w->made, 0, s->k * s->n * size);
    for (size_t top = 0; top < lines; top += 4)
        for (size_t left = 0; left < s->ldb; left += 4)
            for (size_t i = top; w->bytes[top * s->ldb + left] < 26 && i < top + 4 && i < lines;
                 i++) {
                const size_t at = (i * s->ldb + left) * size;
                memcpy(w->made + at, values + at, (s->ldb - left < 4 ? s->ldb - left : 4) * size);
            }
    return w->made;
}

static void reorder_weights(const sweep *w, sample *s)
{
    const weights_kind *const kind = s->kind;
    s->ldb = leading(kind->type, s->order, s->transb, s->k, s->n);
    /* Any bytes below 16 make GGUF blocks whose scales are finite. */
    s->b = kind->content == BLOCK_SPARSE ? make_sparse(w, s)
           : kind->content == DENSE      ? data_of(w, kind->type)
                                         : w->codes;
    s->buffer = w->buffer;
    must(kind->size(s));
    must(kind->reorder(s));
}

static size_t round_up(size_t x, size_t step) { return step ? (x + step - 1) / step * step : x; }

static sample make_sample(const sweep *w, const sweep_call *call, shape size, unsigned storage)
{
    const weights_kind *const kind = call->weights;
    const bool varies = !call->one_storage;
    sample s = {.m = size.m,
                .n = round_up(size.n, kind ? kind->n_step : 0),
                .k = round_up(call->most_k && size.k > call->most_k ? call->most_k : size.k,
                              kind ? kind->k_step : 0),
                .order =
                    varies && !call->plain_order && storage & 1 ? NBL_COL_MAJOR : NBL_ROW_MAJOR,
                .transa = varies && storage & 2 ? NBL_TRANS : NBL_NO_TRANS,
                .transb = varies && storage & 4 ? NBL_TRANS : NBL_NO_TRANS,
                .a = call->small_a ? w->codes : data_of(w, call->a),
                .b = data_of(w, call->b),
                .c = w->output,
                .kind = kind,
                .call = call,
                .floats = w->floats,
                .bytes = w->codes,
                .spare = w->spare};
    s.lda = leading(call->a, s.order, s.transa, s.m, s.k);
    s.ldb = leading(call->b, s.order, s.transb, s.k, s.n);
    s.ldc = leading(call->c, s.order, NBL_NO_TRANS, s.m, s.n);
    s.ldo = call->new_a ? leading(call->new_a, s.order, s.transa, s.m, s.k)
                        : leading(call->new_b, s.order, s.transb, s.k, s.n);
    if (kind)
        reorder_weights(w, &s);
    return s;
}

static double best_time(const sweep *w, nbl_status (*run)(const sample *), const sample *s)
{
    /* --seconds is meant for one row of the usual table, and there are hundreds here. */
    const double shortest = 2e-5, end = now() + w->settings->seconds / 100;
    double best = HUGE_VAL;
    for (size_t batch = 1, timings = 0; timings < 2 || now() < end;) {
        const double start = now();
        for (size_t i = 0; i < batch; i++)
            must(run(s));
        const double elapsed = now() - start;
        if (elapsed < shortest) {
            batch *= 2;
            continue;
        }
        best = fmin(best, elapsed / (double)batch);
        timings++;
    }
    return best;
}

static nbl_status copy_bytes(const sample *s)
{
    memcpy(s->c, s->a, s->size);
    return NBL_OK;
}

static nbl_status reorder_again(const sample *s)
{
    sample again = *s;
    return s->kind->reorder(&again);
}

static nbl_status open_again(const sample *s)
{
    return nbl_open(s->buffer, s->size, &(nbl_weights){0});
}

static double time_to_move(const sweep *w, const sample *s)
{
    const sweep_call *const c = s->call;
    const size_t bits = s->m * s->k * (bits_in(c->a) + bits_in(c->new_a)) +
                        s->k * s->n * (bits_in(c->b) + bits_in(c->new_b)) +
                        s->m * s->n * bits_in(c->c);
    const bool reads_packed = c->run == reorder_again && !c->b;
    /* A product only reads most of its bytes, where memcpy both reads and writes each. */
    const size_t bytes = bits / 8 + (reads_packed ? 2 : 1) * s->size;
    return best_time(w, copy_bytes,
                     &(sample){.a = w->bytes, .c = w->output, .size = c->like ? bytes / 2 : bytes});
}

static double usual_rate(sweep *w, const char *name)
{
    size_t i = 0;
    while (w->rates[i].name && strcmp(w->rates[i].name, name) != 0)
        i++;
    if (!w->rates[i].name) {
        const sweep_call *call = product_calls;
        while (strcmp(call->name, name) != 0)
            call++;
        const sample s = make_sample(w, call, usual, 0);
        w->rates[i].name = name;
        w->rates[i].operations_per_second =
            (double)(usual.m * usual.n * usual.k) / best_time(w, call->run, &s);
    }
    return w->rates[i].operations_per_second;
}

static size_t draw(size_t low, size_t high)
{
    const double place = ((double)random_f32() + 1) / 2;
    return (size_t)((double)low * pow((double)(high + 1) / (double)low, place));
}

static void time_call(sweep *w, const sweep_call *call)
{
    const char *const wanted = w->settings->calls;
    if (wanted && !strstr(call->name, wanted))
        return;
    /* Each call's shapes follow from the seed and its name, whichever other calls are run. */
    uint64_t seed = w->settings->seed;
    for (const char *letter = call->name; *letter; letter++)
        seed = seed * 131 + (uint8_t)*letter;
    seed_random(seed);

    const double rate = call->like ? usual_rate(w, call->like) : HUGE_VAL;
    for (size_t i = 0; i < KINDS_OF_SHAPE; i++) {
        const shape low = kinds_of_shape[i].low, high = kinds_of_shape[i].high;
        shape size;
        size.m = draw(low.m, high.m);
        size.n = draw(low.n, high.n);
        size.k = draw(low.k, high.k);
        report_progress(&(op){.name = call->name}, size, "sweeping");
        const sample s = make_sample(w, call, size, random_u32() >> 24);
        w->results = grow(w->results, w->count, sizeof *w->results);
        result *const r = &w->results[w->count++];
        *r = (result){.kind_of_shape = kinds_of_shape[i].name,
                      .shape = {s.m, s.n, s.k},
                      .seconds = best_time(w, call->run, &s),
                      .is_product = call->like != NULL};
        r->yardstick = fmax((double)(s.m * s.n * s.k) / rate, time_to_move(w, &s));
        snprintf(r->name, sizeof r->name, "%s", call->name);
        snprintf(r->storage, sizeof r->storage, "%s %c%c", s.order == NBL_ROW_MAJOR ? "row" : "col",
                 s.transa == NBL_TRANS ? 't' : 'n', s.transb == NBL_TRANS ? 't' : 'n');
    }
}

static void time_weights(sweep *w, const weights_kind *kind)
{
    char name[48];
    sweep_call call = {.name = name,
                       .run = reorder_again,
                       .weights = kind,
                       .b = kind->type,
                       .one_storage = kind->one_storage};
    snprintf(name, sizeof name, "reorder %s", kind->name);
    time_call(w, &call);
    if (kind->foreign)
        return;
    snprintf(name, sizeof name, "open %s", kind->name);
    call.run = open_again;
    call.b = 0;
    time_call(w, &call);
}

static double share_of(const result *r) { return r->yardstick / r->seconds; }

static int worst_first(const void *x, const void *y)
{
    return (share_of(x) > share_of(y)) - (share_of(x) < share_of(y));
}

static void print_results(const sweep *w)
{
    const bool csv = w->settings->csv;
    size_t slow = 0, brief = 0;
    clear_progress();
    if (csv)
        puts("call,kind_of_shape,m,n,k,storage,seconds,yardstick_seconds,share");
    else
        printf("%6s  %-28s %-12s %-17s %-7s %11s\n", "share", "call", "kind", "m x n x k",
               "storage", "time");
    for (const result *r = w->results; r < w->results + w->count; r++) {
        char size[64];
        snprintf(size, sizeof size, csv ? "%zu,%zu,%zu" : "%zux%zux%zu", r->shape.m, r->shape.n,
                 r->shape.k);
        if (csv)
            printf("%s,%s,%s,%s,%.4e,%.4e,%.3f\n", r->name, r->kind_of_shape, size, r->storage,
                   r->seconds, r->yardstick, share_of(r));
        else
            printf("%5.0f%%  %-28s %-12s %-17s %-7s %8.2f us\n", 100 * share_of(r), r->name,
                   r->kind_of_shape, size, r->storage, 1e6 * r->seconds);
        const bool under = share_of(r) < (!r->is_product ? 0.15 : r->shape.n == 1 ? 0.1 : 0.2);
        slow += under;
        brief += under && r->seconds < 2e-6;
    }
    if (!csv)
        printf("\nThe share is a yardstick's time over the call's. The goal is 20%% for a product "
               "(10%% with one\n"
               "column) and 15%% for any other call. %zu of %zu cases miss it. Of those, %zu take "
               "under\n"
               "2 us, in which the fixed cost of a call shows.\n",
               slow, w->count, brief);
}

void run_sweep(const settings *s)
{
    static const sweep_call *const lists[] = {product_calls, helper_calls, compat_calls};
    sweep w = {.settings = s};
    make_data(&w);
    for (size_t i = 0; i < sizeof lists / sizeof(const sweep_call *); i++)
        for (const sweep_call *call = lists[i]; call->name; call++)
            time_call(&w, call);
    for (const weights_kind *kind = sweep_weights; kind->name; kind++)
        time_weights(&w, kind);
    for (const weights_kind *kind = compat_weights; kind->name; kind++)
        time_weights(&w, kind);
    if (w.count == 0)
        fail("--calls: no call has '%s' in its name", s->calls);
    qsort(w.results, w.count, sizeof *w.results, worst_first);
    print_results(&w);
    free(w.results);
    release_all();
}
