/* ggml's FLASH_ATTN_EXT as a call of the library. */
#ifndef NBL_GGML_ATTENTION_H
#define NBL_GGML_ATTENTION_H

#include "compat/ggml/ggml_api.h"

/* Whether the node is attention of a form that we fully understand. */
bool nbl_ggml_is_attention(const ggml_tensor *node);

nbl_status nbl_ggml_attend(const ggml_tensor *node);

#endif
