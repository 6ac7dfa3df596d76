/* The kernels that decode AOCL's bf16s4 weights (see reorder/s4_layout.h). Only the libraries that
 * export AOCL's functions contain them. */
#ifndef NBL_MICRO_S4_H
#define NBL_MICRO_S4_H

#include "micro/decoded/decoded_kernels.h"
#include "reorder/s4_layout.h"

/* Rows of a strip, from an even one. A weight is bf16((int8_t)(nibble - zero) * scale). */
typedef struct nbl_s4_slice {
    const uint8_t *pairs;
    size_t depth;
    size_t group, first; /* rows in a group, and left in the first */
    size_t columns;      /* from this strip to the end of the matrix */
    const char *scales;
    const int8_t *zeros; /* or NULL */
    nbl_type scale_type;
    size_t scale_stride, zero_stride; /* elements between groups; 1 means that columns share one */
    uintptr_t next;                   /* bytes to the next strip, to prefetch */
} nbl_s4_slice;

typedef struct nbl_s4_kernel {
    nbl_kernel kernel;
    void (*multiply)(const nbl_s4_slice *b, const nbl_decoded_rows *one_row);
    void (*decode)(const nbl_s4_slice *b, float *panel);
} nbl_s4_kernel;

extern const nbl_s4_kernel nbl_s4_portable, nbl_s4_avx2, nbl_s4_avx512, nbl_s4_neon;
extern const nbl_kernel *const nbl_s4_kernels[];

#endif
