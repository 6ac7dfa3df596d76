/* Attention with NEON. */
#include "micro/cpu/vector_neon.h"

NBL_INLINE vf32 add_pairs(vf32 a, vf32 b) { return vpaddq_f32(a, b); }

#include "micro/attention/attention_body.h"

const nbl_attention_kernel nbl_attention_neon = {.kernel = {.name = "neon", .needs = NBL_CPU_NEON},
                                                 ATTENTION_MEMBERS};
