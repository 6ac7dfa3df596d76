/* ggml's MUL_MAT, MUL_MAT_ID and GET_ROWS as calls of the library. */
#ifndef NBL_GGML_OPS_H
#define NBL_GGML_OPS_H

#include "compat/ggml/ggml_api.h"

/* Whether the node is only a view, or has no elements. */
bool nbl_ggml_does_nothing(const ggml_tensor *node);

/* Whether we could compute this node, if its first source were reordered. */
bool nbl_ggml_can_compute(const ggml_tensor *node);

/* Whether `next` can be computed in one batch with `node`, which it directly follows. */
bool nbl_ggml_can_join(const ggml_tensor *node, const ggml_tensor *next);

/* Computes a node and those that can join it, with the calling thread's pool. */
nbl_status nbl_ggml_compute(ggml_tensor *const *nodes, size_t count);

#endif
