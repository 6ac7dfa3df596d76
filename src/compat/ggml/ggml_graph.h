/* Computing a graph on the CPU, with our code in place of some of ggml's. */
#ifndef NBL_GGML_GRAPH_H
#define NBL_GGML_GRAPH_H

#include "compat/ggml/ggml_api.h"

/* The CPU backend's own function. */
extern ggml_compute_function *nbl_ggml_stock_compute;

/* Whether we would compute this node ourselves. */
bool nbl_ggml_can_take(const ggml_tensor *node);

/* If it computes any node itself, it sets `threads` to how many ggml lent it. */
int nbl_ggml_compute_graph(ggml_backend *backend, ggml_graph *graph, size_t *threads);

/* Gives back to ggml whichever of our tensors it needs, to compute this node itself. */
void nbl_ggml_leave_node(const ggml_tensor *node);

#endif
