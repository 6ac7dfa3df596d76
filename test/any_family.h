/* A layer of any family, for tests of what all families share. Its values are small whole numbers,
 * so that float sums are exact too. */
#ifndef ANY_FAMILY_H
#define ANY_FAMILY_H

#include "matrix.h"

typedef enum layer_kind {
    INT8_LAYER,
    INT8_PLAIN_LAYER,
    XNOR_LAYER,
    LUT_S8_LAYER,
    LUT_S16_LAYER,
    LUT_F32_LAYER,
    CODEBOOK_LAYER,
    SPARSE_F32_LAYER,
    SPARSE_S16_LAYER,
    SPARSE_S8_LAYER,
    LAYER_KINDS
} layer_kind;

enum { LAYER_PLANES = 2, LAYER_CODE_BITS = 3, LAYER_GROUP = 32 };

typedef struct any_layer {
    layer_kind kind;
    nbl_type a_type, c_type;
    matrix b; /* as given to the reorder */
    nbl_weights weights;
    const void *buffer; /* NULL for plain weights */
    size_t size;
} any_layer;

any_layer random_layer(layer_kind kind, size_t k, size_t n);

/* `rows` rows of activations. For LUT-dot the second plane's rows follow the first's. */
matrix random_input(const any_layer *layer, size_t rows);

/* The product of all of `a` into `c`, for the caller to adjust. */
nbl_product product_of(const any_layer *layer, matrix a, matrix c);

/* The naive sum for row i of `a` and column j. */
double layer_sum(const any_layer *layer, matrix a, size_t i, size_t j);

#endif
