/* What the codebook family's tests share. */
#ifndef TEST_CODEBOOK_H
#define TEST_CODEBOOK_H

#include "matrix.h"
#include "micro/decoded/decoded_kernels.h"

/* Weights as a caller holds them. */
typedef struct layer {
    nbl_codebook codebook;
    matrix indices;
} layer;

/* Levels that are uneven or linear, with or without scales and zero points of any type, and a group
 * that is a multiple of `step`. */
layer random_layer(size_t k, size_t n, unsigned bits, size_t step);

/* In a sealed buffer, which starts NBL_HEADER_SIZE bytes before the view's data. */
nbl_weights reorder_layer(const layer *l);
size_t layer_size(const layer *l);

typedef struct weight {
    double level, zero, scale;
} weight;

weight weight_at(const layer *l, size_t p, size_t j);

nbl_type random_float_type(void);

void run_weights_tests(void);
void run_quantiser_tests(void);
void run_bf16s4_tests(void);

#endif
