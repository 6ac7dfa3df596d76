/* Attention with AVX2. */
#include "micro/cpu/vector_avx2.h"

#include "micro/attention/attention_body.h"

const nbl_attention_kernel nbl_attention_avx2 = {.kernel = {.name = "avx2", .needs = NBL_CPU_AVX2},
                                                 ATTENTION_MEMBERS};
