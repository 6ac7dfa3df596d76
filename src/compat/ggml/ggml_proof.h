/* Small graphs that are run both by ggml and by us, before we trust what we think we know. */
#ifndef NBL_GGML_PROOF_H
#define NBL_GGML_PROOF_H

#include "compat/ggml/ggml_api.h"

/* Whether our buffers, products and attention work in this ggml, and its nodes can be watched
 * through `extra`. */
bool nbl_ggml_prove_layout(ggml_buffer_type *extra);

/* Whether this ggml means by `type` what we do, as a fork of it may not. If not, it says so once.
 * Only one thread may ask at a time. */
bool nbl_ggml_prove_type(int type);

#endif
