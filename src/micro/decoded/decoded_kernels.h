/* The kernels that decode weights to f32. They add to C the product of prepared rows of A and a
 * slice of one strip of B (see reorder/blocks_layout.h). All 16 columns of C are written. */
#ifndef NBL_DECODED_KERNELS_H
#define NBL_DECODED_KERNELS_H

#include "micro/cpu/cpu.h"
#include "reorder/blocks_layout.h"

/* The levels, as one call's kernel wants them. */
typedef struct nbl_decoded_table {
    _Alignas(NBL_LINE) uint8_t bytes[NBL_MAX_LEVELS * sizeof(float)];
    /* If `linear`, a level is base + step * code, and the bytes are not used. */
    bool linear;
    float base, step;
} nbl_decoded_table;

/* The rows that share a scale and an offset, once any sub-scales are multiplied in. Nudges
 * become zero points. */
NBL_INLINE size_t nbl_factor_rows(const nbl_blocks_format *format)
{
    return format->levels == NBL_LEVELS_NUDGED ? NBL_NUDGED_ROWS
           : format->sub_group                 ? format->sub_group
                                               : format->group;
}

enum { NBL_MOST_FACTORS = NBL_BLOCKS_CHUNK / NBL_NUDGED_ROWS };

/* Those of one chunk. */
typedef struct nbl_chunk_factors {
    _Alignas(NBL_LINE) float scales[NBL_MOST_FACTORS][NBL_BLOCKS_STRIP];
    float offsets[NBL_MOST_FACTORS][NBL_BLOCKS_STRIP];
} nbl_chunk_factors;

/* Rows of a strip, from the start of a block. */
typedef struct nbl_decoded_slice {
    const nbl_decoded_table *table;
    const uint8_t *codes;
    unsigned bits;
    size_t depth;
    size_t group, first;          /* rows in a group, and left in the first */
    const char *scales, *offsets; /* of the first group; offsets are f32, and optional */
    nbl_type scale_type;
    bool minima; /* the offsets are minima, and not zero points */
    /* Bytes to the codes and the factors of the slice that is read next, to prefetch. */
    uintptr_t next, next_factors;
} nbl_decoded_slice;

typedef struct nbl_decoded_rows {
    size_t count;
    const char *a; /* f32 padded with zeros to a whole block */
    size_t a_stride;
    char *c;
    size_t c_stride;
} nbl_decoded_rows;

enum {
    NBL_DECODED_FUSED_ROWS = 6, /* the most that multiply() takes */
    NBL_DECODED_PANEL_DEPTH = 256,
    /* The a_stride of multiply_panel(): a constant, so that one register addresses every row. */
    NBL_DECODED_PANEL_STRIDE = NBL_DECODED_PANEL_DEPTH * sizeof(float) + NBL_LINE
};

typedef struct nbl_decoded_kernel {
    nbl_kernel kernel;
    size_t mr, nr;          /* of multiply_panel() */
    double products_per_ns; /* roughly, to choose a count of threads */
    unsigned linear_bits;   /* from this width, computing even levels beats looking them up */

    void (*expand_factors)(const nbl_blocks_format *format, const nbl_strip_map *map,
                           const char *strip, const nbl_chunk_map *at, nbl_chunk_factors *to);

    /* Fills the table's bytes from 2^bits levels. */
    void (*tabulate)(const float *levels, unsigned bits, nbl_decoded_table *table);

    /* For few rows: decodes into registers. If there are offsets, `a_sums` has the sum of each
     * row within each of the slice's groups, groups x rows. */
    void (*multiply)(const nbl_decoded_slice *b, const nbl_decoded_rows *rows, const float *a_sums);

    /* For many: a panel is up to nr / 16 decoded slices, each of whole quads by 16 floats. */
    void (*decode)(const nbl_decoded_slice *b, float *panel);
    void (*multiply_panel)(const float *panel, size_t strips, size_t quads,
                           const nbl_decoded_rows *rows);
} nbl_decoded_kernel;

extern const nbl_decoded_kernel nbl_decoded_portable, nbl_decoded_avx2, nbl_decoded_avx512,
    nbl_decoded_avx512vbmi, nbl_decoded_neon;
extern const nbl_kernel *const nbl_decoded_kernels[];

#endif
