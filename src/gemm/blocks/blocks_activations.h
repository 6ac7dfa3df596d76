/* Reads A, of any float type and either way round, in the order of the weights' rows. */
#ifndef NBL_BLOCKS_ACTIVATIONS_H
#define NBL_BLOCKS_ACTIVATIONS_H

#include "micro/blocks/blocks_kernels.h"

typedef struct nbl_activations {
    nbl_matrix matrix;
    nbl_type type;
    size_t k;
    const char *order;   /* k int32, or NULL */
    const int32_t *rows; /* which rows of a matrix that is not transposed to read, or NULL */
} nbl_activations;

/* Writes a part of A as rows of f32 that lie `stride` bytes apart. */
void nbl_read_activations(const nbl_activations *a, nbl_rect part, char *to, size_t stride);

/* The largest magnitude in a row, or NaN if a value is not finite. */
float nbl_row_peak(const nbl_activations *a, size_t row);

/* Quantises a part of A that starts at a chunk. A row's chunks go `step` apart. `peaks` has one for
 * each row of the part, if the recipe needs them. */
void nbl_quantise_chunks(const nbl_blocks_kernel *kernel, const nbl_q8_recipe *recipe,
                         const nbl_activations *a, nbl_rect part, const float *peaks,
                         nbl_q8_chunk *to, size_t step);

#endif
