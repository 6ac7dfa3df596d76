/* What the bodies of the blocks kernels share. Needs a vector_<isa>.h, and the constants that
 * blocks_body.h lists. */
#ifndef NBL_BLOCKS_PANEL_H
#define NBL_BLOCKS_PANEL_H

#include "micro/blocks/blocks_kernels.h"
#include "micro/cpu/runs.h"

enum {
    QUAD = 4,
    STRIP = NBL_BLOCKS_STRIP,
    HALF = NBL_BLOCKS_HALF,
    BLOCK = NBL_BLOCKS_BLOCK,
    CHUNK = NBL_BLOCKS_CHUNK,
    HALVES = NBL_BLOCKS_HALVES,
    BLOCKS = CHUNK / BLOCK,
    QUADS = BLOCK / QUAD,
    STRIP_VECTORS = STRIP / LANES,
    VECTORS = PANEL_STRIPS * STRIP_VECTORS,
    NR = PANEL_STRIPS * STRIP
};

#ifndef SIGNS_APART
#define SIGNS_APART 0
#endif

#ifndef PAIRS
#define PAIRS 0
#endif

#ifndef UNROLL_QUADS
#define UNROLL_QUADS NBL_UNROLL
#endif

/* The bias of a wide level's byte. */
enum { WIDE_BIAS = SHORT_RUNS && !SIGNS_APART ? 0 : B_OFFSET };

/* Where B is multiplied as signed bytes, a panel holds the levels themselves. Its runs then start
 * at zero, which costs less than the starts in A. */
enum { SIGNED_PANEL = B_OFFSET == 0 };

/* Makes the compiler forget what an array holds, so that it stays in memory. gcc would otherwise
 * keep a copy of each element too, and then spill those. */
#define FORGET(array) __asm__ volatile("" : : "r"(array) : "memory")

/* One chunk of B, NR columns wide, decoded. Every format looks alike here, so tiles know none. */
typedef struct panel {
    vu8 quads[CHUNK / QUAD][VECTORS];
    vf32 scales[HALVES][VECTORS], minima[HALVES][VECTORS]; /* of each span */
    vu32 sub_scales[HALVES][VECTORS];     /* of each run: in both halves of a lane, if SHORT_RUNS */
    vs16 sub_minima[HALVES / 2][VECTORS]; /* two to a lane */
    vu32 column_terms[PAIRS ? HALVES : 1][VECTORS]; /* of each span (see blocks_pairs_body.h) */
} panel;

#endif
