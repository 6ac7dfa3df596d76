/* The way back from weights that nbl_reorder_gguf made to ggml's blocks. */
#ifndef NBL_GGUF_RESTORE_H
#define NBL_GGUF_RESTORE_H

#include "base/base.h"

/* `type` and `size` must be those of the blocks that were reordered. Every weight gets its value
 * back, and every byte too unless ggml's own quantiser could not have written it. */
void nbl_restore_gguf(int type, const nbl_weights *weights, void *blocks, size_t size);

#endif
