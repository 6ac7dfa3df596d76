#include "reorder/lut_chain_layout.h"

#include "reorder/lut_layout.h"

#include <math.h>

enum { MOST_BYTES = 1 << 20 };

/* A column's sum is `clear` plus the steps of the bits that are set, and lies in [low, high]. */
typedef struct column {
    double steps[NBL_LUT_MAX_WIDTH], clear[NBL_LUT_MAX_WIDTH], low, high;
} column;

static column read_column(const nbl_lut_layer *layer, size_t j)
{
    column c = {{0}, {0}, 0, 0};
    for (size_t p = 0; p < layer->weights->k; p++) {
        const double set = nbl_lut_weight(layer->weights, p, j);
        c.clear[p] = layer->mode == NBL_LUT_MINUS_PLUS ? -set : 0;
        c.steps[p] = set - c.clear[p];
        c.low += fmin(set, c.clear[p]);
        c.high += fmax(set, c.clear[p]);
    }
    return c;
}

/* With its threshold held in [low - 1, high], a column needs high - low on either side of 0. */
static nbl_type narrowest_type(const nbl_lut_layer *layer)
{
    if (layer->weights->type == NBL_F32)
        return NBL_F32;
    for (size_t j = 0; j < layer->weights->n; j++) {
        const column c = read_column(layer, j);
        if (c.high - c.low > INT16_MAX)
            return NBL_S32;
    }
    return NBL_S16;
}

static size_t set_group(const nbl_lut_layer *layers, size_t group, nbl_lut_chain *chain)
{
    size_t size = 0;
    chain->group = (uint8_t)group;
    for (size_t i = 0; i < chain->count; i++) {
        uint8_t *const shape = chain->layers[i];
        shape[NBL_LUT_GROUPS] = (uint8_t)nbl_ceil_div(layers[i].weights->k, group);
        size += (size_t)shape[NBL_LUT_LINES] * shape[NBL_LUT_GROUPS] * NBL_LINE << group;
    }
    return size;
}

size_t nbl_lut_plan_chain(const nbl_lut_layer *layers, size_t count, nbl_lut_chain *chain)
{
    *chain = (nbl_lut_chain){
        .k = layers[0].weights->k, .n = layers[count - 1].weights->n, .count = (uint8_t)count};
    bool narrow = true;
    for (size_t i = 0; i < count; i++) {
        const nbl_type type = narrowest_type(&layers[i]);
        const size_t lines = nbl_ceil_div(layers[i].weights->n * nbl_type_size(type), NBL_LINE);
        chain->layers[i][NBL_LUT_TYPE] = (uint8_t)type;
        chain->layers[i][NBL_LUT_LINES] = (uint8_t)(lines == 3 ? 4 : lines);
        narrow &= type == NBL_S16 && lines == 1;
    }
    const size_t size = set_group(layers, NBL_LUT_LONG_GROUP, chain);
    chain->narrow = narrow && size <= MOST_BYTES;
    return size <= MOST_BYTES ? size : set_group(layers, NBL_LUT_SHORT_GROUP, chain);
}

/* A threshold that decides the same, and whose difference from a sum fits the type and has the
 * right sign bit. Nothing exceeds NaN. */
static double tame(double threshold, const column *c, nbl_type type)
{
    if (isnan(threshold))
        threshold = (double)INFINITY;
    if (type == NBL_F32)
        return threshold == 0 ? 0 : threshold;
    return fmin(fmax(floor(threshold), c->low - 1), c->high);
}

/* Integers may wrap, since only the sum over all groups must fit. */
static void store_entry(char *to, nbl_type type, double value)
{
    if (type == NBL_F32)
        memcpy(to, &(const float){(float)value}, sizeof(float));
    else if (type == NBL_S32)
        memcpy(to, &(const int32_t){(int32_t)value}, sizeof(int32_t));
    else
        memcpy(to, &(const uint16_t){(uint16_t)(int32_t)value}, sizeof(uint16_t));
}

static void tabulate_column(const column *c, double threshold, nbl_type type, size_t group,
                            size_t groups, char *to, size_t entry_bytes)
{
    for (size_t p = 0; p < groups * group; p += group) {
        double entries[1 << NBL_LUT_LONG_GROUP];
        entries[0] = p ? 0 : tame(threshold, c, type);
        for (size_t bit = 0; bit < group; bit++)
            entries[0] -= c->clear[p + bit];
        for (size_t bits = 1; bits < (size_t)1 << group; bits++)
            entries[bits] = entries[bits & (bits - 1)] - c->steps[p + __builtin_ctzll(bits)];
        for (size_t bits = 0; bits < (size_t)1 << group; bits++, to += entry_bytes)
            store_entry(to, type, entries[bits]);
    }
}

char *nbl_lut_tabulate(const nbl_lut_chain *chain, size_t index, const nbl_lut_layer *layer,
                       const double *thresholds, const uint8_t *byte_of_quarter, char *tables)
{
    const uint8_t *const shape = chain->layers[index];
    const nbl_type type = shape[NBL_LUT_TYPE];
    const size_t entry_bytes = (size_t)shape[NBL_LUT_LINES] * NBL_LINE;
    const size_t size = shape[NBL_LUT_GROUPS] * entry_bytes << chain->group;
    memset(tables, 0, size);
    for (size_t j = 0; j < layer->weights->n; j++) {
        const column c = read_column(layer, j);
        const size_t place =
            type == NBL_S16 ? j / 32 * 32 + byte_of_quarter[j / 8 % 4] * 8 + j % 8 : j;
        tabulate_column(&c, thresholds[j], type, chain->group, shape[NBL_LUT_GROUPS],
                        tables + place * nbl_type_size(type), entry_bytes);
    }
    return tables + size;
}
