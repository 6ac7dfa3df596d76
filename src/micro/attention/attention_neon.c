/* Attention with NEON. */
#include "micro/cpu/vector_neon.h"

#include "micro/attention/attention_body.h"

const nbl_attention_kernel nbl_attention_neon = {.kernel = {.name = "neon", .needs = NBL_CPU_NEON},
                                                 ATTENTION_MEMBERS};
