/* Random layers in every format that the blocks family imports, with what each weight should be,
 * worked out one at a time by code that shares nothing with the library. */
#ifndef BLOCKS_TEST_H
#define BLOCKS_TEST_H

#include "matrix.h"

typedef struct layer {
    size_t k, n;
    float *values; /* n x k */
    float *sizes;  /* of the terms that make up each value, for the bound on rounding */
    size_t block;  /* inputs that share a scale */
    size_t *order; /* in which inputs are cut into blocks; NULL for their own */
    void *buffer;
    size_t size;
    nbl_weights weights;
} layer;

/* Room for the values and sizes. */
layer empty_layer(size_t k, size_t n, size_t block);

/* Random bytes, or with `fill` from 0 to 255, that byte wherever it is no part of a float. */
enum { RANDOM_BYTES = -1 };

typedef struct gguf_type {
    int type;
    size_t weights, size; /* of a block */
    size_t scale_at, floats;
} gguf_type;

enum { GGUF_TYPES = 25 };
extern const gguf_type gguf_types[GGUF_TYPES];

/* Float i of a block, as the bits of an f16. */
uint16_t half_of(const gguf_type *t, const uint8_t *block, size_t i);
void set_half(const gguf_type *t, uint8_t *block, size_t i, uint16_t half);

uint8_t *random_blocks(const gguf_type *t, size_t count, int fill);
layer gguf_layer_of(const gguf_type *t, size_t k, size_t n, const uint8_t *blocks);
layer packed_layer_of(const nbl_packed *x, size_t k, size_t n);
layer float_layer_of(matrix w, const nbl_precision *precision);

/* k, and for AWQ n, are rounded up to what the format can hold. */
layer gguf_layer(const gguf_type *t, size_t k, size_t n, int fill);
layer packed_layer(size_t k, size_t n, int fill);
layer float_layer(size_t k, size_t n, unsigned bits);

/* The first kinds are GGUF's, the next seven are 2 to 8 bits from floats, and the rest packed. */
enum { KINDS = GGUF_TYPES + 7 + 6 };
layer layer_of_kind(size_t kind, size_t k, size_t n, int fill);

/* Checks nbl_dequantise_rows against the layer's values, bit for bit. */
void assert_dequantises(const layer *l);

/* Checks nbl_linear_q8 on m random rows. */
void assert_multiplies(const layer *l, size_t m);

void run_stored_tests(void);
void run_gguf_tests(void);
void run_packed_tests(void);
void run_weights_tests(void);

#endif
