/* Which of a model's weights we take, as its loader asks about them one by one. */
#ifndef NBL_GGML_PLACEMENT_H
#define NBL_GGML_PLACEMENT_H

#include "compat/ggml/ggml_api.h"

/* A loader is about to ask about the weights of another model. */
void nbl_ggml_begin_placing(void);

/* Whether to take the first source of `node`, which is a typical use of it. */
bool nbl_ggml_wants_weights(const ggml_tensor *node);

#endif
