/* Exact nearest-neighbour search: products that keep only the best columns of each row.
 *
 * The m queries are the rows of A, which is row-major. The database is n codes of k values, held
 * as the columns of XNOR or int8 weights. Each query gets a list of results, best first. Equal
 * scores go in order of index, on every CPU and with any number of threads.
 *
 * A search allocates 8 bytes for each place in the lists, for each thread that shares a query, and
 * 4 more if it merges. It returns NBL_ERR_MEMORY if it cannot. It needs no memory that grows with
 * n.
 */
#ifndef NARROWBLAS_SEARCH_H
#define NARROWBLAS_SEARCH_H

#include <narrowblas/core.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum nbl_metric {
    NBL_HAMMING = 1,   /* s32, smallest first: the count of unequal bits */
    NBL_INNER_PRODUCT, /* s32, largest first */
    NBL_EUCLIDEAN,     /* s32, smallest first: the square of the distance */
    NBL_SCALED         /* f32, smallest first: see nbl_search_scaled */
} nbl_metric;

typedef enum nbl_search_flag {
    /* The lists and counts already hold results, for other codes, and the new ones join them.
     * A list whose indices are all -1 is empty. */
    NBL_SEARCH_MERGE = 1,
    /* Only scores that equal `radius`, or are better, are listed and counted. */
    NBL_SEARCH_WITHIN = 2
} nbl_search_flag;

/* What to look for, and where to put it. Only the first three fields are needed; zero the rest.
 * Places that no code fills get the index -1 and the worst score: INT32_MAX, INT32_MIN or
 * infinity. */
typedef struct nbl_search {
    size_t top;       /* places in each list */
    int64_t *indices; /* m x top */
    void *scores;     /* m x top, of the metric's type */

    uint32_t flags;      /* a sum of nbl_search_flag */
    int64_t first_index; /* column j is reported as first_index + j */
    const void *allowed; /* n bits, lowest first; a column whose bit is clear is left out */
    double radius;
    /* Receives, for each query, how many codes qualified, whether or not its list had room. */
    int64_t *counts;
    /* Lists of different lengths, in place of `top`: query i has the places from starts[i] up to
     * starts[i + 1]. There are m + 1 values, and the first is 0. */
    const size_t *starts;
} nbl_search;

/* NBL_HAMMING between rows of k bits and XNOR weights. `lda` counts bytes. */
NBL_API nbl_status nbl_search_xnor(size_t m, size_t n, size_t k, const void *a, size_t lda,
                                   const nbl_weights *b, const nbl_search *search);

/* The longest int8 codes whose scores always fit s32. Longer ones are NBL_ERR_OVERFLOW. */
#define NBL_MAX_INNER_PRODUCT_K 131071
#define NBL_MAX_EUCLIDEAN_K 33025

/* NBL_INNER_PRODUCT or NBL_EUCLIDEAN against int8 weights, reordered or wrapped. The second needs
 * the n `norms` of the codes, from nbl_norms_s8; for the first they may be NULL. */
NBL_API nbl_status nbl_search_s8(nbl_metric metric, size_t m, size_t n, size_t k, const int8_t *a,
                                 size_t lda, const nbl_weights *b, const int32_t *norms,
                                 const nbl_search *search);

/* The sum of the squares of each of n rows. k is at most NBL_MAX_EUCLIDEAN_K. */
NBL_API nbl_status nbl_norms_s8(size_t n, size_t k, const int8_t *rows, size_t ld, int32_t *norms);

/* Any of these may be NULL, which is a scale of 1 or an offset of 0. */
typedef struct nbl_factors {
    const float *query_scales, *query_offsets; /* m of each */
    const float *code_scales, *code_offsets;   /* n of each */
} nbl_factors;

/* NBL_SCALED between queries of up to 4 bits and XNOR weights, whose set bits are +1 and clear bits
 * -1. A query has a byte for each value, from -15 to 15; any other is NBL_ERR_WIDTH. The score is
 *
 *     dot product * query scale * code scale + code offset + query offset,
 *
 * in f32, from left to right. A code whose score is NaN is left out. */
NBL_API nbl_status nbl_search_scaled(size_t m, size_t n, size_t k, const int8_t *a, size_t lda,
                                     const nbl_weights *b, const nbl_factors *factors,
                                     const nbl_search *search);

/* The name of the kernel that nbl_search_scaled runs on. */
NBL_API const char *nbl_kernel_scaled(void);

/* As nbl_search_s8, but the codes are n plain rows, and each query meets only its own `count`
 * candidates: a row of the m x count indices that an earlier search gave. A candidate of -1 is
 * skipped, and one that is repeated is listed again. One that is not among the rows, which start at
 * `first_index`, is NBL_ERR_INDEX; with NBL_SEARCH_MERGE it is skipped, as another call's. */
NBL_API nbl_status nbl_rescore_s8(nbl_metric metric, size_t m, size_t n, size_t k, const int8_t *a,
                                  size_t lda, const int8_t *rows, size_t ld,
                                  const int64_t *candidates, size_t count,
                                  const nbl_search *search);

/* Merges the results of a search of other codes into `into`, as if one search had covered both.
 * Only the lists and counts are read. Counts are added if both have them. */
NBL_API nbl_status nbl_merge_results(nbl_metric metric, size_t m, const nbl_search *from,
                                     const nbl_search *into);

#ifdef __cplusplus
}
#endif

#endif
