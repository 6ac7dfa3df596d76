/* The codebook kernels. They add to C the product of prepared rows of A and a slice of one strip of
 * B (see reorder/codebook_layout.h). All 16 columns of C are written. */
#ifndef NBL_MICRO_CODEBOOK_H
#define NBL_MICRO_CODEBOOK_H

#include "micro/cpu/cpu.h"
#include "reorder/codebook_layout.h"

/* The levels, as one call's kernel wants them. */
typedef struct nbl_codebook_table {
    _Alignas(NBL_LINE) uint8_t bytes[NBL_CODEBOOK_MAX_LEVELS * sizeof(float)];
    /* A level is base + step * x. If `linear`, x is the index and nothing need be looked up. */
    bool linear;
    float base, step;
} nbl_codebook_table;

/* Rows of a strip, from the start of a block. */
typedef struct nbl_codebook_slice {
    const nbl_codebook_table *table;
    const uint8_t *codes;
    unsigned bits;
    size_t depth;
    size_t group, first;        /* rows in a group, and left in the first */
    const char *scales, *zeros; /* of the first group; there may be no zeros */
    nbl_type scale_type;
    uintptr_t next; /* bytes from this slice to the one that is read next, to prefetch */
} nbl_codebook_slice;

typedef struct nbl_codebook_rows {
    size_t count;
    const char *a; /* f32 padded with zeros to a whole block */
    size_t a_stride;
    char *c;
    size_t c_stride;
} nbl_codebook_rows;

enum {
    NBL_CODEBOOK_FUSED_ROWS = 6, /* the most that multiply() takes */
    NBL_CODEBOOK_PANEL_DEPTH = 256,
    /* The a_stride of multiply_panel(): a constant, so that one register addresses every row. */
    NBL_CODEBOOK_PANEL_STRIDE = NBL_CODEBOOK_PANEL_DEPTH * sizeof(float) + NBL_LINE
};

typedef struct nbl_codebook_kernel {
    nbl_kernel kernel;
    size_t mr, nr;          /* of multiply_panel() */
    double products_per_ns; /* roughly, to choose a count of threads */

    /* Fills the table's bytes from 2^bits levels. */
    void (*tabulate)(const float *levels, unsigned bits, nbl_codebook_table *table);

    /* For few rows: decodes into registers. If there are zero points, `a_sums` has the sum of each
     * row within each of the slice's groups, groups x rows. */
    void (*multiply)(const nbl_codebook_slice *b, const nbl_codebook_rows *rows,
                     const float *a_sums);

    /* For many: a panel is up to nr / 16 decoded slices, each of whole quads by 16 floats. */
    void (*decode)(const nbl_codebook_slice *b, float *panel);
    void (*multiply_panel)(const float *panel, size_t strips, size_t quads,
                           const nbl_codebook_rows *rows);
} nbl_codebook_kernel;

extern const nbl_codebook_kernel nbl_codebook_portable, nbl_codebook_avx2, nbl_codebook_avx512,
    nbl_codebook_avx512vbmi, nbl_codebook_neon;
extern const nbl_kernel *const nbl_codebook_kernels[];

#endif
