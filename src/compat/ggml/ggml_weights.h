/* The buffer type that reorders weights as they are loaded.
 *
 * A buffer is two mappings of the same size. Tensors point into the first, as if they were plain.
 * A tensor's reordered form lies at the same offset in the second, and its plain pages are then
 * inaccessible and take no memory. They are filled in again if ggml itself has to read them.
 */
#ifndef NBL_GGML_WEIGHTS_H
#define NBL_GGML_WEIGHTS_H

#include "compat/ggml/ggml_api.h"

extern struct ggml_backend_buffer_type nbl_ggml_buffer_type;

NBL_INLINE bool nbl_ggml_is_ours(const ggml_tensor *tensor)
{
    if (tensor && tensor->view_src)
        tensor = tensor->view_src;
    return tensor && tensor->buffer && tensor->buffer->buft == &nbl_ggml_buffer_type;
}

bool nbl_ggml_can_reorder(const ggml_tensor *tensor);

/* The weights of each of the tensor's ne[2] * ne[3] matrices. NULL if it has not been reordered, or
 * is a view. */
const nbl_weights *nbl_ggml_matrices(const ggml_tensor *tensor);

/* Makes the data of one of our tensors, or of a view of one, readable by ggml. */
void nbl_ggml_restore(const ggml_tensor *tensor);

#endif
