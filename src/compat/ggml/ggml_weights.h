/* The buffer type that reorders weights as they are loaded.
 *
 * A buffer has two halves of the same size. Tensors point into the first, as if they were plain.
 * A tensor's reordered form lies at the same offset in the second, and its plain pages exist only
 * if ggml itself has had to read them.
 */
#ifndef NBL_GGML_WEIGHTS_H
#define NBL_GGML_WEIGHTS_H

#include "compat/ggml/ggml_api.h"

#define NBL_GGML_NAME "narrowblas"

extern ggml_buffer_type *nbl_ggml_buffer_type;

void nbl_ggml_define_buffer_type(void);

/* Whether the tensor, which may be NULL, or what it is a view of, is in one of our buffers. */
NBL_INLINE bool nbl_ggml_is_ours(const ggml_tensor *tensor)
{
    if (tensor && tensor->view_src)
        tensor = tensor->view_src;
    return tensor && tensor->buffer &&
           nbl_ggml.backend_buffer_get_type(tensor->buffer) == nbl_ggml_buffer_type;
}

/* 0 if the tensor cannot be reordered. */
size_t nbl_ggml_reordered_size(const ggml_tensor *tensor);

/* The weights of each of the tensor's ne[2] * ne[3] matrices. NULL if it has not been reordered, or
 * is a view. */
const nbl_weights *nbl_ggml_matrices(const ggml_tensor *tensor);

/* Makes one of our tensors, or a view of one, readable by ggml. If ggml is `to_write` it, it stops
 * being reordered. */
void nbl_ggml_restore(const ggml_tensor *tensor, bool to_write);

/* True the first time that it is asked about a reordered tensor. */
bool nbl_ggml_is_first_use(const ggml_tensor *tensor);

/* Locks a reordered tensor in memory, in place of the part of a file that it came from. */
void nbl_ggml_lock(const ggml_tensor *tensor);

#endif
