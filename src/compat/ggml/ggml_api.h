/* The ggml that loaded the plug-in. Its functions are looked up rather than linked, so that the
 * plug-in builds from ggml's headers alone and finds a ggml that Python keeps private. */
#ifndef NBL_GGML_API_H
#define NBL_GGML_API_H

#include "compat/host/host.h"

#include <ggml-backend-impl.h>

typedef struct ggml_tensor ggml_tensor;

typedef struct nbl_ggml_api {
    __typeof__(ggml_backend_buffer_init) *backend_buffer_init;
    __typeof__(ggml_backend_dev_by_type) *backend_dev_by_type;
    __typeof__(ggml_custom_4d) *custom_4d;
    __typeof__(ggml_free) *free;
    __typeof__(ggml_graph_n_nodes) *graph_n_nodes;
    __typeof__(ggml_graph_nodes) *graph_nodes;
    __typeof__(ggml_init) *init;
    __typeof__(ggml_is_contiguous) *is_contiguous;
    __typeof__(ggml_nbytes) *nbytes;
} nbl_ggml_api;

extern nbl_ggml_api nbl_ggml;

/* Fills nbl_ggml. False, after one line on stderr, unless the ggml that `caller` sees is the one
 * that the plug-in was built for. */
bool nbl_ggml_connect(const void *caller);

#endif
