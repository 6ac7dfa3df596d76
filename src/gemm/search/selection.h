/* Keeps the best columns of each query, in whatever order they arrive. Each worker has a heap of
 * its own for each query, and the heaps are merged into the caller's lists at the end. */
#ifndef NBL_SELECTION_H
#define NBL_SELECTION_H

#include "gemm/job.h"
#include "gemm/search/lists.h"
#include "micro/search/search_kernels.h"

typedef struct nbl_query_state nbl_query_state;

typedef struct nbl_selection {
    /* Checked arguments. */
    const nbl_search *search;
    nbl_metric metric;
    size_t m, n, k;
    nbl_matrix a;

    /* Set by nbl_begin_selection. */
    const nbl_search_kernel *kernel;
    size_t workers;
    nbl_query_state *queries;
    char *scores;       /* room for one list's */
    char *heaps;        /* for each worker, its heaps and then its counts */
    size_t worker_size; /* bytes of those */
} nbl_selection;

/* That the metric is one of int8's, and that its scores fit s32. */
NBL_INLINE nbl_status nbl_check_int8_metric(nbl_metric metric, size_t k)
{
    if (metric != NBL_INNER_PRODUCT && metric != NBL_EUCLIDEAN)
        return NBL_ERR_FLAG;
    const size_t longest = metric == NBL_EUCLIDEAN ? NBL_MAX_EUCLIDEAN_K : NBL_MAX_INNER_PRODUCT_K;
    return k <= longest ? NBL_OK : NBL_ERR_OVERFLOW;
}

/* Fails only for want of memory, and writes nothing of the caller's. */
nbl_status nbl_begin_selection(nbl_selection *s, size_t workers);

/* Offers each query of a block its columns. The sums have been turned into merits. */
void nbl_offer_block(const nbl_selection *s, const nbl_block *block);

/* Offers a query one column, by its score. The metric is an int8 one. */
void nbl_offer_score(const nbl_selection *s, size_t worker, size_t query, size_t column,
                     int32_t score);

/* Writes the results, and frees the heaps. */
void nbl_end_selection(const nbl_selection *s);

#endif
