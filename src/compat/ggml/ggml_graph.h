/* Computing a graph that has some of our weights in it. */
#ifndef NBL_GGML_GRAPH_H
#define NBL_GGML_GRAPH_H

#include "compat/ggml/ggml_api.h"

typedef enum ggml_status nbl_ggml_graph_function(ggml_backend_t backend, struct ggml_cgraph *graph);

/* Runs `compute`, which is the CPU backend's own, with our products in place of ggml's. */
enum ggml_status nbl_ggml_compute_graph(nbl_ggml_graph_function *compute, ggml_backend_t backend,
                                        struct ggml_cgraph *graph);

#endif
